"""Checking typed values against annotations, with one clear message for each fault."""

import dataclasses
import functools
import importlib
import inspect
import types
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pydantic

from vfa_jax.errors import ConfigError, match_name

REQUIRED = inspect.Parameter.empty
_SWEEPABLE = ("env.", "features.", "network.", "agent.")
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


class Key(NamedTuple):
    """A config key's annotation and default."""

    kind: Any
    default: Any
    same_as: str | None = None
    """The key whose value a default of None stands for."""


def keys_of(factory: Callable[..., Any]) -> dict[str, Key]:
    """The keys that a dataclass or any other callable accepts."""
    return _keys_of(factory)


@functools.cache
def _keys_of(factory: Any) -> dict[str, Key]:
    if dataclasses.is_dataclass(factory):
        kinds = _annotations(factory)
        return {
            field.name: Key(
                kinds.get(field.name, Any),
                REQUIRED if field.default is dataclasses.MISSING else field.default,
                field.metadata.get("same_as"),
            )
            for field in dataclasses.fields(factory)
            if not field.metadata.get("derived")
        }
    kinds = _annotations(factory.__init__ if inspect.isclass(factory) else factory)
    return {
        name: Key(kinds.get(name, Any), parameter.default)
        for name, parameter in inspect.signature(factory).parameters.items()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    }


def _annotations(owner: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(owner, include_extras=True)
    except NameError:  # a name that is only imported for type checkers
        return {}


def with_known_keys(given: Mapping[Any, Any], valid: Any, prefix: str) -> dict[str, Any]:
    """`given`, with its keys spelled as in `valid`."""
    known: dict[str, Any] = {}
    for typed, value in given.items():
        name = match_name(typed, valid, f"{prefix}{typed}", "key")
        if name in known:
            raise ConfigError(f"{prefix}{name}: is given twice")
        known[name] = value
    return known


def checked(value: Any, kind: Any, key: str) -> Any:
    """`value` as the annotation `kind` wants it. Kinds that a file cannot spell pass unchecked."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    options = alternatives(kind)
    if Any in options or (value is None and type(None) in options):
        return value
    if tuple[()] in options and isinstance(value, list | tuple) and not value:
        return ()
    typeable = [option for option in options if _depth(option) is not None]
    if not typeable:
        return value
    fitting = [option for option in typeable if _depth(option) == _depth_of_value(value)]
    if not fitting and isinstance(value, list | tuple) and key.startswith(_SWEEPABLE):
        raise ConfigError(f"{key}: cannot be this list; to try each value, list it under `sweep`")
    return _checked_as(value, (fitting or typeable)[0], key)


def alternatives(kind: Any) -> tuple[Any, ...]:
    """The members of a union, or the one kind."""
    is_union = typing.get_origin(kind) in (typing.Union, types.UnionType)
    return typing.get_args(kind) if is_union else (kind,)


def _checked_as(value: Any, kind: Any, key: str) -> Any:
    origin = typing.get_origin(kind)
    if origin is Literal:
        return match_name(value, typing.get_args(kind), key, "value")
    if origin is tuple:
        if not isinstance(value, list | tuple) or not value:
            raise ConfigError(f"{key}: must be a list of numbers, not {value!r}")
        member = typing.get_args(kind)[0]
        items = tuple(checked(item, member, f"{key}[{i}]") for i, item in enumerate(value))
        if len({np.shape(item) for item in items if isinstance(item, tuple)}) > 1:
            raise ConfigError(f"{key}: its rows differ in length")
        return items
    if isinstance(value, bool) and kind is not bool:
        raise ConfigError(f"{key}: must be a number, not {str(value).lower()}")
    if isinstance(value, str) and _plain(kind) is int:
        value = _checked_as(value, float, key)  # so that "1e6" is a count
    try:
        result = _adapter(kind).validate_python(value)
    except pydantic.ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Input ").split(",")[0]
        typed = "empty" if value is None else repr(value)
        raise ConfigError(f"{key}: {cause}, not {typed}") from None
    if isinstance(result, float) and abs(result) > _LARGEST_FLOAT:
        raise ConfigError(f"{key}: {result} is too large for float32")
    return result


@functools.cache
def _adapter(kind: Any) -> pydantic.TypeAdapter:
    return pydantic.TypeAdapter(kind, config=pydantic.ConfigDict(allow_inf_nan=False))


def _plain(kind: Any) -> Any:
    return typing.get_args(kind)[0] if typing.get_origin(kind) is Annotated else kind


def _depth(kind: Any) -> int | None:
    """How deep the lists of this kind nest, or None for a kind that is not plain data."""
    if _plain(kind) in (bool, int, float, str) or typing.get_origin(kind) is Literal:
        return 0
    if typing.get_origin(kind) is tuple and typing.get_args(kind)[1:] == (...,):
        inner = _depth(typing.get_args(kind)[0])
        return None if inner is None else inner + 1
    return None


def _depth_of_value(value: Any) -> int:
    if isinstance(value, list | tuple):
        return 1 + (_depth_of_value(value[0]) if value else 0)
    return 0


def resolve(name: Any, registry: Mapping[str, Any], key: str, kind: str) -> tuple[str, Any]:
    """The proper spelling of a name or of `package.module:attribute`, and what it names.

    From Python, `name` may also be the class or function itself.
    """
    if not isinstance(name, str) and (callable(name) or hasattr(name, "step")):
        return name_of(name), name
    if not isinstance(name, str) or ":" not in name:
        spelled = match_name(name, registry, key, kind)
        return spelled, registry[spelled]
    module, _, attribute = name.partition(":")
    try:
        return name, functools.reduce(
            getattr, attribute.split("."), importlib.import_module(module)
        )
    except Exception as error:
        raise ConfigError(f"{key}: cannot import {name}: {describe(error)}") from error


def name_of(thing: Any) -> str:
    """The import path of a class or function, or of an object's class."""
    owner = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{owner.__module__}:{owner.__qualname__}"


def describe(error: Exception) -> str:
    """An exception from a user's code, in one line."""
    first_line = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {first_line}".removesuffix(": ")
