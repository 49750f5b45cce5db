"""Steps that several reproductions share."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

import vfa_jax as vfa
from vfa_jax.reporting import plot

TALL = 3.4, 3.0
"""The size of a plot with a legend of several rows."""


class Diverged(Exception):
    """Runs whose weights are needed have none. It counts as a miss."""


def tuned(scores: xr.DataArray, *keys: str) -> xr.DataArray:
    """Each seed's score at the step size, or `keys`, with the lowest mean, as the sources tune."""
    means = scores.mean("seed", skipna=False).fillna(np.inf)
    return scores.isel(means.argmin(keys or ["step_size"]))  # type: ignore[arg-type]


def learned_values(results: xr.Dataset, observations: ArrayLike, **setting: Any) -> np.ndarray:
    """v̂ or q̂ of one setting, as (seeds, observations) or (seeds, observations, actions)."""
    runs = results.sel(setting)
    if runs.diverged.any():
        raise Diverged(f"{runs.diverged.sum().item()} of {runs.diverged.size}")
    first = vfa.restore(results, seed=0, **setting)
    weights = runs.weights.dropna("feature").values
    return np.asarray(jax.vmap(_values, (None, 0, None))(first, weights, np.asarray(observations)))


@jax.jit
def _values(learned: vfa.Learned, weights: jax.Array, observations: jax.Array) -> jax.Array:
    return jax.vmap(learned.replace(weights=weights).values)(observations)


def by_seed(values: ArrayLike) -> xr.DataArray:
    """A number for each run."""
    return xr.DataArray(values, dims="seed")


def mark_published(ax: Axes, x: ArrayLike, y: ArrayLike, title: str = "") -> None:
    """Published values as rings. The legend is drawn again, with this title."""
    ring: dict[str, Any] = {"markerfacecolor": "none", "markersize": 4.5, "markeredgewidth": 0.8}
    ax.plot(np.ravel(x), np.ravel(y), "ko", label="Published", clip_on=False, zorder=5, **ring)
    plot.legend(ax, title)


def share_legend(axes: Sequence[Axes]) -> None:
    """One legend above a row of plots, in place of their own."""
    entries: dict[str, Any] = {}
    for ax in axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
        if legend := ax.get_legend():
            legend.remove()
    look: dict[str, Any] = {"ncols": len(entries), "fontsize": 7, "frameon": False}
    figure: Any = axes[0].figure
    figure.legend(entries.values(), entries, loc="outside upper center", **look)


def name_panel(ax: Axes, text: str, x: float = 0.5) -> None:
    """A title inside the axes, since the legend is above them."""
    ax.text(x, 0.97, text, transform=ax.transAxes, ha="center", va="top", size=8)


def without_markers(ax: Axes) -> None:
    """For a sensitivity plot over a grid so fine that its curves are smooth."""
    for i, line in enumerate(line for line in ax.lines if line.get_linestyle() != "None"):
        line.set(marker="", **plot.line_style(i))
    for line in [line for line in ax.lines if line.get_marker() == "x"]:
        line.remove()
