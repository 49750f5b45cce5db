"""A run's random numbers: functions of its key and its clock, and of nothing else."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from vfa_jax.agents.protocol import Tick
from vfa_jax.compiler.rows import read_row
from vfa_jax.envs.adapters.stepping import FAST_KEYS

BLOCK = 128


class Streams(NamedTuple):
    """Independent streams, so that settings with one seed share their episodes' starts."""

    resets: jax.Array
    transitions: jax.Array
    actions: jax.Array
    initial: jax.Array
    aside: jax.Array
    drawn_ahead: jax.Array | None = None
    """The uniforms of the present block of steps. One run draws them faster together."""

    @classmethod
    def of(cls, key: jax.Array) -> "Streams":
        return cls(*jax.random.bits(key, (5, 2), jnp.uint32))

    def reset_key(self, episode: jax.Array, kind: str) -> jax.Array:
        return _key(self.resets, episode, kind)

    def transition_key(self, step: jax.Array, kind: str) -> jax.Array:
        return _key(self.transitions, step, kind)

    def init_key(self) -> jax.Array:
        return jax.random.wrap_key_data(self.initial, impl="threefry2x32")

    def tick(self, step: jax.Array, episode: jax.Array, *, between_episodes: bool) -> Tick:
        """The tick for a step, or for the calls that come before it and after an episode."""
        key = self._action_key(step, between_episodes)
        if between_episodes or self.drawn_ahead is None:
            return Tick(step, episode, key, _uniform(key))
        return Tick(step, episode, key, read_row(self.drawn_ahead, step & (BLOCK - 1)))

    def digest_tick(self, step: jax.Array, episode: jax.Array) -> Tick:
        """The tick for work that is done between steps."""
        key = _key(self.aside, step, FAST_KEYS)
        return Tick(step, episode, key, _uniform(key))

    def for_evaluation(self) -> "Streams":
        """Streams that are independent of these."""
        return Streams.of(_key(self.aside, jnp.int32(0), FAST_KEYS))

    def drawing_ahead(self, step: jax.Array) -> "Streams":
        """The same streams, with the block that holds this step drawn."""
        steps = (step & -BLOCK) + jnp.arange(BLOCK, dtype=jnp.int32)
        uniforms = jax.vmap(lambda step: _uniform(self._action_key(step, False)))(steps)
        return self._replace(drawn_ahead=uniforms)

    def _action_key(self, step: jax.Array, between_episodes: bool) -> jax.Array:
        return _key(self.actions, 2 * step.astype(jnp.uint32) + between_episodes, FAST_KEYS)


def _key(stream: jax.Array, counter: jax.Array, kind: str) -> jax.Array:
    return jax.random.fold_in(jax.random.wrap_key_data(stream, impl=kind), counter)


def _uniform(key: jax.Array) -> jax.Array:
    """A folded key is itself the generator's output, so its bits serve as a draw."""
    return (jax.random.key_data(key)[0] >> 8).astype(jnp.int32).astype(float) * 2.0**-24
