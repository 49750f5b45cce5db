"""A small task whose endings can be changed without compiling again."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vfa_jax.envs.textbook import finite
from vfa_jax.schema.fields import MAX_COUNT


@struct.dataclass
class MazeParams(finite.Params):
    """How episodes end."""

    can_end: bool = True
    """Whether some moves terminate."""
    ends_at: int = MAX_COUNT
    """A step of each episode that terminates, whatever the move."""
    misleads: bool = False
    """Whether a terminal observation is that of another state."""


class Maze(finite.NumberedStates):
    """Deterministic moves and rewards, drawn once. All that is random in a run is the agent's."""

    states, actions = 6, 3
    _random = np.random.default_rng(0)
    moves = _random.integers(0, 6, (6, 3))
    rewards = _random.normal(size=(6, 3)).round(2)
    ends = np.isin(np.arange(18).reshape(6, 3), [4, 9, 11, 15])

    @property
    def default_params(self) -> MazeParams:
        return MazeParams()

    def first_state(self, key: jax.Array, params: Any) -> int:
        return 0

    def move(self, key: jax.Array, number: jax.Array, action: Any, params: Any) -> tuple[Any, ...]:
        after, reward, ends = (
            jnp.asarray(table)[number, action] for table in (self.moves, self.rewards, self.ends)
        )
        return after, reward, ends & params.can_end

    def step_env(self, key: jax.Array, state: Any, action: Any, params: Any) -> tuple[Any, ...]:
        seen, state, reward, terminated, info = super().step_env(key, state, action, params)
        terminated |= state.time == params.ends_at
        seen = jnp.where(terminated & params.misleads, self.states - 1 - seen, seen)
        return seen, state, reward, terminated, info
