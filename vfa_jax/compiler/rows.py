"""Reading and writing single rows of arrays, in the form that a loop updates in place.

Indices are never negative, which saves time, and one past the end means the last row.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from vfa_jax.schema.fields import Number, PyTree


def read_row(table: PyTree, row: Any) -> PyTree:
    """One row of every array in a pytree."""
    return jax.tree.map(lambda rows: read_at(rows, (row,)), table)


def write_row(table: PyTree, row: Any, values: PyTree) -> PyTree:
    """The pytree with one row of every array replaced."""

    def write(rows: jax.Array, value: Number) -> jax.Array:
        return change_at(rows, (row,), lambda _: jnp.asarray(value, rows.dtype))

    return jax.tree.map(write, table, values)


def blank_rows(example: PyTree, count: int) -> PyTree:
    """A table of zeros with `count` rows, each shaped like `example`."""
    return jax.tree.map(lambda x: jnp.zeros((count, *x.shape), x.dtype), example)


def read_at(array: jax.Array, index: tuple[Any, ...]) -> jax.Array:
    """`array[index]`. Parts of the index that are None are left out."""
    start, depth = _start(array, index)
    sizes = (1,) * depth + array.shape[depth:]
    part = lax.dynamic_slice(array, start, sizes, allow_negative_indices=False)
    return part.reshape(array.shape[depth:])


def change_at(
    array: jax.Array, index: tuple[Any, ...], change: Callable[[jax.Array], jax.Array]
) -> jax.Array:
    """The array with `change` applied to `array[index]`."""
    start, depth = _start(array, index)
    if not depth:
        return change(array)
    part = jnp.expand_dims(change(read_at(array, index)), range(depth))
    return lax.dynamic_update_slice(array, part, start, allow_negative_indices=False)


def _start(array: jax.Array, index: tuple[Any, ...]) -> tuple[list[Any], int]:
    given = [jnp.uint32(part) for part in index if part is not None]
    return given + [jnp.uint32(0)] * (array.ndim - len(given)), len(given)
