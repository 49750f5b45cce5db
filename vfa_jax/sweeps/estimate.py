"""What a sweep would take, from a short trial of some of its programs."""

import dataclasses
import math
import threading
import time
from collections import Counter
from typing import NamedTuple

import numpy as np

from vfa_jax.results.arrays import Piece, run_bytes
from vfa_jax.sweeps.api import Sweep
from vfa_jax.sweeps.planning.programs import Signature
from vfa_jax.sweeps.running import execution
from vfa_jax.sweeps.running.jobs import Job, make_jobs
from vfa_jax.sweeps.work import Work

MOST_TRIED = 6
TRIAL_SECONDS = 1.5


class Estimate(NamedTuple):
    """Sizes are in bytes. All but the first two figures are for the runs that are still to do."""

    runs: int
    result_size: int
    to_do: int
    compilations: int
    memory: int
    """What the programs take while they run, beside the results."""
    seconds: float
    """On this machine, with compiling. Infinite if a trial got nowhere."""
    paths: Counter[str]
    """How many of the programs that were tried take each."""


def estimate(sweep: Sweep) -> Estimate:
    """Compiles and briefly runs a few programs, spread over the sweep, and scales up."""
    layout, team = sweep.layout, execution.workers()
    jobs, _ = make_jobs(sweep.batches, sweep.wanted, [], len(team))
    runs = [int(sweep.wanted[job.batch.cells].sum()) for job in jobs]
    programs = len({Signature.of(job.batch) for job in jobs})
    tried = np.linspace(0, len(jobs) - 1, min(len(jobs), MOST_TRIED)).round().astype(int)
    seconds, compiling, memory = 0.0, 0.0, 0
    paths: Counter[str] = Counter()
    for i in tried:
        began = time.monotonic()
        program = team[0].program(jobs[i])
        paths[program.path] += 1
        memory = max(memory, program.memory * min(len(team), len(jobs[i].queue)))
        compiling += time.monotonic() - began
        seconds += _Trial().seconds_for(jobs[i], runs[i])
    if jobs:
        seconds *= sum(runs) / sum(runs[i] for i in tried)
        seconds += compiling * len(jobs) / len(tried) / min(programs, len(team))
    seeds = len(layout.seeds)
    size = len(layout.source) * seeds * run_bytes(layout)
    return Estimate(len(layout.settings) * seeds, size, sum(runs), programs, memory, seconds, paths)


@dataclasses.dataclass
class _Trial:
    """A listener that times the work and keeps none of it."""

    patience: float = math.inf
    marks: list[tuple[float, float]] = dataclasses.field(default_factory=list)
    """When there was progress, and how many runs' worth."""
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    def seconds_for(self, job: Job, runs: int) -> float:
        began = time.monotonic()
        execution.Local().run([job], self, lambda: time.monotonic() - began > TRIAL_SECONDS)
        times, gains = np.array(self.marks).T
        # The start is left out of the rate: launches are short then, and agents may not yet learn.
        later = max(1, np.searchsorted(times, (began + times[-1]) / 2))
        left, gained = runs - gains.sum(), gains[later:].sum()
        if left < 1e-6:
            return times[-1] - began
        return (
            times[-1] - began + left * (times[-1] - times[later - 1]) / gained
            if gained
            else math.inf
        )

    def progressed(self, runs: float, steps: float) -> None:
        with self.lock:
            self.marks.append((time.monotonic(), runs))

    def paused(self, work: Work) -> None:
        """Nothing is kept."""

    def finished(self, piece: Piece) -> None:
        """Nothing is kept."""
