"""The random walks of Sutton and Barto (2018), examples 7.1 and 9.1."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from vfa_jax.envs.model import Model
from vfa_jax.envs.textbook.finite import NumberedStates
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Count

MAX_MOVES = 10_000_000  # the model holds states × jump of them for each action


class RandomWalk(NumberedStates):
    """A row of states with reward −1 for leaving it on the left and +1 on the right.

    Action 0 goes left and action 1 right, by 1 to `jump` states with equal chance. There are 19
    states by default, and 1000 where `jump` is 100.
    """

    actions = 2
    default_discount = 1.0

    def __init__(self, states: Count | None = None, jump: Count = 1) -> None:
        self.states = states or (1000 if jump == 100 else 19)
        self.jump = jump
        if self.states * jump > MAX_MOVES:
            raise ConfigError(f"env.params.states: states × jump must not exceed {MAX_MOVES:,}")

    def first_state(self, key: jax.Array, params: Any) -> int:
        return (self.states - 1) // 2

    def move(self, key: jax.Array, number: jax.Array, action: Any, params: Any) -> tuple[Any, ...]:
        distance = jax.random.randint(key, (), 1, self.jump + 1, jnp.int32) if self.jump > 1 else 1
        after = number + (2 * action - 1) * distance
        left, right = after < 0, after >= self.states
        reward = jnp.where(right, 1.0, jnp.where(left, -1.0, 0.0))
        return jnp.clip(after, 0, self.states - 1), reward, left | right

    def model(self, params: Any) -> Model:
        """The exact dynamics."""
        numbers, distances = np.arange(self.states), range(min(self.jump + 1, self.states))
        chances = [(distance > 0) / self.jump for distance in distances]
        shape = self.states, self.states
        right = scipy.sparse.diags_array(chances, offsets=distances, shape=shape).tocsr()
        leaves_left = np.maximum(self.jump - numbers, 0) / self.jump
        rewards = np.stack([-leaves_left, leaves_left[::-1]], axis=1)
        start = (numbers == (self.states - 1) // 2).astype(float)
        return Model([right.T.tocsr(), right], rewards, start, numbers)
