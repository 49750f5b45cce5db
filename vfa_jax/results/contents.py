"""Which of a dataset's variables a sweep put there. All others are a user's annotations."""

import json
from typing import Any

import xarray as xr

CONTENTS = "contents"
INNER_DIMENSIONS = ("step", "episode", "action", "feature", "parameter")

_UNLISTED = {
    *("episode_return", "episode_length", "reward_rate", "rmsve", "rmse", "rmspbe"),
    *("stable", "iterations_used", "diverged", "stalled", "weights", "parameters"),
    *("ran", "setting", "in_float64"),
}
"""What a sweep records without being asked, for format 1, which has no list of its contents."""


def listed(results: xr.Dataset) -> xr.Dataset:
    """A sweep's new dataset, with the attribute that lists what it holds."""
    sizes = {dim: results.sizes[dim] for dim in INNER_DIMENSIONS if dim in results.dims}
    contents = {"variables": sorted(map(str, results.variables)), "sizes": sizes}
    return results.assign_attrs({CONTENTS: json.dumps(contents, ensure_ascii=False)})


def contents_of(results: xr.Dataset) -> dict[str, Any]:
    """The `variables` that the sweep wrote, and the `sizes` within one run."""
    if CONTENTS in results.attrs:
        return json.loads(results.attrs[CONTENTS])
    return {"variables": _inferred(results), "sizes": {}}


def own_names(results: xr.Dataset) -> list[str]:
    """The variables and coordinates that the sweep wrote, as far as they are still there."""
    written = set(contents_of(results)["variables"])
    return [str(name) for name in results.variables if name in written]


def unit_of(results: xr.Dataset) -> str:
    """`step` or `episode`."""
    return "episode" if "episodes" in json.loads(results.attrs["config"]) else "step"


def _inferred(results: xr.Dataset) -> list[str]:
    config, keys = (json.loads(results.attrs[name]) for name in ("config", "dimensions"))
    axes = {*keys, "seed", unit_of(results)}
    known = _UNLISTED | set(config.get("record", ()))
    # A user's own agent may record curves under any name.
    agents = [arm.get("name", "") for arm in config.get("agents", {}).values()]
    agents += [config.get("agent", {}).get("name", "")]
    agents += [
        results[dim].values for dim, key in keys.items() if key == "agent.name" and dim in results
    ]
    is_open = any(":" in str(name) for name in agents)
    curves = [
        name
        for name, x in results.data_vars.items()
        if str(name).lower() in known or (is_open and set(x.dims) == axes)
    ]
    labels = [name for name, x in results.coords.items() if name in axes or "key" in x.attrs]
    return [*map(str, curves + labels)]
