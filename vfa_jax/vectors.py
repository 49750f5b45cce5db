"""Feature vectors and gradients: dense, sparse, or a whole pytree.

They differ only in how they are multiplied with weights and added to them, so every update is
written once against `dot` and `add_to`.

Weights have shape (features,), or (actions, features) when a vector names its `action`. Further
trailing axes hold independent learners side by side, and scales broadcast against those.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import lax

from vfa_jax.fields import Number, PyTree
from vfa_jax.native import is_native, once

_UNROLLED = 16  # active features beyond this many are visited by a loop, to keep compiling quick


class Sparse(NamedTuple):
    """A vector that is 1 at `indices` and 0 elsewhere. Repeated indices add up."""

    indices: jax.Array
    action: jax.Array | None = None

    def dot(self, weights: jax.Array) -> jax.Array:
        """x·w."""
        return once(lambda: self._sum(weights, self.action is not None))

    def dot_each_action(self, weights: jax.Array) -> jax.Array:
        """x·w[a] for every action a."""
        return once(lambda: self._sum(weights, None))

    def add_to(self, weights: jax.Array, scale: Number) -> jax.Array:
        """w + scale·x."""
        if is_native():
            scale = once(lambda: jnp.asarray(scale, weights.dtype))
            return self._change_in_place(weights, lambda active: active + scale)
        return self._active(weights).add(scale * jnp.ones_like(self._active(weights).get()))

    def replace_in(self, trace: jax.Array, value: Number) -> jax.Array:
        """The trace with `value` at the active features."""
        if is_native():
            return self._change_in_place(trace, lambda active: jnp.full_like(active, value))
        return self._active(trace).set(value)

    def _active(self, weights: jax.Array) -> PyTree:
        return weights.at[self.indices if self.action is None else (self.action, self.indices)]

    def _sum(self, weights: jax.Array, one_action: bool | None) -> jax.Array:
        if one_action is None:
            return weights.at[:, self.indices].get(mode="clip", wrap_negative_indices=False).sum(1)
        return self._active(weights).get(mode="clip", wrap_negative_indices=False).sum(0)

    def _change_in_place(
        self, weights: jax.Array, change: Callable[[jax.Array], jax.Array]
    ) -> jax.Array:
        """A scatter, spelled as slices because a native routine has none."""

        def change_one(i: jax.Array | int, weights: jax.Array) -> jax.Array:
            index = lax.dynamic_index_in_dim(self.indices, i, 0, False)
            return _change_at(weights, _prefix(self.action, index), change)

        if len(self.indices) > _UNROLLED:
            return lax.fori_loop(0, len(self.indices), change_one, weights)
        for i in range(len(self.indices)):
            weights = change_one(i, weights)
        return weights


class Dense(NamedTuple):
    """A vector with one value per feature.

    >>> float(Dense(jnp.array([1, 0.5, -1])).dot(jnp.array([2.0, 4, 1])))
    3.0
    """

    values: jax.Array
    action: jax.Array | None = None

    def dot(self, weights: jax.Array) -> jax.Array:
        """x·w."""

        def product() -> jax.Array:
            row = _read_at(weights, _prefix(self.action))
            return (row * self._beside(row)).sum(0)

        return once(product)

    def dot_each_action(self, weights: jax.Array) -> jax.Array:
        """x·w[a] for every action a."""
        return once(lambda: (weights * self.values[None]).sum(1))

    def add_to(self, weights: jax.Array, scale: Number) -> jax.Array:
        """w + scale·x."""
        return _change_at(
            weights, _prefix(self.action), lambda row: row + _times(scale, self._beside(row))
        )

    def replace_in(self, trace: jax.Array, value: Number) -> jax.Array:
        """The trace with `value` wherever this vector is not 0."""
        return _change_at(
            trace, _prefix(self.action), lambda row: jnp.where(self._beside(row) != 0, value, row)
        )

    def _beside(self, row: jax.Array) -> jax.Array:
        return jnp.expand_dims(self.values, range(1, row.ndim))


class Full(NamedTuple):
    """A vector shaped like the weights themselves: a trace, or a network's gradient."""

    tree: PyTree

    def add_to(self, weights: PyTree, scale: Number) -> PyTree:
        """w + scale·x."""
        return jax.tree.map(lambda w, x: w + _times(scale, x), weights, self.tree)

    def times(self, scale: Number) -> PyTree:
        """scale·x."""
        return once(lambda: jax.tree.map(lambda x: _times(scale, x), self.tree))


FeatureVector: TypeAlias = Sparse | Dense
Vector: TypeAlias = Sparse | Dense | Full


def read_row(table: PyTree, row: jax.Array) -> PyTree:
    """One row of every array in a pytree."""
    return jax.tree.map(lambda rows: _read_at(rows, _prefix(row)), table)


def write_row(table: PyTree, row: jax.Array, values: PyTree) -> PyTree:
    """The pytree with one row of every array replaced. A row past the end means the last."""

    def write(rows: jax.Array, value: Number) -> jax.Array:
        return _change_at(rows, _prefix(row), lambda _: jnp.asarray(value, rows.dtype))

    return jax.tree.map(write, table, values)


def blank_rows(example: PyTree, count: int) -> PyTree:
    """A table of zeros with `count` rows, each shaped like `example`."""
    return jax.tree.map(lambda x: jnp.zeros((count, *x.shape), x.dtype), example)


def _times(scale: Number, x: jax.Array) -> jax.Array:
    return jnp.expand_dims(scale, range(x.ndim - jnp.ndim(scale))) * x


def _prefix(*indices: jax.Array | None) -> list[jax.Array]:
    return [jnp.int32(index) for index in indices if index is not None]


def _read_at(array: jax.Array, prefix: list[jax.Array]) -> jax.Array:
    """`array[*prefix]`, without the handling of negative indices that costs time in a loop."""
    rest = array.shape[len(prefix) :]
    start = prefix + [jnp.int32(0)] * len(rest)
    sizes = (1,) * len(prefix) + rest
    return lax.dynamic_slice(array, start, sizes, allow_negative_indices=False).reshape(rest)


def _change_at(
    array: jax.Array, prefix: list[jax.Array], change: Callable[[jax.Array], jax.Array]
) -> jax.Array:
    if not prefix:
        return change(array)
    part = change(_read_at(array, prefix))
    start = prefix + [jnp.int32(0)] * part.ndim
    part = jnp.expand_dims(part, range(len(prefix)))
    return lax.dynamic_update_slice(array, part, start, allow_negative_indices=False)
