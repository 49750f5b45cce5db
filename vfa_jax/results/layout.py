"""The shape and labels of a sweep's results: all that is needed to put its runs in their places."""

import dataclasses
import functools
import json
import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from vfa_jax.results import contents, formats, records

SEARCH = "search"
"""The key of the dimension along which the trials of a search lie."""

Shapes = dict[str, tuple[tuple[int, ...], np.dtype]]


@dataclasses.dataclass(frozen=True, eq=False)
class Layout:
    """A grid of cells, which are numbered in C order, times seeds."""

    keys: dict[str, str]
    """The config key behind each dimension of the grid."""
    coordinates: dict[str, xr.Variable]
    variables: Shapes
    """The shape and dtype of each variable, for one run."""
    source: np.ndarray
    """For each cell, the one that holds its setting's runs; −1 if it has no setting."""
    attributes: dict[str, Any]
    stored_format: int = formats.FORMAT_VERSION
    """That of the runs that are stored with it. The attributes are always today's."""

    @classmethod
    def of(cls, results: xr.Dataset) -> "Layout":
        """The layout of a sweep's dataset, without a user's annotations."""
        keys, own = json.loads(results.attrs["dimensions"]), contents.own_names(results)
        cells = math.prod(results.sizes[dim] for dim in keys)
        source = np.arange(cells)
        if "setting" in own:  # in a selection, its numbers are no longer those of cells
            _, firsts, groups = np.unique(
                results.setting.values.ravel(), return_index=True, return_inverse=True
            )
            source = firsts[groups]
        if "ran" in own:
            source = np.where(results.ran.values.reshape(cells, -1).any(1), source, -1)
        of_the_dataset = "missing_runs", contents.CONTENTS
        return cls._stored(
            keys,
            {str(name): x.variable for name, x in results.coords.items() if name in own},
            {
                str(name): (x.shape[len(keys) + 1 :], x.dtype)
                for name, x in results.data_vars.items()
                if name in own and name not in ("ran", "setting")
            },
            source,
            attributes={k: x for k, x in results.attrs.items() if k not in of_the_dataset},
        )

    @classmethod
    def _stored(cls, *fields: Any, attributes: dict[str, Any]) -> "Layout":
        today = attributes | {"format_version": formats.FORMAT_VERSION}
        return cls(*fields, attributes=today, stored_format=int(attributes["format_version"]))  # type: ignore[misc]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.coordinates[dim].size for dim in self.keys)

    @property
    def seeds(self) -> np.ndarray:
        return self.coordinates["seed"].values

    @property
    def settings(self) -> np.ndarray:
        """The cells that hold runs of their own."""
        return np.flatnonzero(self.source == np.arange(len(self.source)))

    @functools.cached_property
    def labels(self) -> dict[str, pd.Index]:
        """The values of each key, in a form that every sweep shares. Agents' labels are exact."""
        values = {key: self.coordinates[dim].values for dim, key in self.keys.items()}
        return {
            key: pd.Index(x, dtype=object) if key == "agents" else _comparable(x)
            for key, x in values.items()
        }

    def places_of(self, other: "Layout") -> tuple[np.ndarray, np.ndarray]:
        """Where another layout's cells and seeds are in this one; −1 for those that it lacks."""
        strides = {key: math.prod(self.shape[i + 1 :]) for i, key in enumerate(self.labels)}
        cells, absent = np.zeros(1, int), np.zeros(1, bool)
        for key, labels in other.labels.items():
            found = self.labels[key].get_indexer(labels)
            cells = np.add.outer(cells, found * strides[key]).ravel()
            absent = np.logical_or.outer(absent, found < 0).ravel()
        return np.where(absent, -1, cells), pd.Index(self.seeds).get_indexer(pd.Index(other.seeds))

    def holders_of(self, other: "Layout") -> tuple[np.ndarray, np.ndarray]:
        """As `places_of`, but a setting's cell leads to the one that holds its runs here."""
        cells, seeds = self.places_of(other)
        shared = (cells >= 0) & (other.source >= 0)
        holders = np.full(len(cells), -1)
        holders[other.source[shared]] = self.source[cells[shared]]
        return holders, seeds

    def covers(self, other: "Layout") -> bool:
        """Whether every run of another layout has a place in this one."""
        cells, seeds = self.places_of(other)
        cells = cells[other.source >= 0]
        return bool((cells >= 0).all() and (self.source[cells] >= 0).all() and (seeds >= 0).all())

    def to_arrays(self) -> dict[str, np.ndarray]:
        """The layout as plain arrays, to be stored."""
        about = {
            "keys": self.keys,
            "coordinates": {name: (x.dims, x.attrs) for name, x in self.coordinates.items()},
            "variables": {name: (x, dtype.name) for name, (x, dtype) in self.variables.items()},
            "attributes": self.attributes,
        }
        values = {f"coordinate_{i}": x.values for i, x in enumerate(self.coordinates.values())}
        text = np.frombuffer(json.dumps(about).encode(), np.uint8)
        return {"about": text, "source": self.source, **values}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Layout":
        about = json.loads(arrays["about"].tobytes())
        formats.check_format(about["attributes"])
        coordinates = {
            name: xr.Variable(dims, arrays[f"coordinate_{i}"], attributes)
            for i, (name, (dims, attributes)) in enumerate(about["coordinates"].items())
        }
        variables = {name: (tuple(x), np.dtype(t)) for name, (x, t) in about["variables"].items()}
        fields = about["keys"], coordinates, variables, arrays["source"]
        return cls._stored(*fields, attributes=about["attributes"])


def largest(shapes: list[Shapes]) -> Shapes:
    """Every variable, in a shape and a dtype that hold each of its versions."""
    variables: Shapes = {}
    for name, (shape, dtype) in (entry for each in shapes for entry in each.items()):
        known, known_dtype = variables.get(name, ((), dtype))
        rank = max(len(shape), len(known))
        padded = [(1,) * (rank - len(each)) + each for each in (shape, known)]
        variables[name] = tuple(map(max, *padded)), np.promote_types(dtype, known_dtype)
    return variables


def _comparable(values: np.ndarray) -> pd.Index:
    """A dimension is text as soon as one of its values is no number, so 0.1 may be "0.1"."""
    if values.dtype.kind in "iuf":
        return pd.Index(values.astype(float))
    return pd.Index([records.comparable(value) for value in values.tolist()], dtype=object)
