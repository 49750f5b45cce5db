"""Settings in order of merit, with failed runs counted against them."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from vfa_jax.reporting import dimensions
from vfa_jax.reporting.dimensions import Data
from vfa_jax.reporting.intervals import estimate
from vfa_jax.reporting.scoring import Scoring, as_scores, metric_of, scores
from vfa_jax.reporting.settings import Settings


class Scored(NamedTuple):
    """One task: what sets it apart, its part of the data, and its settings, copies included."""

    task: dict[str, Any]
    data: Data
    settings: Settings

    @property
    def metric(self) -> str:
        return str(self.settings.source.name)

    @property
    def better(self) -> str:
        return self.settings.source.attrs["better"]


class Ranking(NamedTuple):
    """The settings of one task, best first.

    Besides the keys, the table has `score` (the mean over the seeds) with its 95% interval from
    `lower` to `upper`, `final` (the mean at the last point), and how many runs `failed` of how many
    `seeds`. A setting with a failed run has no score.
    """

    task: dict[str, Any]
    metric: str
    table: pd.DataFrame


def rank(
    results: Data, metric: str | None = None, *, top: int | None = None, **scoring: Unpack[Scoring]
) -> list[Ranking]:
    """One ranking for each task, of its `top` settings or all. `metric` is as in `scores`.

    The first score is the best of many, and so too good. `best` gives one to report.
    """
    return [ranking_of(each, top) for each in scored_tasks(results, metric, **scoring)]


def scored_tasks(data: Data, metric: str | None, **scoring: Unpack[Scoring]) -> Iterator[Scored]:
    """Each task that has runs, scored when its turn comes, by a metric that suits it."""
    overall = data.name if isinstance(data, xr.DataArray) else metric_of(data, metric)
    for task, part in dimensions.tasks(data, overall):
        if settings := Settings.of(as_scores(part, metric, **scoring)):
            yield Scored(task, part, settings)


def ranking_of(scored: Scored, top: int | None) -> Ranking:
    """The table of one task."""
    leaders = scored.settings.distinct().in_order()[:top]
    score, lower, upper = estimate(leaders.scores, "mean", 0.95)
    numbers = {"score": finite(score), "lower": lower, "upper": upper}
    if isinstance(scored.data, xr.Dataset):
        ends = scores(scored.data, scored.metric, last=0, better=scored.better)  # type: ignore[arg-type]
        numbers["final"] = finite(np.nanmean(leaders.rows(ends), axis=1))
    numbers |= {"failed": leaders.failures, "seeds": leaders.seeds}
    return Ranking(scored.task, scored.metric, beside(leaders.keys(), numbers))


def beside(keys: pd.DataFrame, numbers: dict[str, Any]) -> pd.DataFrame:
    """The numbers after the keys. A key with the name of a number makes way."""
    return keys.rename(columns={name: f"{name} (key)" for name in numbers}).assign(**numbers)


def finite(values: Any) -> Any:
    """NaN in place of infinities."""
    return np.where(np.isfinite(values), values, np.nan)
