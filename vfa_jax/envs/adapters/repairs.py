"""gymnax 1.1's broken environments, each as a subclass that does what its source describes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from gymnax.environments.bsuite import bandit, discounting_chain, memory_chain
from gymnax.environments.minatar import asterix
from gymnax.environments.misc import bernoulli_bandit, gaussian_bandit, meta_maze, pong, rooms

from vfa_jax.envs.adapters.layers import as_class
from vfa_jax.schema.errors import ConfigError


class Horizon:
    """For a task that shows the time and is over after `max_steps_in_episode` steps."""

    def is_terminated(self, state: Any, params: Any) -> jax.Array:
        return jnp.asarray(state.time >= params.max_steps_in_episode)


class DiscountingChain(Horizon, discounting_chain.DiscountingChain):
    """The best action is `mapping_seed` modulo their number, as in bsuite."""

    def reset_env(self, key: jax.Array, params: Any) -> tuple[jax.Array, Any]:
        if self.n_actions > len(params.reward_timestep):
            raise ConfigError(
                f"env.params.n_actions: is {self.n_actions}, but reward_timestep says when only "
                f"{len(params.reward_timestep)} actions pay"
            )
        seen, state = super().reset_env(key, params)
        best = np.arange(self.n_actions) == self.mapping_seed % self.n_actions
        rewards = jnp.where(best, params.optimal_return, 1).astype(state.rewards.dtype)
        return seen, state.replace(rewards=rewards)


class BernoulliBandit(Horizon, bernoulli_bandit.BernoulliBandit):
    """The time's bound follows the horizon."""

    def observation_space(self, params: Any) -> spaces.Box:
        first, last = _times(params, params.min_lim, params.max_lim, params.t_max)
        return spaces.Box(jnp.array([0, 0, 0, first]), jnp.array([1, 1, 1, last]), (4,))


class GaussianBandit(Horizon, gaussian_bandit.GaussianBandit):
    """The last reward, which is observed, has no bounds."""

    def observation_space(self, params: Any) -> spaces.Box:
        first, last = _times(params)
        low, high = jnp.array([-jnp.inf, 0, 0, first]), jnp.array([jnp.inf, 1, 1, last])
        return spaces.Box(low, high, (4,))


class MetaMaze(Horizon, meta_maze.MetaMaze):
    """Being put back on the goal ends nothing, and the start is the open cell at the centre."""

    def reset_env(self, key: jax.Array, params: Any) -> tuple[jax.Array, Any]:
        _, state = super().reset_env(key, params)
        middle = self.rf_size // 2 + self.maze_size // 4 * 2  # odd cells are pillars
        state = state.replace(pos=jnp.full_like(state.pos, middle))
        return self.get_obs(state, params), state

    def observation_space(self, params: Any) -> spaces.Box:
        flags, (first, last) = self.rf_size**2 + self.num_actions, _times(params)
        # Bumping into a wall while on the goal pays both.
        paid = jnp.array([0, params.reward, params.punishment, params.reward + params.punishment])
        low, high = [0] * flags + [paid.min(), first], [1] * flags + [paid.max(), last]
        return spaces.Box(jnp.array(low), jnp.array(high), (flags + 2,))


def _times(params: Any, low: Any = -1.0, high: Any = 1.0, span: Any = 100) -> jax.Array:
    """The least and the greatest value that the time is shown as."""
    ends = jnp.array([0, params.max_steps_in_episode], float)
    return jnp.sort(jnp.where(params.normalize_time, low + (high - low) * ends / span, ends))


class MemoryChain(memory_chain.MemoryChain):
    """Its bits are shown as ±1."""

    def observation_space(self, params: Any) -> spaces.Box:
        bits = self.num_bits
        low, high = np.array([0, 0] + [-1] * bits), np.array([1, bits - 1] + [1] * bits)
        return spaces.Box(low, high, (bits + 2,))


