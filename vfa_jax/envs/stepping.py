"""One way to step any gymnax environment, paying for a reset only when an episode finishes."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from gymnax.environments.environment import Environment

from vfa_jax.agents.protocol import Outcome
from vfa_jax.errors import ConfigError
from vfa_jax.fields import PyTree


class Position(NamedTuple):
    """The environment's state. One that resets itself also leaves the observation of that state."""

    state: PyTree
    observation: PyTree = None


@dataclasses.dataclass(frozen=True)
class Stepper:
    """An environment, and the kind of PRNG key that it is given."""

    env: Any
    key_kind: str

    @property
    def resets_itself(self) -> bool:
        """Whether `step` or `reset` is overridden, as in wrappers, and so must be called."""
        return not all(
            getattr(method, "__func__", None) is inherited and method.__self__ is self.env
            for method, inherited in [
                (self.env.step, Environment.step),
                (self.env.reset, Environment.reset),
            ]
        )

    def first(self, key: jax.Array, params: Any) -> tuple[PyTree, Position]:
        """The first observation and position of a run, in the dtypes that stepping gives."""
        start = self._reset(key, params)
        outcome, after = jax.eval_shape(lambda: self.step(key, start[1], jnp.int32(0), params))
        return _cast(start, (outcome.observation, after))

    def restart(self, key: jax.Array, position: Position, params: Any) -> tuple[PyTree, Position]:
        """The first observation and position of the episode after the one that just finished."""
        if self.resets_itself:
            return position.observation, position
        return self.first(key, params)

    def step(
        self, key: jax.Array, position: Position, action: jax.Array, params: Any
    ) -> tuple[Outcome, Position]:
        """One transition."""
        if self.resets_itself:
            results = self.env.step(key, position.state, action, params)
            if len(results) != 6 or "final_observation" not in results[5]:
                raise ConfigError(
                    "env.name: `step` must return (obs, state, reward, terminated, truncated, "
                    'info) with info["final_observation"], as in gymnax 1.x; the five values of '
                    "gymnax 0.0.9 do not tell a time limit from a termination"
                )
            following, state, reward, terminated, truncated, info = results
            observation = info["final_observation"]
            after = Position(state, _cast(following, observation))
        else:
            results = self.env.step_env(key, position.state, action, params)
            observation, state, reward, terminated, _ = results
            truncated, after = self.env.is_truncated(state, params), Position(state)
        reward = jnp.asarray(reward, float).reshape(())
        flags = (jnp.asarray(flag, bool).reshape(()) for flag in (terminated, truncated))
        transition = Outcome(reward, observation, *flags), after
        return jax.lax.stop_gradient(_cast(transition, transition))

    def _reset(self, key: jax.Array, params: Any) -> tuple[PyTree, Position]:
        reset = self.env.reset if self.resets_itself else self.env.reset_env
        observation, state = reset(key, params)
        start = observation, Position(state, observation if self.resets_itself else None)
        return _cast(start, start)


def _cast(tree: PyTree, like: PyTree) -> PyTree:
    """Arrays with the dtypes of `like`, and no weak types, which a loop's state cannot mix."""

    def cast(leaf: Any, example: Any) -> jax.Array:
        if isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            return leaf
        return jnp.asarray(leaf).astype(jnp.result_type(example))

    return jax.tree.map(cast, tree, like)
