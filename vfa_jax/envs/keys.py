"""A task's config keys: its constructor's arguments, and the fields of its parameters."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le

from vfa_jax.envs.adapters.parameters import TIME_LIMIT, fields_of, with_fields
from vfa_jax.schema.errors import ConfigError, own_spelling
from vfa_jax.schema.fields import MAX_COUNT, Count
from vfa_jax.schema.validation import REQUIRED, Key, alternatives, checked, keys_of, with_known_keys

PREFIX = "env.params."
_Int32 = Annotated[int, Ge(-MAX_COUNT), Le(MAX_COUNT)]
_LARGE = 1000  # entries, beyond which an array is checked as a whole


def arguments_in(given: Mapping[str, Any], keys: dict[str, Key]) -> dict[str, Any]:
    """The constructor's arguments among those given, checked."""
    typed, arguments = {own_spelling(str(key), keys): x for key, x in given.items()}, {}
    for key, about in keys.items():
        if key in typed:
            arguments[key] = _argument(typed[key], about.kind, PREFIX + key)
        elif about.default is REQUIRED:
            raise ConfigError(f"{PREFIX}{key}: this task needs it")
    return arguments


def _argument(value: Any, kind: Any, key: str) -> Any:
    if np.ndarray in alternatives(kind) and (array := _large_array(value)) is not None:
        checked(array[(slice(1),) * array.ndim], kind, key)
        return array.astype(float)
    return checked(value, kind, key)


def _large_array(value: Any) -> np.ndarray | None:
    """None also for one with a fault, which `checked` then finds and names."""
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    is_large = array.size > _LARGE and array.dtype.kind in "iuf"
    return array if is_large and np.all(np.abs(array) <= np.finfo(np.float32).max) else None


def parameter_keys(params: Any) -> dict[str, Key]:
    """The fields that a config can set, with their present values as defaults."""
    fields, keys = fields_of(params), {}
    has_annotations = dataclasses.is_dataclass(params)
    declared = keys_of(type(params)) if has_annotations else dict.fromkeys(fields, Key(Any, None))
    for name, default in fields.items():
        if name not in declared:
            continue
        kind = declared[name].kind
        if name == TIME_LIMIT:
            kind = Count
        elif kind in (Any, jax.Array, int) and type(default) in (bool, int, float):
            kind = _Int32 if type(default) is int else type(default)
        keys[name] = Key(kind, default)
    return keys


def as_parameter(value: Any, about: Key, key: str) -> Any:
    """The value in the default's form and dtype, so that both share a compilation."""
    default = about.default
    if fields_of(default) and isinstance(value, Mapping):
        keys = parameter_keys(default)
        given = with_known_keys(value, keys, f"{key}.")
        return with_fields(
            default, {k: as_parameter(x, keys[k], f"{key}.{k}") for k, x in given.items()}
        )
    if fields_of(default) and type(value) is not type(default):
        raise ConfigError(f"{key}: must be a mapping with some of {', '.join(fields_of(default))}")
    if not hasattr(default, "shape"):
        value = checked(value, about.kind, key)
        if type(default) is tuple and isinstance(value, list):
            return tuple(value)
        return float(value) if type(default) is float and type(value) is int else value
    kind: Any = {"b": bool, "i": int, "u": int}.get(default.dtype.kind, float)
    for _ in default.shape:
        kind = tuple[kind, ...]
    array = np.asarray(checked(value, kind, key), default.dtype)
    if array.shape != default.shape:
        raise ConfigError(f"{key}: must have shape {default.shape}, not {array.shape}")
    return jnp.asarray(array) if isinstance(default, jax.Array) else array


def as_plain(value: Any) -> Any:
    """As lists and mappings. Anything else is left as it is."""
    if isinstance(getattr(value, "dtype", None), np.dtype):
        return value.tolist()
    if keys := parameter_keys(value):
        return {name: as_plain(about.default) for name, about in keys.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(as_plain, value)) if type(value) in (list, tuple) else value
    return value


def is_plain(value: Any) -> bool:
    """Whether JSON can hold it."""
    if isinstance(value, dict | list | tuple):
        return all(map(is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float | None)
