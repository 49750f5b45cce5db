"""Scatters, such as `x.at[i].set(y)`, rewritten as slices, since a native routine has none."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

_COMBINE: dict[str, Callable[..., jax.Array]] = {
    "scatter": lambda old, new: new,
    "scatter-add": jnp.add,
    "scatter-sub": jnp.subtract,
    "scatter-mul": jnp.multiply,
    "scatter-min": jnp.minimum,
    "scatter-max": jnp.maximum,
}


def in_slices(equation: JaxprEqn) -> Callable[..., jax.Array] | None:
    """The rule for `with_rules`."""
    name, params = equation.primitive.name, equation.params
    if name not in _COMBINE or (name == "scatter" and params["update_jaxpr"] is not None):
        return None
    return functools.partial(_scatter, _COMBINE[name], params["dimension_numbers"], params["mode"])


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