class SimpleBandit(bandit.SimpleBandit):
    """Each arm keeps its reward from one episode to the next."""

    def reset_env(self, key: jax.Array, params: Any) -> tuple[jax.Array, Any]:
        # NumPy keeps this generator's stream fixed.
        rewards = np.random.RandomState(0).permutation(np.linspace(0, 1, self.num_actions))
        state = bandit.EnvState(rewards=jnp.asarray(rewards), total_regret=0.0, time=0)
        return self.get_obs(state), state


class FourRooms(rooms.FourRooms):
    """The picture shows the agent in the same rows and columns as the walls."""

    def get_obs(self, state: Any, params: Any = None, key: Any = None) -> jax.Array:
        if self.use_visual_obs:
            state = state.replace(pos=state.pos[::-1])
        return super().get_obs(state, params, key)


class Pong(pong.Pong):
    """The ball bounces off the wall at row 0 too."""

    def step_env(self, key: jax.Array, state: Any, action: Any, params: Any) -> tuple[Any, ...]:
        before, half = state.ball_position, self.paddle_half_height
        state = pong.move_paddles(
            action, params.paddle_y_speed, state, half, self.height, params.use_ai_policy
        )
        state = pong.reflect_on_borders(pong.move_ball(state), self.height)
        mirror = jnp.stack([jnp.where(state.ball_position[0] < 0, -1, 1), 1])
        position, velocity = (
            x * mirror.astype(x.dtype) for x in (state.ball_position, state.ball_velocity)
        )
        state = state.replace(ball_position=position, ball_velocity=velocity)
        state = pong.reflect_on_paddle(state, self.width, half, params)
        state = state.replace(last_ball_position=before, time=state.time + 1)
        return _step_results(self, state, ~self.is_terminal(state, params), params)


class MinAsterix(asterix.MinAsterix):
    """A new entity takes any free row and never an occupied one, and entities never stop."""

    def step_env(self, key: jax.Array, state: Any, action: Any, params: Any) -> tuple[Any, ...]:
        state = asterix.step_agent(_spawned(key, state), self.action_set[action])
        state, reward, hit = asterix.step_entities(state)
        state = asterix.step_timers(state, params)
        state = state.replace(
            move_speed=jnp.maximum(state.move_speed, 1), time=state.time + 1, terminal=hit
        )
        return _step_results(self, state, reward, params)


def _spawned(key: jax.Array, state: Any) -> Any:
    """A row of `entities` is x, y, whether it moves right, whether it is gold, and is there."""
    side, kind, place = jax.random.uniform(key, (3,), jnp.float32)
    due, free = state.spawn_timer == 0, state.entities[:, 4] == 0
    chosen = due & free & (jnp.cumsum(free) - 1 == (place * free.sum()).astype(jnp.int32))
    columns = jnp.where(side < 0.5, 0, 9), np.arange(len(free)) + 1, side < 0.5, kind < 1 / 3, 1
    new = jnp.stack([jnp.full(len(free), x, state.entities.dtype) for x in columns], axis=1)
    return state.replace(
        entities=jnp.where(chosen[:, None], new, state.entities),
        spawn_timer=jnp.where(due, state.spawn_speed, state.spawn_timer),
    )


def _step_results(env: Any, state: Any, reward: jax.Array, params: Any) -> tuple[Any, ...]:
    ended, info = env.is_terminal(state, params), {"discount": env.discount(state, params)}
    return env.get_obs(state), state, reward.astype(jnp.float32), ended, info


_REPAIRS = {
    repair.__bases__[-1]: repair
    for repair in (
        *(DiscountingChain, BernoulliBandit, GaussianBandit, MetaMaze, MemoryChain),
        *(SimpleBandit, FourRooms, Pong, MinAsterix),
    )
}


def repaired(layer: Any) -> Any:
    """With the repair in its gymnax class's place, so that a subclass's own methods still win."""
    cls = type(layer)
    for broken, repair in _REPAIRS.items():
        if isinstance(layer, broken) and not isinstance(layer, repair):
            if cls is broken:
                return as_class(layer, repair)
            return as_class(
                layer, type(cls.__name__, (cls, repair), {"__module__": cls.__module__})
            )
    return layer
