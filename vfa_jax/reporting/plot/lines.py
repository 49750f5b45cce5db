"""What plots of several settings share: their names, their bands and the range that is shown."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from vfa_jax.reporting import dimensions, words
from vfa_jax.reporting.intervals import Statistic, estimate, tolerance
from vfa_jax.reporting.plot import style
from vfa_jax.reporting.ranking import finite
from vfa_jax.reporting.settings import Settings
from vfa_jax.schema.errors import ConfigError, match_name

Band = Literal["confidence", "tolerance"] | None

ERRORS = (*dimensions.VALUE_ERRORS, "loss")

_WIDEST_LABEL = 170  # points


def choose(settings: Settings, dims: list[str], top: int) -> tuple[list[Settings], str, list[str]]:
    """The best setting of each line, with the legend's title and entries.

    Lines are in the grid's order, or best first if a task has more than `top`.
    """
    if top < 1:
        raise ConfigError(f"top: must be at least 1, not {top!r}")
    chosen, count = [], 0
    tasks = dimensions.task_dims(settings.source, settings.source.name)
    for task in settings.groups([dim for dim in tasks if dim in dims]):
        winners = task.best_along(dims, merge_copies=True)
        count += len(winners)
        winners = winners.in_order()[:top] if len(winners) > top else winners
        chosen += [winners[i] for i in range(len(winners))]
    title, entries = _labels(chosen, dims)
    if count > len(chosen):
        title = f"Best {len(chosen)} of {count:,}{title and ': '}{title}"
    return chosen, style.fitted(title, _WIDEST_LABEL + 20), entries


def _labels(lines: Sequence[Settings], dims: Sequence[str]) -> tuple[str, list[str]]:
    """A legend's title and entries. Keys that all lines have are named once, in the title."""
    named = [line.named(dims) for line in lines]
    if len(named) > 1:
        same = [k for k, v in named[0].items() if all(own.get(k) == v for own in named)]
        named = [{k: v for k, v in own.items() if k not in same} for own in named]
    is_alike = len(named) > 1 and all(list(own) == list(named[0]) for own in named)
    title = ", ".join(named[0]) if is_alike and list(named[0]) != ["agent"] else ""
    for digits in 3, 6, 12:  # as few as tell the lines apart
        texts = [words.setting(own, digits) for own in named]
        if is_alike and named[0]:
            columns = [words.values([own[key] for own in named], digits) for key in named[0]]
            texts = list(map(", ".join, zip(*columns, strict=True)))
        if len(set(texts)) == len(texts):
            break
    return title, [style.fitted(text, _WIDEST_LABEL) for text in texts]


def summarize(rows: np.ndarray, statistic: Statistic, band: Band, confidence: float) -> np.ndarray:
    """The line and its band, as (3, points). Failed runs leave NaN where they decide the value."""
    kind = band and match_name(band, ("confidence", "tolerance"), "band", "band")
    found = estimate(rows, statistic, confidence, bounds=kind == "confidence")
    if kind == "tolerance":
        found[1:] = tolerance(rows, 0.9, confidence)[1:]
    found[1:, ~np.isfinite(found[0])] = np.nan
    return finite(found)


def draw(ax: Axes, x: np.ndarray, found: np.ndarray, label: str, look: dict[str, Any]) -> None:
    """One line with its band. A point without neighbours gets a marker and an error bar."""
    (line,) = ax.plot(x, found[0], label=label or None, **look)
    if not np.isnan(found[1]).all():
        ax.fill_between(x, found[1], found[2], color=line.get_color(), alpha=0.18, linewidth=0)
    is_drawn = np.pad(~np.isnan(found[0]), 1)
    if (alone := is_drawn[1:-1] & ~is_drawn[:-2] & ~is_drawn[2:]).any():
        dot = {"color": line.get_color(), "marker": look.get("marker", "o"), "markersize": 2.8}
        ax.plot(x[alone], found[0, alone], linestyle="none", **dot)
        ax.vlines(x[alone], found[1, alone], found[2, alone], line.get_color(), linewidth=0.8)


def ceiling(metric: object, found: Sequence[np.ndarray], usual: float) -> float:
    """Errors far above their `usual` size leave the plot. Their bands, which would fill it, go."""
    limit = 100 * usual if metric in ERRORS and usual > 0 else np.inf
    for each in found:
        each[1:, each[0] > limit] = np.nan
    return limit


def fit_range(ax: Axes, metric: object, found: Sequence[np.ndarray], limit: float) -> None:
    """Shows the lines up to a limit, on a log scale if they are errors that span decades."""
    ax.set_ylabel(style.literal(words.metric(metric)))
    values = np.concatenate([each[0] for each in found] or [[]])
    values, is_error = values[values <= limit], metric in ERRORS
    if not len(values) or (low := values.min()) == (high := values.max()):
        return
    is_log = is_error and low > 0 and high > 20 * low
    if is_log:
        ax.set_yscale("log")
    # A band that flares in one place could flatten the lines, so it gets only so much room.
    scale = ax.yaxis.get_transform()
    (low, high), (bottom, top) = scale.transform([low, high]), scale.transform(ax.dataLim.intervaly)
    widths = np.concatenate([each[2] - each[1] for each in found])
    usual = np.median(widths[np.isfinite(widths)]) if np.isfinite(widths).any() else 0
    room = 0.1 * (high - low) if is_log else max(0.6 * (high - low), usual)
    bottom, top = np.clip(bottom, low - room, low), np.clip(top, high, high + room)
    bottom = max(bottom, 0) if is_error and not is_log else bottom
    margin = 0.05 * (top - bottom)
    ax.set_ylim(*scale.inverted().transform([bottom - margin, top + margin]))
    if is_log:
        style.plain_numbers(ax.yaxis)


def first_style(ax: Axes) -> int:
    """Lines added to axes that have some go on in the next style."""
    return len(ax.get_legend_handles_labels()[1])
