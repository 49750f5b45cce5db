"""The base of the built-in tasks whose observation is the number of the state."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces

from vfa_jax.schema.fields import MAX_COUNT, Count


@struct.dataclass
class Params(environment.EnvParams):
    """No time limit, unless one is set."""

    max_steps_in_episode: Count = MAX_COUNT


@struct.dataclass
class State(environment.EnvState):
    """The steps taken in the episode, and the number of the state."""

    number: jax.Array


class NumberedStates(environment.Environment):
    """Subclasses set `states` and `actions`, and give `first_state` and `move`."""

    states: int
    actions: int

    def first_state(self, key: jax.Array, params: Any) -> Any:
        """The state that an episode starts in."""
        raise NotImplementedError

    def move(self, key: jax.Array, number: jax.Array, action: Any, params: Any) -> tuple[Any, ...]:
        """The next state, the reward, and whether the episode terminated."""
        raise NotImplementedError

    @property
    def default_params(self) -> Params:
        return Params()

    def reset_env(self, key: jax.Array, params: Any) -> tuple[jax.Array, State]:
        number = jnp.int32(self.first_state(key, params))
        return number, State(time=jnp.int32(0), number=number)

    def step_env(self, key: jax.Array, state: State, action: Any, params: Any) -> tuple[Any, ...]:
        number, reward, terminated = self.move(key, state.number, action, params)
        state = State(time=state.time + 1, number=jnp.int32(number))
        return state.number, state, jnp.asarray(reward, float), jnp.bool(terminated), {}

    def observe(self, key: jax.Array, state: State, action: Any, params: Any) -> jax.Array:
        return state.number

    @property
    def num_actions(self) -> int:
        return self.actions

    def action_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(self.actions)

    def observation_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(self.states)
