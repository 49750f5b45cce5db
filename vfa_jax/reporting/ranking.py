"""Settings in order of merit, with failed runs counted against them."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

LOWER_IS_BETTER = ("rmsve", "rmse")


class Ranking(NamedTuple):
    """The settings of one task, best first.

    Besides the swept keys, the table has `score` (the metric's mean over the curve and the seeds),
    `final` (its mean at the last point) and `failed`: the runs that diverged, stalled or have no
    value. A setting with a failed run has no score, and ranks below all that have fewer.
    """

    task: dict[str, object]
    metric: str
    table: pd.DataFrame


def rank(results: xr.Dataset) -> list[Ranking]:
    """One ranking for each task, since scores on different tasks do not compare."""
    keys = json.loads(results.attrs["dimensions"])
    tasks = [dim for dim, key in keys.items() if key.startswith("env") and dim in results.dims]
    rankings = []
    for index in np.ndindex(*(results.sizes[dim] for dim in tasks)):
        part = results.isel(dict(zip(tasks, index, strict=True)))
        if "ran" not in part or part.ran.any():
            task = {dim: part[dim].item() for dim in tasks}
            rankings.append(_rank(part, task, [dim for dim in keys if dim in part.dims]))
    return rankings


def _rank(results: xr.Dataset, task: dict[str, object], dims: list[str]) -> Ranking:
    ran = results.get("ran", xr.ones_like(results.diverged))
    failed = results.diverged | results.get("stalled", False)
    metric = _metric(results, ran & ~failed)
    curves = fill_gaps(results[metric].transpose(*dims, "seed", ...).values)
    scores = curves.mean(-1, dtype=float)
    failures = failed.transpose(*dims, "seed").values | np.isnan(scores)
    scores[failures] = np.nan
    cells = np.indices([results.sizes[dim] for dim in dims]).reshape(len(dims), scores[..., 0].size)
    table = pd.DataFrame(
        {
            dim: results[dim].values[cell].astype(object)
            for dim, cell in zip(dims, cells, strict=True)
        }
        | {
            "score": scores.mean(-1).ravel(),
            "final": np.where(failures, np.nan, curves[..., -1]).mean(-1, dtype=float).ravel(),
            "failed": failures.sum(-1).ravel(),
        }
    )
    keep = ran.any("seed").transpose(*dims).values.ravel()
    if "setting" in results:
        copies = table.groupby(results.setting.transpose(*dims).values.ravel())
        table[dims] = table[dims].mask(copies[dims].transform("nunique") > 1, "any")
        keep = keep & (copies.cumcount() == 0).to_numpy()
    order = [True, metric in LOWER_IS_BETTER]
    table = table[keep].sort_values(["failed", "score"], ascending=order, kind="stable")
    return Ranking(task, metric, table.reset_index(drop=True))


def _metric(results: xr.Dataset, sound: xr.DataArray) -> str:
    """The value error if every run has one, else the return if any has, else the reward rate."""
    time = results.reward_rate.dims[-1]
    if "rmsve" in results and (results.rmsve.notnull().any(time) | ~sound).all():
        return "rmsve"
    return "episode_return" if results.episode_return.notnull().any() else "reward_rate"


def fill_gaps(curves: np.ndarray) -> np.ndarray:
    """Each NaN takes the next value, or the last: a slow learner gains nothing from its gaps."""
    if not np.isnan(curves).any():
        return curves
    rows = pd.DataFrame(curves.reshape(-1, curves.shape[-1]))
    return rows.bfill(axis=1).ffill(axis=1).to_numpy().reshape(curves.shape)
