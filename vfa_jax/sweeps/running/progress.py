"""Progress on standard error: a bar on a terminal, and a plain line now and then elsewhere."""

import datetime
import threading
from time import monotonic
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

QUIET_SECONDS = 2.0
LINE_EVERY_SECONDS = 10.0


class Progress:
    """Shows nothing of a sweep that is over within moments."""

    def __init__(self, runs: int, shown: bool, begun: float = 0.0) -> None:
        self._runs, self._shown = runs, shown
        self._begun = self._done = begun
        self._steps = 0.0
        self._began = self._first_report = monotonic()
        self._next_line = self._began + QUIET_SECONDS
        self._console = Console(stderr=True)
        self._live = Live(console=self._console, transient=True, auto_refresh=False)
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._live.stop()

    def advance(self, runs: float, steps: float) -> None:
        """Counts work done, from any thread."""
        with self._lock:
            now = monotonic()
            if not self._steps:  # rates leave out the compiling that came before
                self._first_report = now
            self._done, self._steps = self._done + runs, self._steps + steps
            if not self._shown or now < max(self._next_line, self._first_report + 0.5):
                return
            on_screen = self._console.is_terminal or self._console.is_jupyter
            self._next_line = now + (0.1 if on_screen else LINE_EVERY_SECONDS)
            if on_screen:
                self._draw(self._status(now))
            else:
                self._console.print(self._status(now), highlight=False, soft_wrap=True)

    def _status(self, now: float) -> str:
        seconds, share = now - self._first_report, min(self._done / self._runs, 1)
        gained = max(share - self._begun / self._runs, 1e-6)
        left = datetime.timedelta(seconds=round(seconds * (1 - share) / gained))
        millions = self._steps / seconds / 1e6
        rate = f"{millions:,.1f} M steps/s" if millions >= 1 else f"{millions * 1e6:,.0f} steps/s"
        runs = "1 run" if self._runs == 1 else f"{self._runs:,} runs"
        return f"{share:4.0%} of {runs}, {rate}, {left} left"

    def _draw(self, status: str) -> None:
        line = Table.grid(padding=(0, 1))
        line.add_row(ProgressBar(self._runs, self._done, width=24), status)
        self._live.start()
        self._live.update(line, refresh=True)
