"""A task's `Space`: what its environment declares, as far as that is true of what it shows."""

from typing import Any

import jax
import numpy as np

from vfa_jax.envs.adapters import quirks, wrapper_effects
from vfa_jax.envs.adapters.inspection import Findings
from vfa_jax.envs.adapters.layers import uses
from vfa_jax.envs.adapters.spaces import Declared, declared_by
from vfa_jax.envs.adapters.trial import Seen
from vfa_jax.envs.textbook.finite import NumberedStates
from vfa_jax.schema.fields import PyTree, is_concrete
from vfa_jax.values.features import Space

_UNBOUNDED = 1e30  # environments declare "no bound" as the largest float32


def space_of(findings: Findings, params: Any, try_out: Any) -> Space:
    """`try_out()` gives what a trial has `Seen`, or None."""
    env, observation = findings.stepper.env, findings.observation
    leaves, structure = jax.tree.flatten(observation)
    space = Space(
        tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves),
        structure,
        binary=findings.shows_bits and quirks.shows_minatar(env),
    )
    changed = [each.observations for each in findings.changes]
    if wrapper_effects.outdated(env, changed, "observation_space"):
        return space
    if (declared := bounds_of(env, params, observation)) is None:
        return space
    space = space.replace(low=declared.low, high=declared.high)
    integers = np.concatenate([np.full(x.size, x.dtype.kind in "biu") for x in leaves])
    if not np.all(declared.whole | integers):
        return space
    low, high = np.ceil(declared.low), np.floor(declared.high)
    if findings.stepper.is_own and not _is_sure(findings, low, high):
        seen: Seen | None = try_out()
        if seen and not (seen.whole and np.all((low <= seen.low) & (seen.high <= high))):
            return space
    binary = bool(low.min() >= 0 and high.max() <= 1)
    return space.replace(
        whole_numbers=(tuple(map(int, low)), tuple(map(int, high))),
        binary=binary or space.binary,
        presumed=binary and findings.stepper.is_own and not findings.shows_bits,
    )


def bounds_of(env: Any, params: Any, observation: PyTree) -> Declared | None:
    """None unless every number has both."""
    try:
        with jax.ensure_compile_time_eval():
            space = quirks.with_working_bounds(env).observation_space(params)
    except (NotImplementedError, AttributeError) as error:
        if isinstance(error, AttributeError) and error.name != "observation_space":
            raise
        return None
    declared = declared_by(space, observation)
    if declared is None or not is_concrete(declared):
        return declared
    return declared if np.all(np.abs([declared.low, declared.high]) < _UNBOUNDED) else None


def _is_sure(findings: Findings, low: np.ndarray, high: np.ndarray) -> bool:
    if findings.shows_bits:
        return bool(low.max() <= 0 and high.min() >= 1)
    numbered = uses(findings.stepper.env, NumberedStates, "observation_space")
    return numbered and findings.shows_whole_numbers
