"""What an environment really does, found by tracing it."""

import dataclasses
import itertools
import uuid
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.compiler import identity
from vfa_jax.envs.adapters import wrapper_effects
from vfa_jax.envs.adapters.layers import layers_of
from vfa_jax.envs.adapters.parameters import (
    TIME_LIMIT,
    as_arrays,
    fields_of,
    is_numeric,
    with_fields,
)
from vfa_jax.envs.adapters.possible import (
    AT_LIMIT,
    BITS,
    LIMIT,
    NEVER,
    WHOLE_NUMBERS,
    Possible,
    Values,
    marked,
    possible,
)
from vfa_jax.envs.adapters.repairs import Horizon
from vfa_jax.envs.adapters.stepping import COMPATIBLE_KEYS, FAST_KEYS, Position, Stepper
from vfa_jax.envs.adapters.trial import Trial
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import PyTree
from vfa_jax.schema.validation import describe


class Findings(NamedTuple):
    """All that holds for any values of the parameters that can be traced."""

    stepper: Stepper
    observation: PyTree
    position: Position
    """The shapes and dtypes of both."""
    shown: Values
    """What an observation's entries can be."""
    untraceable: tuple[str, ...]
    can_terminate: bool
    can_be_cut: bool
    cut_by_parameter: bool
    """Whether the time limit is `max_steps_in_episode`, and nothing else."""
    doubts_final_observation: bool
    changes: list[wrapper_effects.Changes]
    trial: Trial

    @property
    def shows_bits(self) -> bool:
        return self.shown <= BITS

    @property
    def shows_whole_numbers(self) -> bool:
        return self.shown <= WHOLE_NUMBERS


def inspect_env(env: Any, params: Any, is_own: bool) -> Findings:
    """The findings for an environment, or a ConfigError if it would give wrong results."""
    edition, failures = uuid.uuid4().hex if is_own else None, []
    # Philox is several times cheaper, but `jax.random.poisson` accepts only Threefry.
    modes = dict.fromkeys([bool(jax.enable_x64.value), False])
    for x64, key_kind in itertools.product(modes, [FAST_KEYS, COMPATIBLE_KEYS]):
        try:
            with jax.enable_x64(x64), identity.afresh(is_own):
                return _inspect(Stepper(env, key_kind, is_own, x64, edition), params)
        except ConfigError:
            raise
        except Exception as error:
            failures.append(error)
    hint = (
        "; one written for gymnax 0.0.9 needs `is_terminated`, without the time limit, in "
        "place of `is_terminal`"
    )
    raise ConfigError(
        f"env.name: the environment fails to take a step ({describe(failures[-1])})"
        + (hint if isinstance(failures[-1], NotImplementedError) else "")
    ) from failures[-1]


def _inspect(stepper: Stepper, params: Any) -> Findings:
    fields, layers = fields_of(params), list(layers_of(stepper.env))
    changes = wrapper_effects.changes_of(stepper, params)
    doubts = stepper.resets_itself and any(each.final_observation for each in changes)
    looks_again = doubts and _can_go_uncut(stepper, params)
    remembers = stepper.resets_itself and any(map(wrapper_effects.has_users_step, layers))
    stepper = dataclasses.replace(stepper, looks_again=looks_again, remembers=remembers)

    if stepper.x64:  # `train` passes Python's floats on, which promote otherwise than a sweep's
        _first(stepper, params, {})
    traced = {name: x for name, x in fields.items() if all(map(is_numeric, jax.tree.leaves(x)))}
    try:
        first = _first(stepper, params, traced)
    except Exception:
        _first(stepper, params, {})
        traced = {name: x for name, x in traced.items() if _traces(stepper, params, {name: x})}
        first = _first(stepper, params, traced)
    observation, position = first.shapes
    dtypes = tuple(x.dtype for x in jax.tree.leaves(observation))
    stepper = dataclasses.replace(stepper, dtypes=dtypes)
    outcome, after = _step(stepper, params, traced, position).values

    shown = jax.tree.leaves((first.values[0], outcome.observation, after.observation))
    can_terminate = outcome.terminated != NEVER
    has_horizon = any(isinstance(layer, Horizon) for layer in layers)
    if stepper.is_own and can_terminate and TIME_LIMIT in traced and not has_horizon:
        _refuse_time_limit_as_termination(stepper, params, position)
    return Findings(
        stepper,
        observation,
        position,
        frozenset().union(*shown),
        tuple(name for name in fields if name not in traced),
        can_terminate,
        can_be_cut=outcome.truncated != NEVER,
        cut_by_parameter=outcome.truncated <= NEVER | {AT_LIMIT},
        doubts_final_observation=doubts and not looks_again,
        changes=changes,
        trial=Trial(stepper, params, traced),
    )


def _key(stepper: Stepper) -> jax.Array:
    return jax.random.key(0, impl=stepper.key_kind)


def _first(stepper: Stepper, params: Any, traced: dict[str, Any]) -> Possible:
    def first(traced: dict[str, Any]) -> Any:
        return stepper.first(_key(stepper), with_fields(params, traced))

    return possible(first, as_arrays(traced))


def _step(stepper: Stepper, params: Any, traced: dict[str, Any], position: Any) -> Possible:
    def step(traced: dict[str, Any], position: Any, action: jax.Array) -> Any:
        if traced.get(TIME_LIMIT) is not None:
            traced = traced | {TIME_LIMIT: marked(traced[TIME_LIMIT], LIMIT.name)}
        return stepper.step(_key(stepper), position, action, with_fields(params, traced))

    return possible(step, as_arrays(traced), position, np.int32(0))


def _traces(stepper: Stepper, params: Any, traced: dict[str, Any]) -> bool:
    try:
        _first(stepper, params, traced)
    except Exception:
        return False
    return True


def _can_go_uncut(stepper: Stepper, params: Any) -> bool:
    """Whether `is_truncated` is all that cuts an episode."""
    env = stepper.cutting(always=False).env
    _, state = jax.eval_shape(lambda: env.reset(_key(stepper), params))
    step = possible(lambda *x: env.step(_key(stepper), *x, params)[3:5], state, np.int32(0))
    return step.values[1] == NEVER


def _refuse_time_limit_as_termination(stepper: Stepper, params: Any, position: Any) -> None:
    def terminated(position: Any, limit: jax.Array) -> jax.Array:
        changed = with_fields(params, {TIME_LIMIT: limit})
        return stepper.step(_key(stepper), position, jnp.int32(0), changed)[0].terminated

    if (limit := fields_of(params)[TIME_LIMIT]) is None:
        return
    limits = np.full(2, as_arrays(limit))
    try:  # `out_axes=None` fails exactly if the result depends on the mapped argument
        jax.eval_shape(jax.vmap(terminated, (None, 0), None), position, limits)
    except ValueError:
        raise ConfigError(
            f"env.name: the environment's `terminated` flag depends on {TIME_LIMIT}, as in gymnax "
            "0.0.9, so time-outs would be learned as terminations; leave the time limit out of "
            "what `step_env` returns, since `is_truncated` applies it"
        ) from None
