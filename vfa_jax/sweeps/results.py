"""The arrays that a sweep fills in, and the labelled dataset that they become."""

import math
from typing import Any

import numpy as np
import xarray as xr

from vfa_jax.errors import ConfigError
from vfa_jax.sweeps import machine
from vfa_jax.sweeps.axes import to_json
from vfa_jax.sweeps.batches import Batch
from vfa_jax.sweeps.plan import Plan
from vfa_jax.sweeps.programs import Signature, unit_bytes, unit_shapes
from vfa_jax.training.run import Result

_DESCRIPTIONS = {
    "episode_return": "mean undiscounted return of the episodes that finished in the interval",
    "episode_length": "mean length of the episodes that finished in the interval",
    "reward_rate": "mean reward per step in the interval",
    "rmsve": "root mean squared value error, weighted by the behavior policy's distribution",
    "rmse": "root mean squared value error, unweighted",
    "rmspbe": "root mean squared projected Bellman error",
    "stable": "1 if iterating stopped because nothing changed any more",
    "diverged": "a weight became non-finite",
    "stalled": "the run gave up on an episode that did not end",
    "weights": "final weights",
    "parameters": "final parameters, flattened",
    "ran": "the agent has this setting",
    "setting": "cells with the same number hold the same runs",
}
_OWN_DIMENSIONS = {"weights": ("action", "feature"), "parameters": ("parameter",)}
_RESERVED = {"seed", "step", "episode", "action", "feature", "parameter", *_DESCRIPTIONS}


class Results:
    """One array for each variable, as (cells, seeds, ...)."""

    def __init__(self, plan: Plan, batches: list[Batch]) -> None:
        self._plan = plan
        self._shapes = _variables(plan, batches)
        runs = math.prod(plan.grid.shape), len(plan.config.seeds)
        size = sum(
            math.prod(runs + shape) * dtype.itemsize for shape, dtype in self._shapes.values()
        )
        if size > machine.host_memory() // 2:
            raise ConfigError(
                f"points, seeds, record: the results would take {size / 1e9:,.1f} GB, more than "
                f"half of the {machine.host_memory() / 1e9:.1f} GB that are free; keep fewer"
            )
        self._arrays = {
            name: np.full(runs + shape, False if dtype.kind == "b" else np.nan, dtype)
            for name, (shape, dtype) in self._shapes.items()
        }

    def write(self, cells: np.ndarray, seeds: np.ndarray, result: Result) -> None:
        """Stores the results of some units. `cells` is (units, lanes), and `seeds` (units,)."""
        unit, lane = np.nonzero(cells >= 0)
        for name, values in _named(result).items():
            if name in self._arrays:
                values = values[unit, ..., lane] if cells.shape[1] > 1 else values[unit]
                target = self._arrays[name]
                # Smaller weights fill a corner, and the rest stays NaN.
                values = np.expand_dims(values, tuple(range(1, target.ndim - values.ndim)))
                corner: Any = cells[unit, lane], seeds[unit], *map(slice, values.shape[1:])
                target[corner] = values

    def dataset(self, attributes: dict[str, Any]) -> xr.Dataset:
        """The finished results."""
        grid, config = self._plan.grid, self._plan.config
        names = grid.names(_RESERVED | set(self._arrays))
        variables = {}
        for name, array in self._with_copies().items():
            inner = _OWN_DIMENSIONS.get(name, (config.budget.unit,))
            dims = [*names.values(), "seed", *inner[len(inner) - array.ndim + 2 :]]
            shaped = array.reshape(grid.shape + array.shape[1:])
            about = {"long_name": _DESCRIPTIONS[name]} if name in _DESCRIPTIONS else {}
            variables[name] = xr.Variable(dims[: shaped.ndim], shaped, about)
        coordinates = {name: grid.coordinate(path) for path, name in names.items()}
        coordinates |= {"seed": config.seeds, config.budget.unit: config.budget.ends.astype(int)}
        keys = to_json({name: ".".join(path) for path, name in names.items()})
        return xr.Dataset(variables, coordinates, attributes | {"dimensions": keys})

    def _with_copies(self) -> dict[str, np.ndarray]:
        """The arrays, with each setting repeated along the dimensions that it does not have."""
        source = np.full(math.prod(self._plan.grid.shape), -1)
        for case in self._plan.cases:
            cells = self._plan.grid.cells(case)
            source[cells] = cells[:, :1]
        copies = np.flatnonzero((source >= 0) & (source != np.arange(len(source))))
        for array in self._arrays.values():
            array[copies] = array[source[copies]]
        extras = {"setting": source} if len(copies) else {}
        if np.any(source < 0):
            extras["ran"] = np.repeat(source[:, None] >= 0, len(self._plan.config.seeds), axis=1)
        return self._arrays | extras


def _named(result: Result) -> dict[str, Any]:
    weights = result.weights or {}
    return result.metrics | {"diverged": result.diverged, "stalled": result.stalled} | weights


def _variables(plan: Plan, batches: list[Batch]) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
    """The shape of each variable for one run: the largest that any batch needs."""
    variables: dict[str, tuple[tuple[int, ...], np.dtype]] = {}
    keeps_weights = "weights" in plan.config.record
    for batch in batches:
        check_state_fits(batch, keeps_weights)
        _, report = unit_shapes(Signature.of(batch, keeps_weights))
        for name, x in _named(report.result).items():
            shape = x.shape[:-1] if batch.cells.shape[1] > 1 else x.shape
            known = variables.get(name, ((), None))[0]
            rank = max(len(shape), len(known))
            padded = [(1,) * (rank - len(each)) + each for each in (shape, known)]
            variables[name] = tuple(map(max, *padded)), x.dtype
    if plan.config.budget.unit == "step":
        del variables["stalled"]
    return variables


def check_state_fits(batch: Batch, keeps_weights: bool) -> None:
    """Refuses a batch of which not even one run for each worker fits in memory."""
    needed = unit_bytes(Signature.of(batch, keeps_weights)) * machine.COPIES_OF_STATE
    if needed > (free := machine.device_memory() // machine.count_workers()):
        raise ConfigError(
            f"features, network, agent: one run would need {needed / 1e9:,.1f} GB, and "
            f"{free / 1e9:.1f} GB are free for it; use fewer weights or points, or a smaller "
            "buffer, n or time limit"
        )
