"""Running batches on every core, in launches short enough to report on and to interrupt."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import jax
import numpy as np

from vfa_jax.fields import MAX_COUNT
from vfa_jax.sweeps import machine
from vfa_jax.sweeps.batches import Batch
from vfa_jax.sweeps.config import Config
from vfa_jax.sweeps.programs import Chunk, Program, Report, Signature, program_for
from vfa_jax.sweeps.results import Results, check_state_fits
from vfa_jax.training.run import Result, Run

_LAUNCH_SECONDS = 0.25
_PIECE_BYTES = 2**23
_LATER: Any = None  # results are fetched from the device only when a chunk has ended

OnProgress = Callable[[float, float], None]
"""Called with the runs' worth of work and the steps done since the last call. It may be 0."""


class _Job:
    """The units of a batch that are still to be handed out, and how fast they go."""

    def __init__(self, batch: Batch, units: np.ndarray, steps_per_run: float) -> None:
        self.batch, self.units, self.taken = batch, units, 0
        self.steps_per_run = steps_per_run
        self.steps_per_launch = 256.0
        self.overflowed: list[np.ndarray] = []
        self.room_needed = 0
        self.lock = threading.Lock()

    def take(self, program: Program, workers: int) -> np.ndarray:
        """The next units: a launch's worth, and fewer near the end so that all workers finish."""
        with self.lock:
            count = program.width
            if program.in_turn:
                share = (len(self.units) - self.taken) // (2 * workers)
                count = max(1, min(count, share, int(self.steps_per_launch / self.steps_per_run)))
            self.taken += count
            return self.units[self.taken - count : self.taken]

    def pace(self, steps: float, seconds: float) -> None:
        """Learns from a launch how many steps the next may take."""
        fitting = steps * _LAUNCH_SECONDS / seconds
        if fitting > self.steps_per_launch or seconds > _LAUNCH_SECONDS:
            self.steps_per_launch = max(fitting, 1.0)


class Execution:
    """One pass through a sweep's batches."""

    def __init__(self, config: Config, results: Results, on_progress: OnProgress) -> None:
        self._config, self._results, self._on_progress = config, results, on_progress
        self._total = int(config.budget.ends[-1])
        self._keeps_weights = "weights" in config.record
        self._workers = machine.count_workers()
        self._x64 = jax.config.read("jax_enable_x64")
        self._stopped = threading.Event()

    def run(self, batches: list[Batch]) -> None:
        """Fills in the results. Runs that outgrow their room are repeated with more."""
        seeds = len(self._config.seeds)
        jobs = [self._job(batch, np.arange(len(batch.cells) * seeds)) for batch in batches]
        while jobs:
            self._run_jobs(jobs)
            jobs = [
                self._job(job.batch.with_room(job.room_needed), np.concatenate(job.overflowed))
                for job in jobs
                if job.overflowed
            ]

    def _job(self, batch: Batch, units: np.ndarray) -> _Job:
        check_state_fits(batch, self._keeps_weights)
        return _Job(batch, units, self._total if self._config.budget.unit == "step" else np.inf)

    def _run_jobs(self, jobs: list[_Job]) -> None:
        # Workers first take different jobs, which they compile side by side, and then join in.
        with ThreadPoolExecutor(self._workers) as pool:
            try:
                for future in as_completed(
                    [pool.submit(self._work, j) for j in jobs * self._workers]
                ):
                    future.result()
            except BaseException:
                self._stopped.set()
                raise

    def _work(self, job: _Job) -> None:
        if self._stopped.is_set() or job.taken >= len(job.units):
            return
        with jax.enable_x64(self._x64):  # the caller's setting may be local to its thread
            program = program_for(Signature.of(job.batch, self._keeps_weights), len(job.units))
            runs = program.blank_runs()
            while not self._stopped.is_set() and len(units := job.take(program, self._workers)):
                runs = self._run_chunk(job, program, units, runs)

    def _run_chunk(self, job: _Job, program: Program, units: np.ndarray, runs: Run) -> Run:
        """Runs the units to their end. Returns their state, whose memory the next chunk reuses."""
        batch, count, seeds = job.batch, len(units), self._config.seeds
        rows, seed_numbers = np.divmod(
            np.pad(units, (0, program.width - count), "edge"), len(seeds)
        )
        columns = jax.tree.map(lambda column: column[rows], batch.columns)
        chunk = Chunk(batch.shared, columns, seeds[seed_numbers].astype(np.uint32), np.int32(count))
        cells = batch.cells[rows[:count]]
        settings = (cells >= 0).sum(1)
        steps, shares, fresh = np.zeros(count), np.zeros(count), True
        while not self._stopped.is_set():
            allowed = np.clip(
                job.steps_per_launch / (count if program.in_turn else 1), 1, MAX_COUNT
            )
            began = time.perf_counter()
            runs, on_device = program.launch(chunk, runs, np.bool(fresh), np.int32(allowed))
            report = _fetch(on_device._replace(result=_LATER), count)
            new_steps, new_shares = report.steps - steps, self._shares(report) - shares
            job.pace(
                new_steps.sum() if program.in_turn else new_steps.max(), time.perf_counter() - began
            )
            self._on_progress(settings @ new_shares, settings @ new_steps)
            steps, shares, fresh = steps + new_steps, shares + new_shares, False
            if not report.running.any():
                job.steps_per_run = max(steps.mean(), 1)
                self._finish(job, _fetch(on_device, count), units, cells, seed_numbers[:count])
                break
        return runs

    def _shares(self, report: Report) -> np.ndarray:
        spent = report.steps if self._config.budget.unit == "step" else report.episodes
        return np.where(report.running, spent / self._total, 1)

    def _finish(
        self, job: _Job, report: Report, units: np.ndarray, cells: np.ndarray, seeds: np.ndarray
    ) -> None:
        self._write(cells, seeds, report.result)
        again = np.reshape(report.result.overflowed, (len(units), -1)).any(1)
        if again.any():
            self._on_progress(-(cells[again] >= 0).sum(), 0)
            with job.lock:
                job.overflowed.append(units[again])
                job.room_needed = max(job.room_needed, int(report.room_needed.max()))

    def _write(self, cells: np.ndarray, seeds: np.ndarray, result: Result) -> None:
        """A GPU's chunk can take longer to copy than to compute, so all cores then share it."""
        size = sum(x.nbytes for x in jax.tree.leaves(result))
        if size <= _PIECE_BYTES:
            return self._results.write(cells, seeds, result)
        units = max(1, len(cells) * _PIECE_BYTES // size)

        def write(first: int) -> None:
            piece = jax.tree.map(lambda x: x[first : first + units], (cells, seeds, result))
            self._results.write(*piece)

        with ThreadPoolExecutor() as pool:
            list(pool.map(write, range(0, len(cells), units)))


def _fetch(report: Report, count: int) -> Report:
    return jax.tree.map(lambda x: x[:count], jax.device_get(report))
