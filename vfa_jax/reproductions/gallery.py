"""Running reproductions, and showing them: in a terminal, and as one Markdown page."""

import dataclasses
import inspect
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image
from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from vfa_jax.reporting import outputs
from vfa_jax.reporting.plot import style
from vfa_jax.reproductions import DEFAULT, LONG, REPRODUCTIONS
from vfa_jax.reproductions.checks import RULE, Check
from vfa_jax.reproductions.common import Diverged
from vfa_jax.reproductions.lab import Lab, Reproduction
from vfa_jax.schema.errors import ConfigError, match_name

PAGE, FIGURES, SWEEPS = "reproductions.md", "figures", "sweeps"

_COLUMNS = "Check", "Ours", "Published", "Verdict"
_VERDICTS = {True: "agrees", False: "MISSES", None: "not judged"}
_SCREEN_DPI = 180
_LONG_NAMES = " and ".join(f"`{each.__name__}`" for each in LONG)
_INTRODUCTION = f"""\
# Reproductions

`vfa reproduce [NAME ...] --out DIR` runs published experiments, compares our numbers with theirs,
and writes this page, with each figure as PNG and PDF under `{FIGURES}/`. It exits with 1 if a check
misses. {_LONG_NAMES} are long, and run only by name or with `all`.
Sweeps are kept under `{SWEEPS}/`, and reused until their config or the library's code changes.
Each config also works with `vfa run` or `vfa analyze`.

{RULE}

In the figures, rings are published values, bands are 95% intervals over seeds, and × marks a
setting with diverged runs. "Sutton and Barto" and "the book" are *Reinforcement Learning: An
Introduction*, second edition, 2018.
"""


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What one reproduction found."""

    reproduction: Reproduction
    checks: list[Check]
    configs: list[str]
    figure: str | None
    """Its path within the folder."""

    @property
    def name(self) -> str:
        return self.reproduction.__name__

    @property
    def agrees(self) -> bool:
        return all(check.agrees is not False for check in self.checks)


def chosen(names: Sequence[str]) -> list[Reproduction]:
    """Each once; the default set if there are no names."""
    known = [match_name(name, [*REPRODUCTIONS, "all"], "NAME", "reproduction") for name in names]
    wanted = REPRODUCTIONS if "all" in known else dict.fromkeys(known)
    return [REPRODUCTIONS[name] for name in wanted] or list(DEFAULT)


def prepare(folder: Path, reproductions: Sequence[Reproduction]) -> None:
    """Refuses a folder that cannot be made, or has a user's files in the way, before any work."""
    try:
        (folder / FIGURES).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"--out: cannot write to {folder}: {error.strerror}") from None
    if not (folder / outputs.LEDGER).exists() and (earlier := _files_without_ledger(folder)):
        outputs.claim(folder, earlier)
    names = [name for each in reproductions for name in _figure_files(each.__name__)]
    outputs.check_files(folder, [PAGE, *names])


def _files_without_ledger(folder: Path) -> list[str]:
    """Version 0.1 kept none, but its page is ours, and names its figures."""
    page = (folder / PAGE).read_text("utf-8", "replace") if (folder / PAGE).is_file() else ""
    if not page.startswith(_INTRODUCTION.partition(" runs ")[0]):
        return []
    shown = re.findall(rf"\]\({FIGURES}/(\w+)\.png\)", page)
    names = [name for each in shown if each in REPRODUCTIONS for name in _figure_files(each)]
    return [PAGE, *(name for name in names if (folder / name).is_file())]


def _figure_files(name: str) -> tuple[str, str]:
    return f"{FIGURES}/{name}.png", f"{FIGURES}/{name}.pdf"


def run(reproduction: Reproduction, folder: Path) -> Outcome:
    """Runs it, and saves its figure."""
    lab, checks = Lab(folder / SWEEPS), []
    try:
        for check in reproduction(lab):
            checks.append(check)
    except Diverged as runs:
        checks.append(Check("diverged runs", str(runs), "none", False))
    if lab.figure is None:
        return Outcome(reproduction, checks, lab.configs, None)
    png, pdf = _figure_files(reproduction.__name__)
    outputs.write_files(folder, {pdf: style.rendered(lab.figure, "pdf"), png: _small(lab.figure)})
    return Outcome(reproduction, checks, lab.configs, png)


def _small(figure: Figure) -> bytes:
    """A PNG for the page. With a palette, it is a third of the size."""
    figure.savefig(full := io.BytesIO(), format="png", dpi=_SCREEN_DPI)
    image = Image.open(full).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1)
    image.save(small := io.BytesIO(), "png", optimize=True)
    return small.getvalue()


def described(reproduction: Reproduction) -> tuple[str, str]:
    """Its title and its caveats."""
    title, _, caveats = (inspect.getdoc(reproduction) or "").partition("\n\n")
    return title, caveats


def for_terminal(outcome: Outcome) -> Iterator[RenderableType]:
    """The title and the table."""
    yield Text(f"{outcome.name}: {described(outcome.reproduction)[0]}", "bold")
    table = Table(*_COLUMNS, box=box.SIMPLE_HEAD, pad_edge=False)
    for check in outcome.checks:
        table.add_row(*map(Text, _cells(check)), style="red" if check.agrees is False else None)
    yield table


def conclusion(outcomes: Sequence[Outcome]) -> str:
    """How many checks agree, and where the others are."""
    verdicts = [c.agrees for each in outcomes for c in each.checks if c.agrees is not None]
    missed = ", ".join(each.name for each in outcomes if not each.agrees)
    return f"{sum(verdicts)} of {len(verdicts)} checks agree" + (
        f"; the misses are in {missed}." if missed else "."
    )


def write_page(outcomes: Sequence[Outcome], folder: Path) -> Path:
    """Each figure with its command, numbers and caveats."""
    contents = ", ".join(f"[{each.name}](#{each.name})" for each in outcomes)
    parts = [_INTRODUCTION, f"{conclusion(outcomes)}\n\n{contents}\n", *map(_section, outcomes)]
    outputs.write_files(folder, {PAGE: "\n".join(parts).encode()})
    return folder / PAGE


def _section(outcome: Outcome) -> str:
    title, caveats = described(outcome.reproduction)
    rows = [_COLUMNS, ["---"] * len(_COLUMNS), *map(_cells, outcome.checks)]
    paragraphs = [
        f"## {outcome.name}",
        f"**{title}**",
        outcome.figure and f"![{title}]({outcome.figure})",
        f"`vfa reproduce {outcome.name} --out DIR` uses the bundled "
        + ", ".join(f"`{config}`" for config in outcome.configs)
        + ".",
        caveats,
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _cells(check: Check) -> tuple[str, ...]:
    return check.what, check.ours, check.published, _VERDICTS[check.agrees]
