"""What each result of a traced function can hold, found without running it.

The answer errs on the safe side: whatever is not understood can hold anything of its dtype.
"""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.ad_checkpoint import checkpoint_name
from jax.extend.core import Jaxpr, JaxprEqn, Literal, jaxprs_in_params

from vfa_jax.compiler.dependence import CALLS, scan_counts
from vfa_jax.schema.fields import PyTree

type Values = frozenset[Hashable]
"""Some of 0, 1, WHOLE, REAL and marks."""

WHOLE, REAL = "any whole number", "any number"
NEVER: Values = frozenset({0})
BITS: Values = frozenset({0, 1})
WHOLE_NUMBERS: Values = BITS | {WHOLE}
_ALWAYS: Values = frozenset({1})
_PREFIX = "vfa_jax:"


class Mark(NamedTuple):
    """Stands for an array that was `marked`, with each entry still in its place."""

    name: str
    size: int = 1


LIMIT, AT_LIMIT = Mark("limit"), Mark("at the limit")
"""A time limit, and whether some count has reached it."""

_KEEPING = {"reshape", "squeeze", "copy", "stop_gradient", "broadcast_in_dim", "reduce_or", "name"}
_ALL, _FIRST, _FIRST_TWO, _NOT_INDICES = slice(None), slice(1), slice(2), slice(0, 3, 2)
_MOVING = {  # with the operands that entries come from
    **dict.fromkeys(["concatenate", "stack", "max", "min", "clamp", "pad"], _ALL),
    **dict.fromkeys(["slice", "dynamic_slice", "gather", "transpose", "rev", "tile"], _FIRST),
    **dict.fromkeys(["split", "unstack", "reduce_max", "reduce_min"], _FIRST),
    **dict.fromkeys(["scatter", "scatter-max", "scatter-min"], _NOT_INDICES),
    "dynamic_update_slice": _FIRST_TWO,
}
_ARITHMETIC = {"add", "sub", "mul", "neg", "abs", "reduce_sum", "scatter-add"}


def marked(x: Any, name: str) -> jax.Array:
    """`x`, which `possible` follows as a `Mark` from here on."""
    return checkpoint_name(jnp.asarray(x), _PREFIX + name)


class Possible(NamedTuple):
    """What `possible` finds."""

    values: PyTree
    shapes: PyTree
    flows: dict[Mark, Values]
    """What each marked array could hold before it was marked."""


def possible(function: Callable[..., PyTree], *arguments: PyTree) -> Possible:
    """The `Values` of each result, for any arguments of these shapes."""
    jaxpr, shapes = jax.make_jaxpr(lambda *x: function(*x), return_shape=True)(*arguments)
    reader = _Reader()
    found = reader.through(jaxpr, [_anything(variable) for variable in jaxpr.invars])
    return Possible(jax.tree.unflatten(jax.tree.structure(shapes), found), shapes, reader.flows)


class _Reader:
    def __init__(self) -> None:
        self.flows: dict[Mark, Values] = {}

    def through(self, jaxpr: Jaxpr, inputs: list[Values]) -> list[Values]:
        given = [*map(_of_constant, jaxpr.consts, jaxpr.constvars), *inputs]
        known = dict(zip(jaxpr.all_invars, given, strict=True))

        def read(x: Any) -> Values:
            return _of_constant(x.val, x) if isinstance(x, Literal) else known[x]

        for equation in jaxpr.eqns:
            results = self._results(equation, list(map(read, equation.invars)))
            known.update(zip(equation.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))

    def _results(self, equation: JaxprEqn, operands: list[Values]) -> list[Values]:
        name, params, results = equation.primitive.name, equation.params, equation.outvars
        if name == "name" and params["name"].startswith(_PREFIX):
            mark = Mark(params["name"].removeprefix(_PREFIX), _size(results[0]))
            self.flows[mark] = self.flows.get(mark, frozenset()) | operands[0]
            return [frozenset({mark})]
        if name in CALLS or name == "custom_vmap_call":
            body = next(iter(jaxprs_in_params(params)), None)
            if body is not None and len(body.invars) == len(operands):
                return self.through(body, operands)
        if name == "cond":
            branches = [self.through(branch, operands[1:]) for branch in params["branches"]]
            return [_union(each) for each in zip(*branches, strict=True)]
        if name == "while":
            inputs = operands[params["cond_nconsts"] :]
            return self._looped(params["body_jaxpr"], inputs, params["body_nconsts"], len(results))
        if name == "scan":
            constants, carried = scan_counts(equation)
            whole = constants + carried
            rows = map(_unmarked, operands[whole:], equation.invars[whole:])
            return self._looped(params["jaxpr"], [*operands[:whole], *rows], constants, carried)
        return [_result(equation, operands, result) or _anything(result) for result in results]

    def _looped(self, body: Jaxpr, inputs: list[Values], first: int, count: int) -> list[Values]:
        """A loop's results, of which `count` are carried to its inputs from `first` on."""
        while True:
            results, before = self.through(body, inputs), inputs[first : first + count]
            carried = [a | b for a, b in zip(before, results, strict=False)]
            if carried == before:
                return carried + results[count:]
            inputs = [*inputs[:first], *carried, *inputs[first + count :]]


