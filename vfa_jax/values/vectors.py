"""Feature vectors and gradients: dense, sparse, or a whole pytree.

They differ only in how they are multiplied with weights and added to them, so every update is
written once against `dot` and `add_to`.

Weights have shape (features,), or (actions, features) when a vector names its `action`. Further
trailing axes hold independent learners side by side, and scales broadcast against those.
Sparse vectors also accept the stand-ins of `vfa_jax.values.deferred` in place of arrays.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from vfa_jax.compiler.cpu.ordering import WORTH_ORDERING
from vfa_jax.compiler.native import is_for_caller, is_native, once, pinned
from vfa_jax.compiler.rows import change_at, read_at, read_row
from vfa_jax.compiler.sums import sum_in_order
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Number, PyTree

type Pick = Callable[[jax.Array], jax.Array]
"""Takes the active entries, or one of them, from an array shaped like the weights."""

_UNROLLED = 16  # in a native routine, up to this many active features get code of their own


class Sparse(NamedTuple):
    """A vector that is 1 at `indices` and 0 elsewhere. Repeated indices add up."""

    indices: jax.Array
    action: Any = None

    def dot(self, weights: Any) -> jax.Array:
        """x·w."""
        return once(lambda: self._dot(weights))

    def dot_each_action(self, weights: Any) -> jax.Array:
        """x·w[a] for every action a."""
        actions = len(jax.tree.leaves(weights)[0])

        def dot(action: Any) -> jax.Array:
            return Sparse(self.indices, action)._dot(weights)

        if self._unrolled and actions <= _UNROLLED // 2:
            return once(lambda: jnp.stack([dot(action) for action in range(actions)]))
        return once(lambda: jax.vmap(dot)(jnp.arange(actions, dtype=jnp.uint32)))

    def add_to(self, weights: Any, scale: Number) -> Any:
        """w + scale·x."""
        if hasattr(weights, "add"):
            return weights.add(self, scale)
        scale = once(lambda: jnp.asarray(scale, weights.dtype))
        if is_native() and self.action is None:  # state values, which may be side by side
            # Or the product in `scale` would be fused with the sum for some numbers of learners.
            scale += once(lambda: jnp.zeros((), weights.dtype))
        if is_native():
            return self._change(weights, lambda _, active: active + scale)
        return self._active(weights).add(scale)

    def replace_in(self, trace: Any, value: Number) -> Any:
        """The trace with `value` at the active features."""
        if hasattr(trace, "replace"):
            return trace.replace(self, value)
        if is_native():
            return self._change(trace, lambda _, active: jnp.full_like(active, value))
        return self._active(trace).set(value)

    def update(self, change: Callable[..., Any], *arrays: jax.Array) -> list[jax.Array]:
        """The arrays, with `change(x, *entries)` in place of their entries at the active features.

        `change` works entry by entry, and gives one result for each array.
        """
        indices = jnp.asarray(self.indices)
        counts = (indices[:, None] == indices[None]).sum(1, float)
        entries = once(lambda: [jnp.asarray(self.each(lambda pick, x=x: pick(x))) for x in arrays])  # type: ignore[misc]
        changed = once(lambda: _as_entries(change(counts, *entries), entries))
        return list(map(self.put, arrays, changed))

    def each(self, read: Callable[[Pick], jax.Array]) -> Any:
        """Something read at each active feature, in the form that `put` takes."""
        if self._unrolled:
            return [read(lambda x, i=i: read_at(x, (self.action, i))) for i in self.indices]  # type: ignore[misc]
        return read(lambda x: self._active(x).get(mode="clip"))

    def put(self, array: jax.Array, values: Any) -> jax.Array:
        """The array with one of the values at each active feature."""
        if is_native():
            table = values if self._writes_unrolled(array) else jnp.asarray(values)
            return self._change(array, lambda i, _: table[i])
        return self._active(array).set(values)

    @property
    def _unrolled(self) -> bool:
        return is_native() and len(self.indices) <= _UNROLLED

    def _writes_unrolled(self, array: jax.Array) -> bool:
        # XLA may move a read in such a chain to before the last write, and then copy the array.
        return self._unrolled and (array.size < WORTH_ORDERING or not is_for_caller())

    def _dot(self, weights: Any) -> jax.Array:
        read = getattr(weights, "read", lambda pick: pick(weights))
        if is_native() and not self._unrolled:

            def term(i: Any) -> jax.Array:
                return read(lambda x: read_at(x, (self.action, read_row(self.indices, i))))

            return sum_in_order(term, len(self.indices))
        terms = self.each(read)
        return _pairwise_sum(terms) if self._unrolled else terms.sum(0)

    def _active(self, array: jax.Array) -> Any:
        indices = jnp.asarray(self.indices, jnp.uint32)
        return array.at[indices if self.action is None else (jnp.uint32(self.action), indices)]

    def _change(self, array: jax.Array, change: Callable[[Any, jax.Array], jax.Array]) -> jax.Array:
        """A scatter as slices, with no checks, for the innermost loop."""

        def change_one(i: Any, array: jax.Array) -> jax.Array:
            index = self.action, read_row(self.indices, i)
            return change_at(array, index, lambda active: change(i, active))

        if not self._writes_unrolled(array):
            return lax.fori_loop(0, len(self.indices), change_one, array)
        for i in range(len(self.indices)):
            array = change_one(i, array)
        return array


class Support(NamedTuple):
    """A vector that is 1 wherever a sparse one is not 0, even at repeated indices."""

    x: Sparse

    def add_to(self, weights: jax.Array, scale: Number) -> jax.Array:
        """w + scale·x."""
        sums = once(lambda: self.x.each(lambda pick: pick(weights) + scale))
        return self.x.put(weights, sums)


class Dense(NamedTuple):
    """A vector with one value per feature.

    >>> float(Dense(jnp.array([1, 0.5, -1])).dot(jnp.array([2.0, 4, 1])))
    3.0
    """

    values: jax.Array
    action: Any = None

    def dot(self, weights: jax.Array) -> jax.Array:
        """x·w."""

        def product() -> jax.Array:
            row = read_at(weights, (self.action,))
            return _sum_of_products(row, self._beside(row), 1)

        return once(product)

    def dot_each_action(self, weights: jax.Array) -> jax.Array:
        """x·w[a] for every action a."""
        return once(lambda: (weights * self.values[None]).sum(1))

    def add_to(self, weights: jax.Array, scale: Number) -> jax.Array:
        """w + scale·x."""
        scale = once(lambda: jnp.asarray(scale, weights.dtype))
        return change_at(
            weights, (self.action,), lambda row: row + _times(scale, self._beside(row))
        )

    def replace_in(self, trace: jax.Array, value: Number) -> jax.Array:
        """The trace with `value` wherever this vector is not 0."""
        return change_at(
            trace, (self.action,), lambda row: jnp.where(self._beside(row) != 0, value, row)
        )

    def update(self, change: Callable[..., Any], *arrays: jax.Array) -> list[jax.Array]:
        """The arrays, with `change(x, *entries)` in place of their entries where x is not 0."""
        rows = once(lambda: [read_at(x, (self.action,)) for x in arrays])
        pairs = zip(_as_entries(change(self.values, *rows), rows), rows, strict=True)
        changed = once(lambda: [jnp.where(self.values != 0, new, old) for new, old in pairs])
        return [
            change_at(x, (self.action,), lambda _, row=row: row)  # type: ignore[misc]
            for x, row in zip(arrays, changed, strict=True)
        ]

    def _beside(self, row: jax.Array) -> jax.Array:
        return jnp.expand_dims(self.values, range(1, row.ndim))


class Full(NamedTuple):
    """A vector shaped like the weights themselves: a trace, or a network's gradient."""

    tree: PyTree

    def dot(self, weights: jax.Array, axes: int) -> jax.Array:
        """x·w, over the weights' own first `axes` axes."""
        if hasattr(self.tree, "added_to"):
            return self.tree.dot(weights)
        return once(lambda: _sum_of_products(self.tree, weights, axes))

    def add_to(self, weights: PyTree, scale: Number) -> PyTree:
        """w + scale·x."""
        scale = once(lambda: jnp.asarray(scale, float))
        if hasattr(self.tree, "added_to"):
            return self.tree.added_to(weights, scale)
        if hasattr(self.tree, "shape"):
            return once(lambda: weights + _times(scale, self.tree))
        # A network's gradient and its trace's decay join this pass, and are never stored.
        return pinned(jax.tree.map(lambda w, x: w + _times(scale, x), weights, self.tree))

    def times(self, scale: Number) -> PyTree:
        """scale·x."""
        if hasattr(self.tree, "times"):
            return self.tree.times(scale)
        if hasattr(self.tree, "shape"):
            return once(lambda: _times(scale, self.tree))
        scale = once(lambda: jnp.asarray(scale, float))
        return jax.tree.map(lambda x: _times(scale, x), self.tree)


