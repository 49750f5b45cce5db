"""How the score depends on one key."""

from typing import Any, Unpack

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from vfa_jax.reporting import dimensions, words
from vfa_jax.reporting.dimensions import Data, Names
from vfa_jax.reporting.intervals import Statistic
from vfa_jax.reporting.plot import lines, style
from vfa_jax.reporting.scoring import Scoring, as_scores
from vfa_jax.reporting.settings import Settings
from vfa_jax.schema.errors import ConfigError

_MOST_MARKERS = 30
_ROW = 0.035  # of the height
_MOST_BANDED = 2_000


def sensitivity(
    results: Data,
    key: str | None = None,
    metric: str | None = None,
    *,
    by: Names | None = None,
    top: int = 12,
    statistic: Statistic = "mean",
    band: lines.Band = "confidence",
    confidence: float = 0.95,
    ax: Axes | None = None,
    **scoring: Unpack[Scoring],
) -> Axes:
    """The score against one key. A × on the border marks a value at which failed runs decide it.

    Args:
        results: a sweep's Dataset or a selection of it; or a DataArray of scores.
        key: a dimension, or a searched key, whose trials are drawn as a scatter. By default, the
            numeric one with the most values.
        by: dimensions whose values get a line each. All other keys are at their best for each
            point, and tasks always get their own lines. By default: the agents, or else the one
            other dimension, if it has few values.
        top: the most lines for a task. If there are more, the best are drawn.
    """
    settings = Settings.of(as_scores(results, metric, **scoring))
    scores, keys = settings.source, dimensions.keys_along(settings.source, settings.dims)
    key = dimensions.chosen(key, keys, "key")[0] if key else default_key(scores, keys)
    dim = key if key in settings.dims else "trial"
    others = [each for each in settings.dims if each != dim]
    shown = _default_lines(scores, others) if by is None else dimensions.chosen(by, others, "by")
    shown = [
        each for each in others if each in (*shown, *dimensions.task_dims(scores, scores.name))
    ]
    winners, title, labels = lines.choose(settings, shown, top)
    groups = [settings.like(winner, shown) for winner in winners]
    traces = [_trace(group, key, dim, statistic, band, confidence) for group in groups]
    found = [each for _, each in traces]
    drawn = np.concatenate([each[0][~np.isnan(each[0])] for each in found] or [[]])
    limit = lines.ceiling(scores.name, found, np.quantile(drawn, 0.25) if len(drawn) else 0)
    ax = style.axes(ax)
    _set_axis(ax, scores[key])
    first, is_sparse = lines.first_style(ax), scores[key].size <= _MOST_MARKERS
    failures: dict[str, list[float]] = {}
    for i, ((x, line), label) in enumerate(zip(traces, labels, strict=True)):
        look = style.line_style(first + i, markers=True)
        if np.isnan(x).all():
            ax.axhline(line[0, 0], label=label, color=look["color"], linestyle="--", linewidth=1)
        elif key != dim or len(x) > _MOST_BANDED:
            look |= {"linestyle": "none", "alpha": 0.7, "markeredgewidth": 0}
            look["markersize"] = np.clip(60 / np.sqrt(len(x)), 1, 3.5)
            ax.plot(x, line[0], label=label or None, rasterized=len(x) > _MOST_BANDED, **look)
        elif _is_numeric(scores[key]):
            lines.draw(ax, x, line, label, look if is_sparse else style.line_style(first + i))
        else:
            x = x + 0.5 * ((i + 0.5) / len(groups) - 0.5)
            ax.plot(x, line[0], label=label or None, **look | {"linestyle": "none"})
            ax.vlines(x, line[1], line[2], look["color"], linewidth=1)
        failures[look["color"]] = [*failures.get(look["color"], []), *x[np.isnan(line[0])]]
    lines.fit_range(ax, scores.name, found, limit)
    _mark_failures(ax, {color: x for color, x in failures.items() if x}, scores.attrs["better"])
    if not len(drawn):
        style.note(ax, "Every setting has failed runs" if found else "No run yet")
    if ax.get_xscale() == "log" and words.are_powers_of_two(scores[key].values.ravel()):
        style.powers_of_two(ax.xaxis)
    elif ax.get_xscale() == "log" or scores[key].dtype.kind in "iu":
        style.plain_numbers(ax.xaxis)
    style.legend(ax, title)
    return ax


def default_key(data: Data, keys: list[str]) -> str:
    """The key with the most values; a numeric one if there is any."""
    if not keys:
        raise ConfigError("results: have too few swept keys for this plot")
    return max(keys, key=lambda key: (_is_numeric(data[key]), data[key].shape[-1]))


def _trace(
    group: Settings, key: str, dim: str, statistic: Statistic, band: lines.Band, confidence: float
) -> tuple[np.ndarray, np.ndarray]:
    """One line's places and values. An agent without the key has one value, at NaN."""
    best = group.best_along(dimensions.dims_of(group.source, [key]))
    x = best.column(key).astype(float) if _is_numeric(group.source[key]) else best.positions[dim]
    if np.isnan(x).all() or (key == dim and best.lacks(dim).all()):
        x, best, band = np.array([np.nan]), best.in_order()[0], None
    order = np.argsort(x)[: np.count_nonzero(~np.isnan(x)) or 1]
    band = band if key == dim and len(x) <= _MOST_BANDED else None
    return x[order], lines.summarize(best.scores[order], statistic, band, confidence)


def _default_lines(scores: xr.DataArray, others: list[str]) -> list[str]:
    if agents := [dim for dim in dimensions.agent_dims(scores) if dim in others]:
        return agents
    return others if len(others) == 1 and scores.sizes[others[0]] <= 12 else []


def _is_numeric(values: xr.DataArray) -> bool:
    return values.dtype.kind in "iuf"


def _set_axis(ax: Axes, values: xr.DataArray) -> None:
    ax.set_xlabel(style.literal(values.name))
    if not _is_numeric(values):
        names = [style.fitted(words.value(x), 70) for x in values.values]
        is_crowded = len(names) * max(map(len, names)) > 45
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if is_crowded else {}
        ax.set_xticks(range(len(names)), names, **slant)
        ax.set_xlim(-0.5, len(names) - 0.5)
    elif values.attrs.get("scale", "log" if style.suits_log(values.values) else "") == "log":
        ax.set_xscale("log")


def _mark_failures(ax: Axes, places: dict[str, list[float]], better: str) -> None:
    """A row of crosses for each colour, in a strip that is added at the worse border."""
    scale = ax.yaxis.get_transform()
    bottom, top = scale.transform(ax.get_ylim())
    strip = (top - bottom) * (1 / (1 - _ROW * len(places)) - 1)
    wider = [bottom, top + strip] if better == "lower" else [bottom - strip, top]
    for row, (color, x) in enumerate(places.items()):
        height = 1 - _ROW * (row + 0.7) if better == "lower" else _ROW * (row + 0.7)
        look: dict[str, Any] = {"color": color, "markersize": 3.5, "markeredgewidth": 0.8}
        look |= {"transform": ax.get_xaxis_transform(), "rasterized": len(x) > _MOST_BANDED}
        ax.plot(x, np.full(len(x), height), "x", **look)
        ax.set_ylim(*scale.inverted().transform(wider))
