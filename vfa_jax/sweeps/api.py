"""A config in, a labelled dataset out."""

from collections.abc import Sequence
from pathlib import Path

import xarray as xr

from vfa_jax.sweeps import provenance, store
from vfa_jax.sweeps.batches import make_batches
from vfa_jax.sweeps.config import parse_config
from vfa_jax.sweeps.execution import Execution
from vfa_jax.sweeps.plan import make_plan
from vfa_jax.sweeps.progress import Progress
from vfa_jax.sweeps.reading import Source, read_config
from vfa_jax.sweeps.results import Results


def sweep(
    config: Source,
    out: store.Folder | None = None,
    *,
    overrides: Sequence[str] = (),
    progress: bool = True,
) -> xr.Dataset:
    """Runs every setting of a config with every seed.

    Args:
        config: a dict, the path of a YAML file, or the name of a bundled config.
        out: a folder to store the results in. If it holds this sweep's already, they are returned.
        overrides: changes such as "agent.epsilon=0.1", as `vfa run` takes them.
        progress: whether long work reports on standard error.

    Raises:
        ConfigError: for bad input, before anything is compiled or written.
    """
    plan = make_plan(parse_config(read_config(config), overrides))
    attributes = provenance.attributes(plan)
    folder = None if out is None else Path(out).expanduser()
    if folder and (stored := store.stored_results(folder, attributes)) is not None:
        return stored
    batches = make_batches(plan)
    results = Results(plan, batches)
    if folder:
        store.prepare(folder)
    with Progress(plan.runs, progress) as shown:
        Execution(plan.config, results, shown.advance).run(batches)
    dataset = results.dataset({"format_version": store.FORMAT_VERSION, **attributes})
    if folder:
        store.save(dataset, folder)
    return dataset
