"""Running jobs on a Dask cluster. All that workers get and give goes through its scheduler."""

import contextlib
import dataclasses
import functools
import logging
import math
import queue
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from itertools import islice
from typing import Any, NamedTuple

import jax

from vfa_jax.results.arrays import Piece
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.validation import describe
from vfa_jax.sweeps import machine
from vfa_jax.sweeps.planning import provenance
from vfa_jax.sweeps.planning.batches import Batch
from vfa_jax.sweeps.planning.code import Identifier
from vfa_jax.sweeps.planning.program_cache import forget_old_code
from vfa_jax.sweeps.planning.programs import check_state_fits
from vfa_jax.sweeps.running.jobs import Job
from vfa_jax.sweeps.running.memory_budget import MemoryBudget
from vfa_jax.sweeps.running.worker import Listener, Worker
from vfa_jax.sweeps.work import Pace, Queue, Work

try:
    import cloudpickle
    import distributed
except ImportError:
    raise ConfigError('scheduler: needs Dask; in a clone, pip install ".[dask]"') from None

_TASKS_PER_THREAD = 2  # so that one is ready when another ends
_LONGEST_TASK_SECONDS = 5.0
_CONNECT_SECONDS = 10

_log = logging.getLogger(__name__)

_Shape = tuple[int, bool]
"""A program's `width` and `sequential`."""


@contextlib.contextmanager
def connected(scheduler: Any) -> Iterator["Cluster"]:
    """The cluster of a `distributed.Client`, or of a scheduler's address."""
    if isinstance(scheduler, distributed.Client):
        yield Cluster(scheduler)
        return
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise ConfigError(f"scheduler: cannot connect to {scheduler}: {error}") from None
    with client:
        yield Cluster(client)


class _Reply(NamedTuple):
    notes: "_Notes"
    unfinished: list[Work]
    overflowed: list[Work]
    pace: Pace
    shape: _Shape


class Cluster:
    """Hands out a few seconds of work at a time. Dask repeats what a lost worker had."""

    def __init__(self, client: Any) -> None:
        self._client, self._is_waiting = client, False

    def count_workers(self) -> int:
        """At least 1. It says so when the cluster has none, since the sweep then stands still."""
        threads = sum(self._client.nthreads().values())
        if not threads and not self._is_waiting:
            _log.warning("The Dask cluster has no workers. Waiting for one to join.")
        self._is_waiting = not threads
        return max(1, threads)

    def origin(self) -> dict[str, str]:
        """The versions and hardware of a worker. It waits for one to join."""
        self.count_workers()
        x64 = jax.enable_x64.value
        return _result(self._client.submit(_origin, x64, pure=False))

    def check(self, batches: list[Batch]) -> None:
        """Whether a run fits is for the workers to say."""

    def run(
        self, jobs: list[Job], listener: Listener, tick: Callable[[], Any], set_aside: int = 0
    ) -> None:
        """Drains the jobs, as `Local.run` does."""
        # As tasks, and not scattered data, batches are made again if their worker is lost.
        batches = [self._client.submit(bytes, _pickled(job.batch), pure=False) for job in jobs]
        shapes: dict[int, _Shape | None] = {}
        running: dict[Any, int] = {}
        ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        try:
            while not tick():
                threads = self.count_workers()
                seconds = min(listener.patience, _LONGEST_TASK_SECONDS)
                tasks = _tasks(jobs, shapes, threads, seconds)
                for i, works in islice(tasks, max(0, _TASKS_PER_THREAD * threads - len(running))):
                    future = self._client.submit(
                        _Task(works, jobs[i].pace, jobs[i].units, seconds),
                        batches[i],
                        key=f"vfa-{uuid.uuid4().hex}",
                    )
                    running[future] = i
                    future.add_done_callback(ended.put)
                if not running:
                    return
                with contextlib.suppress(queue.Empty):
                    i, reply = running.pop(future := ended.get(timeout=0.5)), _result(future)
                    shapes[i] = reply.shape
                    _pass_on(reply, jobs[i], listener)
        finally:
            for future in *running, *batches:
                future.release()


