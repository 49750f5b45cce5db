"""Tasks by name: the built-in ones, gymnax's, and a user's own."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import gymnax
import jax

from vfa_jax.compiler import identity
from vfa_jax.envs.adapters import quirks, wrappers
from vfa_jax.envs.adapters.description import Describer
from vfa_jax.envs.adapters.parameters import Constants, fields_of, with_fields
from vfa_jax.envs.keys import PREFIX, arguments_in, as_parameter, as_plain, is_plain, parameter_keys
from vfa_jax.envs.task import Task, default_params
from vfa_jax.envs.textbook.access_control import AccessControl
from vfa_jax.envs.textbook.chains import Baird, BoyanChain, ChainWalk, TwoState
from vfa_jax.envs.textbook.finite_mdp import FiniteMDP
from vfa_jax.envs.textbook.inverted_pendulum import InvertedPendulum
from vfa_jax.envs.textbook.random_walk import RandomWalk
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Fraction
from vfa_jax.schema.validation import (
    Key,
    checked,
    describe,
    keys_of,
    name_of,
    resolve,
    with_known_keys,
)

TASKS: dict[str, Callable[..., Any]] = {
    "random_walk": RandomWalk,
    "boyan_chain": BoyanChain,
    "baird": Baird,
    "two_state": TwoState,
    "chain_walk": ChainWalk,
    "access_control": AccessControl,
    "inverted_pendulum": InvertedPendulum,
    "finite_mdp": FiniteMDP,
}

STICKY = "sticky_actions"
"""A key of every task: the chance that the last action is repeated in place of the one chosen."""

_MOST_KEPT = 256

type Memo = dict[Any, Any]
"""Made by the caller for one sweep, in which a user's environment is taken to stay as it is."""


class NamedTask(NamedTuple):
    """A task, the proper spelling of its name, and the value of each of its keys."""

    task: Task
    name: str
    values: dict[str, Any]


def make_task(name: Any, **params: Any) -> Task:
    """A built-in task, a gymnax id or `package.module:Class`, with some parameters changed.

    `params` are fields of the environment's parameters, or arguments of its constructor.
    """
    return build_task(name, params).task


def all_tasks() -> dict[str, Callable[..., Any]]:
    """A factory for every name."""
    # `gymnax.make` hides its factories, and with them the arguments that each accepts.
    return {**TASKS, **gymnax.registration._registry}


def task_keys(name: Any, given: Mapping[str, Any], memo: Memo | None = None) -> dict[str, Key]:
    """The keys of a task: its constructor's arguments, then the fields of its parameters."""
    return dict(_source(name, given, memo)[1].keys)


def build_task(name: Any, given: Mapping[str, Any], memo: Memo | None = None) -> NamedTask:
    """`make_task`, also saying which values were used."""
    spelled, source = _source(name, given, memo)
    given = with_known_keys(given, source.keys, PREFIX)
    changes = {
        key: as_parameter(value, source.fields[key], PREFIX + key)
        for key, value in given.items()
        if key in source.fields
    }
    params = quirks.with_dependents(with_fields(source.params, changes), source.params)
    params = with_fields(params, changes)
    sticky = checked(given.get(STICKY, 0.0), Fraction, PREFIX + STICKY)
    task = Task.described(source.describer(sticky), params)
    fields = {key: as_plain(x) for key, x in fields_of(params).items() if key in source.fields}
    fields = {key: x for key, x in fields.items() if key in changes or is_plain(x)}
    return NamedTask(task, spelled, source.arguments | fields | {STICKY: sticky})


class _Source:
    """An environment that has been constructed, and its parameters."""

    def __init__(self, factory: Any, arguments: Constants, is_own: bool) -> None:
        self.factory, self.given, self.is_own = factory, arguments.values, is_own
        # Some of gymnax's only step in float32, and then cannot hold 64-bit arrays.
        with identity.afresh(is_own), jax.enable_x64(jax.enable_x64.value and is_own):
            made = factory if _is_made(factory) else _constructed(factory, self.given)
        self.env, params = made if _is_pair(made) else (made, None)
        wrappers.refuse_other_kinds(self.env)
        self.params = quirks.with_dependents(default_params(self.env) if params is None else params)
        self.fields = parameter_keys(self.params)
        self.keys = _constructor_keys(factory) | self.fields | {STICKY: Key(Fraction, 0.0)}
        self._describers: dict[float, Describer] = {}

    @functools.cached_property
    def arguments(self) -> dict[str, Any]:
        """Of the constructor. A default that is no plain data is left to the constructor."""
        values = {
            key: as_plain(self.given.get(key, _plain_attribute(self.env, key, about.default)))
            for key, about in _constructor_keys(self.factory).items()
        }
        return {key: x for key, x in values.items() if key in self.given or is_plain(x)}

    def describer(self, sticky: float) -> Describer:
        if sticky not in self._describers:
            if len(self._describers) == _MOST_KEPT:
                self._describers.clear()
            env = wrappers.adapted(self.env, self.params, sticky)
            self._describers[sticky] = Describer(env, self.is_own)
        return self._describers[sticky]


def _source(name: Any, given: Mapping[str, Any], memo: Memo | None) -> tuple[str, _Source]:
    if _is_pair(name):
        spelled, factory = name_of(name[0]), name
    else:
        spelled, factory = resolve(name, all_tasks(), "env.name", "task")
    if isinstance(factory, type) or _is_made(factory):
        wrappers.refuse_other_kinds(factory[0] if _is_pair(factory) else factory)
    elif not callable(factory):
        raise ConfigError(f"env.name: {factory!r} is not a gymnax environment")
    arguments, x64 = (
        Constants(arguments_in(given, _constructor_keys(factory))),
        jax.enable_x64.value,
    )
    if isinstance(name, str) and ":" not in name and not identity.is_own(factory):
        return spelled, _named(factory, arguments, x64)
    memo = {} if memo is None else memo
    # The source holds on to the factory, so its id is not given out again.
    key = _Source, *map(id, factory if _is_pair(factory) else [factory]), arguments, x64
    if key not in memo:
        memo[key] = _Source(factory, arguments, is_own=True)
    return spelled, memo[key]


@functools.lru_cache(maxsize=_MOST_KEPT)
def _named(factory: Any, arguments: Constants, _x64: bool) -> _Source:
    """Environments compare by identity, so a second copy would compile everything again."""
    return _Source(factory, arguments, is_own=False)


def _constructed(factory: Any, arguments: dict[str, Any]) -> Any:
    try:
        return factory(**arguments)
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(f"env.name: cannot create the environment: {describe(error)}") from error


def _plain_attribute(env: Any, key: str, default: Any) -> Any:
    """A default of None often stands for a number that the constructor works out."""
    chosen = getattr(env, key, None)
    return chosen if default is None and isinstance(chosen, int | float) else default


def _constructor_keys(factory: Any) -> dict[str, Key]:
    return {} if _is_made(factory) else keys_of(factory)


def _is_made(thing: Any) -> bool:
    return _is_pair(thing) or (not isinstance(thing, type) and hasattr(thing, "step"))


def _is_pair(thing: Any) -> bool:
    """An environment and its parameters, as `gymnax.make` returns them."""
    return isinstance(thing, tuple | list) and len(thing) == 2 and hasattr(thing[0], "step")
