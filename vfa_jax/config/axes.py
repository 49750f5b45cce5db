"""The `sweep` section: which keys vary, and over which values."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le

from vfa_jax.schema import paths
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Positive
from vfa_jax.schema.ranges import Range
from vfa_jax.schema.validation import checked, name_of, with_known_keys

Axes = dict[paths.Path, Any]
"""The values of each swept key: a list, or a `Range` that is not spelled out yet."""

_RANGE_KEYS = ("log", "linear", "num", "integer")
_Num = Annotated[int, Ge(1), Le(10_000_000)]


def count_settings(axes: Axes, trials: int) -> int:
    """How many settings these axes make, at most."""
    sizes = [values.num if isinstance(values, Range) else len(values) for values in axes.values()]
    return math.prod(size for size in sizes if size) * (trials if None in sizes else 1)


def spelled_out(axes: Axes, points: dict[paths.Path, np.ndarray]) -> Axes:
    """The axes as lists. A searched key has one value for each of its `points`."""
    return axes | {
        path: x.at(points[path]) if is_searched(x) else _distinct(x.grid(), x.key)
        for path, x in axes.items()
        if isinstance(x, Range)
    }


def is_searched(values: Any) -> bool:
    return isinstance(values, Range) and values.num is None


def parse_axes(sweep: Any) -> Axes:
    """The values of each swept key."""
    if not isinstance(sweep, Mapping | None):
        raise ConfigError("sweep: must map keys to values, as in `agent.step_size: [0.1, 0.2]`")
    axes: Axes = {}
    for key, given in _entries(sweep or {}, ""):
        if "." not in key and key.lower() not in paths.SECTIONS:
            raise ConfigError(
                f"sweep.{key}: a swept key starts with its section ({', '.join(paths.SECTIONS)}), "
                "as agent.step_size does"
            )
        path, values = paths.parse(key, f"sweep.{key}"), _values(given, f"sweep.{key}")
        if len(path) == 1 and not any(isinstance(value, Mapping) for value in values):
            path = (*path, "name")
        for other in axes:
            if other == path or (paths.overlap(path, other) and min(len(other), len(path)) > 1):
                raise ConfigError(f"sweep.{key}: is swept twice, also as {'.'.join(other)}")
        axes[path] = values
    return axes


def _entries(sweep: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in sweep.items():
        is_range = isinstance(value, Mapping) and {str(k).lower() for k in value} & {*_RANGE_KEYS}
        if isinstance(value, Mapping) and value and not is_range:
            yield from _entries(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _values(given: Any, key: str) -> list[Any] | Range:
    if isinstance(given, Mapping):
        return _range(given, key)
    values = given if isinstance(given, list) else [] if given is None else [given]
    if not values:
        raise ConfigError(f"{key}: needs a list of values, or {{log: [a, b], num: n}}")
    return _distinct([_as_number(value) for value in values], key)


def _distinct(values: list[Any], key: str) -> list[Any]:
    seen = set()
    for name in map(label, values):
        if (same := folded(name)) in seen:
            raise ConfigError(f"{key}: has the value {name} twice")
        seen.add(same)
    return values


def _range(given: Mapping[Any, Any], key: str) -> Range:
    known = with_known_keys(given, _RANGE_KEYS, f"{key}.")
    if ("log" in known) == ("linear" in known):
        raise ConfigError(
            f"{key}: a range is {{log: [a, b], num: n}} or {{linear: [a, b], num: n}}"
        )
    scale = "log" if "log" in known else "linear"
    kind: Any = tuple[Positive, ...] if scale == "log" else tuple[float, ...]
    ends = checked(known[scale], kind, f"{key}.{scale}")
    if len(ends) != 2:
        raise ConfigError(f"{key}.{scale}: must be the two ends, not {list(ends)}")
    num = checked(known["num"], _Num, f"{key}.num") if "num" in known else None
    integer = checked(known.get("integer", False), bool, f"{key}.integer")
    if integer and math.ceil(min(ends)) > max(ends):
        raise ConfigError(f"{key}.{scale}: has no whole number from {ends[0]} to {ends[1]}")
    return Range(key, scale, ends, num, integer)


def _as_number(value: Any) -> Any:
    """Other YAML loaders leave `1e-3` as text."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def label(value: Any) -> Any:
    """A value as a coordinate: itself if it is a number or text, and otherwise its JSON."""
    if isinstance(value, int | float | str):
        return value
    return name_of(value) if callable(value) else to_json(value)


def folded(name: Any) -> Any:
    """A `label` in the form that all its spellings share."""
    return name.lower() if isinstance(name, str) else name


def to_json(data: Any) -> str:
    """JSON, in which arrays are lists and classes are their import paths."""
    return json.dumps(
        data,
        default=lambda x: x.tolist() if hasattr(x, "tolist") else name_of(x),
        ensure_ascii=False,
    )
