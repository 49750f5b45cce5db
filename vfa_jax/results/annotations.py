"""Carrying what a user has added to results over to a larger grid."""

import numpy as np
import pandas as pd
import xarray as xr

from vfa_jax.results import contents
from vfa_jax.results.layout import Layout

Places = dict[str, tuple[str, np.ndarray]]
"""For each old dimension: the new one, and where its entries were before; −1 for new entries."""


def annotated(new: xr.Dataset, old: xr.Dataset) -> xr.Dataset:
    """`new`, with the attributes, variables and coordinates that were added to `old`."""
    own = contents.own_names(old)
    attributes = {name: x for name, x in old.attrs.items() if name != "missing_runs"}
    result = new.copy().assign_attrs(attributes | new.attrs)
    for name in new.variables.keys() & set(own):
        result[name].attrs.update(old[name].attrs)
    added = [name for name in old.variables if name not in own]
    places = _places(new, old) if added else {}
    for name in added:
        moved = {f"{name}_own" if name in new.variables else name: _moved(old[name], places)}
        if name not in result.variables or name in new.variables:
            result = result.assign_coords(moved) if name in old.coords else result.assign(moved)
    return result


def _places(new: xr.Dataset, old: xr.Dataset) -> Places:
    now, before = Layout.of(new), Layout.of(old)
    dims = {key: dim for dim, key in now.keys.items()}
    places = {
        dim: (dims[key], before.labels[key].get_indexer(now.labels[key]))
        for dim, key in before.keys.items()
    }
    places["seed"] = "seed", pd.Index(before.seeds).get_indexer(pd.Index(now.seeds))
    for dim in new.sizes.keys() & old.sizes.keys() & set(contents.INNER_DIMENSIONS):
        positions = np.arange(new.sizes[dim])
        places[str(dim)] = str(dim), np.where(positions < old.sizes[dim], positions, -1)
    return places


def _moved(annotation: xr.DataArray, places: Places) -> xr.Variable:
    """New entries are NaN or, in text, empty."""
    values, dims = annotation.values, list(map(str, annotation.dims))
    for axis, dim in enumerate(dims):
        if dim in places:
            dims[axis], before = places[dim]
            values = values.take(before, axis)
            if (before < 0).any():
                values = values.astype(float) if values.dtype.kind in "biu" else values
                blank = {"f": np.nan, "c": np.nan, "M": "NaT", "m": "NaT"}.get(
                    values.dtype.kind, ""
                )
                np.moveaxis(values, axis, 0)[before < 0] = blank
    return xr.Variable(dims, values, annotation.attrs)
