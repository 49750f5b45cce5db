"""The inverted pendulum of Lagoudakis and Parr (2003)."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces

from vfa_jax.schema.fields import NonNegative, Positive
from vfa_jax.values.features import from_function

_CENTERS = np.array([(math.pi / 4 * i, j) for i in (-1, 0, 1) for j in (-1, 0, 1)])
_FASTEST = 7.5  # before the pendulum has fallen, no actions take its angular velocity above 7.3


@struct.dataclass
class Params(environment.EnvParams):
    """In SI units. `noise` and `start_spread` are the half-widths of uniform distributions."""

    max_steps_in_episode: int = 3000
    gravity: float = 9.8
    pendulum_mass: Positive = 2.0
    cart_mass: Positive = 8.0
    length: Positive = 0.5
    force: float = 50.0
    noise: NonNegative = 10.0
    seconds: Positive = 0.1
    start_spread: NonNegative = 0.2


@struct.dataclass
class State(environment.EnvState):
    """The angle from upright, and the angular velocity."""

    motion: jax.Array


def radial_basis(motion: jax.Array) -> jax.Array:
    """The paper's features: a constant, and nine Gaussians with σ = 1."""
    gaussians = jnp.exp(-((motion[None] - _CENTERS) ** 2).sum(1) / 2)
    return jnp.concatenate([jnp.ones(1), gaussians])


class InvertedPendulum(environment.Environment):
    """Push a cart left, not at all, or right. The pendulum's falling pays −1 and ends it.

    The paper names no integrator or start. These are RLPy's: one Runge-Kutta step, and ±0.2.
    """

    default_discount = 0.95
    default_features = from_function(radial_basis)

    @property
    def default_params(self) -> Params:
        return Params()

    def reset_env(self, key: jax.Array, params: Params) -> tuple[jax.Array, State]:
        motion = params.start_spread * _within_one(key, 2)
        return motion, State(time=jnp.int32(0), motion=motion)

    def step_env(
        self, key: jax.Array, state: State, action: Any, params: Params
    ) -> tuple[Any, ...]:
        noise = params.noise * _within_one(key)
        force, h = (action - 1) * params.force + noise, params.seconds
        k1 = _rates(state.motion, force, params)
        k2 = _rates(state.motion + h / 2 * k1, force, params)
        k3 = _rates(state.motion + h / 2 * k2, force, params)
        k4 = _rates(state.motion + h * k3, force, params)
        motion = state.motion + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        fallen = jnp.abs(motion[0]) > math.pi / 2
        return (
            motion,
            State(time=state.time + 1, motion=motion),
            jnp.where(fallen, -1.0, 0.0),
            fallen,
            {},
        )

    def get_obs(self, state: State, params: Any = None, key: Any = None) -> jax.Array:
        return state.motion

    @property
    def num_actions(self) -> int:
        return 3

    def action_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(3)

    def observation_space(self, params: Any = None) -> spaces.Box:
        high = np.array([math.pi / 2, _FASTEST])
        return spaces.Box(-high, high, (2,), jnp.float32)


def _within_one(key: jax.Array, *shape: int) -> jax.Array:
    """The same draws under x64 as without."""
    return jax.random.uniform(key, shape, jnp.float32, -1, 1).astype(float)


def _rates(motion: jax.Array, force: jax.Array, params: Params) -> jax.Array:
    sine, cosine, velocity = jnp.sin(motion[0]), jnp.cos(motion[0]), motion[1]
    c = 1 / (params.pendulum_mass + params.cart_mass)
    cml = c * params.pendulum_mass * params.length
    torque = params.gravity * sine - cml * velocity**2 * sine * cosine - c * force * cosine
    return jnp.stack([velocity, torque / (4 * params.length / 3 - cml * cosine**2)])
