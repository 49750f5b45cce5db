"""The best setting, with a score that does not profit from its having been picked."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from vfa_jax.reporting import dimensions, words
from vfa_jax.reporting.dimensions import Data, Names
from vfa_jax.reporting.intervals import estimate, paired
from vfa_jax.reporting.ranking import Scored, beside, finite, scored_tasks
from vfa_jax.reporting.scoring import Scoring
from vfa_jax.reporting.settings import Settings
from vfa_jax.schema.errors import ConfigError

REPEATS = 20

_NEAR_AN_END = 0.1  # of a searched range
_NO_FURTHER = {
    "trace_decay": (0, 1),
    "discount": (0, 1),
    "epsilon": (0, 1),
    **dict.fromkeys(("n", "tilings", "tiles", "groups", "batch_size", "train_every"), (1,)),
    **dict.fromkeys(("step_size", "secondary_step_size", "ridge", "regularization"), (0,)),
}


class Tuned(NamedTuple):
    """The outcome of tuning over some settings."""

    label: Any
    winner: Settings
    held_out: np.ndarray
    """(repeats, seeds): each seed's score at the setting that other seeds chose."""
    edges: list[str]
    """The keys whose range may end too soon."""
    choices: int

    @property
    def score(self) -> float:
        """The tuned score. It is NaN if no seed is left to score a choice."""
        means = estimate(self.held_out, "mean", 0.95, bounds=False)[0]
        return np.nan if np.isnan(means).all() else np.nanmean(means)

    def estimate(self, confidence: float = 0.95) -> np.ndarray:
        """The tuned score, and its lower and upper bound."""
        return _averaged(self.held_out, confidence)

    def minus(self, other: "Tuned", confidence: float = 0.95) -> np.ndarray:
        """The paired difference of the tuned scores, and its bounds."""
        gaps = paired(xr.DataArray(self.held_out), xr.DataArray(other.held_out))
        return _averaged(gaps.values, confidence)


