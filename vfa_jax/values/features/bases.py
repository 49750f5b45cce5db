"""Dense bases over the observation scaled to [0, 1] (Sutton and Barto, 2018, section 9.5)."""

import functools
import math
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Ge

from vfa_jax.compiler.native import once, pinned
from vfa_jax.schema.fields import Count, Positive, PyTree, static
from vfa_jax.values.features.base import BoundedFeatures, per_dimension
from vfa_jax.values.vectors import Dense

Order = Annotated[int, Ge(0)]


class Fourier(BoundedFeatures):
    """cos(π c·s) for every c in {0..order}ᵏ; `scale_steps` divides α by ‖c‖ for each."""

    order: Order = static(3)
    scale_steps: bool = static(False)

    def __call__(self, observation: PyTree) -> Dense:
        s = self.scaled(observation)
        return Dense(_cos_pi(sum(c * s[i] for i, c in enumerate(self._frequencies))))

    @property
    def _frequencies(self) -> np.ndarray:
        return _grid([self.order + 1] * self.dimensions)

    @property
    def size(self) -> int:
        return (self.order + 1) ** self.dimensions

    @property
    def step_scale(self) -> np.ndarray | None:
        if not self.scale_steps:
            return None
        return 1 / np.maximum(np.linalg.norm(self._frequencies, axis=0), 1)


class Polynomial(BoundedFeatures):
    """The products s₁^c₁ ⋯ sₖ^cₖ for every c in {0..degree}ᵏ."""

    degree: Order = static(3)

    def __call__(self, observation: PyTree) -> Dense:
        s = self.scaled(observation)
        return _products(list(jnp.vander(s, self.degree + 1, increasing=True)))

    @property
    def size(self) -> int:
        return (self.degree + 1) ** self.dimensions


class RBF(BoundedFeatures):
    """Gaussians on an even grid of `centers` a side, with σ = `width` grid spacings."""

    centers: Count | tuple[Count, ...] = static(5)
    width: Positive = 1.0
    bias: bool = static(False)

    def __call__(self, observation: PyTree) -> Dense:
        s = self.scaled(observation)
        distances = [
            (s[i] - 0.5) * max(side - 1, 1) - (np.arange(side) - (side - 1) / 2)
            for i, side in enumerate(self._sides)
        ]
        x = _products([jnp.exp(-0.5 * (distance / self.width) ** 2) for distance in distances])
        return Dense(jnp.concatenate([jnp.ones(1), x.values])) if self.bias else x

    @property
    def _sides(self) -> list[int]:
        return per_dimension(self.centers, self.dimensions, "centers").tolist()

    @property
    def size(self) -> int:
        return math.prod(self._sides) + self.bias

    @property
    def squared_norm(self) -> Any:
        # Along one dimension, the squares sum to about σ√π, and to at least the nearest's 1.
        along = (1 + self.width * math.sqrt(math.pi)) ** self.dimensions
        return self.bias + 1 / (1 / along + 1 / self.size)


def _grid(sides: list[int]) -> np.ndarray:
    """Every point of an integer grid, as (dimensions, points)."""
    return np.indices(sides, dtype=np.float32).reshape(len(sides), -1)


def _products(factors: list[jax.Array]) -> Dense:
    """Every product of one entry from each vector, the last counting fastest."""
    factors = pinned(factors)
    return Dense(functools.reduce(lambda a, b: once(lambda: jnp.outer(a, b)).ravel(), factors))


def _cos_pi(u: Any) -> jax.Array:
    """cos(πu). In float32, a polynomial: as exact as `jnp.cos`, and several times faster."""
    if u.dtype != jnp.float32:
        return jnp.cos(jnp.pi * u)
    angle = jnp.pi * (0.5 - jnp.abs(u - 2 * jnp.round(u / 2)))  # cos πu = sin(angle), in ±π/2
    series = jnp.zeros_like(angle)
    for k in reversed(range(6)):
        series = series * angle**2 + (-1) ** k / math.factorial(2 * k + 1)
    return angle * series
