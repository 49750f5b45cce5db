"""One-hot features: a weight for each state, or for each group of states."""

import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Count, PyTree, derived, static
from vfa_jax.values.features.base import (
    BoundedFeatures,
    Features,
    Space,
    flatten,
    grid_index,
    per_dimension,
)
from vfa_jax.values.vectors import Sparse


class Table(Features):
    """Table lookup: one weight for each observation of whole numbers from `low` to `high`."""

    low: int | tuple[int, ...] | None = static(None)
    high: int | tuple[int, ...] | None = static(None)

    binary = True
    squared_norm = 1

    def __call__(self, observation: PyTree) -> Sparse:
        return Sparse(self.index(observation)[None])

    def index(self, observation: PyTree) -> jax.Array:
        """The number of the state. The last dimension counts fastest."""
        parts = [_rounded(leaf).ravel() for leaf in jax.tree.leaves(observation)]
        low, high = (np.array(bound or 0, np.int32) for bound in (self.low, self.high))
        return grid_index(list(jnp.clip(jnp.concatenate(parts), low, high) - low), self._sides)

    @property
    def _sides(self) -> list[int]:
        if self.high is None:
            raise ConfigError("features.high: give it, or bind to a task first")
        return np.ravel(np.subtract(self.high, self.low or 0) + 1).tolist()

    @property
    def size(self) -> int:
        return math.prod(self._sides)

    def bind(self, space: Space) -> Self:
        if space.whole_numbers is None and self.high is None:
            raise ConfigError(
                "features.name: table needs bounded whole numbers, which this task does not "
                "declare, or its observations do not keep to; use aggregation or tile_coding, or "
                "give features.low and features.high to have observations rounded"
            )
        own_low, own_high = space.whole_numbers or (0, None)
        low = per_dimension(own_low if self.low is None else self.low, space.size, "low")
        high = per_dimension(own_high if self.high is None else self.high, space.size, "high")
        if np.any(low > high):
            raise ConfigError(f"features.low: must be below features.high, but {low} > {high}")
        return self.replace(low=tuple(low.tolist()), high=tuple(high.tolist()))


class Aggregation(BoundedFeatures):
    """State aggregation: each dimension is cut into `groups` equal parts."""

    groups: Count | tuple[Count, ...] = static(10)
    whole_numbers: bool = derived(False)
    """Whether observations are integers, of which there are high − low + 1."""

    binary = True
    squared_norm = 1

    def __call__(self, observation: PyTree) -> Sparse:
        groups = np.array(self._sides)
        if self.whole_numbers:
            low, high = jnp.asarray(self.low), jnp.asarray(self.high)
            # Half a unit keeps a group's first state clear of rounding.
            position = ((flatten(observation) - low) * groups + 0.5) / (high - low + 1)
        else:
            position = self.quantized(observation, groups)
        cells = jnp.clip(position.astype(jnp.int32), 0, np.int32(groups - 1))
        return Sparse(grid_index(list(cells), self._sides)[None])

    @property
    def _sides(self) -> list[int]:
        return per_dimension(self.groups, self.dimensions, "groups").tolist()

    @property
    def size(self) -> int:
        return math.prod(self._sides)

    def bind(self, space: Space) -> Self:
        return super().bind(space).replace(whole_numbers=space.whole_numbers is not None)


def _rounded(x: PyTree) -> jax.Array:
    return (jnp.asarray(x) if jnp.result_type(x) == jnp.bool else jnp.round(x)).astype(jnp.int32)
