"""Drawing a section's plots so that the same thing has the same scale in all of them."""

import numpy as np
from matplotlib import colors
from matplotlib.axes import Axes

from vfa_jax.reporting.plot import style
from vfa_jax.reporting.report.figures import Picture


def drawn(pictures: list[Picture]) -> list[Axes]:
    """The axes of each."""
    axes = [x.draw(ax=style.subplots(size=(style.COLUMN[0], 2.7))[1]) for x in pictures]
    for kind, share in ("curves", _share_y), ("scores", _share_y), ("map", _share_colors):
        share([ax for ax, picture in zip(axes, pictures, strict=True) if picture.shows == kind])
    return axes


def _share_y(axes: list[Axes]) -> None:
    axes = [ax for ax in axes if len(ax.get_yticks())]  # the others only say why they are empty
    if len(axes) < 2:
        return
    in_logs = [ax for ax in axes if ax.get_yscale() == "log"]
    ends = np.array([ax.get_ylim() for ax in axes]).ravel()
    if in_logs:
        ends = np.array(
            [x for x in (*ends, *(ax.dataLim.minposy for ax in axes)) if 0 < x <= ends.max()]
        )
    for ax in axes:
        ax.set(yscale="log" if in_logs else "linear", ylim=(ends.min(), ends.max()))
        if in_logs:
            style.plain_numbers(ax.yaxis)


def _share_colors(axes: list[Axes]) -> None:
    painted = [x for ax in axes for x in ax.collections if x.colorbar]
    if len(painted) < 2:
        return
    ends = np.array([x.get_clim() for x in painted])
    is_log = ends.min() > 0 and any(isinstance(x.norm, colors.LogNorm) for x in painted)
    for each in painted:
        each.set_norm((colors.LogNorm if is_log else colors.Normalize)(ends.min(), ends.max()))
        if is_log and each.colorbar:
            style.plain_numbers(each.colorbar.ax.yaxis)