type FeatureVector = Sparse | Dense
type Vector = Sparse | Dense | Full


def unless_zero(scale: Number, x: Vector) -> Vector:
    """x, made finite where it is about to be scaled by 0, as a terminal state's is."""
    return x._replace(values=jnp.where(scale == 0, 0, x.values)) if isinstance(x, Dense) else x


def _as_entries(results: Any, entries: list[jax.Array]) -> list[jax.Array]:
    results = results if isinstance(results, tuple | list) else [results]
    if len(results) != len(entries):
        raise ConfigError(f"update: got {len(entries)} arrays, but {len(results)} results for them")
    pairs = zip(results, entries, strict=True)
    return [jnp.broadcast_to(new, old.shape).astype(old.dtype) for new, old in pairs]


def _sum_of_products(x: jax.Array, y: jax.Array, axes: int) -> jax.Array:
    """Over the first `axes` axes."""
    if not is_native() or x.ndim == axes:
        return (x * y).sum(range(axes))
    rows = [each.reshape(-1, *each.shape[axes:]) for each in (x, y)]
    return sum_in_order(lambda i: jnp.multiply(*read_row(rows, i)), len(rows[0]))


def _pairwise_sum(terms: list[jax.Array]) -> jax.Array:
    half = len(terms) // 2
    return _pairwise_sum(terms[:half]) + _pairwise_sum(terms[half:]) if half else terms[0]


def _times(scale: Number, x: jax.Array) -> jax.Array:
    return jnp.expand_dims(scale, range(x.ndim - jnp.ndim(scale))) * x
