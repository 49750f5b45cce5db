"""Scores and failures over two keys."""

from typing import Any, Unpack

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib import colors, ticker
from matplotlib.axes import Axes

from vfa_jax.reporting import dimensions, words
from vfa_jax.reporting.dimensions import Data
from vfa_jax.reporting.intervals import Statistic, estimate
from vfa_jax.reporting.plot import lines, style
from vfa_jax.reporting.plot.sensitivities import default_key
from vfa_jax.reporting.scoring import Scoring, as_scores, with_seeds
from vfa_jax.reporting.settings import Settings
from vfa_jax.schema.errors import ConfigError

_MOST_TICKS = 8
_MOST_MARKED = 400
_FAILED = "0.88"
_SHARES = colors.LinearSegmentedColormap.from_list("", ["#E3E9EE", "#E69F00", "#D55E00", "#4A1500"])


def heat_map(
    results: Data,
    x: str | None = None,
    y: str | None = None,
    metric: str | None = None,
    *,
    statistic: Statistic = "mean",
    ax: Axes | None = None,
    **scoring: Unpack[Scoring],
) -> Axes:
    """The score over two keys, with all others at their best. Brighter is better.

    A star marks the best setting, and grey with a × one at which failed runs decide the score.
    Two searched keys give a scatter of the trials.
    """
    settings = Settings.of(as_scores(results, metric, **scoring))
    scores = settings.source
    keys, dims = _two_keys(scores, x, y)
    tasks = dimensions.task_dims(scores, scores.name)
    if hidden := [dim for dim in tasks if dim not in dims and scores.sizes[dim] > 1]:
        raise ConfigError(f"{hidden[0]}: scores of different tasks do not compare; select one")
    best = settings.best_along(dims).in_order()[::-1]  # no dot hides a better one
    found = estimate(best.scores, statistic, 0.95, bounds=False)[0]
    is_lower = scores.attrs["better"] == "lower"
    look = {"cmap": "viridis_r" if is_lower else "viridis", "norm": _norm(found, scores.name)}
    ax = style.axes(ax)
    places = _paint(ax, best, keys, found, look, words.metric(scores.name))
    if 0 < np.isinf(found).sum() <= _MOST_MARKED and len(found) <= _MOST_MARKED:
        ax.plot(*places[:, np.isinf(found)], "x", color="0.4", markersize=3.5, markeredgewidth=0.7)
    if np.isfinite(found).any() and not set(tasks) & set(dims):
        ax.plot(*places[:, -1], "*", color="white", mec="black", mew=0.6, markersize=8)
    return ax


