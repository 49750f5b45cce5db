"""Replacing some operations of a traced program with others that mean the same."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params

type Rule = Callable[[JaxprEqn], Callable[..., Any] | None]
"""Gives a function of an equation's inputs to put in its place, or None to keep it."""


def with_rules(node: Any, *rules: Rule) -> Any:
    """A jaxpr with each equation by the first rule that applies to it."""

    def replace(equation: JaxprEqn) -> JaxprEqn:
        if not (function := next(filter(None, (rule(equation) for rule in rules)), None)):
            return equation

        def in_its_shapes(*operands: jax.Array) -> list[jax.Array]:
            pairs = zip(jax.tree.leaves(function(*operands)), equation.outvars, strict=True)
            return [x.reshape(result.aval.shape) for x, result in pairs]  # type: ignore[attr-defined]

        return call_of(jax.jit(in_its_shapes), equation.invars).replace(outvars=equation.outvars)

    return rewritten(node, lambda equations: list(map(replace, equations)))


def rewritten(node: Any, change: Callable[[list[JaxprEqn]], list[JaxprEqn]]) -> Any:
    """A jaxpr, or any parameter of an equation, with each list of equations in it changed."""

    def within(equation: JaxprEqn) -> JaxprEqn:
        params = {key: rewritten(value, change) for key, value in equation.params.items()}
        same = _same(params.values(), equation.params.values())
        return equation if same else equation.replace(params=params)

    if isinstance(node, Jaxpr):
        equations = change(list(map(within, node.eqns)))
        return node if _same(equations, node.eqns) else node.replace(eqns=equations)
    if isinstance(node, tuple):
        parts = [rewritten(part, change) for part in node]
        return node if _same(parts, node) else getattr(node, "_make", tuple)(parts)
    return node


def call_of(jitted: Callable[..., Any], variables: Any) -> JaxprEqn:
    """The equation that calls a jitted function on these variables."""
    (call,) = jax.make_jaxpr(lambda *x: jitted(*x))(*(x.aval for x in variables)).eqns
    return call.replace(invars=list(variables))


def equations_in(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    """Every equation, those inside loops, branches and calls included."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations_in(inner)


def opaque[T](compute: Callable[..., T], *arguments: Any) -> T:
    """`compute(*arguments)`, as a call that XLA merges with nothing around it."""
    return set_xla_metadata(jax.jit(lambda: compute(*arguments))(), inlineable="false")


def stored[T](value: T) -> T:
    """`value`, which XLA computes into memory, and not again wherever it is used."""
    return opaque(lambda: jax.tree.map(jnp.copy, value))


def _same(new: Any, old: Any) -> bool:
    return list(map(id, new)) == list(map(id, old))
