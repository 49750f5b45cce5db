"""Scatters, such as `x.at[i].set(y)`, rewritten as slices, since a native routine has none."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxprs_in_params

_COMBINE: dict[str, Callable[..., jax.Array]] = {
    "scatter": lambda old, new: new,
    "scatter-add": jnp.add,
    "scatter-sub": jnp.subtract,
    "scatter-mul": jnp.multiply,
    "scatter-min": jnp.minimum,
    "scatter-max": jnp.maximum,
}


def without_scatters(node: Any) -> Any:
    """A jaxpr, or any parameter of an equation, with the same meaning. Itself if it has none."""
    if isinstance(node, Jaxpr):
        equations = [_rewritten(equation) for equation in node.eqns]
        return node if _same(equations, node.eqns) else node.replace(eqns=equations)
    if isinstance(node, ClosedJaxpr):
        jaxpr = without_scatters(node.jaxpr)
        return node if jaxpr is node.jaxpr else node.replace(jaxpr=jaxpr)
    if type(node) is tuple:
        parts = tuple(without_scatters(part) for part in node)
        return node if _same(parts, node) else parts
    return node


def equations_in(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    """Every equation, those inside loops, branches and calls included."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations_in(inner)


def _same(new: Any, old: Any) -> bool:
    return all(a is b for a, b in zip(new, old, strict=True))


def _rewritten(equation: JaxprEqn) -> JaxprEqn:
    name, params = equation.primitive.name, equation.params
    if name not in _COMBINE or (name == "scatter" and params["update_jaxpr"] is not None):
        new = {key: without_scatters(value) for key, value in params.items()}
        return equation if _same(new.values(), params.values()) else equation.replace(params=new)
    loop = functools.partial(_scatter, _COMBINE[name], params["dimension_numbers"], params["mode"])
    (call,) = jax.make_jaxpr(jax.jit(loop))(*(x.aval for x in equation.invars)).eqns
    return call.replace(invars=equation.invars, outvars=equation.outvars)


def _scatter(
    combine: Callable[..., jax.Array],
    dims: lax.ScatterDimensionNumbers,
    mode: lax.GatherScatterMode,
    operand: jax.Array,
    indices: jax.Array,
    updates: jax.Array,
) -> jax.Array:
    """`lax.scatter`, one window after another."""
    grid = indices.shape[:-1]
    count, sizes = math.prod(grid), iter(updates.shape[d] for d in dims.update_window_dims)
    collapsed = (*dims.inserted_window_dims, *dims.operand_batching_dims)
    window = [1 if axis in collapsed else next(sizes) for axis in range(operand.ndim)]
    last = range(-len(dims.update_window_dims), 0)
    updates = jnp.moveaxis(updates, dims.update_window_dims, last).reshape(count, *window)
    indices = indices.reshape(count, indices.shape[-1]).astype(jnp.int32)

    def one(i: jax.Array, operand: jax.Array) -> jax.Array:
        start, inside = [jnp.int32(0)] * operand.ndim, jnp.bool(True)
        for column, axis in enumerate(dims.scatter_dims_to_operand_dims):
            start[axis] = indices[i, column]
            inside &= (start[axis] >= 0) & (start[axis] <= operand.shape[axis] - window[axis])
        for axis, own in zip(
            dims.operand_batching_dims, dims.scatter_indices_batching_dims, strict=True
        ):
            start[axis] = jnp.int32(i) // math.prod(grid[own + 1 :]) % np.int32(grid[own])
        old = lax.dynamic_slice(operand, start, window, allow_negative_indices=False)
        new = combine(old, updates[i])
        if mode != lax.GatherScatterMode.CLIP:
            new = lax.select(inside, new, old)
        return lax.dynamic_update_slice(operand, new, start, allow_negative_indices=False)

    return lax.fori_loop(0, count, one, operand, unroll=count == 1) if count else operand + 0
