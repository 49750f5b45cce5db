"""The `vfa` command. Each command imports what it needs, so that `--help` is instant."""

import contextlib
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from vfa_jax.errors import ConfigError

app = typer.Typer(
    help="Value-function approximation for reinforcement learning, thousands of runs at once.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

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
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")],
    overrides: Overrides = None,
) -> None:
    """Run a sweep, store its results and show the best settings."""
    began = time.monotonic()
    with _as_a_command():
        from vfa_jax.reporting.tables import summary
        from vfa_jax.sweeps.api import sweep
        from vfa_jax.sweeps.store import RESULTS

        was_there = (out / RESULTS).exists()
        _show(summary(sweep(config, out, overrides=overrides or ())))
    how = "Already complete" if was_there else f"Done in {time.monotonic() - began:.1f} s"
    typer.echo(f"{how}. Results: {out / RESULTS}")


@app.command()
def analyze(config: ConfigArgument, overrides: Overrides = None) -> None:
    """Show the exact values, fixed point and stability of each setting, without running it."""
    with _as_a_command():
        from vfa_jax.reporting.exact import describe_analysis
        from vfa_jax.sweeps import analyze

        _show(describe_analysis(analyze.analyze(config, overrides=overrides or ())))


@app.command("list")
def list_names() -> None:
    """Show the tasks, features, agents and bundled configs, with their keys."""
    with _as_a_command():
        from vfa_jax.listing import listing

        _show(listing())


@contextlib.contextmanager
def _as_a_command() -> Iterator[None]:
    """Finds a user's modules in the working folder, and turns faults into one message."""
    sys.path.append(str(Path.cwd()))
    try:
        yield
    except BrokenPipeError:
        raise
    except (ConfigError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2 if isinstance(error, ConfigError) else 1) from None


def _show(items: Iterable[Any]) -> None:
    from rich.console import Console

    console = Console(highlight=False)
    for item in items:
        console.print(item)
