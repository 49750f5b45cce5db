"""Learning curves."""

import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from vfa_jax.reporting import dimensions, scoring
from vfa_jax.reporting.dimensions import Data, Names
from vfa_jax.reporting.intervals import Statistic
from vfa_jax.reporting.plot import lines, style
from vfa_jax.reporting.scoring import Direction
from vfa_jax.reporting.settings import Settings


def learning_curves(
    results: Data,
    metric: str | None = None,
    *,
    by: Names | None = None,
    top: int = 8,
    statistic: Statistic = "mean",
    band: lines.Band = "confidence",
    confidence: float = 0.95,
    last: float = 1.0,
    better: Direction | None = None,
    label: str | None = None,
    ax: Axes | None = None,
    **look: Any,
) -> Axes:
    """A metric over time, with an interval over seeds. A × ends a line where failed runs decide it.

    Args:
        results: a sweep's Dataset or a selection of it; or a DataArray of your own curves.
        by: dimensions whose values get a line each, at their best setting of all other keys.
            By default each setting gets one. Tasks always do.
        top: the most lines for a task. If there are more, the best are drawn.
        band: a "confidence" interval, a "tolerance" interval for 90% of runs, or None.
        last, better: how settings are scored, as in `vfa.stats.scores`.
        label: the legend's entry, or what its entries start with.
        look: keywords of `Axes.plot`, such as `color`.
    """
    results, metric = _as_results(results, metric)
    dims, time = dimensions.swept(results), dimensions.time_of(results)
    shown = dims if by is None else dimensions.chosen(by, dims, "by")
    shown = [dim for dim in dims if dim in (*shown, *dimensions.task_dims(results, metric))]
    if statistic == "mean" and band != "tolerance" and _draws_all(results, shown, top):
        better = better or scoring.direction(results, metric) or "lower"  # it changes nothing
    everything = Settings.of(scoring.as_scores(results, metric, last=last, better=better))
    chosen, title, labels = lines.choose(everything, shown, top)
    found, x = [], np.atleast_1d(results[time].values)
    for one in chosen:
        curves = scoring.curves(results.isel(one.place()), metric, better=better)
        found.append(lines.summarize(curves.values.T, statistic, band, confidence))
    starts = [each[0, 0] for each in found if each[0, -1] < each[0, 0]]
    limit, ax = lines.ceiling(metric, found, max(starts, default=0)), style.axes(ax)
    for i, (line, text) in enumerate(zip(found, labels, strict=True), lines.first_style(ax)):
        own = style.line_style(i) | normalize_kwargs(look, Line2D)
        lines.draw(ax, x, line, ", ".join(filter(None, [style.literal(label or ""), text])), own)
        if np.isnan(line[0, -1]) and len(known := np.flatnonzero(~np.isnan(line[0]))):
            ax.plot(x[known[-1]], line[0, known[-1]], "x", color=own["color"], markersize=5)
    ax.set_xlabel(f"{time.capitalize()}s")
    ax.set_xlim(0, max(1.02 * results[time].values.max(), ax.dataLim.x1))
    style.plain_numbers(ax.xaxis)
    lines.fit_range(ax, metric, found, limit)
    if all(np.isnan(each[0]).all() for each in found):
        style.note(ax, "Runs failed from the start" if found else "No run yet")
    style.legend(ax, title)
    return ax


def _as_results(data: Data, metric: str | None) -> tuple[xr.Dataset, str]:
    """A user's own curves become a Dataset, in which a run that ends at infinity diverged."""
    if isinstance(data, xr.Dataset):
        return data, scoring.metric_of(data, metric)
    data, time = scoring.with_seeds(data), dimensions.time_of(data)
    name = str(scoring.checked_values(data).name or "value")
    runs = {"diverged": (abs(data) == np.inf).any(time), "ran": data.notnull().any(time)}
    return xr.Dataset({name: data.where(np.isfinite(data))} | runs, attrs=data.attrs), name


def _draws_all(results: xr.Dataset, shown: list[str], top: int) -> bool:
    sizes = [results.sizes[dim] for dim in dimensions.swept(results)]
    return len(shown) == len(sizes) and math.prod(sizes) <= top
