"""The arrays that runs are put into, and the labelled dataset that they become."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from vfa_jax.results import contents
from vfa_jax.results.layout import Layout
from vfa_jax.results.memory import free_memory, in_words
from vfa_jax.schema.errors import ConfigError

THROUGH_VMAP = "through_vmap"
_DESCRIPTIONS = {
    "episode_return": "mean undiscounted return of the episodes that finished in the interval",
    "episode_length": "mean length of the episodes that finished in the interval",
    "reward_rate": "mean reward per step in the interval",
    "rmsve": "root mean squared value error, weighted by the behavior policy's distribution",
    "rmse": "root mean squared value error, unweighted",
    "rmspbe": "root mean squared projected Bellman error",
    "stable": "1 if iterating stopped because nothing changed any more",
    "diverged": "a weight or an observation became non-finite",
    "in_float64": "the run was computed in float64",
    THROUGH_VMAP: "the run was neither a native routine nor a thread of a GPU kernel",
    "stalled": "the run gave up on an episode that did not end",
    "weights": "final weights",
    "parameters": "final parameters, flattened",
    "ran": "the run exists",
    "setting": "cells with the same number hold the same runs",
}
_OWN_DIMENSIONS = {"weights": ("action", "feature"), "parameters": ("parameter",)}
_BLOCK_BYTES = 2**26
RESERVED_NAMES = {"seed", "step", "episode", "action", "feature", "parameter", *_DESCRIPTIONS}


class Piece(NamedTuple):
    """Some finished runs, along the first axis of each array."""

    cells: np.ndarray
    seeds: np.ndarray
    """Positions among the layout's seeds."""
    values: dict[str, np.ndarray]


class Results:
    """One array for each variable, as (cells, seeds, ...), and which runs are in them."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        runs = len(layout.source), len(layout.seeds)
        check_fits(layout, math.prod(runs))
        self.ran = np.zeros(runs, bool)
        self._arrays = {
            name: np.empty(runs + shape, dtype) for name, (shape, dtype) in layout.variables.items()
        }

    def add(self, piece: Piece) -> None:
        """Puts runs in their places. Threads may add different runs at once."""
        for name, array in self._arrays.items():
            values = piece.values.get(name)
            if values is None or values.shape[1:] != array.shape[2:]:
                array[piece.cells, piece.seeds] = _blank(array)
            if values is not None:
                values = _within(values, array.shape[2:])
                corner: Any = piece.cells, piece.seeds, *map(slice, values.shape[1:])
                array[corner] = values
        self.ran[piece.cells, piece.seeds] = True

    def add_from(self, layout: Layout, pieces: Iterable[Piece]) -> None:
        """Adds those runs of another sweep that belong here too and are not here yet."""
        holders, places = self.layout.holders_of(layout)
        for piece in pieces:
            cells, seeds = holders[piece.cells], places[piece.seeds]
            new = (cells >= 0) & (seeds >= 0) & ~self.ran[cells, seeds]
            values = piece.values if new.all() else {k: x[new] for k, x in piece.values.items()}
            self.add(Piece(cells[new], seeds[new], values))

    def pieces(self, runs: np.ndarray | None = None) -> Iterator[Piece]:
        """Copies of the runs with these flat numbers, or of all, a block at a time."""
        runs = np.flatnonzero(self.ran) if runs is None else runs
        count = max(1, _BLOCK_BYTES // run_bytes(self.layout))
        for first in range(0, len(runs), count):
            cells, seeds = np.divmod(runs[first : first + count], len(self.layout.seeds))
            yield Piece(cells, seeds, {name: x[cells, seeds] for name, x in self._arrays.items()})

    def count_not_in(self, layout: Layout, ran: np.ndarray) -> int:
        """How many of the runs here are not among those of another layout."""
        holders, seeds = layout.holders_of(self.layout)
        there = ran[np.ix_(holders, seeds)] & (holders >= 0)[:, None] & (seeds >= 0)
        return int(np.count_nonzero(self.ran & ~there))

    def count_through_vmap(self) -> int:
        """How many of the runs took that path."""
        return int(np.count_nonzero(self._arrays[THROUGH_VMAP] & self.ran))

    def dataset(self, origins: dict[str, str], missing: int) -> xr.Dataset:
        """The results so far, sharing these arrays' memory."""
        layout = self.layout
        unit = "step" if "step" in layout.coordinates else "episode"
        variables = {}
        for name, array in self._completed().items():
            curve = unit, *(f"{name}_{axis}" for axis in range(array.ndim - 3))
            inner = _OWN_DIMENSIONS.get(name, curve)
            dims = [*layout.keys, "seed", *inner[len(inner) - array.ndim + 2 :]]
            shaped = array.reshape(layout.shape + array.shape[1:])
            about = {"long_name": _DESCRIPTIONS[name]} if name in _DESCRIPTIONS else {}
            variables[name] = xr.Variable(dims[: shaped.ndim], shaped, about)
        attributes = layout.attributes | origins | ({"missing_runs": missing} if missing else {})
        return contents.listed(xr.Dataset(variables, layout.coordinates, attributes))

    def _completed(self) -> dict[str, np.ndarray]:
        """The arrays, with each setting repeated along the dimensions that it does not have."""
        source, ran = self.layout.source, self.ran.copy()
        copies = np.flatnonzero((source >= 0) & (source != np.arange(len(source))))
        ran[copies] = ran[source[copies]]
        for array in self._arrays.values():
            array[copies] = array[source[copies]]
            array[~ran] = _blank(array)
        extras = {"setting": source} if len(copies) else {}
        arrays = {name: x for name, x in self._arrays.items() if name != THROUGH_VMAP or x.any()}
        return arrays | extras | ({} if ran.all() else {"ran": ran})


def count_missing(layout: Layout, ran: np.ndarray, asked: list[Layout]) -> int:
    """How many runs of the sweeps that were asked for are not among those of a covering layout."""
    wanted = np.zeros_like(ran)
    for sweep in asked:
        holders, seeds = layout.holders_of(sweep)
        wanted[np.ix_(holders[sweep.settings], seeds)] = True
    return int(np.count_nonzero(wanted & ~ran))


def run_bytes(layout: Layout) -> int:
    """The size of one run's results."""
    return sum(math.prod(shape) * dtype.itemsize for shape, dtype in layout.variables.values())


def check_fits(layout: Layout, runs: int) -> None:
    """Refuses so many runs' results if they would leave too little memory."""
    size, free = runs * run_bytes(layout), free_memory()
    if size > free // 2:
        raise ConfigError(
            f"points, seeds, record: the results would take {in_words(size)}, more than half of "
            f"the {in_words(free)} that are free; keep fewer"
        )


def _blank(array: np.ndarray) -> Any:
    return False if array.dtype.kind == "b" else np.nan


def _within(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Smaller weights fill a corner. What is cut off larger ones is their padding."""
    values = np.expand_dims(values, tuple(range(1, len(shape) - values.ndim + 2)))
    corner: Any = slice(None), *[0] * (values.ndim - 1 - len(shape)), *map(slice, shape)
    return values[corner]
