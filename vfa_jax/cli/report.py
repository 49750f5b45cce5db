"""The command that writes a report."""

from pathlib import Path
from typing import Annotated, Any

import typer

from vfa_jax.cli.common import app, as_a_command


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a sweep.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="In place of DIR/report.html.")
    ] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="What to score, such as rmse.")
    ] = None,
    last: Annotated[
        float, typer.Option(metavar="SHARE", help="How much of each curve's end to score.")
    ] = 1.0,
    better: Annotated[
        str | None, typer.Option(metavar="higher|lower", help="For a metric with no direction.")
    ] = None,
    export: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Also write each plot, and tables as CSV and LaTeX."),
    ] = None,
    kind: Annotated[
        str, typer.Option("--format", metavar="pdf|png|svg", help="Of exported plots.")
    ] = "pdf",
) -> None:
    """Write a sweep's findings, plots and tables as one HTML page."""
    with as_a_command():
        from vfa_jax.reporting.report import writing

        scoring: dict[str, Any] = {"metric": metric, "last": last, "better": better}
        path = writing.report(folder, out, export=export, format=kind, **scoring)
    if export:
        typer.echo(f"Plots and tables: {export}")
    typer.echo(f"Report: {path}")
