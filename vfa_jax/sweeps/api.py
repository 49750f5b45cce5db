"""A config in, a labelled dataset out."""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from vfa_jax.config.parsing import parse_config
from vfa_jax.config.reading import Source, read_config
from vfa_jax.results import code_records, records
from vfa_jax.results.arrays import Results, check_fits, count_missing, run_bytes
from vfa_jax.results.layout import Layout
from vfa_jax.results.store import Folder, Store
from vfa_jax.sweeps.planning.batches import Batch, make_batches
from vfa_jax.sweeps.planning.edits import with_stored_settings
from vfa_jax.sweeps.planning.plan import make_plan
from vfa_jax.sweeps.planning.program_cache import forget_old_code
from vfa_jax.sweeps.planning.result_shapes import make_layout
from vfa_jax.sweeps.planning.shards import Shard
from vfa_jax.sweeps.running import journal
from vfa_jax.sweeps.running.collector import Collector
from vfa_jax.sweeps.running.execution import Local
from vfa_jax.sweeps.running.jobs import make_jobs, repeats
from vfa_jax.sweeps.running.progress import Progress


def sweep(
    config: Source,
    out: Folder | None = None,
    *,
    overrides: Sequence[str] = (),
    progress: bool = True,
    shard: str | tuple[int, int] | None = None,
    scheduler: Any = None,
) -> xr.Dataset:
    """Runs every setting of a config with every seed.

    Args:
        config: a dict, the path of a YAML file, or the name of a bundled config.
        out: a folder to store the work in as it goes. Runs that it holds are not run again.
        overrides: changes such as "agent.epsilon=0.1", as `vfa run` takes them.
        progress: whether long work reports on standard error.
        shard: "i/n" or (i, n), to run only that share. Runs still missing are marked in `ran`.
        scheduler: a `distributed.Client` or a Dask scheduler's address, to run on its workers.

    Raises:
        ConfigError: for bad input, before anything is compiled or written.
    """
    with prepared(config, out, overrides, shard, scheduler) as ready:
        return ready.run(progress)


@dataclasses.dataclass
class Sweep:
    """A checked sweep, with the runs that its folder holds already."""

    batches: list[Batch]
    results: Results
    wanted: np.ndarray
    """The runs to compute, as (cells, seeds)."""
    store: Store | None
    executor: Any

    @property
    def layout(self) -> Layout:
        return self.results.layout

    def run(self, shown: bool) -> xr.Dataset:
        """The results, once the wanted runs are among them."""
        store, results = self.store, self.results
        log = journal.Journal(store, results) if store and self.wanted.any() else None
        try:
            self._compute(log, shown)
            if store and log and self._count_missing():
                log.flush()  # first, so that the last shard to look sees all the others' work
                store.refresh(results)
            if store and not self._count_missing():
                all_done = store.publish(results)
                journal.remove_states(store, "*" if all_done else journal.state_name(results))
        except BaseException:
            if log:
                with contextlib.suppress(OSError):
                    log.flush()
            raise
        return results.dataset(store.origins(self.layout) if store else {}, self._count_missing())

    def _compute(self, log: journal.Journal | None, shown: bool) -> None:
        paused, workers = {}, self.executor.count_workers()
        if self.store and log:
            paused = journal.stored_states(self.store, self.results, self.wanted)
            log.carry_on_from(paused)
        jobs, begun = make_jobs(self.batches, self.wanted, list(paused.values()), workers)
        paused.clear()
        runs = int(self.wanted.sum())
        with Progress(runs, shown, begun) as progress:
            collector = Collector(self.results, log, progress)
            while jobs:
                self.executor.run(jobs, collector, collector.tick, runs * run_bytes(self.layout))
                jobs, runs = repeats(jobs, workers), 0

    def _count_missing(self) -> int:
        return count_missing(self.layout, self.results.ran, [self.layout])


@contextlib.contextmanager
def prepared(
    config: Source, out: Folder | None, overrides: Sequence[str], shard: Any, scheduler: Any
) -> Iterator[Sweep]:
    """A sweep that is ready to run. Nothing has been compiled or written."""
    share = Shard.parse(shard)
    given = read_config(config)
    sample = parse_config(given, overrides, may_sample=True)
    with contextlib.ExitStack() as stack:
        stack.enter_context(sample.in_its_precision())
        plan = make_plan(sample)
        if runs := sample.stands_for:
            check_fits(make_layout(plan, make_batches(plan), {}), runs)
            plan = make_plan(parse_config(given, overrides))
        batches = make_batches(plan)
        forget_old_code({batch.code for batch in batches})
        executor: Any = Local()
        if scheduler is not None:
            from vfa_jax.sweeps.running.cluster import connected  # Dask is an extra

            executor = stack.enter_context(connected(scheduler))
        executor.check(batches)
        results = Results(make_layout(plan, batches, executor.origin()))
        store = None if out is None else stack.enter_context(Store(Path(out).expanduser()))
        if store:
            store.check_may_hold(with_stored_settings(results.layout, plan, store.layouts))
            _note_versions(store, results.layout)
            store.gather(results)
        yield Sweep(batches, results, share.runs(plan) & ~results.ran, store, executor)


def _note_versions(store: Store, layout: Layout) -> None:
    stored = [each.attributes for each in store.layouts]
    if changes := records.changed_versions(stored, layout.attributes):
        has_code = code_records.entries(layout.attributes)
        unchecked = ", without checking your own code for edits" if has_code else ""
        warnings.warn(
            f"{store.folder}: the versions differ ({changes}); carrying on{unchecked}", stacklevel=2
        )
