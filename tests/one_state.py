"""A task whose value can be worked out by hand: `pay` × `scale` / (1 − γ)."""

import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces


@struct.dataclass
class Params(environment.EnvParams):
    pay: float = 1.0
    max_steps_in_episode: int = 10


class OneState(environment.Environment):
    default_params = Params()

    def __init__(self, scale=1.0, seen=1.0):
        self.scale, self.seen = scale, seen

    def reset_env(self, key, params):
        return jnp.full(1, self.seen), environment.EnvState(time=0)

    def step_env(self, key, state, action, params):
        after = state.replace(time=state.time + 1)
        return jnp.full(1, self.seen), after, params.pay * self.scale, False, {}

    def action_space(self, params):
        return spaces.Discrete(2)

    def observation_space(self, params):
        return spaces.Box(0.0, 10.0, (1,), jnp.float32)


TD = {"name": "td", "step_size": 0.1, "discount": 0.5}
CONFIG = {"env": OneState, "features": "identity", "agent": TD, "steps": 1000, "points": 1}
CONFIG |= {"record": ["weights"]}
"""Its one weight converges to 2."""
