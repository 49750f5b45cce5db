"""One thread's way through a job, in launches short enough to report on and to interrupt."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any, Protocol

import jax
import numpy as np

from vfa_jax.results.arrays import THROUGH_VMAP, Piece
from vfa_jax.results.memory import in_words
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import MAX_COUNT
from vfa_jax.sweeps.planning.batches import room_for
from vfa_jax.sweeps.planning.programs import Chunk, Program, Report, Signature, named, program_for
from vfa_jax.sweeps.running import states
from vfa_jax.sweeps.running.jobs import Job
from vfa_jax.sweeps.running.memory_budget import MemoryBudget, is_out_of_memory
from vfa_jax.sweeps.work import LAUNCH_SECONDS, Work
from vfa_jax.training.run import Run

_LATER: Any = None  # results are fetched from the device only when a chunk has ended


class Listener(Protocol):
    """Hears of the work, from any thread."""

    @property
    def patience(self) -> float:
        """The seconds after which it wants to hear of units that have not ended."""

    def progressed(self, runs: float, steps: float) -> None:
        """The runs' worth of work and the steps done since the last call."""

    def paused(self, work: Work) -> None:
        """Units with their state, from which they can carry on."""

    def finished(self, piece: Piece) -> None:
        """Runs that have ended."""


@dataclasses.dataclass(frozen=True)
class Worker:
    """A thread's device, its claim to memory, and how many share the jobs with it."""

    device: Any
    memory_budget: MemoryBudget
    team: int

    def program(self, job: Job) -> Program:
        """The job's program, as wide as is useful and fits."""
        return program_for(
            Signature.of(job.batch, self.device), job.units, self.memory_budget.share
        )

    def drain(self, job: Job, listener: Listener, stopped: Callable[[], bool]) -> None:
        """Runs the job's units until none is left, or puts them back when it is stopped."""
        with jax.enable_x64(job.batch.x64 or job.batch.widened), jax.default_device(self.device):
            while len(job.queue) and not stopped():
                program = self.program(job)
                with self.memory_budget.taking(program.memory):
                    try:
                        self._drain_with(program, job, listener, stopped)
                    except Exception as error:
                        if not is_out_of_memory(error):
                            raise
                        self._back_off(program, job)

    def _drain_with(
        self, program: Program, job: Job, listener: Listener, stopped: Callable[[], bool]
    ) -> None:
        runs = None
        while not stopped() and (
            work := job.take(program.width, program.sequential, self.team, LAUNCH_SECONDS)
        ):
            launches = _Launches(program, job, work, listener)
            try:
                runs = launches.run(runs, stopped)
            except Exception:
                launches.take_back()
                raise

    def _back_off(self, program: Program, job: Job) -> None:
        was_alone = self.memory_budget.is_all_for(program.memory)
        self.memory_budget.back_off()
        if was_alone and self.program(job) is program:
            raise ConfigError(
                f"features, network, agent: memory ran out with the fewest runs at a time, which "
                f"take {in_words(program.memory)}; use fewer weights or points, or a smaller buffer"
            ) from None


class _Launches:
    """The launches that take some units to their end."""

    def __init__(self, program: Program, job: Job, work: Work, listener: Listener) -> None:
        self._program, self._job, self._work, self._listener = program, job, work, listener
        self._shares, self._budget = work.shares, job.batch.example().budget

    def run(self, spare: Run | None, stopped: Callable[[], bool]) -> Run:
        """Returns their state, whose memory the next units can reuse as `spare`."""
        program, job, work, count = self._program, self._job, self._work, self._work.count
        padded = work._replace(state=()).part(np.minimum(np.arange(program.width), count - 1))
        chunk = Chunk(job.batch.shared, *job.batch.inputs(padded), np.int32(count))
        if work.state:
            runs = states.from_bytes(work.state, Signature.of(job.batch), program.width)
        else:
            runs = program.blank_runs() if spare is None else spare
        steps = np.array(runs.meter.step[:count], float) if work.state else np.zeros(count)
        fresh, last_heard = not work.state, time.monotonic()
        while True:
            allowed = job.pace.steps_per_launch / (count if program.sequential else 1)
            began = time.monotonic()
            runs, on_device = program.launch(
                chunk, runs, np.bool(fresh), np.int32(np.clip(allowed, 1, MAX_COUNT))
            )
            report = _fetch(on_device._replace(result=_LATER), count)
            self._note(report, report.steps - steps, time.monotonic() - began)
            steps, fresh = report.steps.astype(float), False
            if not report.running.any():
                job.pace = job.pace._replace(steps_per_run=max(steps.mean(), 1))
                self._finish(_fetch(on_device, count))
                return runs
            stopping = stopped()
            if stopping or time.monotonic() - last_heard > self._listener.patience:
                self._work = work._replace(shares=self._shares, state=states.to_bytes(runs, count))
                self._listener.paused(self._work)
                last_heard = time.monotonic()
            if stopping:
                job.queue.put(self._work)
                return runs

    def take_back(self) -> None:
        """Returns the units to the queue as they were when last paused."""
        self._listener.progressed(self._work.settings @ (self._work.shares - self._shares), 0)
        self._job.queue.put(self._work)

    def _note(self, report: Report, steps: np.ndarray, seconds: float) -> None:
        spent = report.steps if self._budget.unit == "step" else report.episodes
        shares = np.where(report.running, spent / self._budget.ends[-1], 1)
        settings = self._work.settings
        in_a_row = steps.sum() if self._program.sequential else steps.max()
        self._job.pace = self._job.pace.after(in_a_row, seconds)
        self._listener.progressed(settings @ (shares - self._shares), settings @ steps)
        self._shares = shares

    def _finish(self, report: Report) -> None:
        work = self._work
        again: Any = np.reshape(report.result.overflowed, (work.count, -1)).any(1)
        unit, lane = np.nonzero((work.cells >= 0) & ~again[:, None])
        values = named(report.result)
        if work.cells.shape[1] > 1 or again.any():
            index = (unit, ..., lane) if work.cells.shape[1] > 1 else unit
            values = {name: x[index] for name, x in values.items()}
        values[THROUGH_VMAP] = np.full(len(unit), self._program.path == "vmap")
        self._listener.finished(Piece(work.cells[unit, lane], work.seeds[unit], values))
        if again.any():
            room = room_for(int(report.room_needed.max()))
            self._job.overflowed.append(work._replace(state=(), room=room).part(again))
            self._listener.progressed(-work.settings[again].sum(), 0)


def _fetch(report: Report, count: int) -> Report:
    return jax.tree.map(lambda x: x[:count], jax.device_get(report))
