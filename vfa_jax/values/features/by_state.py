"""Dense features of a numbered state: from a user's matrix, or those of Sutton et al. (2009)."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.compiler.rows import read_row
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Matrix, PyTree, as_array, derived
from vfa_jax.values.features.base import Features, Space
from vfa_jax.values.features.table import Table
from vfa_jax.values.vectors import Dense


class _OfNumber(Features):
    states: Table = derived(Table())

    def __call__(self, observation: PyTree) -> Dense:
        return Dense(self.of(self.states.index(observation)))

    def of(self, number: jax.Array) -> jax.Array:
        raise NotImplementedError

    def bind(self, space: Space) -> Self:
        if space.whole_numbers is None:
            raise ConfigError("features.name: these features need a task with numbered states")
        return self.replace(states=Table().bind(space))


class Rows(_OfNumber):
    """Any features of numbered states: x(s) is row s of `matrix`."""

    matrix: Matrix = ()

    def of(self, number: jax.Array) -> jax.Array:
        return read_row(jnp.asarray(self.matrix, float), number)

    @property
    def size(self) -> int:
        return len(self.matrix[0])

    @property
    def squared_norm(self) -> Any:
        return (as_array(self.matrix) ** 2).sum(1).max().clip(1e-12)

    def bind(self, space: Space) -> Self:
        bound = super().bind(space)
        if len(self.matrix) != bound.states.size:
            raise ConfigError(
                f"features.matrix: has {len(self.matrix)} rows, but the task has "
                f"{bound.states.size} states"
            )
        return bound.replace(matrix=as_array(self.matrix))


class Inverted(_OfNumber):
    """0 for the state's own feature and equal for all others, with length 1."""

    squared_norm = 1

    def of(self, number: jax.Array) -> jax.Array:
        return _unit(np.arange(self.size) != number)

    @property
    def size(self) -> int:
        return self.states.size


class Dependent(_OfNumber):
    """About half as many features as states, active in a sliding window, with length 1."""

    squared_norm = 1

    def of(self, number: jax.Array) -> jax.Array:
        lag = number - np.arange(self.size)
        return _unit((lag >= 0) & (lag <= self.states.size - self.size))

    @property
    def size(self) -> int:
        return self.states.size // 2 + 1


def _unit(active: Any) -> jax.Array:
    x = jnp.asarray(active, float)
    return x / jnp.sqrt(jnp.maximum(x.sum(), 1))
