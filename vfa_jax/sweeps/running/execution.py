"""Running jobs on all of this machine's cores or devices."""

import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import jax

from vfa_jax.sweeps import machine
from vfa_jax.sweeps.planning import provenance
from vfa_jax.sweeps.planning.batches import Batch
from vfa_jax.sweeps.planning.programs import check_state_fits
from vfa_jax.sweeps.running.jobs import Job
from vfa_jax.sweeps.running.memory_budget import MemoryBudget
from vfa_jax.sweeps.running.worker import Listener, Worker

_TICK_SECONDS = 0.2


class Local:
    """A thread for each core, or for each accelerator."""

    def count_workers(self) -> int:
        return machine.count_workers()

    def origin(self) -> dict[str, str]:
        """The versions and hardware that will compute."""
        return provenance.origin()

    def check(self, batches: list[Batch]) -> None:
        """Refuses batches of which not even one run fits in memory."""
        for batch in batches:
            check_state_fits(batch)

    def run(
        self, jobs: list[Job], listener: Listener, tick: Callable[[], Any], set_aside: int = 0
    ) -> None:
        """Drains the jobs. `tick` is called now and then; it may stop them by returning true."""
        stop = threading.Event()

        def work(worker: Worker, first: int) -> None:
            # Workers first take different jobs, which they compile side by side, then join in.
            for job in untouched:
                worker.drain(job, listener, stop.is_set)
            for job in jobs[first:] + jobs[:first]:
                worker.drain(job, listener, stop.is_set)

        team, untouched = workers(set_aside), iter(jobs)
        with ThreadPoolExecutor(len(team)) as pool:
            try:
                running = {pool.submit(work, each, i % len(jobs)) for i, each in enumerate(team)}
                while running and not tick():
                    ended, running = wait(running, _TICK_SECONDS, FIRST_EXCEPTION)
                    for future in ended:
                        future.result()
            finally:
                stop.set()


def workers(set_aside: int = 0) -> list[Worker]:
    """This machine's workers. `set_aside` is main memory that seems free, but is spoken for."""
    devices, count = jax.local_devices(), machine.count_workers()
    if machine.is_cpu():
        memory_budgets = [
            MemoryBudget(machine.device_memory(devices[0]) - set_aside, count)
        ] * count
    else:
        memory_budgets = [MemoryBudget(machine.device_memory(device), 1) for device in devices]
    return [Worker(devices[i % len(devices)], each, count) for i, each in enumerate(memory_budgets)]
