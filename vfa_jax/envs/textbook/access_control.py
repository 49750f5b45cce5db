"""The access-control queue of Sutton and Barto (2018), example 10.2."""

from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
import scipy.special
from annotated_types import Ge, Le
from flax import struct
from gymnax.environments import environment, spaces

from vfa_jax.envs.model import Model
from vfa_jax.envs.textbook import finite
from vfa_jax.schema.fields import Fraction
from vfa_jax.values.features import Table

PRIORITIES = 4  # paying 1, 2, 4 and 8


@struct.dataclass
class Params(finite.Params):
    """The chance that a busy server becomes free in a step."""

    free_probability: Fraction = 0.06


@struct.dataclass
class State(environment.EnvState):
    """How many servers are free, and the priority (0 to 3) of the customer at the head."""

    free: jax.Array
    priority: jax.Array


class AccessControl(environment.Environment):
    """Reject (0) or accept (1) customers who pay 1, 2, 4 or 8 for one of `servers`. Never ends.

    The observation is (free servers, priority). A server can become free in the step in which it
    is assigned, and accepting with none free is rejecting.
    """

    terminates = False
    default_features = Table()

    def __init__(self, servers: Annotated[int, Ge(1), Le(500)] = 10) -> None:
        self.servers = servers

    @property
    def default_params(self) -> Params:
        return Params()

    def reset_env(self, key: jax.Array, params: Params) -> tuple[jax.Array, State]:
        priority = jax.random.randint(key, (), 0, PRIORITIES, jnp.int32)
        state = State(time=jnp.int32(0), free=jnp.int32(self.servers), priority=priority)
        return self.get_obs(state), state

    def step_env(
        self, key: jax.Array, state: State, action: Any, params: Params
    ) -> tuple[Any, ...]:
        accepted = (action == 1) & (state.free > 0)
        free = state.free - accepted.astype(jnp.int32)
        draws = jax.random.uniform(key, (self.servers + 1,), jnp.float32)
        freed = (draws[1:] < params.free_probability) & (np.arange(self.servers) >= free)
        reward = jnp.where(accepted, 1 << state.priority, 0).astype(float)
        state = State(
            time=state.time + 1,
            free=free + freed.sum(dtype=jnp.int32),
            priority=(draws[0] * PRIORITIES).astype(jnp.int32),
        )
        return self.get_obs(state), state, reward, jnp.bool(False), {}

    def get_obs(self, state: State, params: Any = None, key: Any = None) -> jax.Array:
        return jnp.stack([state.free, state.priority])

    def model(self, params: Params) -> Model:
        """The exact dynamics."""
        observations = np.indices((self.servers + 1, PRIORITIES)).reshape(2, -1).T
        free, priority = observations.T
        p = float(params.free_probability)

        def after_leaving(left: np.ndarray) -> scipy.sparse.csr_array:
            busy, freed = self.servers - left[:, None], free - left[:, None]
            ways = scipy.special.comb(busy, freed)  # 0 where fewer servers would be free
            chance = ways * p ** np.abs(freed) * (1 - p) ** (self.servers - free)
            return scipy.sparse.csr_array(chance / PRIORITIES)

        transitions = [after_leaving(free), after_leaving(np.maximum(free - 1, 0))]
        rewards = np.stack([0.0 * free, (free > 0) * 2.0**priority], axis=1)
        return Model(transitions, rewards, (free == self.servers) / PRIORITIES, observations)

    @property
    def num_actions(self) -> int:
        return 2

    def action_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(2)

    def observation_space(self, params: Any = None) -> spaces.Box:
        return spaces.Box(0, np.array([self.servers, PRIORITIES - 1]), (2,), jnp.int32)
