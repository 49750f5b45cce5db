"""From an environment to what agents are told of it, inspecting it no more often than needed."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from vfa_jax.agents.protocol import TaskSpec
from vfa_jax.envs.adapters import quirks, wrapper_effects, wrappers
from vfa_jax.envs.adapters.inspection import Findings, inspect_env
from vfa_jax.envs.adapters.observations import space_of
from vfa_jax.envs.adapters.parameters import Constants, fields_of, is_numeric
from vfa_jax.envs.adapters.spaces import count_actions
from vfa_jax.envs.adapters.stepping import Stepper, stale_final_observation
from vfa_jax.envs.adapters.time_limits import time_limit
from vfa_jax.schema.errors import ConfigError
from vfa_jax.values.features import Table

_MOST_KEPT = 256


class Describer:
    """For one adapted environment. It takes that to stay as it is, so a user's is not kept long."""

    def __init__(self, env: Any, is_own: bool) -> None:
        self.env, self.is_own = env, is_own
        self._found: dict[Any, Findings] = {}
        self._untraceable: dict[Any, tuple[str, ...]] = {}

    def __call__(self, params: Any) -> tuple[TaskSpec, Stepper, Constants]:
        """Raises ConfigError if the environment would give wrong results."""
        _refuse_opaque(params)
        quirks.refuse_unused(self.env, params)
        env, findings, fields = self.env, self._findings(params), fields_of(params)
        traced = {name: x for name, x in fields.items() if name not in findings.untraceable}
        actions = count_actions(wrappers.action_space(env, params), wrappers.name_in_messages(env))
        try_out = functools.cache(lambda: findings.trial(traced, actions))
        if findings.doubts_final_observation and (seen := try_out()) and seen.final_differs:
            raise stale_final_observation()
        space = space_of(findings, params, try_out)
        numbered = space.whole_numbers is not None and space.size == 1
        changed = [each.observations for each in findings.changes]

        def own(name: str, default: Any = None) -> Any:
            return (
                default
                if wrapper_effects.outdated(env, changed, name)
                else getattr(env, name, default)
            )

        ends_changed = [each.terminations for each in findings.changes]
        may_end = getattr(env, "terminates", True)
        may_end = may_end or wrapper_effects.outdated(env, ends_changed, "terminates")
        spec = TaskSpec(
            space,
            actions,
            terminates=bool(may_end and findings.can_terminate),
            time_limit=time_limit(findings, params),
            discount=getattr(env, "default_discount", None),
            features=own("default_features", Table() if numbered else None),
            behavior_policy=_policy(env, changed, "behavior_policy"),
            target_policy=_policy(env, changed, "target_policy"),
            initial_weights=own("initial_weights"),
        )
        stays_finite = findings.shows_whole_numbers or quirks.clips_observations(env, params)
        stepper = dataclasses.replace(findings.stepper, stays_finite=stays_finite)
        return spec, stepper, _constants(params, findings.untraceable)

    def _findings(self, params: Any) -> Findings:
        leaves, structure = jax.tree.flatten(params)
        kinds = ((np.shape(x), np.asarray(x).dtype.kind) if is_numeric(x) else None for x in leaves)
        signature = jax.enable_x64.value, structure, *kinds
        # A compiled-in value can change any shape.
        key = signature, _constants(params, self._untraceable.get(signature, ()))
        if key not in self._found:
            if len(self._found) >= _MOST_KEPT:
                self._found, self._untraceable = {}, {}
            found = inspect_env(self.env, params, self.is_own)
            self._untraceable[signature] = found.untraceable
            key = signature, _constants(params, found.untraceable)
            self._found[key] = found
        return self._found[key]


def _constants(params: Any, names: tuple[str, ...]) -> Constants:
    return Constants({name: x for name, x in fields_of(params).items() if name in names})


def _policy(env: Any, changed: list[bool], name: str) -> Any:
    policy: Any = getattr(env, name, None)
    if np.ndim(policy) > 1 and wrapper_effects.outdated(env, changed, name):
        raise ConfigError(
            f"env.name: a wrapper changes the observations by which `{name}` picks its rows; give "
            "the wrapper that attribute, or set it to None"
        )
    return policy


def _refuse_opaque(params: Any) -> None:
    if params is not None and jax.tree_util.all_leaves([params]) and not is_numeric(params):
        raise ConfigError(
            f"env.name: its parameters are a {type(params).__name__}, which JAX cannot look into; "
            "make them a `flax.struct.dataclass`, a NamedTuple or a dict"
        )
