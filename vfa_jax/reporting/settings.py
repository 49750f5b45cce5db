"""Settings as a flat list, which can be grouped, ordered and named."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from vfa_jax.reporting import dimensions

ANY = "any"
"""Stands for the value of a key that an agent does not have."""


@dataclasses.dataclass(frozen=True)
class Settings:
    """Some cells of an array of scores, whose last dimension is `seed`."""

    source: xr.DataArray
    cells: np.ndarray

    @classmethod
    def of(cls, scores: xr.DataArray) -> "Settings":
        """All cells that have a run."""
        return cls(scores, np.flatnonzero(~np.isnan(scores.values).all(-1)))

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, which: Any) -> "Settings":
        return Settings(self.source, np.atleast_1d(self.cells[which]))

    @property
    def dims(self) -> list[str]:
        return dimensions.swept(self.source)

    @functools.cached_property
    def scores(self) -> np.ndarray:
        """(settings, seeds)."""
        return self.rows(self.source)

    @functools.cached_property
    def merits(self) -> np.ndarray:
        """The scores, with their sign such that higher is better."""
        return -self.scores if self.source.attrs.get("better") == "lower" else self.scores

    @functools.cached_property
    def seeds(self) -> np.ndarray:
        """How many seeds each setting has."""
        return (~np.isnan(self.scores)).sum(1)

    @property
    def runs(self) -> np.ndarray:
        """Its seeds, times the tasks that a score pools."""
        return self.seeds * self.source.attrs.get("tasks", 1)

    @functools.cached_property
    def failures(self) -> np.ndarray:
        """How many of them failed. A score across tasks brings its own count."""
        if "failed_on" in self.source.coords:
            return self.rows(self.source.failed_on).sum(1)
        return np.isinf(self.scores).sum(1)

    @functools.cached_property
    def has_few_seeds(self) -> np.ndarray:
        """In a partial sweep: at most half the runs of the fullest setting that has not failed."""
        return self.seeds * 2 <= self.seeds[self.failures < self.runs].max(initial=0)

    @functools.cached_property
    def standing(self) -> np.ndarray:
        """What goes before any score, least first: enough seeds, then the share of failed runs."""
        share = self.failures / self.runs
        return share + self.has_few_seeds + 2 * (share == 1)

    @property
    def sound_means(self) -> np.ndarray:
        """The mean merit of the runs that did not fail. It only orders those of equal standing."""
        is_sound = np.isfinite(self.merits)
        return np.where(is_sound, self.merits, 0).sum(1) / np.maximum(is_sound.sum(1), 1)

    def in_order(self) -> "Settings":
        """Best first."""
        return self[self._order(np.zeros(len(self), int))]

    def best_along(self, dims: Sequence[str], merge_copies: bool = False) -> "Settings":
        """The best setting for each combination along some dimensions, in the grid's order."""
        codes = self._codes(dims, merge_copies)
        order = self._order(codes)
        return self[order[np.unique(codes[order], return_index=True)[1]]]

    def pooled_along(self, dims: Sequence[str]) -> tuple["Settings", np.ndarray]:
        """One setting for each combination, and the mean over all the distinct runs there."""
        codes = self._codes(dims, merge_copies=False)
        is_first = ~pd.MultiIndex.from_arrays([codes, self._numbers]).duplicated()
        _, firsts, group = np.unique(codes, return_index=True, return_inverse=True)
        totals = np.bincount(group, np.nansum(self.scores, axis=1) * is_first)
        return self[firsts], totals / np.bincount(group, self.seeds * is_first)

    def distinct(self) -> "Settings":
        """Without the copies of a setting along the dimensions that it does not have."""
        return self[~pd.Index(self._numbers).duplicated()]

    def groups(self, dims: Sequence[str]) -> list["Settings"]:
        """The distinct settings for each combination along some dimensions, in the grid's order."""
        codes = self._codes(dims, merge_copies=True)
        order = np.argsort(codes, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
        return [self[part].distinct() for part in parts if len(part)]

    def like(self, one: "Settings", dims: Sequence[str]) -> "Settings":
        """The distinct settings that agree with one along some dimensions."""
        return self[self._codes(dims, True) == one._codes(dims, True)[0]].distinct()

    @property
    def _numbers(self) -> np.ndarray:
        return self.column("setting") if "setting" in self.source.coords else self.cells

    def _codes(self, dims: Sequence[str], merge_copies: bool) -> np.ndarray:
        """A number for each combination. Merged, those that lack a key share one after the rest."""
        codes = np.zeros(len(self), int)
        for dim in dims:
            size = self.source.sizes[dim]
            place = np.where(merge_copies and self.lacks(dim), size, self.positions[dim])
            codes = codes * (size + 1) + place
        return codes

    def _order(self, codes: np.ndarray) -> np.ndarray:
        return np.lexsort((-self.sound_means, self.standing, codes))

    @functools.cached_property
    def positions(self) -> dict[str, np.ndarray]:
        """Where each setting lies along each dimension."""
        shape = self.source.shape[:-1]
        return dict(zip(self.dims, np.unravel_index(self.cells, shape or 1), strict=False))

    def place(self) -> dict[str, int]:
        """The first setting's position, for `isel`."""
        return {dim: int(each[0]) for dim, each in self.positions.items()}

    def rows(self, values: xr.DataArray) -> np.ndarray:
        """Each setting's row of an array with the source's dimensions."""
        by_cell = values.transpose(*self.source.dims).values.reshape(-1, self.source.shape[-1])
        return by_cell[self.cells]

    def column(self, name: str) -> np.ndarray:
        """Each setting's value of a coordinate."""
        return self._at_settings(self.source[name].variable)

    def lacks(self, dim: str) -> np.ndarray:
        """Which settings do not have a dimension's key, and are only repeated along it."""
        if "setting" not in self.source.coords or self.source.sizes.get(dim, 1) == 1:
            return np.zeros(len(self), bool)
        numbers = self.source.setting.variable
        return self._at_settings((numbers == numbers.isel({dim: 0})).all(dim))

    def keys(self, dims: Sequence[str] | None = None) -> pd.DataFrame:
        """A column for each key, as typed."""
        columns = {}
        for dim in self.dims if dims is None else dims:
            for name in dimensions.keys_along(self.source, [dim]):
                values, lacks = self.column(name), self.lacks(dim) & (name == dim)
                columns[name] = (
                    np.where(lacks, ANY, values.astype(object)) if lacks.any() else values
                )
        return pd.DataFrame(columns, index=range(len(self)))

    def named(self, dims: Sequence[str] | None = None) -> dict[str, Any]:
        """The keys that the first setting has."""
        first = self[:1]
        return {
            name: value
            for dim in (self.dims if dims is None else dims)
            for name in dimensions.keys_along(self.source, [dim])
            if name != dim or not first.lacks(dim)[0]
            if (value := first.column(name).tolist()[0]) == value
        }

    def _at_settings(self, values: xr.Variable) -> np.ndarray:
        picked = values.values[tuple(self.positions[str(dim)] for dim in values.dims)]
        return np.broadcast_to(picked, len(self))
