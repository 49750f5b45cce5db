"""The commands that take a config, and the list of what one may name."""

import contextlib
import datetime
import json
import math
import signal
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from vfa_jax.cli.common import app, as_a_command, show
from vfa_jax.schema.errors import ConfigError, StorageWarning

ConfigArgument = Annotated[
    str, typer.Argument(metavar="CONFIG", help="A YAML file, or a bundled config such as demo.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Changes such as seeds=8 agent.epsilon=0.1."),
]


@app.command()
def run(
    config: ConfigArgument,
    overrides: Overrides = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder for the results. Its runs are not redone."),
    ] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Run only this share, counted from 0.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDR", help="Run on this Dask scheduler's workers.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show the size, and the time on this machine.")
    ] = False,
) -> None:
    """Run a sweep, store its results and show the best settings. The same line again resumes."""
    began = time.monotonic()
    with as_a_command():
        if out is None and not dry_run:
            raise ConfigError("--out: is missing; give a folder for the results")
        from vfa_jax.results.folder import RESULTS
        from vfa_jax.sweeps.api import prepared

        with prepared(config, out, overrides or (), shard, None if dry_run else scheduler) as sweep:
            if dry_run or out is None:
                return _show_estimate(sweep)
            with _resumable():
                results = sweep.run(shown=True)
        computed = int(sweep.wanted.sum())
        took = f"Done in {time.monotonic() - began:.1f} s" if computed else "Already complete"
        if missing := results.attrs.get("missing_runs"):
            return typer.echo(f"Shard {shard}: {took}. Other shards have {missing:,} runs to go.")
        from vfa_jax.reporting.tables import summary

        show(summary(results))
        if computed:
            typer.echo(_paths(sweep.results))
        if computed and (stored := int(sweep.results.ran.sum()) - computed):
            took += f", with {computed:,} new runs and {stored:,} stored ones"
        typer.echo(f"{took}. Results: {out / RESULTS}")


@app.command()
def status(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A sweep's folder.")],
) -> None:
    """Show how many of a folder's runs are done."""
    with as_a_command():
        from vfa_jax.results import status

        warnings.simplefilter("ignore", StorageWarning)  # its lines say the same
        typer.echo("\n".join(status.status(folder.expanduser())))


@app.command()
def analyze(config: ConfigArgument, overrides: Overrides = None) -> None:
    """Show the exact values, fixed point and stability of each setting, without running it."""
    with as_a_command():
        from vfa_jax.reporting.exact import describe_analysis
        from vfa_jax.sweeps import analyze

        show(describe_analysis(analyze.analyze(config, overrides=overrides or ())))


@app.command("list")
def list_names() -> None:
    """Show the tasks, features, agents and bundled configs, with their keys."""
    with as_a_command():
        from vfa_jax.cli.listing import listing

        show(listing())


@contextlib.contextmanager
def _resumable() -> Iterator[None]:
    """Treats SIGTERM as Ctrl-C, on which a sweep stores what it has, and says how to go on."""
    received = [signal.SIGINT]

    def interrupt(*_: Any) -> None:
        received.append(signal.SIGTERM)
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    except KeyboardInterrupt:
        typer.echo("Stopped. The same command carries on from here.", err=True)
        raise typer.Exit(128 + received[-1]) from None
    except OSError as error:
        raise OSError(f"{error}. Once that is mended, the same command carries on.") from None
    finally:
        signal.signal(signal.SIGTERM, before)


def _paths(results: Any) -> str:
    is_cpu = json.loads(results.layout.attributes["hardware"])["backend"] == "cpu"
    slow = results.count_through_vmap()
    counts = {"native routine" if is_cpu else "GPU kernel": results.ran.sum() - slow, "vmap": slow}
    return "Runs by path: " + ", ".join(f"{path} {n:,}" for path, n in counts.items() if n)


def _show_estimate(sweep: Any) -> None:
    from vfa_jax.results.memory import in_words
    from vfa_jax.sweeps.estimate import estimate

    found = estimate(sweep)
    duration = "unknown, since no episode ended in a short trial"
    if math.isfinite(found.seconds):
        duration = f"about {datetime.timedelta(seconds=math.ceil(found.seconds))} on this machine"
    paths = ", ".join(f"{path} ({count})" for path, count in found.paths.items())
    typer.echo(
        f"Runs:         {found.runs:,}, of which {found.to_do:,} to do\n"
        f"Compilations: {found.compilations:,}\n"
        f"Paths tried:  {paths or 'none'}\n"
        f"Memory:       {in_words(found.memory)} for runs in progress, beside results and imports\n"
        f"Results:      {in_words(found.result_size)}\n"
        f"Time:         {duration}"
    )
