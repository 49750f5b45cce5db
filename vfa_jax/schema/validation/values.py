"""Checking typed values against annotations, with one clear message for each fault."""

import functools
import inspect
import itertools
import re
import types
import typing
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import annotated_types
import numpy as np
import pydantic

from vfa_jax.schema.errors import ConfigError, match_name
from vfa_jax.schema.validation.text import as_switch, check_has_no_commas, without_false_text

UNSET = "???"
"""OmegaConf's mark of a value that must still be given."""

_SWEEPABLE = ("env.", "features.", "network.", "agent.")
_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_BOUNDS = annotated_types.Ge, annotated_types.Gt, annotated_types.Le, annotated_types.Lt


def checked(value: Any, kind: Any, key: str) -> Any:
    """`value` as the annotation `kind` wants it. Kinds that a file cannot spell pass unchecked."""
    value, options = _as_list(value), alternatives(kind)
    if isinstance(value, str) and (value == UNSET or re.fullmatch(r"\$\{.*\}", value)):
        raise ConfigError(f"{key}: has no value yet, only {value}")
    if bool in options and (isinstance(value, bool) or as_switch(value) is not None):
        return value if isinstance(value, bool) else as_switch(value)
    if value is None and type(None) in options:
        return value
    if Any in options:
        return without_false_text(value, kind, key)
    if tuple[()] in options and isinstance(value, list | tuple) and not value:
        return ()
    typeable = [option for option in options if _depth(option) is not None]
    if not typeable:
        return without_false_text(value, kind, key)
    fitting = [option for option in typeable if _depth(option) == _depth_of_value(value)]
    if not fitting and isinstance(value, list | tuple) and key.startswith(_SWEEPABLE):
        raise ConfigError(f"{key}: cannot be this list; to try each value, list it under `sweep`")
    return _checked_as(value, (fitting or typeable)[0], key)


def alternatives(kind: Any) -> tuple[Any, ...]:
    """The members of a union, or the one kind."""
    is_union = typing.get_origin(kind) in (typing.Union, types.UnionType)
    return typing.get_args(kind) if is_union else (kind,)


def _as_list(value: Any) -> Any:
    if hasattr(value, "tolist") and not inspect.isclass(value):
        return value.tolist()
    is_other = isinstance(value, Sequence) and not isinstance(value, str | bytes | list | tuple)
    return list(value) if is_other else value


def _checked_at_once(value: Any, kind: Any, key: str) -> tuple[Any, ...] | None:
    """A regular array of numbers, of which only the ends need a check. None if it is not one."""
    sizes, items = [], [value]
    while typing.get_origin(kind) is tuple:
        if not set(map(type, items)) <= {list, tuple} or len(size := set(map(len, items))) != 1:
            return None
        sizes.append(size.pop())
        items, kind = list(itertools.chain.from_iterable(items)), typing.get_args(kind)[0]
    number, found = _plain(kind), set(map(type, items))
    is_range = all(isinstance(rule, _BOUNDS) for rule in typing.get_args(kind)[1:])
    if number not in (int, float) or not is_range or not items or not found <= {int, number}:
        return None
    try:
        numbers = np.array(items, number)
        for end in numbers.min(), numbers.max():
            _checked_as(end.item(), kind, key)
    except (ConfigError, OverflowError):
        return None
    items = items if found == {number} else numbers.tolist()
    for length in reversed(sizes):
        items = list(itertools.batched(items, length))
    return items[0]


def _checked_as(value: Any, kind: Any, key: str) -> Any:
    origin = typing.get_origin(kind)
    if origin is Literal:
        return match_name(value, typing.get_args(kind), key, "value")
    if origin is tuple:
        if not isinstance(value, list | tuple) or not value:
            raise ConfigError(f"{key}: must be a list of numbers, not {value!r}")
        if (whole := _checked_at_once(value, kind, key)) is not None:
            return whole
        member = typing.get_args(kind)[0]  # one by one, to name the entry that is wrong
        items = tuple(checked(item, member, f"{key}[{i}]") for i, item in enumerate(value))
        if len({np.shape(item) for item in items if isinstance(item, tuple)}) > 1:
            raise ConfigError(f"{key}: its rows differ in length")
        return items
    if isinstance(value, bool) and kind is not bool:
        wanted = "text" if _plain(kind) is str else "a number"
        raise ConfigError(f"{key}: must be {wanted}, not {str(value).lower()}")
    if _plain(kind) in (int, float):
        check_has_no_commas(value, key)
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


@functools.lru_cache(maxsize=256)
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
        return 1 + (_depth_of_value(_as_list(value[0])) if value else 0)
    return 0
