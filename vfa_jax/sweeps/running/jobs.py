"""What is left to do of a sweep, as one job for each compiled program."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from vfa_jax.sweeps.planning.batches import Batch
from vfa_jax.sweeps.planning.programs import Signature
from vfa_jax.sweeps.running import states
from vfa_jax.sweeps.work import Pace, Queue, Work


@dataclasses.dataclass
class Job:
    """A batch's units that are still to be run."""

    batch: Batch
    queue: Queue
    pace: Pace
    units: int
    """How many units one worker can expect, which is how wide a program may usefully be."""
    overflowed: list[Work] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, batch: Batch, works: list[Work], workers: int) -> "Job":
        """The works must all need the same room."""
        batch = batch.with_room(works[0].room) if works[0].room else batch
        budget, queue = batch.example().budget, Queue(works)
        steps = float(budget.ends[-1]) if budget.unit == "step" else np.inf
        return cls(batch, queue, Pace(steps), -(-len(queue) // workers))

    def take(self, width: int, sequential: bool, workers: int, seconds: float) -> Work | None:
        """The next units: so many seconds' worth, and fewer near the end so that all finish."""
        if not sequential:
            return self.queue.take(width)
        share = len(self.queue) // (2 * workers)
        return self.queue.take(max(1, min(width, share, self.pace.units_in(seconds))))


def make_jobs(
    batches: list[Batch], wanted: np.ndarray, paused: list[Work], workers: int
) -> tuple[list[Job], float]:
    """Jobs for the wanted runs, as (cells, seeds), and how many runs' worth of them is done.

    They carry on from those of the paused units that are still wanted, the furthest first.
    """
    wanted, jobs, done = wanted.copy(), [], 0.0
    paused = sorted(paused, key=lambda work: -work.shares.max())
    for batch in batches:
        by_room: dict[int, list[Work]] = {}
        for work in _claimed(batch, paused, wanted):
            by_room.setdefault(work.room, []).append(work)
            done += work.settings @ work.shares
        if (fresh := batch.units(wanted)).count:
            by_room.setdefault(0, []).append(fresh)
        jobs += [Job.of(batch, works, workers) for works in by_room.values()]
    return jobs, done


def repeats(jobs: list[Job], workers: int) -> list[Job]:
    """Jobs for the runs that outgrew their room, with more."""
    return [Job.of(job.batch, [_joined(job.overflowed)], workers) for job in jobs if job.overflowed]


def _claimed(batch: Batch, paused: list[Work], wanted: np.ndarray) -> Iterator[Work]:
    for work in paused:
        if work.cells.shape[1] != batch.lanes or work.cells[0, 0] not in batch.cells:
            continue
        if states.fits(
            work.state, Signature.of(batch.with_room(work.room) if work.room else batch)
        ):
            work = work.part((wanted[work.cells, work.seeds[:, None]] | (work.cells < 0)).all(1))
            unit, lane = np.nonzero(work.cells >= 0)
            wanted[work.cells[unit, lane], work.seeds[unit]] = False
            yield from [work] if work.count else []


def _joined(works: list[Work]) -> Work:
    cells, seeds = (np.concatenate([work[i] for work in works]) for i in range(2))
    return Work(cells, seeds, np.zeros(len(seeds)), room=max(work.room for work in works))
