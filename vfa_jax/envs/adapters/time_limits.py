"""After how many steps an environment cuts its episodes."""

import bisect
from typing import Any

import jax
import numpy as np
from gymnax.environments.environment import Environment

from vfa_jax.envs.adapters.inspection import Findings
from vfa_jax.envs.adapters.layers import layers_of, overrides, uses
from vfa_jax.envs.adapters.parameters import TIME_LIMIT, fields_of, with_fields
from vfa_jax.envs.adapters.wrapper_effects import has_users_step
from vfa_jax.schema.fields import MAX_COUNT, is_concrete

UNKNOWN = MAX_COUNT - 1
"""Episodes are cut, but by a rule that cannot be read off."""


def time_limit(findings: Findings, params: Any) -> int:
    """`MAX_COUNT` if there is none."""
    if not findings.can_be_cut:
        return MAX_COUNT
    layers, limit = list(layers_of(findings.stepper.env)), fields_of(params).get(TIME_LIMIT)
    is_usual = not any(overrides(layer, "is_truncated") for layer in layers)
    has_own_step = any(map(has_users_step, layers))
    if is_usual and limit is not None and (findings.cut_by_parameter or not has_own_step):
        return int(min(np.ceil(limit), MAX_COUNT)) if is_concrete(limit) else UNKNOWN
    is_plain = not has_own_step and uses(layers[-1], Environment)
    return _searched(findings, params) if is_plain else UNKNOWN


def _searched(findings: Findings, params: Any) -> int:
    """Asks `is_truncated`, with a state of which only the time can be read."""
    stepper = findings.stepper
    state = findings.position.state
    while hasattr(state, "env_state"):  # of gymnax's wrappers
        state = state.env_state

    def is_cut(time: int) -> bool:
        return bool(stepper.env.is_truncated(with_fields(blank, {"time": np.int32(time)}), params))

    try:
        blank = jax.tree.map(lambda _: _Unreadable(), state)
        with jax.ensure_compile_time_eval():
            return 1 + bisect.bisect(range(1, MAX_COUNT), False, key=is_cut)
    except Exception:
        return UNKNOWN


class _Unreadable:
    def __eq__(self, other: object) -> bool:
        raise TypeError

    def __bool__(self) -> bool:
        raise TypeError

    __hash__ = object.__hash__
