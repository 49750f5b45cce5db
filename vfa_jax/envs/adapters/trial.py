"""A few random steps, for what a trace leaves open about a user's environment."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.compiler import identity
from vfa_jax.envs.adapters.parameters import as_arrays, with_fields
from vfa_jax.envs.adapters.stepping import Stepper
from vfa_jax.values.features.base import flatten

STEPS = 1000
_MOST_PROGRAMS = 32
_programs: dict[str, Any] = {}
"""By what they trace to, so that none holds on to an environment."""


class Seen(NamedTuple):
    """Of all observations that are finite and not terminal."""

    low: Any
    high: Any
    whole: np.ndarray
    final_differs: np.ndarray
    """Whether an episode went on from another observation than info["final_observation"]."""


class Trial:
    """Compiled when first needed, for all values of the parameters that can be traced."""

    def __init__(self, stepper: Stepper, params: Any, traced: dict[str, Any]) -> None:
        self._stepper, self._params, self._traced = stepper, params, as_arrays(traced)

    def __call__(self, traced: dict[str, Any], actions: int) -> Seen | None:
        """None for an environment that calls Python, where running it would be noticed."""
        if self._program is None:
            return None
        with jax.enable_x64(self._stepper.x64):
            return jax.device_get(self._program(as_arrays(traced), np.int32(actions)))

    @functools.cached_property
    def _program(self) -> Any:
        with jax.enable_x64(self._stepper.x64), identity.afresh():
            arguments = as_arrays(self._traced), np.int32(1)
            found = identity.traced(self._play, *arguments)
            if found.calls_python:
                return None
            name = identity.digest(found.digest, str(jax.tree.structure(arguments)))
            if name not in _programs:
                if len(_programs) == _MOST_PROGRAMS:
                    del _programs[next(iter(_programs))]
                lowered = jax.jit(lambda *x: self._play(*x)).lower(*arguments)
                _programs[name] = lowered.compile({"xla_backend_optimization_level": 0})
            return _programs[name]

    def _play(self, traced: dict[str, Any], actions: jax.Array) -> Seen:
        stepper, params = self._stepper, with_fields(self._params, traced)
        key = jax.random.key(0, impl=stepper.key_kind)

        def noting(seen: Seen, observation: Any, counts: Any) -> Seen:
            x = flatten(observation)
            counts &= jnp.isfinite(x)
            return seen._replace(
                low=jnp.where(counts, jnp.minimum(seen.low, x), seen.low),
                high=jnp.where(counts, jnp.maximum(seen.high, x), seen.high),
                whole=seen.whole & ((x == jnp.round(x)) | ~counts).all(),
            )

        def step(carried: Any, keys: jax.Array) -> tuple[Any, None]:
            (observation, position), seen = carried
            action = jax.random.randint(keys[0], (), 0, actions, jnp.int32)
            outcome, position = stepper.step(keys[1], position, action, params)
            over = outcome.terminated | outcome.truncated
            seen = noting(noting(seen, observation, True), outcome.observation, ~outcome.terminated)
            if stepper.resets_itself:
                pair = flatten(outcome.observation), flatten(position.observation)
                differs = ~jnp.isclose(*pair, equal_nan=True).all() & ~over
                seen = seen._replace(final_differs=seen.final_differs | differs)
            onward = jax.lax.cond(
                over,
                lambda: stepper.restart(keys[2], position, params),
                lambda: (outcome.observation, position),
            )
            return (onward, seen), None

        start = stepper.first(key, params)
        far: Any = jnp.full_like(flatten(start[0]), jnp.inf)
        nothing = Seen(far, -far, np.array(True), np.array(False))
        return jax.lax.scan(step, (start, nothing), jax.random.split(key, (STEPS, 3)))[0][1]
