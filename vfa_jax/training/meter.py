"""Counting steps, episodes and rewards, exactly however long a run is."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from vfa_jax.compiler.sums import Sum

METRICS = ("episode_return", "episode_length", "reward_rate")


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

    @property
    def is_sound(self) -> jax.Array:
        """False for good once a reward is not finite, as which a bad observation is counted."""
        return jnp.isfinite(self.interval.reward.total)

    def after_step(self, reward: jax.Array) -> "Meter":
        return self._replace(
            step=self.step + 1,
            episode_return=self.episode_return.plus(reward),
            interval=self.interval._replace(reward=self.interval.reward.plus(reward)),
        )

    def with_total(self, change: Callable[[jax.Array], jax.Array]) -> "Meter":
        """With the interval's reward changed, in order to spoil it."""
        reward = self.interval.reward._replace(total=change(self.interval.reward.total))
        return self._replace(interval=self.interval._replace(reward=reward))

    def after_episode(self) -> "Meter":
        interval = self.interval._replace(
            episodes=self.interval.episodes + 1,
            returns=self.interval.returns.plus(self.episode_return.total),
            lengths=self.interval.lengths + self.episode_length,
        )
        longest = jnp.maximum(self.longest_episode, self.episode_length)
        return Meter(self.step, self.episode + 1, self.step, Sum.zero(), longest, interval)

    def after_several(
        self,
        taken: jax.Array,
        rewards: jax.Array,
        over: jax.Array,
        returns: jax.Array,
        lengths: jax.Array,
    ) -> "Meter":
        """After one step in each environment that is `taken`, some of whose episodes are `over`."""
        over, step = over & taken, self.step + taken.sum(dtype=jnp.int32)
        episodes, interval = over.sum(dtype=jnp.int32), self.interval
        return self._replace(
            step=step,
            episode=self.episode + episodes,
            episode_began=jnp.where(episodes > 0, step, self.episode_began),
            interval=interval._replace(
                reward=interval.reward.plus(jnp.where(taken, rewards, 0).sum()),
                episodes=interval.episodes + episodes,
                returns=interval.returns.plus(jnp.where(over, returns, 0).sum()),
                lengths=interval.lengths + jnp.where(over, lengths, 0).sum(dtype=jnp.int32),
            ),
        )

    def after_interval(self, is_sound: jax.Array) -> "Meter":
        fresh = self._replace(interval=Interval.starting_at(self.step))
        return fresh.with_total(lambda zero: jnp.where(is_sound, zero, jnp.nan))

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
