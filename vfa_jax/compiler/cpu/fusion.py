"""Keeping work out of a pass over an array, where XLA would repeat it for each entry."""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import JaxprEqn, Var

from vfa_jax.compiler.rewriting import call_of, rewritten, stored

_LONG = 16  # entries, from which on a pass costs more than a call
_PASSES = frozenset(["add", "sub", "mul", "div", "max", "min", "select_n", "broadcast_in_dim"])


def with_plain_passes[T](compute: Callable[[], T]) -> T:
    """`compute()`, with each number, and each change of a few entries, made before its pass."""
    closed, shapes = jax.make_jaxpr(lambda: compute(), return_shape=True)()
    results = jax.core.eval_jaxpr(rewritten(closed, _inputs_first), closed.consts)
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def _inputs_first(equations: list[JaxprEqn]) -> list[JaxprEqn]:
    made_by = {x: equation.primitive.name for equation in equations for x in equation.outvars}
    ordered: list[JaxprEqn] = []
    kept: dict[Any, Any] = {}

    def made_first(x: Any) -> Any:
        if not isinstance(x, Var) or made_by.get(x) in (None, "xla_metadata_value"):
            return x
        if x not in kept and (_size(x) == 1 or made_by[x] == "dynamic_update_slice"):
            ordered.append(call_of(_stored, [x]))
            kept[x] = ordered[-1].outvars[0]
        return kept.get(x, x)

    for equation in equations:
        if equation.primitive.name in _PASSES and _size(equation.outvars[0]) >= _LONG:
            equation = equation.replace(invars=list(map(made_first, equation.invars)))
        ordered.append(equation)
    return ordered


def _size(variable: Any) -> int:
    return variable.aval.size


_stored = jax.jit(stored)
