"""From a run's curve to its score. A failed run is infinitely bad, and a missing one is NaN."""

import math
from typing import Literal, TypedDict, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from vfa_jax.reporting import dimensions
from vfa_jax.reporting.dimensions import Data
from vfa_jax.results import migration
from vfa_jax.schema.errors import ConfigError, match_name

Direction = Literal["higher", "lower"]

_DIRECTIONS: dict[str, Direction] = {
    **dict.fromkeys(("episode_return", "greedy_return", "reward_rate", "average_reward"), "higher"),
    **dict.fromkeys((*dimensions.VALUE_ERRORS, "loss"), "lower"),
}
_RETURN_OF = {"episode_length": "episode_return", "greedy_length": "greedy_return"}
_BLOCK = 2**20  # numbers filled at a time, so that a large sweep is never copied whole


class Scoring(TypedDict, total=False):
    """The keywords of `scores`, which all that is built on it passes along."""

    last: float
    better: Direction | None


def curves(
    results: xr.Dataset, metric: str | None = None, *, better: Direction | None = None
) -> xr.DataArray:
    """Each run's curve without gaps. From its failure on, a run is infinitely bad."""
    raw, failed, about = _prepare(results, metric, better)
    rows = raw.values.reshape(-1, raw.shape[-1])
    filled = fill_gaps(rows).astype(float)
    if failed.any():
        is_known = np.isfinite(rows[failed])
        is_known[:, -1] = False
        goes_on = np.logical_or.accumulate(is_known[:, ::-1], axis=1)[:, ::-1]
        filled[failed] = np.where(goes_on, filled[failed], _worst(raw.name, about))
    return raw.copy(data=filled.reshape(raw.shape)).assign_attrs(about)


