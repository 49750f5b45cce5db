"""One layout for all the sweeps that a folder has been asked for."""

import dataclasses
import math

import numpy as np
import pandas as pd
import xarray as xr

from vfa_jax.results import records
from vfa_jax.results.layout import Layout, largest


def union(layouts: list[Layout]) -> Layout:
    """The layout that covers the others, if there is one, and otherwise a grid of all values."""
    needed: list[Layout] = []
    for layout in sorted(layouts, key=lambda x: -np.count_nonzero(x.source >= 0) * len(x.seeds)):
        if not any(larger.covers(layout) for larger in needed):
            needed.append(layout)
    # A sweep that is covered may still have run in float64.
    first, variables = needed[0], largest([layout.variables for layout in needed + layouts])
    if variables != first.variables:
        first = dataclasses.replace(first, variables=variables)
    if len(needed) == 1:
        return first
    grid = dataclasses.replace(first, coordinates=first.coordinates | _axes(needed))
    return dataclasses.replace(
        grid,
        coordinates=grid.coordinates | _searched(needed),
        source=_source(grid, needed),
        attributes=records.merged([layout.attributes for layout in needed]),
    )


def _axes(layouts: list[Layout]) -> dict[str, xr.Variable]:
    seeds = pd.unique(np.concatenate([layout.seeds for layout in layouts]))
    axes: dict[str, xr.Variable] = {"seed": xr.Variable("seed", np.sort(seeds))}
    for dim, key in layouts[0].keys.items():
        owners = [(layout, _dimension(layout, key)) for layout in layouts]
        parts = [layout.coordinates[own].values for layout, own in owners]
        are_numbers = all(part.dtype.kind in "biuf" for part in parts)
        values = np.concatenate(parts if are_numbers else [part.astype(str) for part in parts])
        repeated = layouts[0].labels[key].append([x.labels[key] for x in layouts[1:]]).duplicated()
        sorts = are_numbers and not repeated[len(parts[0]) :].all()
        axes[dim] = xr.Variable(dim, np.sort(values[~repeated]) if sorts else values[~repeated])
    return axes


def _dimension(layout: Layout, key: str) -> str:
    return next(dim for dim, own in layout.keys.items() if own == key)


def _searched(layouts: list[Layout]) -> dict[str, xr.Variable]:
    """A longer search begins with the trials of a shorter one."""
    names = [name for name, x in layouts[0].coordinates.items() if "key" in x.attrs]
    return {
        name: max((layout.coordinates[name] for layout in layouts), key=lambda x: x.size)
        for name in names
    }


def _source(grid: Layout, layouts: list[Layout]) -> np.ndarray:
    """Cells that hold one setting in any of the layouts hold one setting here."""
    links = []
    for layout in layouts:
        cells, used = grid.places_of(layout)[0], layout.source >= 0
        links.append((cells[used], cells[layout.source[used]]))
    cells, holders = map(np.concatenate, zip(*links, strict=True))
    source = np.full(math.prod(grid.shape), -1)
    source[cells] = cells
    while (source[cells] != source[holders]).any():
        np.minimum.at(source, cells, source[holders])
        np.minimum.at(source, holders, source[cells])
    return source
