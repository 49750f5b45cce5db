"""One way to step any gymnax environment, paying for a reset only when an episode finishes."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from vfa_jax.agents.protocol import Outcome
from vfa_jax.envs.adapters import wrappers
from vfa_jax.envs.adapters.layers import Picklable, has, rebuilt, with_methods
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import PyTree
from vfa_jax.values.precision import in_float32

FAST_KEYS, COMPATIBLE_KEYS = "philox4x32", "threefry2x32"
_MOST_DTYPE_CHANGES = 8


class UnlikeShapes(ConfigError):
    """A step gives other shapes than a reset."""


class Position(NamedTuple):
    """The environment's state. One that resets itself also leaves the observation of that state."""

    state: PyTree
    observation: PyTree = None


@dataclasses.dataclass(frozen=True, eq=False)
class Stepper:
    """An environment, and all that has been found out about how to step it."""

    env: Any
    key_kind: str
    is_own: bool = True
    """False for the built-in tasks and gymnax's, if asked for by name: their code never changes."""
    x64: bool = False
    """The mode that it is traced in. If False, it computes in float32 within a float64 run too."""
    edition: str | None = None
    """Stands in comparisons for a user's environment, which may be edited between two tasks."""
    dtypes: tuple[Any, ...] | None = None
    """Of an observation's leaves, wide enough both after a reset and after a step."""
    looks_again: bool = False
    """Whether info["final_observation"] may miss what a wrapper does to observations."""
    remembers: bool = False
    """Whether its state may hold something from one episode to the next."""
    stays_finite: bool = False
    """Whether observations are sure to be finite."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stepper) and self._compared() == other._compared()

    def __hash__(self) -> int:
        return hash(self._compared())

    def __reduce__(self) -> tuple[Any, ...]:
        return Stepper, (Picklable(self.env), *self._settings())

    def _compared(self) -> tuple[Any, ...]:
        return None if self.edition else self.env, *self._settings()

    def _settings(self) -> tuple[Any, ...]:
        return tuple(getattr(self, field.name) for field in dataclasses.fields(self)[1:])

    @property
    def resets_itself(self) -> bool:
        """Whether `step` or `reset` is overridden, as in wrappers, and so must be called."""
        return wrappers.resets_itself(self.env)

    def first(self, key: jax.Array, params: Any) -> tuple[PyTree, Position]:
        """The first observation and position of a run, in the dtypes that stepping keeps."""
        return self._in_mode(self._first, key, params)

    def restart(self, key: jax.Array, position: Position, params: Any) -> tuple[PyTree, Position]:
        """The first observation and position of the episode after the one that just finished."""
        if self.resets_itself:
            return position.observation, position
        return self.first(key, params)

    def step(
        self, key: jax.Array, position: Position, action: jax.Array, params: Any
    ) -> tuple[Outcome, Position]:
        """One transition."""
        outcome, after = self._in_mode(self._step, key, position, action, params)
        return outcome._replace(reward=outcome.reward.astype(float)), after

    def cutting(self, always: bool) -> "Stepper":
        """For a copy of the environment whose time limit is reached on every step, or on none."""

        def change(layer: Any) -> Any:
            if not has(layer, "is_truncated"):
                return layer
            return with_methods(layer, is_truncated=lambda *_, **__: jnp.bool(always))

        return dataclasses.replace(self, env=rebuilt(self.env, change))

    def spoiled(self, value: jax.Array, observation: PyTree, exempt: Any = False) -> jax.Array:
        """`value`, or NaN if the observation is not finite and not `exempt`."""
        floats = [x for x in jax.tree.leaves(observation) if jnp.issubdtype(x.dtype, jnp.inexact)]
        if self.stays_finite or not floats:
            return value
        finite = functools.reduce(jnp.logical_and, [jnp.isfinite(x).all() for x in floats])
        return jnp.where(finite | exempt, value, jnp.nan)

    def _in_mode[T](self, method: Callable[..., T], *arguments: Any) -> T:
        if self.x64:
            return method(*arguments)
        # Results are taken from the inside: states and observations keep the task's own dtypes.
        results: list[T] = []
        in_float32(lambda *narrow: results.append(method(*narrow)), *arguments)
        return results[0]

    def _first(self, key: jax.Array, params: Any) -> tuple[PyTree, Position]:
        reset = self.env.reset if self.resets_itself else self.env.reset_env
        observation, state = _strong(reset(key, params))
        for _ in range(_MOST_DTYPE_CHANGES):
            position = Position(state, observation if self.resets_itself else None)
            step = functools.partial(self._step, key, position, jnp.int32(0), params)
            outcome, after = jax.eval_shape(step)
            _refuse_unlike(observation, outcome.observation, "observation")
            _refuse_unlike(state, after.state, "state")
            observation = jax.tree.map(_widened, observation, outcome.observation)
            before, state = state, _cast(state, _dtypes(after.state))
            if _dtypes(before) == _dtypes(state):
                break
        return observation, Position(state, observation if self.resets_itself else None)

    def _step(
        self, key: jax.Array, position: Position, action: jax.Array, params: Any
    ) -> tuple[Outcome, Position]:
        arguments, following = (key, position.state, action, params), None
        if self.resets_itself:
            following, state, reward, terminated, truncated, observation = full_step(
                self.env, *arguments
            )
            if self.looks_again:
                observation = self._true_observation(arguments, following, observation, truncated)
            _refuse_unlike_final(following, observation)
        else:
            observation, state, reward, terminated, _ = self.env.step_env(*arguments)
            truncated = self.env.is_truncated(state, params)
        observation, following, state = _strong((observation, following, state))
        if self.dtypes:
            observation = _cast(observation, self.dtypes)
        if self.resets_itself:
            following = _cast(following, _dtypes(observation))
        if _shapes(state) == _shapes(position.state):
            state = jax.tree.map(_still_float, state, position.state)
        reward = jnp.asarray(reward, float).reshape(())
        flags = (jnp.asarray(flag, bool).reshape(()) for flag in (terminated, truncated))
        transition = Outcome(reward, observation, *flags), Position(state, following)
        return jax.lax.stop_gradient(_strong(transition))

    def _true_observation(
        self, arguments: tuple[Any, ...], following: PyTree, final: PyTree, truncated: Any
    ) -> PyTree:
        """Where an episode is cut, what the same step would have shown without a time limit."""
        following, uncut = _strong(following), self.cutting(always=False).env

        def again() -> PyTree:
            shown, *_, also_final = _strong(full_step(uncut, *arguments))
            if _shapes(shown) == _shapes(also_final):
                # Then the wrapper's own is right, and knows better how far a repeated action got.
                pairs = zip(*map(jax.tree.leaves, (shown, also_final)), strict=True)
                kept_up = jnp.stack([(a == b).all() for a, b in pairs]).all()
                shown = jax.tree.map(functools.partial(jnp.where, kept_up), final, shown)
            return _cast(shown, _dtypes(following))

        return jax.lax.cond(jnp.asarray(truncated, bool).reshape(()), again, lambda: following)


def full_step(env: Any, *arguments: Any) -> tuple[Any, ...]:
    """What `env.step` returns, with info["final_observation"] in place of `info`."""
    results = env.step(*arguments)
    if len(results) != 6 or "final_observation" not in results[5]:
        raise ConfigError(
            "env.name: `step` must return (obs, state, reward, terminated, truncated, "
            'info) with info["final_observation"], as in gymnax 1.x; the five values of '
            "gymnax 0.0.9 do not tell a time limit from a termination"
        )
    return *results[:5], results[5]["final_observation"]


def stale_final_observation() -> ConfigError:
    """For a wrapper that has time limits of its own, so that no step can be taken without one."""
    return ConfigError(
        'env.name: `step` changes the observation but not info["final_observation"], which a cut '
        "episode is learned from; make the same change to both"
    )


def _refuse_unlike_final(following: PyTree, final: PyTree) -> None:
    if _shapes(following) != _shapes(final):
        raise stale_final_observation()


def _refuse_unlike(first: PyTree, later: PyTree, what: str) -> None:
    if _shapes(first) != _shapes(later):
        before, after = (jax.tree.map(lambda x: list(x.shape), tree) for tree in (first, later))
        raise UnlikeShapes(
            f"env.name: the {what} has the shape {before} after a reset, but {after} after a step"
        )


def _shapes(tree: PyTree) -> tuple[Any, ...]:
    leaves, structure = jax.tree.flatten(tree)
    return structure, *(getattr(x, "shape", ()) for x in leaves)


def _dtypes(tree: PyTree) -> list[Any]:
    return [x.dtype for x in jax.tree.leaves(tree)]


def _widened(first: jax.Array, later: Any) -> jax.Array:
    return first.astype(jnp.promote_types(first.dtype, later.dtype))


def _still_float(new: jax.Array, old: jax.Array) -> jax.Array:
    """Otherwise the first state would have to be rounded to fit."""
    was_float, is_float = (jnp.issubdtype(x.dtype, jnp.floating) for x in (old, new))
    return new.astype(old.dtype) if was_float and not is_float else new


def _strong(tree: PyTree) -> PyTree:
    """Arrays with no weak types, which a loop's state cannot mix."""
    tree = jax.tree.map(jnp.asarray, tree)
    return _cast(tree, _dtypes(tree))


def _cast(tree: PyTree, dtypes: Any) -> PyTree:
    def cast(leaf: jax.Array, dtype: Any) -> jax.Array:
        if jnp.issubdtype(dtype, jax.dtypes.prng_key):
            return leaf
        return leaf.astype(jax.dtypes.canonicalize_dtype(dtype))

    leaves, structure = jax.tree.flatten(tree)
    return jax.tree.unflatten(structure, [cast(*x) for x in zip(leaves, dtypes, strict=True)])
