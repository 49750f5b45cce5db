"""Counting steps, episodes and rewards, exactly however long a run is."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from vfa_jax.fields import Number

METRICS = ("episode_return", "episode_length", "reward_rate")


class Sum(NamedTuple):
    """Kahan's compensated sum. A plain float32 sum of a million rewards can be 1% off."""

    total: jax.Array
    excess: jax.Array

    @classmethod
    def zero(cls) -> "Sum":
        return cls(jnp.zeros(()), jnp.zeros(()))

    def plus(self, x: Number) -> "Sum":
        corrected = x - self.excess
        total = self.total + corrected
        return Sum(total, (total - self.total) - corrected)


class Interval(NamedTuple):
    """The totals since the last point of the curves."""

    first_step: jax.Array
    reward: Sum
    episodes: jax.Array
    returns: Sum
    lengths: jax.Array

    @classmethod
    def starting_at(cls, step: jax.Array) -> "Interval":
        return cls(step, Sum.zero(), jnp.int32(0), Sum.zero(), jnp.int32(0))


class Meter(NamedTuple):
    """A run's clock, and the totals of its present episode and interval."""

    step: jax.Array
    episode: jax.Array
    episode_began: jax.Array
    episode_return: Sum
    longest_episode: jax.Array
    interval: Interval

    @classmethod
    def zero(cls) -> "Meter":
        zero = jnp.int32(0)
        return cls(zero, zero, zero, Sum.zero(), zero, Interval.starting_at(zero))

    @property
    def episode_length(self) -> jax.Array:
        """The steps of the present episode so far."""
        return self.step - self.episode_began

    def after_step(self, reward: jax.Array) -> "Meter":
        return self._replace(
            step=self.step + 1,
            episode_return=self.episode_return.plus(reward),
            interval=self.interval._replace(reward=self.interval.reward.plus(reward)),
        )

    def after_episode(self) -> "Meter":
        interval = self.interval._replace(
            episodes=self.interval.episodes + 1,
            returns=self.interval.returns.plus(self.episode_return.total),
            lengths=self.interval.lengths + self.episode_length,
        )
        longest = jnp.maximum(self.longest_episode, self.episode_length)
        return Meter(self.step, self.episode + 1, self.step, Sum.zero(), longest, interval)

    def after_interval(self) -> "Meter":
        return self._replace(interval=Interval.starting_at(self.step))

    def means(self) -> dict[str, jax.Array]:
        """The interval's point on each curve."""
        interval = self.interval
        means = (
            _mean(interval.returns.total, interval.episodes),
            _mean(interval.lengths, interval.episodes),
            _mean(interval.reward.total, self.step - interval.first_step),
        )
        return dict(zip(METRICS, means, strict=True))


def _mean(total: jax.Array, count: jax.Array) -> jax.Array:
    return jnp.where(count > 0, total.astype(float) / jnp.maximum(count, 1).astype(float), jnp.nan)
