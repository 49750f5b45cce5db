"""What was learned: values over states, and weights over time."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib import ticker
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from vfa_jax.reporting import dimensions
from vfa_jax.reporting.plot import lines, style
from vfa_jax.schema.errors import ConfigError

MOUNTAIN_CAR = (-1.2, -0.07), (0.6, 0.07)

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_MOST_NAMED = 12


def state_values(
    learned: ArrayLike,
    true: ArrayLike | None = None,
    *,
    distribution: ArrayLike | None = None,
    states: ArrayLike | None = None,
    label: str = "Learned",
    ax: Axes | None = None,
) -> Axes:
    """Learned values against the true ones, over the states.

    Args:
        learned: (states,), or (runs, states) for a mean with its 95% interval.
        true: (states,). Leave it out to add another learner to the same axes.
        distribution: μ, which is shaded along the bottom, to a scale of its own.
        states: their numbers; by default, from 1.
    """
    runs = _as_runs(learned, 1, "learned")
    x = np.arange(1, runs.shape[1] + 1) if states is None else np.asarray(states)
    for name, given in {"true": true, "distribution": distribution, "states": x}.items():
        if given is not None and np.shape(given) != runs.shape[1:]:
            raise ConfigError(f"{name}: has shape {np.shape(given)}, for {runs.shape[1]} states")
    ax = style.axes(ax)
    learners = [line for line in ax.lines if line.get_gid() == "learned"]
    if distribution is not None:
        mu = np.asarray(distribution)
        height = 0.2 * mu / np.quantile(mu[mu > 0], 0.995)  # a start state may tower over the rest
        shade: dict[str, Any] = {"color": "0.85", "linewidth": 0, "step": "mid", "zorder": 0}
        ax.fill_between(x, height, transform=ax.get_xaxis_transform(), label="μ", **shade)
    if true is not None:
        ax.plot(x, np.asarray(true), color="black", linewidth=0.9, linestyle="--", label="True")
    look = style.line_style(len(learners)) | {"gid": "learned", "linestyle": "-"}
    lines.draw(
        ax, x, lines.summarize(runs.T, "mean", "confidence", 0.95), style.literal(label), look
    )
    ax.set(xlabel="State", ylabel="Value")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    style.legend(ax)
    return ax


def cost_to_go(
    learned: Any,
    *,
    low: tuple[float, float] = MOUNTAIN_CAR[0],
    high: tuple[float, float] = MOUNTAIN_CAR[1],
    points: int = 50,
    ax: Axes | None = None,
) -> Axes:
    """Mountain Car's −maxₐ q̂ over position and velocity: a surface on 3D axes, else a map.

    Args:
        learned: what `vfa.restore` gives, or a function from an observation to action values;
            or the costs themselves, as (positions, velocities) from `low` to `high`.
    """
    is_table = not callable(learned) and not callable(getattr(learned, "values", None))
    shape = np.shape(learned) if is_table else (points, points)
    if len(shape) != 2:
        raise ConfigError("learned: must be a restored run, a function, or a table of costs")
    x, y = np.meshgrid(*map(np.linspace, low, high, shape), indexing="ij")
    costs = np.asarray(learned) if is_table else -_action_values(learned, x, y).max(-1)
    ax = style.axes(ax, subplot_kw={"projection": "3d"})
    size = style.type_size(ax)
    ax.set(xlabel="Position", ylabel="Velocity")
    ax.set(xticks=[low[0], high[0]], yticks=[low[1], (low[1] + high[1]) / 2, high[1]])
    if ax.name != "3d":
        painted = ax.pcolormesh(x, y, costs, cmap="viridis", shading="gouraud", rasterized=True)
        bar = ax.figure.colorbar(painted, ax=ax, pad=0.03)
        bar.set_label("Cost to go", size=size + 1)
        bar.ax.tick_params(labelsize=size)
        return ax
    space: Any = ax
    space.plot_surface(x, y, costs, cmap="viridis", linewidth=0.1, edgecolor=(0, 0, 0, 0.25))
    space.set_zlabel("Cost to go", size=size + 1)
    space.zaxis.set_major_locator(ticker.MaxNLocator(3))
    space.view_init(elev=35, azim=-60)
    space.set_box_aspect((4, 4, 2.4), zoom=0.96)
    space.tick_params(pad=-2)
    space.tick_params(axis="x", pad=-4)
    space.grid(False)
    for axis in space.xaxis, space.yaxis, space.zaxis:
        axis.set_pane_color("none")
        axis.labelpad = -3
    return ax


def _action_values(learned: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    observations = np.stack([x.ravel(), y.ravel()], 1).astype(np.float32)
    if callable(learned):
        return np.reshape([learned(each) for each in observations], (*x.shape, -1))
    import jax  # a restored run has loaded it already

    return np.reshape(jax.jit(jax.vmap(learned.values))(observations), (*x.shape, -1))


def weight_paths(
    weights: ArrayLike | None,
    expected: ArrayLike | None = None,
    *,
    steps: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each weight over time, with the expected update's path dashed in the same colour.

    Args:
        weights: (time, features), or (runs, time, features) for means with 95% intervals.
        expected: (time, features), such as `expected_weights` of `vfa.analyze`.
        steps: the times, unless an array has them as its coordinate.
    """
    ax = style.axes(ax)
    for given, name in (weights, "weights"), (expected, "expected"):
        if given is None:
            continue
        x, unit = steps, "step"
        if isinstance(given, xr.DataArray) and set(dimensions.TIME) & set(given.dims):
            unit = dimensions.time_of(given)
            x, given = given[unit].values, given.transpose(..., unit, "feature")
        runs = _as_runs(given, 2, name)
        x = np.arange(runs.shape[1]) if x is None else np.asarray(x)
        if x.shape != runs.shape[1:2]:
            raise ConfigError(f"steps: has {x.size} times, and {name} has {runs.shape[1]}")
        is_named = (name == "weights" or weights is None) and runs.shape[2] <= _MOST_NAMED
        for i in range(runs.shape[2]):
            look = style.line_style(i) | {"linestyle": "-" if name == "weights" else "--"}
            found = lines.summarize(runs[..., i].T, "mean", "confidence", 0.95)
            label = f"w{i + 1}".translate(_SUBSCRIPTS) if is_named else ""
            lines.draw(ax, x, found, label, look | {"linewidth": 0.9})
        ax.set(xlabel=f"{unit.capitalize()}s", ylabel="Weight")
    ax.margins(x=0)
    style.plain_numbers(ax.xaxis)
    style.legend(ax, "" if expected is None else "Dashed: the expected update")
    return ax


def _as_runs(given: ArrayLike, rank: int, name: str) -> np.ndarray:
    """With an axis of runs first. A diverged run's NaN becomes infinite, so it is not left out."""
    values = np.asarray(given, float)
    if values.ndim not in (rank, rank + 1):
        raise ConfigError(f"{name}: must have {rank} or {rank + 1} dimensions, not {values.ndim}")
    return np.where(np.isnan(values), np.inf, values).reshape(-1, *values.shape[-rank:])
