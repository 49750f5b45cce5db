"""What a user's wrappers change, and so what they must not inherit from the environment inside."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from gymnax.wrappers.purerl import GymnaxWrapper

from vfa_jax.compiler import identity
from vfa_jax.envs.adapters.layers import around, has, inner_of, layers_of, overrides
from vfa_jax.envs.adapters.possible import NEVER, Mark, Values, marked, possible
from vfa_jax.envs.adapters.stepping import Stepper, full_step
from vfa_jax.schema.fields import PyTree


class Changes(NamedTuple):
    """What one layer may change of the layer that it wraps."""

    observations: bool = False
    final_observation: bool = False
    """Whether that may differ from the observation while an episode goes on."""
    terminations: bool = False


def changes_of(stepper: Stepper, params: Any) -> list[Changes]:
    """For each layer, from the outside in."""
    layers = list(layers_of(stepper.env))
    flows = _flows(stepper, params) if any(map(_is_users, layers[:-1])) else {}
    return [_changes(layer, depth, flows) for depth, layer in enumerate(layers)]


def has_users_step(layer: Any) -> bool:
    """Whether `step` is a user's code."""
    if "step" in getattr(layer, "__dict__", ()):
        return True
    owner = next((cls for cls in type(layer).__mro__ if "step" in vars(cls)), None)
    return owner is not None and identity.is_own(owner)


def outdated(env: Any, changed: list[bool], name: str) -> bool:
    """Whether an attribute comes from inside a layer that has `changed` what it describes."""
    for layer, changes in zip(layers_of(env), changed, strict=True):
        # gymnax's wrappers only pass on what they are told.
        if has(layer, name) and (_is_users(layer) or inner_of(layer) is None):
            return False
        if changes:
            return True
    return False


def _is_users(layer: Any) -> bool:
    return identity.is_own(layer) or has_users_step(layer)


def _changes(layer: Any, depth: int, flows: dict[Mark, Values]) -> Changes:
    steps = has_users_step(layer)
    if inner_of(layer) is None or not _is_users(layer):
        return Changes(final_observation=steps)
    if not steps and not overrides(layer, "step_env"):
        return Changes()

    def passes_on(role: str, *sources: str) -> bool:
        """Zeros are let through, since a loop in a wrapper begins with them."""
        own, inner = list(_marks(flows, depth, role)), list(_marks(flows, depth + 1, sources[0]))
        return len(own) == len(inner) > 0 and all(
            NEVER | {Mark(f"{depth + 1} {x} {i}", mark.size) for x in sources} >= flows[mark]
            and flows[mark] != NEVER
            for i, mark in enumerate(own)
        )

    same = passes_on("shown", "shown", "final", "first")
    kept_up = same and passes_on("final", "shown", "final")
    return Changes(not same, steps and not kept_up, not passes_on("ended", "ended"))


def _marks(flows: dict[Mark, Values], depth: int, role: str) -> Iterator[Mark]:
    by_name = {mark.name: mark for mark in flows}
    names = (f"{depth} {role} {i}" for i in itertools.count())
    return map(by_name.__getitem__, itertools.takewhile(by_name.__contains__, names))


def _flows(stepper: Stepper, params: Any) -> dict[Mark, Values]:
    """What reaches the marks that are put on the results of every layer."""
    env = None
    for depth, layer in reversed(list(enumerate(layers_of(stepper.env)))):
        env = _Marking(layer if env is None else around(layer, env), depth)

    def play(env: Any, action: jax.Array) -> None:
        key = jax.random.key(0, impl=stepper.key_kind)
        if stepper.resets_itself:
            full_step(env, key, env.reset(key, params)[1], action, params)
        else:
            env.step_env(key, env.reset_env(key, params)[1], action, params)

    try:
        return possible(lambda action: play(env, action), np.int32(0)).flows
    except Exception:  # then all counts as changed, and a fault is met again without the marks
        return {}


class _Marking(GymnaxWrapper):
    def __init__(self, env: Any, depth: int) -> None:
        super().__init__(env)
        self._marked_depth = depth

    def reset(self, *arguments: Any, **options: Any) -> Any:
        observation, state = self._env.reset(*arguments, **options)
        return self._with_marks(observation, "first"), state

    def reset_env(self, *arguments: Any, **options: Any) -> Any:
        observation, state = self._env.reset_env(*arguments, **options)
        return self._with_marks(observation, "first"), state

    def get_obs(self, *arguments: Any, **options: Any) -> Any:
        return self._with_marks(self._env.get_obs(*arguments, **options), "first")

    def step(self, *arguments: Any, **options: Any) -> Any:
        *results, info = self._marked_step(self._env.step(*arguments, **options))
        if "final_observation" in info:
            final = self._with_marks(info["final_observation"], "final")
            info = {**info, "final_observation": final}
        return *results, info

    def step_env(self, *arguments: Any, **options: Any) -> Any:
        return self._marked_step(self._env.step_env(*arguments, **options))

    def _marked_step(self, results: tuple[Any, ...]) -> tuple[Any, ...]:
        shown, state, reward, ended, *rest = results
        shown, ended = self._with_marks(shown, "shown"), self._with_marks(ended, "ended")
        return shown, state, reward, ended, *rest

    def _with_marks(self, tree: PyTree, role: str) -> PyTree:
        leaves, structure = jax.tree.flatten(tree)
        names = (f"{self._marked_depth} {role} {i}" for i in itertools.count())
        return jax.tree.unflatten(structure, map(marked, leaves, names))
