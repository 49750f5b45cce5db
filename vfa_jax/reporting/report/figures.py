"""The plots that suit a task's dimensions."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from vfa_jax.reporting import dimensions, plot, words
from vfa_jax.reporting.estimators import tolerance_cut
from vfa_jax.reporting.ranking import Scored
from vfa_jax.reporting.settings import Settings
from vfa_jax.reporting.tuning import Tuned

_MOST_LINES = 8
_MOST_KEYS = 6
_MOST_MAPS = 4
_INTERVALS = " Intervals are 95%, over seeds."
_CROSSES = " A × marks where failed runs leave no mean."


class Picture(NamedTuple):
    """A plot that is yet to be drawn, on the axes that it gets as `ax`."""

    title: str
    caption: str
    draw: Callable[..., Axes]
    needs_notes: bool = True
    shows: Literal["curves", "scores", "map"] | None = None
    """Plots that show the same get the same scale."""

    def caption_for(self, ax: Axes) -> str:
        """With a word on each kind of mark that has been drawn."""
        has_bands = any(isinstance(x, PolyCollection | LineCollection) for x in ax.collections)
        has_crosses = any(line.get_marker() == "x" for line in ax.lines)
        notes = _INTERVALS * has_bands + _CROSSES * has_crosses
        return self.caption + notes * self.needs_notes


def pictures(scored: Scored, tuned: list[Tuned], last: float) -> Iterator[Picture]:
    """Learning curves first, then the effect of each key, then failures."""
    settings, results = scored.settings, scored.data
    keys = [key for key in _varying(settings) if key not in dimensions.agent_dims(settings.source)]
    if isinstance(results, xr.Dataset):
        yield from _curves(scored, tuned, {"last": last, "better": scored.better})
    if np.isfinite(np.nanmean(settings.scores, axis=1)).any():
        for key in keys[:_MOST_KEYS]:
            yield _sensitivity(settings.source, key, keys)
        for each in tuned[:_MOST_MAPS]:
            yield from _heat_map(settings, each, len(tuned))
    if isinstance(results, xr.Dataset) and dimensions.failed(results).any():
        yield from _failures(results, _varying(settings))


def over_tasks(results: xr.Dataset, metric: str, **scoring: Any) -> Iterator[Picture]:
    """The score against a number of the task, where that is all that tasks differ in."""
    dims = [dim for dim in dimensions.task_dims(results, metric) if results.sizes[dim] > 1]
    if (
        len(dims) == 1
        and results[key := dimensions.keys_along(results, dims)[0]].dtype.kind in "iuf"
    ):
        draw = functools.partial(
            plot.sensitivity, results, key, metric, by=dimensions.agent_dims(results)
        )
        caption = "The best setting on each task, which is a little too good."
        yield Picture(f"Score by {words.value(key)}", caption, functools.partial(draw, **scoring))


def _curves(scored: Scored, tuned: list[Tuned], how: dict) -> Iterator[Picture]:
    settings, results = scored.settings, scored.data
    draw = functools.partial(plot.learning_curves, metric=scored.metric, **how)
    sizes = {dim: size for dim in settings.dims if (size := results.sizes[dim]) > 1}
    few = [dim for dim in sizes if sizes[dim] <= _MOST_LINES and dim != "trial"]
    which: dict[str, Any]
    if (count := len(settings.distinct())) <= _MOST_LINES and (len(sizes) < 2 or count <= 4):
        which, caption = {}, "The mean of each setting." if sizes else "The mean over the seeds."
    elif len(tuned) > 1:
        which, caption = {"by": dimensions.agent_dims(results)}, "Each agent at its best setting."
    elif few:
        dim = min(few, key=sizes.__getitem__)
        which, caption = {"by": dim}, f"The best setting for each {words.value(dim)}."
    else:
        which, caption = {"top": 4}, "The best settings."
    yield Picture(
        "Learning curves", caption, functools.partial(draw, results, **which), shows="curves"
    )
    winner = tuned[0].winner
    if tolerance_cut(winner.seeds[0], 0.9, 0.95) >= 0 and not winner.failures[0]:
        caption = (
            "The best setting's median, and a band that holds 90% of runs with 95% confidence."
        )
        spread = functools.partial(draw, results.isel(winner.place()), statistic="median")
        yield Picture(
            "Spread of runs",
            caption,
            functools.partial(spread, band="tolerance"),
            needs_notes=False,
            shows="curves",
        )


def _sensitivity(scores: xr.DataArray, key: str, keys: list[str]) -> Picture:
    """Of two keys, the first may have a line for each value of the second."""
    by = dimensions.agent_dims(scores)
    if not by and len(keys) == 2 and key == keys[0] and keys[1] in scores.dims:
        by = keys[1:] if scores.sizes[keys[1]] <= _MOST_LINES else []
    is_searched = key in dimensions.searched(scores)
    caption = f"The mean score {'of each trial' if is_searched else 'at each value'}"
    hidden = set(dimensions.dims_of(scores, keys)) - {*dimensions.dims_of(scores, [key]), *by}
    caption += ", with other keys at their best, which flatters a little." if hidden else "."
    draw = functools.partial(plot.sensitivity, scores, key, by=by, top=_MOST_LINES)
    return Picture(f"Sensitivity to {words.value(key)}", caption, draw, shows="scores")


def _heat_map(settings: Settings, tuned: Tuned, agents: int) -> Iterator[Picture]:
    """Of one agent, over the values that it has."""
    place, own = tuned.winner.place(), settings
    for dim in (agent_dims := dimensions.agent_dims(settings.source)):
        own = own[own.positions[dim] == place[dim]]
    used = {dim: np.unique(at) for dim, at in own.distinct().positions.items()}
    scores = settings.source.isel(used | {dim: place[dim] for dim in agent_dims})
    if pair := _pair(scores, _varying(Settings.of(scores))):
        title = f"Score by {words.value(pair[0])} and {words.value(pair[1])}"
        caption = "Brighter is better, and the star is the best."
        caption += " Grey settings have failed runs." if np.isinf(own.scores).any() else ""
        draw = functools.partial(plot.heat_map, scores, *pair)
        title = f"{title}: {words.value(tuned.label)}" if agents > 1 else title
        yield Picture(title, caption, draw, needs_notes=False, shows="map")


def _failures(results: xr.Dataset, keys: list[str]) -> Iterator[Picture]:
    if keys:
        agents = [key for key in keys[1:] if key in dimensions.agent_dims(results)]
        shown = _pair(results, [keys[0], *agents, *keys[1:]]) or keys[:1]
        hidden = set(dimensions.dims_of(results, keys)) - set(dimensions.dims_of(results, shown))
        caption = "The share of runs that diverged or stalled"
        caption += ", pooled over the other keys." if hidden else "."
        yield Picture("Failed runs", caption, functools.partial(plot.divergence, results, *shown))


def _varying(settings: Settings) -> list[str]:
    """The keys that have several values, those with the most first."""
    keys = dimensions.keys_along(settings.source, settings.dims)
    distinct = settings.distinct()
    columns = {key: distinct.column(key) for key in keys}
    counts = {key: len(np.unique(values[values == values])) for key, values in columns.items()}
    return sorted((key for key in keys if counts[key] > 1), key=lambda key: -counts[key])


def _pair(data: dimensions.Data, keys: list[str]) -> list[str]:
    """The first two keys that are both searched, or both swept."""
    searched = dimensions.searched(data)
    kinds = [[key for key in dict.fromkeys(keys) if (key in searched) == x] for x in (True, False)]
    return next((kind[:2] for kind in kinds if len(kind) > 1), [])
