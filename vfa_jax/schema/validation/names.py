"""From names to classes and functions, and back."""

import functools
import importlib
from collections.abc import Mapping
from typing import Any

from vfa_jax.schema.errors import ConfigError, match_name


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
