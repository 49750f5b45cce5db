"""What `vfa analyze` prints."""

import json
from collections.abc import Iterator

import numpy as np
import xarray as xr
from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

_IN_FULL = 4  # settings; more get a line each
_LONGEST_VECTOR = 20


def describe_analysis(analysis: xr.Dataset) -> Iterator[RenderableType]:
    """Everything about a few settings, or one line for each of many."""
    dims = list(json.loads(analysis.attrs["dimensions"]))
    cells = [cell for cell, verdict in np.ndenumerate(analysis.verdict.values) if verdict]
    if len(cells) > _IN_FULL:
        yield _overview(analysis, dims, cells)
        return
    for cell in cells:
        one = analysis.isel(dict(zip(dims, cell, strict=True)))
        if dims:
            yield Text(", ".join(f"{dim} = {one[dim].item()}" for dim in dims), "bold underline")
        yield _in_full(one)
        yield Text()


def _overview(analysis: xr.Dataset, dims: list[str], cells: list[tuple[int, ...]]) -> Table:
    columns = {
        "largest_step_size": "largest α",
        "fixed_point_rmsve": "fixed point √VE",
        "best_fit_rmsve": "best √VE",
    }
    numbers = {title: analysis[name].values for name, title in columns.items() if name in analysis}
    table = Table(box=box.SIMPLE_HEAD)
    for title in *dims, *numbers, "verdict":
        table.add_column(Text(title), overflow="fold")
    for cell in cells:
        setting = [Text(str(analysis[dim].values[i])) for dim, i in zip(dims, cell, strict=True)]
        found = [_number(values[cell]) for values in numbers.values()]
        table.add_row(*setting, *found, analysis.verdict.values[cell])
    return table


def _in_full(one: xr.Dataset) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")

    def has(name: str) -> bool:
        return name in one and bool(one[name].notnull().any())

    def errors(name: str) -> str:
        kinds = {"√VE": "rmsve", "√BE": "rmsbe", "√PBE": "rmspbe"}
        return ", ".join(
            f"{title} {_number(one[f'{name}_{kind}'].item())}" for title, kind in kinds.items()
        )

    if has("optimal_action_values"):
        q = one.optimal_action_values.dropna("state", how="all")
        table.add_row("Optimal values", _vector(q.max("action").values))
        table.add_row("Optimal actions", _vector(q.argmax("action").values))
    if has("true_values"):
        table.add_row("True values", _vector(one.true_values.values))
        table.add_row("Distribution μ", _vector(one.distribution.values))
        table.add_row("Initial weights", errors("initial"))
    for name, title in ("best_fit", "Best fit"), ("fixed_point", "Fixed point"):
        if has(name):
            table.add_row(title, f"{errors(name)}\nw = {_vector(one[name].values)}")
    if has("largest_step_size"):
        end = one.isel({(unit := str(one.expected_rmsve.dims[-1])): -1})
        table.add_row("Eigenvalues", _vector(one.eigenvalues.values))
        table.add_row("Largest stable α", _number(one.largest_step_size.item()))
        table.add_row(
            "Expected path",
            f"at {unit} {end[unit].item():,}: √VE {_number(end.expected_rmsve.item())}, "
            f"√PBE {_number(end.expected_rmspbe.item())}\n"
            f"w = {_vector(end.expected_weights.values)}",
        )
    table.add_row("Verdict", one.verdict.item())
    return table


def _vector(values: np.ndarray) -> str:
    shown = [_number(x) for x in values[~np.isnan(values)]]
    if len(shown) > _LONGEST_VECTOR:
        return f"{' '.join(shown[:5])} ... {' '.join(shown[-5:])} ({len(shown):,} in all)"
    return " ".join(shown) or "not finite"


def _number(x: complex) -> str:
    if np.isnan(x):
        return "-"
    real, imaginary = (0 if abs(part) < 1e-10 else part for part in (x.real, x.imag))
    return f"{real:.4g}" + (f"{imaginary:+.4g}i" if imaginary else "")
