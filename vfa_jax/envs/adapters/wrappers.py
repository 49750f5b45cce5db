"""Wrappers of ours, which make all that an environment defines take effect when it is stepped."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from gymnax.environments.environment import Environment
from gymnax.wrappers.purerl import GymnaxWrapper, StickyActionWrapper

from vfa_jax.envs.adapters.layers import has, inner_of, layers_of, overrides, rebuilt, uses
from vfa_jax.envs.adapters.repairs import repaired
from vfa_jax.envs.adapters.spaces import action_numbered, count_actions, is_numbered
from vfa_jax.schema.errors import ConfigError

_PARTS = ("step_env", "reset_env", "is_truncated")
"""What gymnax builds `step` and `reset` from."""
_HELPERS = ("get_obs", "observe", "is_terminated", "is_terminal")


def adapted(env: Any, params: Any, sticky: float = 0.0) -> Any:
    """The environment as it is run: repaired, with numbered actions, and sticky if asked."""
    refuse_other_kinds(env)
    env = rebuilt(env, lambda layer: _in_effect(repaired(layer)))
    space = action_space(env, params)
    count_actions(space, name_in_messages(env))
    if not is_numbered(space):
        env = NumberedActions(env)
    return Sticky(env, sticky) if sticky else env


def refuse_other_kinds(env: Any) -> None:
    """Raises ConfigError for an environment, or a class of them, that is not gymnax's kind."""
    cls = env if isinstance(env, type) else type(env)
    if any(base.__module__.partition(".")[0] in ("gymnasium", "gym") for base in cls.__mro__):
        raise ConfigError(
            f"env.name: {cls.__name__} is a Gymnasium environment, which steps in Python and so "
            "cannot be compiled; give a gymnax id or a gymnax `Environment`, written in JAX"
        )
    if cls is not env and not all(hasattr(env, name) for name in ("step", "reset")):
        raise ConfigError(f"env.name: {cls.__name__} is not a gymnax environment")


def action_space(env: Any, params: Any) -> Any:
    """The space that an environment must declare."""
    try:
        if hasattr(env, "action_space"):
            with jax.ensure_compile_time_eval():
                return env.action_space(params)
    except NotImplementedError:
        pass
    raise ConfigError("env.name: the environment must define `action_space`")


def name_in_messages(env: Any) -> str:
    """What to call an environment."""
    return getattr(env, "name", type(env).__name__)


def resets_itself(env: Any) -> bool:
    """Whether `step` or `reset` is overridden, as in wrappers, and so must be called."""
    env = env._env if isinstance(env, NumberedActions) else env
    return not isinstance(env, FromParts) and not uses(env, Environment, "step", "reset")


def _in_effect(layer: Any) -> Any:
    """gymnax passes over a wrapper's parts, and over any `reset` after the first episode."""
    inner, name = inner_of(layer), type(layer).__name__
    if overrides(layer, "step"):
        return layer
    if inner is not None and not has(layer, "step"):
        parts = [part for part in _PARTS if has(layer, part)]
        if parts and (has(layer, "reset") or any(map(_has_own_cycle, layers_of(inner)))):
            raise ConfigError(
                f"env.name: the wrapper {name} defines `{parts[0]}`, which the `step` and `reset` "
                "in use never call; define `step` and `reset` in its place"
            )
        if parts:
            return FromParts(layer)
        if helpers := [helper for helper in _HELPERS if has(layer, helper)]:
            raise ConfigError(
                f"env.name: the wrapper {name} defines `{helpers[0]}`, which the environment in it "
                "never calls; change the observation or flag in `step` and `reset`, or subclass"
            )
    return ResetEachEpisode(layer) if overrides(layer, "reset") else layer


def _has_own_cycle(layer: Any) -> bool:
    is_ours = isinstance(layer, FromParts)
    return not is_ours and (overrides(layer, "step") or overrides(layer, "reset"))


class FromParts(GymnaxWrapper):
    """Steps a wrapper by its own `step_env`, `reset_env` and `is_truncated`."""

    step, reset = Environment.step, Environment.reset


class ResetEachEpisode(GymnaxWrapper):
    """Starts every episode by the `reset` of an environment whose `step` does not know of it."""

    def step(self, key: jax.Array, state: Any, action: Any, params: Any = None) -> tuple[Any, ...]:
        step_key, reset_key = jax.random.split(key)
        seen, state, *rest = self._env.step(step_key, state, action, params)
        over, fresh = jnp.logical_or(rest[1], rest[2]), self._env.reset(reset_key, params)
        chosen = jax.tree.map(lambda new, old: jnp.where(over, new, old), fresh, (seen, state))
        return *chosen, *rest


class NumberedActions(GymnaxWrapper):
    """Takes 0, 1, 2, ... for the actions of any finite space."""

    def step(self, key: jax.Array, state: Any, action: Any, params: Any = None) -> Any:
        return self._env.step(key, state, self.action(action, params), params)

    def step_env(self, key: jax.Array, state: Any, action: Any, params: Any) -> Any:
        return self._env.step_env(key, state, self.action(action, params), params)

    def action(self, number: Any, params: Any = None) -> Any:
        """The environment's own action."""
        return action_numbered(jnp.asarray(number), self._own_space(params))

    def action_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(count_actions(self._own_space(params), name_in_messages(self)))

    def _own_space(self, params: Any) -> Any:
        return action_space(self._env, self.default_params if params is None else params)


class Sticky(StickyActionWrapper):
    """gymnax's wrapper for any numbered actions, with the same draws under x64 as without."""

    def __init__(self, env: Any, probability: float) -> None:
        self._env, self._action_dtype = env, jnp.int32
        self._sticky_action_prob = np.float32(probability)
