"""The keys that a class or function accepts, with their annotations and defaults."""

import dataclasses
import functools
import inspect
import re
import sys
import typing
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from vfa_jax.schema.errors import ConfigError, match_name

REQUIRED = inspect.Parameter.empty
# From 3.14 on, reading a signature evaluates names that may be imported only for type checkers.
_LAZILY: dict[str, Any] = {}
if sys.version_info >= (3, 14):
    import annotationlib

    _LAZILY["annotation_format"] = annotationlib.Format.STRING


class Key(NamedTuple):
    """A config key's annotation and default."""

    kind: Any
    default: Any
    same_as: str | None = None
    """The key whose value a default of None stands for."""


def keys_of(factory: Callable[..., Any]) -> dict[str, Key]:
    """The keys that a dataclass or any other callable accepts."""
    if inspect.isclass(factory) and dataclasses.is_dataclass(factory):
        return _fields_of(factory)
    # Never cached, since a function's or a partial's defaults can be edited.
    function = factory
    while isinstance(function, functools.partial):
        function = function.func
    if not inspect.isroutine(function):
        function = function.__init__ if inspect.isclass(function) else type(function).__call__
    kinds = _annotations(function)
    return {
        name: Key(kinds.get(name) or _guessed(each.annotation, each.default), each.default)
        for name, each in inspect.signature(factory, **_LAZILY).parameters.items()
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    }


@functools.lru_cache(maxsize=128)
def _fields_of(cls: Any) -> dict[str, Key]:
    kinds, keys = _annotations(cls), {}
    for field in (field for field in dataclasses.fields(cls) if not field.metadata.get("derived")):
        default = REQUIRED if field.default is dataclasses.MISSING else field.default
        if field.default_factory is not dataclasses.MISSING:
            default = field.default_factory()
        kind = kinds.get(field.name) or _guessed(field.type, default)
        keys[field.name] = Key(kind, default, field.metadata.get("same_as"))
    return keys


def _annotations(owner: Any) -> dict[str, Any]:
    """Those that say something."""
    try:
        kinds = typing.get_type_hints(owner, include_extras=True)
    except NameError:  # a name that is only imported for type checkers
        return {}
    return {name: kind for name, kind in kinds.items() if kind is not Any}


def _guessed(annotation: Any, default: Any) -> Any:
    """Any value passes, but what a word such as `no` means depends on what the key is for."""
    for kind in bool, str:
        if isinstance(default, kind) or mentions(annotation, kind):
            return kind | Any  # type: ignore[operator]
    return Any


def mentions(annotation: Any, kind: type) -> bool:
    """Whether an annotation takes values of this type, at any depth."""
    if isinstance(annotation, str):
        return kind.__name__ in re.findall(r"\w+", annotation)
    members = typing.get_args(annotation)
    if typing.get_origin(annotation) is Literal:
        return any(isinstance(member, kind) for member in members)
    if typing.get_origin(annotation) in (dict, Mapping):
        members = members[1:]
    return annotation is kind or any(mentions(member, kind) for member in members)


def with_known_keys(given: Mapping[Any, Any], valid: Any, prefix: str) -> dict[str, Any]:
    """`given`, with its keys spelled as in `valid`."""
    known: dict[str, Any] = {}
    for typed, value in given.items():
        name = match_name(typed, valid, f"{prefix}{typed}", "key")
        if name in known:
            raise ConfigError(f"{prefix}{name}: is given twice")
        known[name] = value
    return known
