"""Where the news of a sweep's work goes: into its results, its journal and its progress."""

import dataclasses
import math
from concurrent.futures import ThreadPoolExecutor

import jax

from vfa_jax.results.arrays import Piece, Results
from vfa_jax.sweeps.running.journal import Journal
from vfa_jax.sweeps.running.progress import Progress
from vfa_jax.sweeps.work import Work

_PIECE_BYTES = 2**23


@dataclasses.dataclass
class Collector:
    """A sweep's listener. Without a journal, nothing is stored."""

    results: Results
    journal: Journal | None
    progress: Progress

    @property
    def patience(self) -> float:
        return self.journal.patience if self.journal else math.inf

    def progressed(self, runs: float, steps: float) -> None:
        self.progress.advance(runs, steps)

    def paused(self, work: Work) -> None:
        if self.journal:
            self.journal.paused(work)

    def finished(self, piece: Piece) -> None:
        self._add(piece)
        if self.journal:
            self.journal.finished(piece)

    def tick(self) -> None:
        if self.journal:
            self.journal.flush_if_due()

    def _add(self, piece: Piece) -> None:
        """A GPU's chunk can take longer to copy than to compute, so all cores then share it."""
        size, runs = sum(x.nbytes for x in piece.values.values()), len(piece.cells)
        if size <= _PIECE_BYTES:
            return self.results.add(piece)
        count = max(1, runs * _PIECE_BYTES // size)

        def add(first: int) -> None:
            self.results.add(jax.tree.map(lambda x: x[first : first + count], piece))

        with ThreadPoolExecutor() as pool:
            list(pool.map(add, range(0, runs, count)))
