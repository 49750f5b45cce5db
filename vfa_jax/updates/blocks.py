"""Going through stored experience in blocks, so that its features are never all in memory."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.compiler.loops import for_loop
from vfa_jax.compiler.rows import blank_rows, read_row, write_row
from vfa_jax.schema.fields import is_concrete
from vfa_jax.updates.experience import Columns
from vfa_jax.updates.feature_rows import encoded
from vfa_jax.values.approximators import Linear
from vfa_jax.values.vectors import Sparse

BLOCK = 500
"""Rows in one matrix product. With a power of two, a transposed block thrashes the cache."""

_ENTRIES_PER_SPARSE_ROW = 256  # of a matrix, which take as long to go over as the row to add


class Blocks:
    """The first `count` rows, or all, in time order.

    With several `parts`, a block holds only the rows of one action, which is called its part.
    A column that is one number for all rows stays so.
    """

    def __init__(
        self, table: Columns, count: Any = None, parts: int = 1, size: int = BLOCK
    ) -> None:
        length = len(table.rewards)
        self._table, self._parts, self._size = table, parts, min(size, length)
        self._is_fixed = is_concrete(count)
        most_rows = min(int(count), length) if self._is_fixed and count is not None else length
        self._most = (most_rows + parts * (self._size - 1)) // self._size
        count = most_rows if self._is_fixed else jnp.minimum(count, length)
        self._order, counts = None, jnp.int32(count)[None]
        if parts > 1:
            used = (jnp.arange(length) < count) & (table.actions >= 0)
            keys = jnp.where(used, table.actions.astype(jnp.int32), parts)
            self._order = jnp.argsort(keys)
            counts = (keys[None] == np.arange(parts)[:, None]).sum(1)
        blocks = -(-counts // self._size)
        self._ends, self._last_blocks = jnp.cumsum(counts), jnp.cumsum(blocks)
        self._shifts = self._ends - counts - (self._last_blocks - blocks) * self._size

    @classmethod
    def by_part(cls, v: Linear, table: Columns, count: Any = None) -> "Blocks":
        """Where each action has weights of its own, a block's x(s, a) touch only one action's."""
        parts, size = math.prod(v.shape[:-1]), BLOCK
        if isinstance(jax.eval_shape(functools.partial(encoded, v), table.observations), Sparse):
            size = max(size, parts * v.features.size**2 // _ENTRIES_PER_SPARSE_ROW)
        return cls(table, count, parts, size)

    def fold[T](self, add: Callable[[T, Any, jax.Array, jax.Array], T], total: T) -> T:
        """`add(total, block, valid, part)` for each block. `valid` is 1 or 0 for each row."""

        def add_block(i: jax.Array, total: T) -> T:
            part = (i >= self._last_blocks[:-1]).sum()
            shift, end = read_row((self._shifts, self._ends), part)
            numbers = shift + i * self._size + jnp.arange(self._size)
            rows = jnp.minimum(numbers, end - 1)  # the last is repeated to fill the block
            rows = rows if self._order is None else _take(self._order, rows)
            block = jax.tree.map(lambda x: _take(x, rows) if np.ndim(x) else x, self._table)
            return add(total, block, (numbers < end).astype(float), part)

        if self._is_fixed:
            return jax.lax.fori_loop(0, self._most, add_block, total)
        return for_loop(self._last_blocks[-1], add_block, total, self._most)

    def fold_parts[T](self, add: Callable[[T, Any, jax.Array, jax.Array], T], zeros: T) -> T:
        """`fold` with a total for each part, stacked along a first axis."""

        def add_to_part(totals: T, block: Any, valid: jax.Array, part: jax.Array) -> T:
            return write_row(totals, part, add(read_row(totals, part), block, valid, part))

        return self.fold(add_to_part, blank_rows(zeros, self._parts))


def _take(rows: jax.Array, numbers: jax.Array) -> jax.Array:
    return rows.at[numbers].get(mode="clip", wrap_negative_indices=False)