def _tasks(
    jobs: list[Job], shapes: dict[int, _Shape | None], threads: int, seconds: float
) -> Iterator[tuple[int, list[Work]]]:
    """The number of a job, and work that is taken from it."""
    for i, job in enumerate(jobs):
        if i not in shapes:  # the first task only compiles, to find the program's shape
            shapes[i] = None
            yield i, []
        elif shape := shapes[i]:
            width, sequential = shape
            most = len(job.queue) if sequential else width
            while work := job.take(most, sequential, threads, seconds / 2):
                yield i, [work]


def _result(future: Any) -> Any:
    try:
        return future.result()
    except (CancelledError, distributed.KilledWorker) as error:
        raise OSError(f"scheduler: the cluster gave up: {describe(error)}") from None


def _pickled(batch: Batch) -> bytes:
    try:
        return cloudpickle.dumps(batch)
    except Exception as error:
        raise ConfigError(f"scheduler: the sweep cannot be sent: {describe(error)}") from error


def _pass_on(reply: _Reply, job: Job, listener: Listener) -> None:
    listener.progressed(reply.notes.runs, reply.notes.steps)
    for piece in reply.notes.pieces:
        listener.finished(piece)
    for work in reply.unfinished:
        if work.state:
            listener.paused(work)
        job.queue.put(work)
    job.overflowed += reply.overflowed
    if reply.notes.steps:
        job.pace = reply.pace


# The rest runs on workers.


@dataclasses.dataclass
class _Notes:
    """A listener that keeps what it hears, for the reply."""

    pieces: list[Piece] = dataclasses.field(default_factory=list)
    runs: float = 0.0
    steps: float = 0.0
    patience: float = math.inf

    def progressed(self, runs: float, steps: float) -> None:
        self.runs, self.steps = self.runs + runs, self.steps + steps

    def paused(self, work: Work) -> None:
        """It is put back in the queue too, and goes with the rest of that."""

    def finished(self, piece: Piece) -> None:
        self.pieces.append(piece)


@dataclasses.dataclass(eq=False)
class _Task:
    """Work to advance for so many seconds."""

    works: list[Work]
    pace: Pace
    units: int
    seconds: float

    def __call__(self, pickled: bytes) -> _Reply:
        job = Job(_batch(pickled), Queue(self.works), self.pace, self.units)
        worker, notes = _worker(), _Notes()
        program = worker.program(job)
        deadline = time.monotonic() + self.seconds
        worker.drain(job, notes, lambda: time.monotonic() > deadline)
        shape = program.width, program.sequential
        return _Reply(notes, job.queue.take_all(), job.overflowed, job.pace, shape)


@functools.lru_cache(maxsize=64)
def _batch(pickled: bytes) -> Batch:
    """Environments compare by identity, so a second copy would compile everything again."""
    try:
        batch = cloudpickle.loads(pickled)
    except Exception as error:
        raise ConfigError(
            f"scheduler: a worker cannot load the sweep: {describe(error)}; your own code must be "
            "a module that workers can import"
        ) from error
    with jax.enable_x64(batch.x64):
        if Identifier().code(batch.first_setting()).digests != batch.code.digests:
            raise ConfigError(
                "scheduler: on a worker, your own code computes something else; after an edit, or "
                "if their libraries' versions differ, update and restart the workers"
            )
    forget_old_code({batch.code})
    check_state_fits(batch)
    return batch


@functools.cache
def _worker() -> Worker:
    host, device = distributed.get_worker(), jax.local_devices()[0]
    limit = (machine.is_cpu() and host.memory_manager.memory_limit) or math.inf
    size = int(min(machine.device_memory(device), limit / 2))  # Dask stops a worker near its limit
    return Worker(device, MemoryBudget(size, host.state.nthreads), team=1)


def _origin(x64: bool) -> dict[str, str]:
    with jax.enable_x64(x64):
        return provenance.origin()
