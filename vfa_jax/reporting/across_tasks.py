"""One score over several tasks, so that one setting can be chosen for all of them."""

from typing import Unpack

import numpy as np
import xarray as xr

from vfa_jax.reporting.dimensions import Data
from vfa_jax.reporting.ranking import scored_tasks
from vfa_jax.reporting.scoring import Scoring
from vfa_jax.reporting.settings import Settings
from vfa_jax.schema.errors import ConfigError


def across_tasks(
    results: Data, metric: str | None = None, **scoring: Unpack[Scoring]
) -> xr.DataArray:
    """Each run's percentile among all runs of its task, averaged over the tasks.

    These are scores, which `best`, `rank` and the plots take. A failed run is at 0 and still counts
    against its setting. A seed is missing unless it ran on every task.
    """
    pooled = pool([each.settings for each in scored_tasks(results, metric, **scoring)])
    if pooled is None:
        raise ConfigError("results: no setting has run on every task")
    return pooled


def pool(tasks: list[Settings]) -> xr.DataArray | None:
    """The mean percentiles, or None if no setting has any."""
    sources = [each.source for each in tasks]
    agents = {tuple(x.agent.values) for x in sources if "agent" in x.dims}
    if not tasks or len(agents) > 1:
        return None
    mean = sum(map(_percentiles, tasks)) / len(tasks)
    if np.isnan(mean).all():
        return None
    first = sources[0]
    failures = sum(np.isinf(x.values).astype(int) for x in sources) * ~np.isnan(mean)
    coordinates = {name: x for name, x in first.coords.variables.items() if x.ndim}
    about = {"better": "higher", "tasks": len(tasks)}
    return xr.DataArray(
        mean,
        coordinates | {"failed_on": (first.dims, failures)},
        first.dims,
        "percentile",
        about | {"dimensions": first.attrs.get("dimensions", "{}")},
    )


def _percentiles(task: Settings) -> np.ndarray:
    """Equal scores share the middle of their ranks."""
    known = task.distinct().merits
    known = np.sort(known[~np.isnan(known)])
    ranks = np.searchsorted(known, task.merits, "left") + np.searchsorted(
        known, task.merits, "right"
    )
    own = np.where(np.isinf(task.merits), 0, 50 * ranks / len(known))
    found = np.full(task.source.shape, np.nan)
    found.reshape(-1, found.shape[-1])[task.cells] = np.where(np.isnan(task.merits), np.nan, own)
    return found
