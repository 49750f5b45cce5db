"""Small environments whose every step a test can work out by hand."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces

import vfa_jax as vfa
from vfa_jax.envs.textbook import finite
from vfa_jax.testing.maze import Maze

END = -1
DEEP = ("dqn", "qrc", "pqn", "stream_q")
LINEAR_AGENTS = {name: cls for name, cls in vfa.AGENTS.items() if name not in DEEP}


class Tables(finite.NumberedStates):
    """A deterministic task: `moves[s][a]` is the next state or END, paying `rewards[s][a]`."""

    def __init__(self, moves, rewards):
        self.moves, self.rewards = np.array(moves), np.array(rewards, float)
        self.states, self.actions = self.moves.shape

    def first_state(self, key, params):
        return 0

    def move(self, key, number, action, params):
        after = jnp.asarray(self.moves)[number, action]
        return jnp.maximum(after, 0), jnp.asarray(self.rewards)[number, action], after == END


def tables(moves, rewards, limit=None):
    """An `env` section."""
    params = {"moves": moves, "rewards": rewards}
    return {"name": Tables, "params": params | ({"max_steps_in_episode": limit} if limit else {})}


@struct.dataclass
class LoopParams(finite.Params):
    reward: float = 1.0
    ends_at: int = 2**31 - 1


class Loop(finite.NumberedStates):
    """One state that pays `reward` on every step, and terminates on step `ends_at`."""

    states = actions = 1

    @property
    def default_params(self):
        return LoopParams()

    def first_state(self, key, params):
        return 0

    def step_env(self, key, state, action, params):
        state = state.replace(time=state.time + 1)
        return state.number, state, params.reward, state.time == params.ends_at, {}


OVERLAPPING = np.random.default_rng(1).uniform(-0.4, 0.7, (6, 4)).round(2)
BY_ACTION = np.random.default_rng(2).uniform(-0.5, 0.6, (6, 3, 5)).round(2)


def overlapping(state):
    return jnp.asarray(OVERLAPPING)[state]


def by_action(state, action):
    return jnp.asarray(BY_ACTION)[state, action]


class Transforming(Maze):
    """The maze with a Fourier transform in its step, which no native routine can hold."""

    def move(self, key, number, action, params):
        same = jnp.fft.rfft(jnp.stack([number, 0.0]))[0].real.astype(jnp.int32)
        return super().move(key, same, action, params)


class Exploding(Loop):
    """Its terminal observation is infinite."""

    def step_env(self, key, state, action, params):
        _, state, reward, ended, info = super().step_env(key, state, action, params)
        return jnp.where(ended, jnp.inf, 1.0)[None], state, reward, ended, info

    def reset_env(self, key, params):
        return jnp.ones(1), super().reset_env(key, params)[1]

    def observation_space(self, params=None):
        return spaces.Box(-np.inf, np.inf, (1,))


class FoldsTimeLimit(Loop):
    """As gymnax 0.0.9 did it."""

    def step_env(self, key, state, action, params):
        obs, state, reward, ended, info = super().step_env(key, state, action, params)
        return obs, state, reward, ended | (state.time >= params.max_steps_in_episode), info


class OnlyIsTerminal(FoldsTimeLimit):
    """As gymnax 0.0.9 did it, with its call of `discount`."""

    def step_env(self, key, state, action, params):
        *step, _ = super().step_env(key, state, action, params)
        return *step, {"discount": self.discount(state, params)}


class FiveValues(Loop):
    @functools.partial(jax.jit, static_argnums=0)
    def step(self, key, state, action, params=None):
        obs, state, reward, ended, cut, info = environment.Environment.step(
            self, key, state, action, params
        )
        return obs, state, reward, ended | cut, info


def rollout(task, steps):
    """Observations, actions, rewards and terminations under random actions, through `env.step`."""

    def step(carry, key):
        observation, state = carry
        action = jax.random.randint(jax.random.fold_in(key, 1), (), 0, task.spec.actions)
        after, state, reward, ended, _, info = task.env.step(key, state, action, task.env_params)
        return (after, state), (observation, action, reward, ended, info["final_observation"])

    first = task.env.reset(jax.random.key(0), task.env_params)
    keys = jax.random.split(jax.random.key(1), steps)
    scan = functools.partial(jax.lax.scan, step)
    return jax.jit(scan, compiler_options={"xla_backend_optimization_level": 1})(first, keys)[1]