def best(
    results: Data,
    metric: str | None = None,
    *,
    by: Names | None = None,
    confidence: float = 0.95,
    **scoring: Unpack[Scoring],
) -> pd.DataFrame:
    """A row for each task and agent: its best setting, and the score to report for it.

    Args:
        by: dimensions whose values are each tuned on their own; by default, the agents.

    Returns:
        The keys; `score` from `lower` to `upper`, cross-validated over seeds; `naive`, the winner's
        own mean, which is too good; its `failed` runs and `seeds`; and the keys at whose `edge` it
        lies. With one seed and several settings there is no `score`.
    """
    tables = [
        best_table(scored, tune_each(scored, by), confidence)
        for scored in scored_tasks(results, metric, **scoring)
    ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def compare(
    results: Data,
    metric: str | None = None,
    *,
    by: Names | None = None,
    confidence: float = 0.95,
    **scoring: Unpack[Scoring],
) -> pd.DataFrame:
    """A row for each task and pair of agents, each tuned on its own: a − b on paired seeds.

    `a` is the one that ranks higher. Each interval holds for its pair alone.
    """
    tables = []
    for scored in scored_tasks(results, metric, **scoring):
        if not (dims := _separate(scored, by)):
            raise ConfigError("by: these results have one agent; name the dimension to compare")
        tables.append(compare_table(scored, tune_each(scored, dims), confidence))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def tune_each(scored: Scored, by: Names | None = None) -> list[Tuned]:
    """Each agent of a task, tuned on its own. The best tuned score is first, if all have one."""
    dims = _separate(scored, by)
    tuned = [tune(group, dims) for group in scored.settings.groups(dims)]
    winners = _winners(tuned)
    fair = np.array([each.score for each in tuned])
    fair = np.zeros(len(tuned)) if np.isnan(fair).any() else fair
    order = -winners.sound_means, fair if scored.better == "lower" else -fair, winners.standing
    return [tuned[i] for i in np.lexsort(order)]


def tune(settings: Settings, separate: list[str]) -> Tuned:
    """Picks one of some distinct settings, which agree along the `separate` dimensions."""
    winner = settings.in_order()[0]
    contenders = settings[settings.standing == settings.standing.min()]
    edges = _edges(settings, winner, [dim for dim in settings.dims if dim not in separate])
    names = [*winner.named(separate).values()]
    label = names[0] if len(names) == 1 else ", ".join(map(words.value, names))
    return Tuned(label, winner, _held_out(contenders), [*edges], len(settings))


def compare_table(scored: Scored, tuned: list[Tuned], confidence: float = 0.95) -> pd.DataFrame:
    """The rows of `compare` for one task."""
    rows = []
    for a, b in itertools.combinations(tuned, 2):
        numbers = zip(("difference", "lower", "upper"), a.minus(b, confidence), strict=True)
        rows.append({"a": a.label, "b": b.label} | dict(numbers))
    return beside(pd.DataFrame([scored.task] * len(rows)), dict(pd.DataFrame(rows).items()))


def best_table(scored: Scored, tuned: list[Tuned], confidence: float = 0.95) -> pd.DataFrame:
    """The rows of `best` for one task."""
    winners = _winners(tuned)
    score, lower, upper = np.transpose([each.estimate(confidence) for each in tuned])
    numbers: dict[str, Any] = {
        "score": finite(score),
        "lower": lower,
        "upper": upper,
        "naive": finite(np.nanmean(winners.scores, axis=1)),
        "failed": winners.failures,
        "seeds": winners.seeds,
        "edge": [", ".join(each.edges) for each in tuned],
    }
    task = pd.DataFrame([scored.task] * len(tuned))
    return beside(pd.concat([task, winners.keys()], axis=1), numbers)


def _winners(tuned: list[Tuned]) -> Settings:
    return Settings(tuned[0].winner.source, np.concatenate([each.winner.cells for each in tuned]))


def _separate(scored: Scored, by: Names | None) -> list[str]:
    source = scored.settings.source
    if by is None:
        return dimensions.agent_dims(source)
    dims = dimensions.swept(source)
    return [dim for dim in dimensions.chosen(by, [*dims, *scored.task], "by") if dim in dims]


def _held_out(settings: Settings) -> np.ndarray:
    """Half of the seeds pick a setting, and the other half score it.

    With more than two folds the picks share most of their seeds, and intervals cover too little.
    """
    seeds = settings.scores.shape[1]
    if len(settings) == 1 or np.isinf(settings.scores).any():
        return np.repeat(settings.in_order().scores[:1], REPEATS, axis=0)
    exists = ~np.isnan(settings.merits)
    merits, counts = np.where(exists, settings.merits, 0), exists.astype(float)
    held_out, rng = np.full((REPEATS, seeds), np.nan), np.random.default_rng(0)
    present, picks = np.flatnonzero(exists.any(0)), {}
    for row in held_out if len(present) > 1 else ():
        for fold in np.array_split(rng.permutation(present), 2):
            others = np.ones(seeds)
            others[fold] = 0
            if (known := others.tobytes()) not in picks:
                with np.errstate(invalid="ignore"):
                    picks[known] = np.nanargmax(merits @ others / (counts @ others))
            row[fold] = settings.scores[picks[known], fold]
    return held_out


def _averaged(held_out: np.ndarray, confidence: float) -> np.ndarray:
    """The splits' mean interval, widened by how much the choice of a split matters."""
    found = estimate(held_out, "mean", confidence)
    found = found[:, ~np.isnan(found[0])]
    if not found.size or np.isinf(found[0]).any():
        return np.array([found[0, 0] if found.size else np.nan, np.nan, np.nan])
    score, lower, upper = found.mean(1)
    doubt = special.ndtri((1 + confidence) / 2) * found[0].std()
    return score + np.array([0, -np.hypot(score - lower, doubt), np.hypot(upper - score, doubt)])


def _edges(settings: Settings, winner: Settings, dims: list[str]) -> Iterator[str]:
    """Keys at whose end the winner lies, unless nothing lies beyond or another value ties."""
    source = settings.source
    if winner.failures[0] == winner.runs[0]:
        return
    ties = settings[settings.sound_means == winner.sound_means[0]]
    for dim in dims:
        rivals = settings[~settings.lacks(dim)]
        for agent in set(dimensions.agent_dims(source)) - {dim}:
            rivals = rivals[rivals.positions[agent] == winner.positions[agent][0]]
        for name, at in winner.named([dim]).items():
            values, limits = rivals.column(name), _NO_FURTHER.get(_last_part(source, name), ())
            if values.dtype.kind not in "iuf" or at in limits or (ties.column(name) != at).any():
                continue
            scale = np.log if source[name].attrs.get("scale") == "log" else np.asarray
            low, high = scale([np.nanmin(values), np.nanmax(values)])
            margin = 0 if name == dim else _NEAR_AN_END * (high - low)
            if low < high and not low + margin < scale(at) < high - margin:
                yield name


def _last_part(source: xr.DataArray, name: str) -> str:
    return dimensions.key_of(source, name).split(".")[-1]
