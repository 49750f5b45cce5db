"""The labelled grid of a sweep, and the cell of each setting in it."""

import collections
import dataclasses
import functools
import math
from typing import Any

import numpy as np
import xarray as xr

from vfa_jax.config.axes import folded, label
from vfa_jax.config.parsing import TRIALS, Arm
from vfa_jax.schema import paths
from vfa_jax.sweeps.planning.cases import Case

LABELS: paths.Path = ("agents",)


@dataclasses.dataclass(frozen=True)
class Grid:
    """The values along each dimension. Labelled agents share the union of their values."""

    axes: dict[paths.Path, list[Any]]
    arms: list[Arm]

    @classmethod
    def of(cls, cases: list[Case]) -> "Grid":
        arms = list({case.arm.label: case.arm for case in cases}.values())
        axes: dict[paths.Path, list[Any]] = {}
        if arms[0].label is not None:
            axes[LABELS] = [arm.label for arm in arms]
        for path in dict.fromkeys(path for arm in arms for path in arm.axes):
            if searching := [arm for arm in arms if path in arm.searched]:
                axes[TRIALS] = list(range(searching[0].trials))
                continue
            swept = [value for arm in arms for value in arm.axes.get(path, ())]
            fixed = [paths.lookup(case.values, path) for case in cases if path not in case.arm.axes]
            values = [
                *map(label, swept),
                *(_fixed(x, swept) for x in fixed if x is not paths.MISSING),
            ]
            axes[path] = _in_first_spelling(values)
            own = [list(map(label, arm.axes.get(path, ()))) for arm in arms]
            if axes[path] not in own and _are_numbers(axes[path]):
                axes[path].sort(key=lambda value: (math.isnan(value), value))
        return cls(axes, arms)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(values) for values in self.axes.values())

    @functools.cached_property
    def _offsets(self) -> dict[paths.Path, dict[Any, int]]:
        strides = [math.prod(self.shape[i + 1 :]) for i in range(len(self.axes))]
        return {
            path: {x if path == LABELS else folded(x): i * stride for i, x in enumerate(values)}
            for (path, values), stride in zip(self.axes.items(), strides, strict=True)
        }

    def cells(self, case: Case) -> np.ndarray:
        """Flat cells as (settings, copies): a setting fills a dimension that it does not have."""
        own, copies = np.zeros(case.size, int), []
        for path, offsets in self._offsets.items():
            keys = list(case.arm.searched) if path == TRIALS else [path]
            key = next((key for key in keys if key in case.numbers or key in case.choices), None)
            if key is not None:
                values = self.axes[path] if path == TRIALS else case.arm.axes[path]
                if key in case.choices:
                    own += offsets[folded(label(values[case.choices[key]]))]
                else:
                    own += np.array([offsets[value] for value in values])[case.picks[key]]
                continue
            value = paths.lookup(case.values, path)
            if path == LABELS:
                own += offsets[case.arm.label]
            elif value is paths.MISSING or path in case.arm.axes:
                copies.append([*offsets.values()])
            else:
                own += offsets.get(folded(label(value)), offsets.get(math.nan, 0))
        return own[:, None] + _all_sums(copies)

    def labelled(self, taken: set[str]) -> tuple[dict[str, str], dict[str, xr.Variable]]:
        """The key behind each dimension, and the coordinates. Their names avoid those `taken`."""
        searched = list(dict.fromkeys(path for arm in self.arms for path in arm.searched))
        names = _names([*self.axes, *searched], taken)
        coordinates = {names[p]: xr.Variable(names[p], self._coordinate(p)) for p in self.axes}
        coordinates |= {names[path]: self._searched(path, names) for path in searched}
        return {names[path]: ".".join(path) for path in self.axes}, coordinates

    def _searched(self, path: paths.Path, names: dict[paths.Path, str]) -> xr.Variable:
        ranges = next(arm.searched for arm in self.arms if path in arm.searched)
        about = {"key": ".".join(path), "scale": ranges[path].scale}
        rows = [arm.axes.get(path, [math.nan] * len(self.axes[TRIALS])) for arm in self.arms]
        if all(row == rows[0] for row in rows):
            return xr.Variable(names[TRIALS], np.array(rows[0]), about)
        return xr.Variable((names[LABELS], names[TRIALS]), np.array(rows), about)

    def _coordinate(self, path: paths.Path) -> np.ndarray:
        """The values as typed: numbers if they all are, and otherwise text."""
        values = self.axes[path]
        return np.array(values if _are_numbers(values) else [str(value) for value in values])


def _in_first_spelling(values: list[Any]) -> list[Any]:
    first: dict[Any, Any] = {}
    for value in values:
        first.setdefault(folded(value), value)
    return list(first.values())


def _fixed(value: Any, swept: list[Any]) -> Any:
    """An agent's one value of a key that others sweep. NaN stands for one that is no number."""
    return math.nan if _are_numbers(swept) and not _are_numbers([value]) else label(value)


def _names(keys: list[paths.Path], taken: set[str]) -> dict[paths.Path, str]:
    """Each key's last part, or more where that would clash."""
    parts = {path: _name_parts(path) for path in keys}
    names = {path: own[-1] for path, own in parts.items()}
    for length in (2, 3, 4):
        counts = collections.Counter([*names.values(), *taken])
        for path, name in names.items():
            if counts[name] > 1 and path != LABELS:
                names[path] = "_".join((path if path[1:] == ("name",) else parts[path])[-length:])
    return names


def _name_parts(path: paths.Path) -> paths.Path:
    if path == TRIALS:
        return ("trial",)
    if path == LABELS:
        return ("agent",)
    if path[:2] == ("env", "params") and path[2:]:
        return "env", *path[2:]
    return path[:-1] if path[-1] == "name" else path


def _are_numbers(values: list[Any]) -> bool:
    return all(isinstance(value, int | float) for value in values)


def _all_sums(options: list[list[int]]) -> np.ndarray:
    return functools.reduce(lambda a, b: np.add.outer(a, b).ravel(), options, np.zeros(1, int))
