"""Intervals over seeds. NaN is a missing run and is left out; an infinity is a failed run."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import xarray as xr

from vfa_jax.reporting import estimators
from vfa_jax.reporting.scoring import checked_values, with_seeds
from vfa_jax.schema.errors import ConfigError, match_name

Statistic = Literal["mean", "median", "iqm"]

_Estimates = tuple[np.ndarray, np.ndarray, np.ndarray]


def interval(
    values: xr.DataArray, statistic: Statistic = "mean", confidence: float = 0.95
) -> xr.Dataset:
    """The mean, median or interquartile mean over seeds, with its confidence interval.

    Args:
        values: what `scores` or `curves` gives, or any DataArray with a dimension `seed`.

    Returns:
        `estimate`, `lower`, `upper` and the number of `seeds`. The bounds are NaN where there are
        too few seeds for any: one, or for the median under six at 95%.
    """
    return _labelled(values, lambda rows: estimate(rows, statistic, confidence))


def tolerance_interval(
    values: xr.DataArray, share: float = 0.9, confidence: float = 0.95
) -> xr.Dataset:
    """The median, and bounds that hold at least `share` of all runs, whatever their distribution.

    The bounds are NaN where there are too few seeds; the defaults need 46.
    """
    return _labelled(values, lambda rows: tolerance(rows, share, confidence))


def difference(
    a: xr.DataArray, b: xr.DataArray, statistic: Statistic = "mean", confidence: float = 0.95
) -> xr.Dataset:
    """The `interval` of a − b, seed by seed, over the seeds that both have."""
    return interval(paired(checked_values(a), checked_values(b)), statistic, confidence)


def paired(a: xr.DataArray, b: xr.DataArray) -> xr.DataArray:
    """a − b. Two runs that both failed tie."""
    a, b = xr.align(a.reset_coords(drop=True), b.reset_coords(drop=True))
    with np.errstate(invalid="ignore"):
        return (a - b).where(a != b, 0).drop_attrs()


def estimate(
    rows: np.ndarray, statistic: Statistic, confidence: float, bounds: bool = True
) -> np.ndarray:
    """The estimate, lower bound and upper bound of each row, as (3, rows)."""
    name = match_name(statistic, ("mean", "median", "iqm"), "statistic", "statistic")
    _check_probability(confidence=confidence)

    def of_sorted(rows: np.ndarray) -> _Estimates:
        n = rows.shape[1]
        if name == "median":
            return _median(rows, estimators.median_cut(n, confidence) if bounds else -1)
        cut = n // 4 if name == "iqm" else 0
        middle = estimators.trimmed_mean(rows, cut)
        ends, has_ends = np.full((2, len(rows)), np.nan), np.isfinite(middle) & (n > 1) & bounds
        if has_ends.any():
            ends[:, has_ends] = estimators.trimmed_mean_bounds(rows[has_ends], cut, confidence)
        return middle, ends[0], ends[1]

    return _by_count(rows, of_sorted)


def tolerance(rows: np.ndarray, share: float, confidence: float) -> np.ndarray:
    """The median and the tolerance bounds of each row, as (3, rows)."""
    _check_probability(share=share, confidence=confidence)
    return _by_count(
        rows, lambda each: _median(each, estimators.tolerance_cut(each.shape[1], share, confidence))
    )


def _median(rows: np.ndarray, cut: int) -> _Estimates:
    middle = estimators.trimmed_mean(rows, (rows.shape[1] - 1) // 2)
    if cut < 0:
        return middle, np.full(len(rows), np.nan), np.full(len(rows), np.nan)
    return middle, rows[:, cut], rows[:, -1 - cut]


def _by_count(rows: np.ndarray, of_sorted: Callable[[np.ndarray], _Estimates]) -> np.ndarray:
    """Rows with equally many seeds go together."""
    rows, counts = np.sort(rows.astype(float)), (~np.isnan(rows)).sum(1)
    found = np.full((3, len(rows)), np.nan)
    with np.errstate(all="ignore"):
        for n in np.unique(counts[counts > 0]):
            found[:, counts == n] = of_sorted(rows[counts == n, :n])
    return found


def _labelled(values: xr.DataArray, of_rows: Callable[[np.ndarray], np.ndarray]) -> xr.Dataset:
    if "seed" not in {*checked_values(values).dims, *values.coords}:
        raise ConfigError("values: must have a dimension `seed`")
    values = with_seeds(values).transpose(..., "seed")
    seeds = values.notnull().sum("seed").drop_attrs(deep=False)
    found = of_rows(values.values.reshape(seeds.size, values.sizes["seed"]))
    named = zip(("estimate", "lower", "upper"), found, strict=True)
    variables = {name: (seeds.dims, each.reshape(seeds.shape)) for name, each in named}
    return xr.Dataset(variables | {"seeds": seeds.variable}, seeds.coords)


def _check_probability(**given: float) -> None:
    for name, value in given.items():
        if not 0 < value < 1:
            raise ConfigError(f"{name}: must lie between 0 and 1, not {value!r}")