def scores(
    results: xr.Dataset,
    metric: str | None = None,
    *,
    last: float = 1.0,
    better: Direction | None = None,
) -> xr.DataArray:
    """Each run's mean over its curve: the area under it, divided by its length.

    Args:
        metric: by default `rmsve` if every run has one, else `episode_return` if any episode
            finished, else `reward_rate`.
        last: the share of the curve that counts: 0.1 for the final tenth, 0 for the last point.
        better: "higher" or "lower", for a metric whose direction is not known.
    """
    if not 0 <= last <= 1:
        raise ConfigError(f"last: is a share of the curve, from 0 to 1, not {last!r}")
    raw, failed, about = _prepare(results, metric, better)
    rows, time = raw.values.reshape(-1, raw.shape[-1]), raw.dims[-1]
    weights = _weights(raw[time].values, last)
    means, size = np.empty(len(rows)), max(1, _BLOCK // raw.shape[-1])
    for i in range(0, len(rows), size):
        means[i : i + size] = (fill_gaps(rows[i : i + size])[:, -len(weights) :] * weights).sum(1)
    if failed.any():
        means[failed] = _worst(raw.name, about)
    each_run = raw.isel({time: 0}, drop=True)
    return each_run.copy(data=means.reshape(each_run.shape) / weights.sum()).assign_attrs(about)


def as_scores(data: Data, metric: str | None, **scoring: Unpack[Scoring]) -> xr.DataArray:
    """The scores of results, or a user's own, with seeds last and a known direction."""
    if isinstance(data, xr.Dataset):
        found = scores(data, metric, **scoring)
    elif metric or "last" in scoring or set(dimensions.TIME) & set(data.dims):
        raise ConfigError("a DataArray must hold one score for each run; or pass the Dataset")
    else:
        found = with_seeds(checked_values(data)).transpose(..., "seed").astype(float)
        known = data.attrs.get("better") or _DIRECTIONS.get(str(data.name))
        found.attrs = data.attrs | {"better": _checked(scoring.get("better")) or known}
    # A failed run's `episode_length` is +∞ even where longer is better.
    return found.copy(data=np.where(np.isinf(found), _worst(found.name, found.attrs), found))


def metric_of(results: xr.Dataset, metric: str | None) -> str:
    """The metric that is named, or the default one."""
    if not isinstance(results, xr.Dataset) or "diverged" not in results:
        raise ConfigError("results: must be the Dataset of a sweep, with its variable `diverged`")
    if metric is None:
        return _default_metric(results)
    dims = {*results.diverged.dims, dimensions.time_of(results)} & {*results.dims}
    numbers = {str(name): x for name, x in results.data_vars.items() if x.dtype.kind in "iuf"}
    valid = [name for name, x in numbers.items() if {*x.dims} == dims]
    return match_name(metric, valid, "metric", "metric")


def _default_metric(results: xr.Dataset) -> str:
    """The value error if every run has one, else the return if any has, else the reward rate."""
    time, exists = dimensions.time_of(results), dimensions.ran(results)
    if "rmsve" in results:
        own = _in_todays_format(results, "rmsve")
        at_the_end = own.rmsve.isel({time: -1}, missing_dims="ignore")
        if (at_the_end.notnull() | _unmarked_failures(own) | ~exists).all():
            return "rmsve"
    if "episode_return" in results and np.isfinite(results.episode_return.values).any():
        return "episode_return"
    return "reward_rate"


def direction(results: xr.Dataset, metric: str) -> Direction | None:
    """Which way is better. An episode's length has a way only where it decides the return."""
    if _RETURN_OF.get(metric) not in results:
        return _DIRECTIONS.get(metric)
    lengths, returns = results[metric].values, results[_RETURN_OF[metric]].values
    is_known = np.isfinite(lengths) & np.isfinite(returns)
    lengths, returns = lengths[is_known], returns[is_known]
    gaps: dict[Direction, np.ndarray] = {"lower": returns + lengths, "higher": returns - lengths}
    for way, gap in gaps.items():
        # The last step may pay otherwise.
        if not (np.abs(gap) > 1 + 1e-4 * lengths).any() and (lengths > 2).any():
            return way
    return None


def fill_gaps(values: np.ndarray) -> np.ndarray:
    """Each NaN takes the next value, or the last: a slow learner gains nothing from its gaps."""
    if not np.isnan(values).any():
        return values
    rows = pd.DataFrame(values.reshape(-1, values.shape[-1]))
    return rows.bfill(axis=1).ffill(axis=1).to_numpy().reshape(values.shape)


def checked_values(values: xr.DataArray) -> xr.DataArray:
    """Refuses a raw metric with NaN: leaving its gaps out would flatter slow learners."""
    if not isinstance(values, xr.DataArray):
        raise ConfigError("values: must be a DataArray, as vfa.stats.scores and curves give")
    time = [dim for dim in dimensions.TIME if dim in values.dims]
    is_nan = values.isnull()
    if ("long_name" in values.attrs and is_nan.any()) or (is_nan & ~is_nan.all(time)).any():
        raise ConfigError(
            f"{values.name or 'values'}: has NaN, which may be gaps or missing runs; "
            f"start from vfa.stats.{'curves' if time else 'scores'}, which tells them apart"
        )
    return values


def with_seeds(values: xr.DataArray) -> xr.DataArray:
    """The values with a `seed` dimension, which selecting one seed removes."""
    return values if "seed" in values.dims else values.expand_dims("seed")


def _prepare(
    results: xr.Dataset, metric: str | None, better: Direction | None
) -> tuple[xr.DataArray, np.ndarray, dict[str, object]]:
    """A metric as (settings..., seed, time), which of its rows failed, and its attributes."""
    metric = metric_of(results, metric)
    time, dims = dimensions.time_of(results), [*dimensions.swept(results), "seed"]
    own = _in_todays_format(results, metric)
    raw = with_seeds(own[metric])
    raw = (raw if time in raw.dims else raw.expand_dims(time)).transpose(*dims, time)
    failed = with_seeds(dimensions.failed(results)).transpose(*dims).values
    exists = with_seeds(dimensions.ran(results)).transpose(*dims).values
    if metric in ("episode_return", "episode_length"):
        failed = failed | np.isnan(raw.values).all(-1)
    elif failed.any():  # a run that does not have the metric has no score, even if it failed
        unmarked = with_seeds(_unmarked_failures(own)).transpose(*dims).values
        failed = unmarked | (failed & ~np.isnan(raw.values).all(-1))
    if "setting" in results:
        raw = raw.assign_coords(setting=results.setting.variable)
    about = {
        name: results.attrs[name] for name in ("dimensions", "config") if name in results.attrs
    }
    raw = raw.copy(deep=False)
    raw.attrs = {}
    way = _checked(better) or direction(results, metric)
    return raw, (failed & exists).ravel(), about | ({"better": way} if way else {})


def _in_todays_format(results: xr.Dataset, metric: str) -> xr.Dataset:
    """xarray opens a file of format 1 as it is. The caller's arrays stay unchanged."""
    is_whole = "reward_rate" in results and {"config", "dimensions"} <= results.attrs.keys()
    if not (migration.is_old(results) and is_whole and dimensions.failed(results).any()):
        return results
    names = {metric, "reward_rate", "diverged", "stalled"} & results.data_vars.keys()
    return migration.upgraded(results[list(names)].compute().copy(deep=True))


def _unmarked_failures(results: xr.Dataset) -> xr.DataArray:
    """Failed runs whose curves do not show it, as in a selection that ends before they fail."""
    if "reward_rate" not in results:
        return dimensions.failed(results)
    end = results.reward_rate.isel(
        {dimensions.time_of(results): -1}, drop=True, missing_dims="ignore"
    )
    return dimensions.failed(results) & (abs(end) != np.inf)


def _checked(better: Direction | None) -> str | None:
    return better and match_name(better, ("higher", "lower"), "better", "direction")


def _worst(metric: object, about: dict) -> float:
    if not about.get("better"):
        raise ConfigError(f'better: say whether "higher" or "lower" is better for {metric}')
    return math.inf if about["better"] == "lower" else -math.inf


def _weights(ends: np.ndarray, last: float) -> np.ndarray:
    """How much of each final interval lies in the last share of the curve."""
    if len(ends) == 1 or last == 0:
        return np.ones(1)
    start = max(0, ends[0] - np.diff(ends).max())  # above 0 if the first points were cut off
    edges = np.maximum([start, *ends], ends[-1] - last * (ends[-1] - start))
    widths = np.diff(edges)
    return widths[np.argmax(widths > 0) :] if widths.any() else np.ones(1)
