"""Drawing rows in proportion to their priorities, at a cost that is logarithmic in their number."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from vfa_jax.compiler.native import pinned

_BRANCHES = 16


class Priorities(NamedTuple):
    """A tree of sums, leaves first. Each level is (nodes above, children)."""

    levels: tuple[jax.Array, ...]
    largest: jax.Array
    """The largest priority so far, which new rows get."""

    @classmethod
    def zeros(cls, rows: int) -> "Priorities":
        levels: list[jax.Array] = []
        while rows > 1 or not levels:
            rows = -(-rows // _BRANCHES)
            levels.append(jnp.zeros((rows, _BRANCHES)))
        return cls(tuple(levels), jnp.ones(()))

    def set(self, rows: jax.Array, priorities: jax.Array) -> "Priorities":
        """With these rows' priorities replaced. Sums are redone, so that none drifts."""
        levels, values = [], priorities
        for level in self.levels:
            rows, child = jnp.divmod(rows, _BRANCHES)
            levels.append(level.at[rows, child].set(values))
            values = pinned(levels[-1][rows].sum(1))
        return Priorities(tuple(levels), jnp.maximum(self.largest, priorities.max()))

    def draw(self, key: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
        """Independent rows, and the priority of each. A row of priority 0 is never drawn."""
        rows, order = jnp.zeros(count, jnp.int32), jnp.arange(_BRANCHES)
        uniforms = jax.random.uniform(key, (len(self.levels), count))
        for level, uniform in zip(reversed(self.levels), uniforms, strict=True):
            children = level[rows]
            ends = jnp.where(order[:, None] >= order[None], children[:, None], 0).sum(2)
            reached = (ends - children <= uniform[:, None] * ends[:, -1:]) & (children > 0)
            rows = rows * _BRANCHES + jnp.where(reached, order[None], 0).max(1).astype(jnp.int32)
        # Or XLA reads the tree again after it is next set, and so has to copy it.
        return pinned((rows, self.levels[0].ravel()[rows]))
