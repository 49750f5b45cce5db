"""The command that reproduces published figures."""

import time
from pathlib import Path
from typing import Annotated

import typer

from vfa_jax.cli.common import app, as_a_command, show


@app.command()
def reproduce(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for figures and sweeps.")],
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...", help="From `vfa list`, or `all`. By default, the quick ones."
        ),
    ] = None,
) -> None:
    """Reproduce published figures, and exit with 1 if one misses its published values."""
    began, out = time.monotonic(), out.expanduser()
    with as_a_command():
        from vfa_jax.reproductions import gallery

        reproductions, outcomes = gallery.chosen(names or ()), []
        gallery.prepare(out, reproductions)
        for reproduction in reproductions:
            outcomes.append(gallery.run(reproduction, out))
            show(gallery.for_terminal(outcomes[-1]))
        page = gallery.write_page(outcomes, out)
    typer.echo(gallery.conclusion(outcomes))
    typer.echo(f"Done in {time.monotonic() - began:.1f} s. Figures and caveats: {page}")
    if not all(outcome.agrees for outcome in outcomes):
        raise typer.Exit(1)
