"""What the dimensions of results mean: time, seeds, tasks, agents and keys to tune."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from vfa_jax.schema.errors import ConfigError, match_name

Data = xr.Dataset | xr.DataArray
"""A sweep's results, or one number or curve for each of its runs."""

Names = str | Sequence[str]

VALUE_ERRORS = ("rmsve", "rmse", "rmspbe")
TIME = ("step", "episode")

# An agent's keys that define the true values, and how their errors are weighted.
_DEFINING: dict[object, tuple[str, ...]] = {
    "rmse": ("discount", "target_policy"),
    **dict.fromkeys(("rmsve", "rmspbe"), ("discount", "target_policy", "behavior_policy")),
}


def time_of(data: Data) -> str:
    """`step` or `episode`."""
    for name in (*data.dims, *data.coords):
        if name in TIME:
            return str(name)
    raise ConfigError("these are not curves: they have no `step` or `episode`")


def swept(data: Data) -> list[str]:
    """The dimensions along which settings lie."""
    dims = data.diverged.dims if isinstance(data, xr.Dataset) else data.dims
    return [str(dim) for dim in dims if dim not in ("seed", *TIME)]


def key_of(data: Data, name: str) -> str:
    """The config key behind a dimension or a searched coordinate."""
    key = json.loads(data.attrs.get("dimensions", "{}")).get(name)
    return key or data[name].attrs.get("key", name)


def searched(data: Data, dim: str = "trial") -> list[str]:
    """The coordinates that a search drew along a dimension."""
    return [
        str(name)
        for name, values in data.coords.items()
        if "key" in values.attrs and dim in values.dims and name not in data.dims
    ]


def keys_along(data: Data, dims: Sequence[str]) -> list[str]:
    """What tells settings apart along some dimensions: each of them, or what it searches."""
    return [name for dim in dims for name in (dim != "agent" and searched(data, dim)) or [dim]]


def dims_of(data: Data, keys: Sequence[str]) -> list[str]:
    """The dimensions along which some keys vary. Each agent may search values of its own."""
    return [dim for dim in swept(data) if any(dim == key or dim in data[key].dims for key in keys)]


def agent_dims(data: Data) -> list[str]:
    """The dimensions along which agents differ, as labels or as names."""
    return [dim for dim in swept(data) if key_of(data, dim) in ("agents", "agent.name", "agent")]


def task_dims(data: Data, metric: object) -> list[str]:
    """The dimensions along which a metric does not compare."""
    defining = [f"agent.{key}" for key in _DEFINING.get(metric, ())]
    keys = {dim: [key_of(data, x) for x in keys_along(data, [dim])] for dim in swept(data)}
    return [
        dim
        for dim, own in keys.items()
        if any(key.split(".")[0] == "env" or key in defining for key in own)
    ]


def tasks(data: Data, metric: object) -> Iterator[tuple[dict[str, Any], Any]]:
    """Each task that has runs: what sets it apart, and its part of the data."""
    dims = task_dims(data, metric)
    exists = ran(data)
    others = [dim for dim in exists.dims if dim not in dims]
    for index in np.argwhere(exists.any(others).transpose(*dims).values).tolist():
        place = dict(zip(dims, index, strict=True))
        own_dims = [dim for dim in dims if not _is_repeated(data, place, dim)]
        if any(place[dim] for dim in dims if dim not in own_dims):
            continue
        part, names = data.isel(place), keys_along(data, own_dims)
        task = {name: part[name].item() for name in names if not part[name].ndim}
        for own, agents in _by_own_task(part, metric):
            if ran(agents).any():
                yield task | own, agents


def _is_repeated(data: Data, place: dict[str, int], dim: str) -> bool:
    """Whether a task lacks a key that others sweep, and so is the same all along it."""
    if "setting" not in (data if isinstance(data, xr.Dataset) else data.coords):
        return False
    numbers = data.setting.variable.isel({k: i for k, i in place.items() if k != dim})
    return data.sizes[dim] > 1 and bool((numbers == numbers.isel({dim: 0})).all())


def _by_own_task(data: Data, metric: object) -> Iterator[tuple[dict[str, Any], Data]]:
    """Labelled agents may each have a task of their own, which no dimension shows."""
    sections = json.loads(data.attrs.get("config", "{}")).get("agents", {})
    if "agent" not in data.dims or not sections:
        yield {}, data
        return
    set_by_a_dimension = json.loads(data.attrs["dimensions"]).values()
    problems = []
    for label in data.agent.values:
        section = sections.get(str(label), {})
        env = section.get("env", {})
        own = {f"env.params.{key}": value for key, value in env.get("params", {}).items()}
        own |= {"env.name": env.get("name")}
        own |= {f"agent.{key}": section.get(key) for key in _DEFINING.get(metric, ())}
        problems.append({k: json.dumps(v) for k, v in own.items() if k not in set_by_a_dimension})
    keys = dict.fromkeys(key for own in problems for key in own)
    differing = [key for key in keys if len({own.get(key, "null") for own in problems}) > 1]
    groups: dict[tuple[str, ...], list[int]] = {}
    for i, own in enumerate(problems):
        groups.setdefault(tuple(own.get(key, "null") for key in differing), []).append(i)
    for values, members in groups.items():
        task = {
            key.removesuffix(".name").split(".")[-1]: json.loads(value)
            for key, value in zip(differing, values, strict=True)
            if value != "null"
        }
        yield task, data.isel(agent=members) if differing else data


def ran(data: Data) -> xr.DataArray:
    """Which runs exist."""
    if isinstance(data, xr.DataArray):
        return data.notnull()
    if "ran" in data:
        return data.ran
    return data.diverged.copy(data=np.ones(data.diverged.shape, bool))


def failed(results: xr.Dataset) -> xr.DataArray:
    """Which runs diverged or stalled."""
    return results.diverged | results.stalled if "stalled" in results else results.diverged


def chosen(names: Names, valid: Sequence[str], argument: str) -> list[str]:
    """The dimensions that an argument names."""
    given = [names] if isinstance(names, str) else names
    return [match_name(name, valid, argument, "dimension") for name in given]
