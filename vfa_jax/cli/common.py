"""What the commands share. Each imports its own work when called, so that `--help` is instant."""

import contextlib
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import typer

from vfa_jax.schema.errors import ConfigError

app = typer.Typer(
    help="Value-function approximation for reinforcement learning, thousands of runs at once.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@contextlib.contextmanager
def as_a_command() -> Iterator[None]:
    """Finds a user's modules in the working folder, and gives each fault one message."""
    sys.path.append(str(Path.cwd()))
    try:
        with _plain_warnings():
            yield
    except BrokenPipeError:
        raise
    except (ConfigError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(2 if isinstance(error, ConfigError) else 1) from None


@contextlib.contextmanager
def _plain_warnings() -> Iterator[None]:
    shown = set()

    def show_once(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            typer.echo(f"warning: {message}", err=True)

    with warnings.catch_warnings():
        warnings.showwarning = show_once  # type: ignore[assignment]
        yield


def show(items: Iterable[Any]) -> None:
    """Prints text and tables."""
    from rich.console import Console

    console = Console(highlight=False)
    for item in items:
        console.print(item)
