"""Step sizes and exploration rates that change during a run."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import NonNegative, Number, Positive


class Schedule(struct.PyTreeNode):
    """A number that depends on the steps taken or on the episodes finished."""

    start: NonNegative = 1.0
    steps: Positive | None = None
    episodes: Positive | None = None

    def __call__(self, step: jax.Array, episode: jax.Array) -> jax.Array:
        if self.steps is not None:
            return self.at(step / self.steps)
        if self.episodes is not None:
            return self.at(episode / self.episodes)
        raise ConfigError("a schedule needs `steps` or `episodes`")

    def at(self, t: jax.Array) -> jax.Array:
        """The value at time t, in units of `steps` or `episodes`."""
        raise NotImplementedError


class LinearSchedule(Schedule):
    """A straight line from `start` to `end`, then constant."""

    end: NonNegative = 0.0

    def at(self, t: jax.Array) -> jax.Array:
        t = _up_to_one(t)
        return (1 - t) * self.start + t * self.end


class ExponentialSchedule(Schedule):
    """Geometric decay from `start` to `end`, then constant."""

    start: Positive = 1.0
    end: Positive = 0.01

    def at(self, t: jax.Array) -> jax.Array:
        return self.start * (self.end / self.start) ** _up_to_one(t)


class InverseSchedule(Schedule):
    """start / (1 + t)^power, which meets the Robbins-Monro conditions for 0.5 < power ≤ 1."""

    power: Positive = 1.0

    def at(self, t: jax.Array) -> jax.Array:
        return self.start / (1 + t) ** self.power


def _up_to_one(t: Any) -> Any:
    return (jnp if isinstance(t, jax.Array) else np).minimum(t, 1)  # planning needs no device


SCHEDULES: dict[str, type[Schedule]] = {
    "linear": LinearSchedule,
    "exponential": ExponentialSchedule,
    "inverse": InverseSchedule,
}


def value_at(number: Number | Schedule, step: jax.Array, episode: jax.Array) -> Number:
    """The present value of a number or a schedule."""
    return number(step, episode) if isinstance(number, Schedule) else number