def _size(variable: Any) -> int:
    return math.prod(variable.aval.shape)


def _kind(variable: Any) -> str:
    return getattr(getattr(variable.aval, "dtype", None), "kind", "V")


def _anything(variable: Any) -> Values:
    kind = _kind(variable)
    return BITS if kind == "b" else frozenset({WHOLE if kind in "iu" else REAL})


def _of_constant(value: Any, variable: Any) -> Values:
    if _kind(variable) not in "biuf" or isinstance(value, jax.core.Tracer):
        return _anything(variable)
    x = np.asarray(value, float)
    if not np.isfinite(x).all() or np.any(x % 1):
        return frozenset({REAL})
    return frozenset(map(int, np.unique(x))) if np.all(x * x == x) else frozenset({WHOLE})


def _result(equation: JaxprEqn, operands: list[Values], result: Any) -> Values | None:
    name, params = equation.primitive.name, equation.params
    if name in _KEEPING:
        return operands[0]
    if name == "convert_element_type":
        kinds = _kind(equation.invars[0]), _kind(result)
        is_exact = kinds[0] in (kinds[1], "b") or kinds[1] == "f" or operands[0] <= BITS
        return operands[0] if is_exact else None
    if name == "select_n":
        which, *cases = operands
        return _union([case for i, case in enumerate(cases) if i in which or not which <= BITS])
    if name in _MOVING and "FILL" not in str(params.get("mode") if name == "gather" else ""):
        values, size = _union(operands[_MOVING[name]]), _size(result)
        # One of several that were stacked, as when a wrapper repeats an action.
        is_row = "slice" in name and all(getattr(x, "size", size) == size for x in values)
        return values if is_row and "update" not in name else _unmarked(values, result)
    if name == "ge" and operands[1] == {LIMIT}:
        return frozenset({AT_LIMIT})
    if _kind(result) == "b":
        return _logic(name, operands)
    if name in _ARITHMETIC and _union(operands) <= WHOLE_NUMBERS:
        return BITS if name == "mul" and _union(operands) <= BITS else frozenset({WHOLE})
    return None


def _logic(name: str, operands: list[Values]) -> Values | None:
    if name == "or":
        either = _union(operands) - NEVER
        if _ALWAYS in operands or not either:
            return _ALWAYS if either else NEVER
        return either if len(either) == 1 and 1 not in either else None
    if name == "and":
        return NEVER if NEVER in operands else _ALWAYS if _union(operands) == _ALWAYS else None
    if name == "not":
        return {NEVER: _ALWAYS, _ALWAYS: NEVER}.get(operands[0])
    return NEVER if name in ("ne", "gt") and _union(operands) == NEVER else None


def _unmarked(values: Values, variable: Any) -> Values:
    return _anything(variable) if any(isinstance(x, Mark) for x in values) else values


def _union(sets: Any) -> Values:
    return functools.reduce(frozenset.union, sets, frozenset())
