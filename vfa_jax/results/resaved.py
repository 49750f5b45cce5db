"""Results that a user has saved again: putting them back in shape, and what rules them out."""

import json
from collections.abc import Iterator

import numpy as np
import xarray as xr

from vfa_jax.results import contents
from vfa_jax.results.layout import SEARCH, Layout
from vfa_jax.schema.errors import ConfigError


def as_written(results: xr.Dataset) -> xr.Dataset:
    """With a sweep's order of dimensions and its types, which saving again can change."""
    for name, kind in ("diverged", "b"), ("reward_rate", "f"):
        if name not in results or results[name].dtype.kind != kind:
            raise ConfigError(f"is not a sweep's results any more: `{name}` is missing or changed")
    if (unit := contents.unit_of(results)) not in results.coords:
        raise ConfigError(f"is not a sweep's results any more: it has no coordinate `{unit}`")
    order = [*json.loads(results.attrs["dimensions"]), "seed", *contents.INNER_DIMENSIONS]
    variables = {}
    for name in contents.own_names(results):
        x = results.variables[name].transpose(*order, ..., missing_dims="ignore")
        dtype = {"O": str, "i": np.int64}.get(x.dtype.kind, x.dtype)
        variables[name] = xr.Variable(x.dims, np.asarray(x.values, dtype, order="C"), x.attrs)
    coordinates = {name: variables.pop(name) for name in [*variables] if name in results.coords}
    return results.assign_coords(coordinates).assign(variables)


def check_is_whole(results: xr.Dataset) -> None:
    """Refuses a selection that other runs cannot join. One of seeds or swept values is fine."""
    for fault in _faults(results):
        raise ConfigError(
            f"holds only part of a sweep's results: {fault}. A folder needs whole runs, so move "
            "it elsewhere; vfa.load reads it by its own path"
        )


def check_has_variables(stored: Layout, wanted: Layout) -> None:
    """For format 1, which lists no contents: only another agent or task brings more variables."""
    lacking = wanted.variables.keys() - stored.variables.keys() - {"in_float64", "through_vmap"}
    names = [key for key in stored.labels if key.split(".")[-1] in ("name", "agent", "env")]
    if lacking and all(wanted.labels[key].isin(stored.labels[key]).all() for key in names):
        raise ConfigError(
            f"holds only part of a sweep's results: it has no {', '.join(sorted(lacking))}"
        )


def _faults(results: xr.Dataset) -> Iterator[str]:
    keys, config = (json.loads(results.attrs[name]) for name in ("dimensions", "config"))
    written, unit, runs = contents.contents_of(results), contents.unit_of(results), (*keys, "seed")
    for dim in *runs, unit:
        if dim not in results.indexes or not results.sizes[dim]:
            yield f"it has no dimension {dim}"
        elif not results.indexes[dim].is_unique:
            yield f"it has a value of {dim} twice"
    needed = [*written["variables"], *["stalled"] * (unit == "episode")]
    yield from (f"it has no {name}" for name in needed if name not in results.variables)
    for dim, size in written["sizes"].items():
        if results.sizes.get(dim) != size:
            yield f"it has {results.sizes.get(dim, 1):,} of {size:,} along {dim}"
    points = config.get("points", results.sizes[unit])
    if not np.array_equal(results[unit], np.arange(1, points + 1) * config[f"{unit}s"] // points):
        yield f"it does not have all the points along {unit}, in order"
    for dim in (dim for dim, key in keys.items() if key == SEARCH):
        if not np.array_equal(results[dim], np.arange(results.sizes[dim])):
            yield f"its values of {dim} do not count up from 0"
    for name in results.data_vars.keys() & set(written["variables"]):
        dims = results[name].dims
        if dims != runs[:-1] if name == "setting" else dims[: len(runs)] != runs:
            yield f"{name} has the dimensions {dims}"
    is_sound = results.get("ran", True) & ~(results.diverged | results.get("stalled", False))
    if (is_sound & results.reward_rate.isnull().all(unit)).any():
        yield "some runs have no values, and `ran` does not say so"
