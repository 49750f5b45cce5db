"""What an environment really does, found by tracing it. Nothing is compiled or run."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.envs.stepping import Stepper
from vfa_jax.errors import ConfigError
from vfa_jax.fields import PyTree
from vfa_jax.validation import describe

TIME_LIMIT = "max_steps_in_episode"
FAST_KEYS, COMPATIBLE_KEYS = "philox4x32", "threefry2x32"


@dataclasses.dataclass(frozen=True)
class Constants:
    """Parameters that are compiled in. They compare by value, arrays included."""

    values: dict[str, Any] = dataclasses.field(compare=False)
    fingerprint: Any = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        leaves, structure = jax.tree.flatten(self.values)
        plain = [
            (np.shape(x), np.asarray(x).tobytes()) if hasattr(x, "shape") else x for x in leaves
        ]
        object.__setattr__(self, "fingerprint", (structure, *plain))


class Findings(NamedTuple):
    """How to step an environment, what it shows, and which parameters it cannot take traced."""

    stepper: Stepper
    observation: PyTree
    untraceable: tuple[str, ...]


def fields_of(params: Any) -> dict[str, Any]:
    """The fields of an environment's parameters that a config can set."""
    return dict(vars(params)) if dataclasses.is_dataclass(params) else {}


def with_fields(params: Any, changes: dict[str, Any]) -> Any:
    """The parameters with some fields changed."""
    return dataclasses.replace(params, **changes) if changes else params


_findings: dict[Any, Findings] = {}


def inspect_env(env: Any, params: Any) -> Findings:
    """The findings for an environment, or a ConfigError if it would give wrong results."""
    leaves, structure = jax.tree.flatten(params)
    signature = env, structure, *((np.shape(x), np.asarray(x).dtype.kind) for x in leaves)
    known = _findings.get(signature)
    if known is None or known.untraceable:  # a compiled-in value can change any shape
        known = _findings[signature] = _inspect(env, params)
    return known


def _inspect(env: Any, params: Any) -> Findings:
    # Philox is several times cheaper, but `jax.random.poisson` accepts only Threefry.
    stepper = Stepper(env, FAST_KEYS)
    if not _traces(stepper, params, {}):
        stepper = Stepper(env, COMPATIBLE_KEYS)
    try:
        outcome = jax.eval_shape(lambda: _first_step(stepper, params, {}))
    except ConfigError:
        raise
    except Exception as error:
        hint = (
            "; one written for gymnax 0.0.9 needs `is_terminated`, without the time limit, in "
            "place of `is_terminal`"
        )
        raise ConfigError(
            f"env.name: the environment fails to take a step ({describe(error)})"
            + (hint if isinstance(error, NotImplementedError) else "")
        ) from error
    fields = fields_of(params)
    untraceable: tuple[str, ...] = ()
    if not _traces(stepper, params, fields):
        untraceable = tuple(
            name for name, value in fields.items() if not _traces(stepper, params, {name: value})
        )
    if TIME_LIMIT in fields and TIME_LIMIT not in untraceable:
        _refuse_time_limit_as_termination(stepper, params)
    return Findings(stepper, outcome.observation, untraceable)


def _first_step(
    stepper: Stepper, params: Any, changes: dict[str, Any], at_reset: bool = True
) -> Any:
    key, changed = jax.random.key(0, impl=stepper.key_kind), with_fields(params, changes)
    _, position = stepper.first(key, changed if at_reset else params)
    return stepper.step(key, position, jnp.int32(0), changed)[0]


def _traces(stepper: Stepper, params: Any, traced: dict[str, Any]) -> bool:
    try:
        jax.eval_shape(functools.partial(_first_step, stepper, params), traced)
    except Exception:
        return False
    return True


def _refuse_time_limit_as_termination(stepper: Stepper, params: Any) -> None:
    def terminated(limit: jax.Array) -> jax.Array:
        return _first_step(stepper, params, {TIME_LIMIT: limit}, at_reset=False).terminated

    limits = np.full(2, getattr(params, TIME_LIMIT))
    try:  # `out_axes=None` fails exactly if the result depends on the mapped argument
        jax.eval_shape(jax.vmap(terminated, out_axes=None), limits)
    except ValueError:
        raise ConfigError(
            f"env.name: the environment's `terminated` flag depends on {TIME_LIMIT}, as in gymnax "
            "0.0.9, so time-outs would be learned as terminations; leave the time limit out of "
            "what `step_env` returns, since `is_truncated` applies it"
        ) from None
