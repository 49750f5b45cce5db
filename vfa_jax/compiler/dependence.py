"""Which results of a traced program can depend on some of its inputs."""

from collections.abc import Sequence
from typing import Any

from jax.extend.core import Jaxpr, JaxprEqn, Literal, jaxprs_in_params

type Flags = list[bool]

CALLS = {"jit", "closed_call", "checkpoint", "remat2", "custom_jvp_call", "custom_vjp_call"}


def reached(jaxpr: Jaxpr, inputs: Sequence[bool]) -> Flags:
    """For each result, whether any of the flagged inputs reaches it."""
    flagged = {x for x, flag in zip(jaxpr.invars, inputs, strict=True) if flag}

    def flags(variables: Sequence[Any]) -> Flags:
        return [not isinstance(x, Literal) and x in flagged for x in variables]

    for equation in jaxpr.eqns:
        if any(operands := flags(equation.invars)):
            results = zip(equation.outvars, reached_through(equation, operands), strict=True)
            flagged.update(x for x, flag in results if flag)
    return flags(jaxpr.outvars)


def reached_through(equation: JaxprEqn, operands: Flags) -> Flags:
    """The same for one equation. What decides a branch or a loop's end reaches all its results."""
    name, params, count = equation.primitive.name, equation.params, len(equation.outvars)
    if name in CALLS:
        return reached(called_by(equation), operands)
    if name == "cond" and not operands[0]:
        branches = [reached(branch, operands[1:]) for branch in params["branches"]]
        return list(map(any, zip(*branches, strict=True)))
    if name == "scan":
        return _looped(params["jaxpr"], operands, *scan_counts(equation))
    if name == "while":
        own = params["cond_nconsts"]
        carried = _looped(params["body_jaxpr"], operands[own:], params["body_nconsts"], count)
        if reached(params["cond_jaxpr"], operands[:own] + carried) == [False]:
            return carried
    return [True] * count


def called_by(equation: JaxprEqn) -> Jaxpr:
    """The body of one of the `CALLS`."""
    return next(iter(jaxprs_in_params(equation.params)))


def scan_counts(equation: JaxprEqn) -> tuple[int, int]:
    """How many of a scan's operands are constants, and how many after those are carried."""
    constants, carried, _ = equation.params["ft_in"].unpack()
    return len(constants), len(carried)


def _looped(body: Jaxpr, inputs: Flags, first: int, count: int) -> Flags:
    while True:
        results, before = reached(body, inputs), inputs[first : first + count]
        carried = [a or b for a, b in zip(before, results, strict=False)]
        if carried == before:
            return carried + results[count:]
        inputs = inputs[:first] + carried + inputs[first + count :]
