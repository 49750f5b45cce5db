"""What all features share: the observation space, bounds and the interface."""

import math
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Numbers, PyTree, is_concrete, static
from vfa_jax.values.vectors import FeatureVector


class Space(struct.PyTreeNode):
    """A task's observations. Bounds are flat, one per number observed, or None if unknown."""

    shapes: tuple[jax.ShapeDtypeStruct, ...] = static(())
    structure: Any = static(None)
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    whole_numbers: tuple[tuple[int, ...], tuple[int, ...]] | None = static(None)
    """The bounds again, if every observed number is an integer."""
    binary: bool = static(False)
    """Whether every observed number is 0 or 1."""
    presumed: bool = static(False)
    """Whether that rests only on a declaration and a trial, so that nothing is stored as bits."""

    @property
    def size(self) -> int:
        """How many numbers an observation has."""
        return sum(math.prod(leaf.shape) for leaf in self.shapes)

    @property
    def example(self) -> PyTree:
        """The shapes and dtypes of an observation."""
        return self.structure.unflatten(self.shapes)


class Features(struct.PyTreeNode):
    """A map from an observation to a vector x(s). Subclasses give `size` and `__call__`."""

    takes_action: ClassVar[bool] = False
    """Whether this is x(s, a), called as `features(observation, action)`."""

    def __call__(self, observation: PyTree) -> FeatureVector:
        raise NotImplementedError

    @property
    def size(self) -> int:
        """The length of the vector."""
        raise NotImplementedError

    @property
    def binary(self) -> bool:
        """Whether every feature is 0 or 1, as replacing traces need."""
        return False

    @property
    def squared_norm(self) -> Any:
        """About the largest x·x, which sets the default step size."""
        return self.size

    @property
    def step_scale(self) -> np.ndarray | None:
        """A factor on the step size for each feature, if they differ."""
        return None

    def bind(self, space: Space) -> Self:
        """These features with whatever was left out taken from a task's observations."""
        return self


class BoundedFeatures(Features):
    """Features of an observation whose numbers each lie between `low` and `high`."""

    low: Numbers | None = None
    high: Numbers | None = None

    @property
    def dimensions(self) -> int:
        """How many numbers an observation has."""
        return 1 if self.low is None else _array(self.low).size

    def scaled(self, observation: PyTree) -> jax.Array:
        """The flat observation, clipped to its bounds and mapped to [0, 1]."""
        return jnp.clip(self._stretched(observation, 1), 0, 1)

    def quantized(self, observation: PyTree, top: np.ndarray) -> jax.Array:
        """The flat observation, clipped to its bounds, mapped to [0, `top`] and rounded down."""
        whole = self._stretched(observation, top).astype(jnp.int32)
        return jnp.clip(whole, 0, top.astype(np.int32)).astype(jnp.uint32)

    def _stretched(self, observation: PyTree, top: Any) -> jax.Array:
        if self.low is None or self.high is None:
            raise ConfigError("features.low, features.high: give both, or bind to a task first")
        x = flatten(observation)
        low, high = (jnp.asarray(bound, float).ravel() for bound in (self.low, self.high))
        if x.shape != low.shape:
            raise ConfigError(f"features.low: has {low.size} numbers, the observation {x.size}")
        return (x - low) * (top / jnp.where(high > low, high - low, 1))

    def bind(self, space: Space) -> Self:
        low = per_dimension(space.low if self.low is None else self.low, space.size, "low")
        high = per_dimension(space.high if self.high is None else self.high, space.size, "high")
        # A task may declare a constant, with low = high. Typed by a user, that is a slip.
        typed = self.low is not None or self.high is not None
        if is_concrete(low, high) and (np.any(low > high) or (typed and np.all(low == high))):
            raise ConfigError(f"features.low: must be below features.high, but {low} ≥ {high}")
        return self.replace(low=low * 1.0, high=high * 1.0)


def flatten(observation: PyTree) -> jax.Array:
    """All the numbers of an observation, as one float vector."""
    leaves = jax.tree.leaves(observation)
    return jnp.concatenate([jnp.asarray(leaf, float).ravel() for leaf in leaves])


def per_dimension(value: Any, dimensions: int, key: str) -> Any:
    """One number for each dimension, from that many or from one for all."""
    if value is None:
        raise ConfigError(
            f"features.{key}: these features need bounds, and this task declares none that can "
            f"be used; give features.low and features.high ({dimensions} numbers each, or one)"
        )
    array = _array(value).ravel()
    if array.size not in (1, dimensions):
        raise ConfigError(
            f"features.{key}: has {array.size} numbers, but an observation has {dimensions}"
        )
    return array.repeat(dimensions // array.size)


def grid_index(cells: list[jax.Array], sides: list[int]) -> jax.Array:
    """The row-major position of a cell in a grid."""
    index = cells[0]
    for cell, side in zip(cells[1:], sides[1:], strict=True):
        index = index * side + cell
    return index


def _array(value: Any) -> Any:
    return np.asarray(value) if is_concrete(value) else jnp.asarray(value)