def divergence(
    results: xr.Dataset, x: str | None = None, y: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """The share of runs that diverged or stalled, over one or two keys and pooled over the rest."""
    shares = with_seeds(100.0 * dimensions.failed(results).where(dimensions.ran(results)))
    shares = shares.transpose(..., "seed").assign_attrs(results.attrs)
    if "setting" in results:
        shares = shares.assign_coords(setting=results.setting.variable)
    settings, title = Settings.of(shares), "Failed runs (%)"
    valid = dimensions.keys_along(shares, settings.dims)
    is_one = y is None and (x is not None or len(valid) < 2 or _cannot_pair(shares))
    if is_one:
        keys = dimensions.chosen(x or default_key(shares, valid), valid, "x")
        dims = dimensions.dims_of(shares, keys)
    else:
        keys, dims = _two_keys(shares, x, y)
    pooled, found = settings.pooled_along(dims)
    order = np.argsort(found) if keys[0] not in dims else slice(None)  # no dot hides a worse one
    pooled, found = pooled[order], found[order]
    ax = style.axes(ax)
    if not is_one:
        look = {"cmap": _SHARES, "norm": colors.Normalize(0, 100)}
        places = _paint(ax, pooled, keys, found, look, title)
        if keys[0] in dims and max(shares.sizes[key] for key in keys) <= 12:
            text: dict[str, Any] = {"ha": "center", "va": "center", "size": style.type_size(ax) - 1}
            for i in np.flatnonzero(found):
                color = "white" if found[i] > 50 else "black"
                ax.text(places[0, i], places[1, i], _percent(found[i]), color=color, **text)
        return ax
    if keys == dims:
        ax.bar(pooled.positions[dims[0]], found, color=style.COLORS[1], width=0.7)
        _name_cells(ax.xaxis, shares[keys[0]])
    else:
        ax.plot(pooled.column(keys[0]), found, "o", color=style.COLORS[1], ms=2.8, clip_on=False)
        _name_range(ax, "x", shares[keys[0]])
    ax.set(ylim=(0, 100), ylabel=title)
    return ax


def _percent(share: float) -> str:
    return "<1" if share < 1 else ">99" if 99 < share < 100 else f"{share:.0f}"


def _cannot_pair(data: Data) -> bool:
    return len(dimensions.searched(data)) == 1 and len(dimensions.swept(data)) < 3


def _two_keys(data: Data, x: str | None, y: str | None) -> tuple[list[str], list[str]]:
    """The keys of the two axes, and their dimensions."""
    valid, searched = dimensions.keys_along(data, dimensions.swept(data)), dimensions.searched(data)
    x, y = (key and dimensions.chosen(key, valid, name)[0] for key, name in ((x, "x"), (y, "y")))
    kind = searched if (x or y) in searched or (not (x or y) and len(searched) > 1) else None
    among = [key for key in valid if (key in searched) == bool(kind)]
    x = x or default_key(data, [key for key in among if key != y])
    y = y or default_key(data, [key for key in among if key != x])
    if x == y or (x in searched) != (y in searched):
        raise ConfigError("x, y: must be two swept keys, or two searched ones")
    return [x, y], dimensions.dims_of(data, [x, y])


def _norm(found: np.ndarray, metric: object) -> colors.Normalize:
    """Errors get a log scale that ends soon above the best, or near-divergence would fill it."""
    known = found[np.isfinite(found)]
    low, high = (known.min(), known.max()) if len(known) else (0, 1)
    if metric in lines.ERRORS and low > 0 and high > 10 * low:
        return colors.LogNorm(low, min(high, max(10 * low, 3 * np.quantile(known, 0.25))))
    return colors.Normalize(low, high)


def _paint(
    ax: Axes, at: Settings, keys: list[str], found: np.ndarray, look: dict[str, Any], title: str
) -> np.ndarray:
    """Colours each setting, and returns where they lie, as (2, settings)."""
    source, is_known, is_large = at.source, np.isfinite(found), len(at) > _MOST_MARKED
    painted: Any
    if keys[0] in at.dims:
        places = np.array([at.positions[key] for key in keys])
        image = np.full([source.sizes[key] for key in keys], np.nan)
        image[tuple(places)] = found
        edges = [np.arange(size + 1) - 0.5 for size in image.shape]
        grey = colors.ListedColormap([_FAILED])
        failed = np.where(np.isinf(image.T), 1, np.nan)
        ax.pcolormesh(*edges, failed, cmap=grey, rasterized=is_large)
        painted = ax.pcolormesh(*edges, np.ma.masked_invalid(image.T), rasterized=is_large, **look)
        painted.set(edgecolor="none" if is_large else "white", linewidth=0.3)
        for axis, key in zip((ax.xaxis, ax.yaxis), keys, strict=True):
            _name_cells(axis, source[key])
        ax.spines[:].set_visible(False)
    else:
        places = np.array([at.column(key) for key in keys], float)
        dots: dict[str, Any] = {"s": np.clip(3000 / max(len(at), 1), 1, 22), "rasterized": is_large}
        dots |= {"edgecolors": "0.5", "linewidths": 0 if is_large else 0.2}
        if is_large:
            ax.scatter(places[0, ~is_known], places[1, ~is_known], color=_FAILED, **dots)
        painted = ax.scatter(
            places[0, is_known], places[1, is_known], c=found[is_known], **dots | look
        )
        for name, key in zip("xy", keys, strict=True):
            _name_range(ax, name, source[key])
    if is_known.any():
        is_cut = found[is_known].max() > look["norm"].vmax
        with mpl.rc_context({"font.size": style.type_size(ax), "axes.linewidth": 0.4}):
            bar = ax.figure.colorbar(
                painted, ax=ax, pad=0.03, extend="max" if is_cut else "neither"
            )
        bar.set_label(style.literal(title), size=style.type_size(ax) + 1)
        bar.ax.tick_params(which="both", labelsize=style.type_size(ax), length=2, width=0.5)
        if isinstance(look["norm"], colors.LogNorm):
            style.plain_numbers(bar.ax.yaxis)
    return places


def _name_cells(axis: Any, values: xr.DataArray) -> None:
    step = -(-values.size // (_MOST_TICKS if values.dtype.kind in "iuf" else 20))
    names = [style.fitted(x, 65) for x in words.values(values.values, 3)[::step]]
    axis.set_ticks(range(0, values.size, step), names)
    axis.set_minor_locator(ticker.NullLocator())
    if axis.axis_name == "x" and len(names) * max(map(len, names)) > 32:
        mpl.artist.setp(axis.get_ticklabels(), rotation=40, ha="right", rotation_mode="anchor")
    axis.set_label_text(style.literal(values.name))


def _name_range(ax: Axes, name: str, values: xr.DataArray) -> None:
    scale = values.attrs.get("scale", "linear")
    ax.set(**{f"{name}scale": scale, f"{name}label": style.literal(values.name)})
    if scale == "log":
        style.plain_numbers(getattr(ax, f"{name}axis"))
