"""The `sweep` section: which keys vary, and over which values."""

import json
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le

from vfa_jax.errors import ConfigError
from vfa_jax.fields import Positive
from vfa_jax.sweeps import paths
from vfa_jax.validation import checked, name_of, with_known_keys

Axes = dict[paths.Path, list[Any]]

_RANGE_KEYS = ("log", "linear", "num")
_Num = Annotated[int, Ge(1), Le(10_000_000)]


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
            overlap = other[: len(path)] == path[: len(other)]
            if other == path or (overlap and min(len(other), len(path)) > 1):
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


def _values(given: Any, key: str) -> list[Any]:
    values = _range(given, key) if isinstance(given, Mapping) else given
    if not isinstance(values, list):
        values = [] if values is None else [values]
    if not values:
        raise ConfigError(f"{key}: needs a list of values, or {{log: [a, b], num: n}}")
    values = [_as_number(value) for value in values]
    seen = set()
    for name in map(label, values):
        if (folded := name.lower() if isinstance(name, str) else name) in seen:
            raise ConfigError(f"{key}: has the value {name} twice")
        seen.add(folded)
    return values


def _range(given: Mapping[Any, Any], key: str) -> list[float]:
    known = with_known_keys(given, _RANGE_KEYS, f"{key}.")
    if set(known) not in ({"log", "num"}, {"linear", "num"}):
        raise ConfigError(
            f"{key}: a range is {{log: [a, b], num: n}} or {{linear: [a, b], num: n}}"
        )
    scale = "log" if "log" in known else "linear"
    kind: Any = tuple[Positive, ...] if scale == "log" else tuple[float, ...]
    ends = checked(known[scale], kind, f"{key}.{scale}")
    if len(ends) != 2:
        raise ConfigError(f"{key}.{scale}: must be the two ends, not {list(ends)}")
    space: Any = np.geomspace if scale == "log" else np.linspace
    values = space(*ends, checked(known["num"], _Num, f"{key}.num"))
    values[np.abs(values) < 1e-14 * np.abs(ends).min()] = 0
    return [float(f"{value:.12g}") for value in values]  # so that 0.3 is the 0.3 a user types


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


def to_json(data: Any) -> str:
    """JSON, in which arrays are lists and classes are their import paths."""
    return json.dumps(
        data,
        default=lambda x: x.tolist() if hasattr(x, "tolist") else name_of(x),
        ensure_ascii=False,
    )
