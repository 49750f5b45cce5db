"""The look of all plots: a paper's column, in colours that the colour-blind can tell apart."""

import contextlib
import io
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.rcsetup import cycler
from matplotlib.textpath import text_to_path

from vfa_jax.reporting import words
from vfa_jax.schema.errors import match_name

COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#888888")
"""Okabe and Ito's palette, with grey in place of its yellow, which is faint on white."""

COLUMN = 3.4, 2.5
"""The size of one plot, in inches."""

_DASHES = ("-", (0, (4, 1.2)), (0, (1, 1)), (0, (4, 1, 1, 1)), (0, (7, 1.5)))
_MARKERS = "osD^vP<"
_TYPE_SIZE = 8
_RC: dict[Any, Any] = {
    "font.size": _TYPE_SIZE,
    "axes.labelsize": _TYPE_SIZE,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLORS),
}
# Publishers refuse Type 3 fonts, and without dates and random ids a plot gives the same file again.
_SAVING: dict[Any, Any] = {"pdf.fonttype": 42, "svg.hashsalt": "vfa"}
FORMATS: dict[str, Any] = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}
"""Each with its metadata."""


def subplots(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = COLUMN, **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes in this style, each of `size` inches, as from `Figure.subplots`.

    pyplot does not know of the figure, so it needs no display and no closing.
    """
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    return figure, _add_axes(figure, rows, columns, **options)


def axes(ax: Axes | None, **options: Any) -> Any:
    """The given axes, or new ones that pyplot and notebooks show."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return _add_axes(pyplot.figure(figsize=COLUMN, dpi=150, layout="constrained"), 1, 1, **options)


def _add_axes(figure: Figure, rows: int, columns: int, **options: Any) -> Any:
    with mpl.rc_context(_RC):
        made = figure.subplots(rows, columns, **options)
    for ax in figure.axes:
        ax.tick_params(which="both", labelsize=_TYPE_SIZE - 1, width=0.6)
        ax.tick_params(length=2.5)
        ax.tick_params(which="minor", length=1.5)
    return made


def save(plot: Axes | Figure, path: str | os.PathLike[str]) -> Path:
    """Writes a plot as PNG, PDF or SVG, by the path's suffix."""
    path = Path(path).expanduser()
    kind = match_name(path.suffix[1:], FORMATS, str(path), "format")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(rendered(plot, kind))
    return path


def rendered(plot: Axes | Figure, kind: str) -> bytes:
    """A plot as the content of a file."""
    figure: Any = plot if isinstance(plot, Figure) else plot.figure.figure
    with mpl.rc_context(_SAVING):
        figure.savefig(file := io.BytesIO(), format=kind, dpi=300, metadata=FORMATS[kind])
    return file.getvalue()


def line_style(index: int, markers: bool = False) -> dict[str, Any]:
    """Keywords for the nth line. It also differs in its dashes or markers, for print in grey."""
    style: dict[str, Any] = {"color": COLORS[index % len(COLORS)], "linewidth": 1.2}
    if markers:
        return style | {"marker": _MARKERS[index % len(_MARKERS)], "markersize": 2.8}
    return style | {"linestyle": _DASHES[index % len(_DASHES)]}


def literal(text: object) -> str:
    """Text that matplotlib shows as it is: `$` starts no formula, and `_` hides no legend entry."""
    escaped = words.value(text).replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{escaped}" if escaped.startswith("_") else escaped


def fitted(text: str, points: float) -> str:
    """`literal` text, shortened to a width in small type so that it leaves the plot room."""
    length = min(len(text), 80)
    while length > 4 and _width(words.shortened(text, length), _TYPE_SIZE - 1) > points:
        length -= 2
    return literal(words.shortened(text, length))


def _width(text: str, size: float) -> float:
    with ignoring_missing_glyphs():
        return text_to_path.get_text_width_height_descent(text, FontProperties(size=size), False)[0]


@contextlib.contextmanager
def ignoring_missing_glyphs() -> Iterator[None]:
    """For where text is only measured, and not drawn in matplotlib's font."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def type_size(ax: Axes) -> float:
    """The size of small type, which follows that of the axes' labels."""
    return float(ax.xaxis.label.get_fontsize()) - 1


def legend(ax: Axes, title: str = "") -> None:
    """A legend above the axes, where it hides nothing, in as many columns as fit."""
    labels = ax.get_legend_handles_labels()[1]
    if not labels:
        return
    size, figure = type_size(ax), ax.figure.figure
    points = 72 * ax.get_position().width * figure.get_figwidth()
    widest = max(_width(line, size) for label in labels for line in label.split("\n"))
    fit = int(np.clip((points + size) // (widest + 3.4 * size), 1, len(labels)))
    rows = -(-len(labels) // fit)
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=-(-len(labels) // rows),
        title=title or None,
        alignment="left",
        fontsize=size,
        title_fontsize=size,
        frameon=False,
        borderaxespad=0.3,
        borderpad=0,
        labelspacing=0.25,
        columnspacing=1,
        handlelength=2,
        handletextpad=0.4,
    )


def title(ax: Axes, text: object) -> None:
    """A title above the legend, which matplotlib's own would overprint."""
    drawn = ax.get_legend()
    height = 72 * drawn.get_window_extent().height / ax.figure.dpi if drawn else 0
    ax.set_title(literal(text), size=type_size(ax) + 1, pad=height + 6)


def note(ax: Axes, text: str) -> None:
    """Says why axes are empty."""
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", size=type_size(ax), color="0.3")
    ax.set_yticks([])


def plain_numbers(axis: Axis) -> None:
    """Ticks such as 0.01 and 50k, without offsets or powers to work out."""
    if axis.get_scale() == "linear":  # of whole numbers
        axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
        axis.set_major_formatter(ticker.EngFormatter(sep=""))
        return
    low, high = sorted(axis.get_view_interval())
    if low > 1e-5 and high < 1e5:
        subs: Sequence[float] = (
            (1, 2, 5) if high < 100 * low else (1, 3) if high < 1e3 * low else (1,)
        )
        axis.set_major_locator(ticker.LogLocator(subs=subs))
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(ticker.NullFormatter())


def powers_of_two(axis: Axis) -> None:
    """Ticks such as 2⁻⁸, on a log scale."""
    axis.set_major_locator(ticker.LogLocator(base=2, numticks=12))
    axis.set_major_formatter(ticker.FuncFormatter(lambda x, _: words.power_of_two(x)))
    axis.set_minor_locator(ticker.NullLocator())


def suits_log(values: np.ndarray) -> bool:
    """Whether a key's values are spaced more evenly in their logarithms."""
    values = np.unique(values[np.isfinite(values)])
    if len(values) < 3 or values[0] <= 0 or values[-1] < 5 * values[0]:
        return False
    plain, logs = np.diff(values), np.diff(np.log(values))
    return bool(logs.max() / logs.sum() < plain.max() / plain.sum())
