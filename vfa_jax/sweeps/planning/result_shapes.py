"""The layout of a plan's results, found without compiling."""

import math

import numpy as np
import xarray as xr

from vfa_jax.config.axes import to_json
from vfa_jax.results import formats
from vfa_jax.results.arrays import RESERVED_NAMES, THROUGH_VMAP
from vfa_jax.results.layout import Layout, Shapes, largest
from vfa_jax.schema.errors import ConfigError
from vfa_jax.sweeps.planning import provenance
from vfa_jax.sweeps.planning.batches import Batch
from vfa_jax.sweeps.planning.plan import Plan
from vfa_jax.sweeps.planning.programs import Signature, named, unit_shapes


def make_layout(plan: Plan, batches: list[Batch], origin: dict[str, str]) -> Layout:
    """`origin` is the versions and hardware that will compute."""
    grid, config = plan.grid, plan.config
    shapes = [_shapes(batch) for batch in batches]
    variables = largest(shapes) | {THROUGH_VMAP: ((), np.dtype(bool))}
    for name, (shape, _) in (entry for each in shapes for entry in each.items()):
        if len(shape) != len(variables[name][0]) and name != "weights":
            raise ConfigError(f"{name}: has more axes for some settings than for others")
    if config.budget.unit == "step":
        del variables["stalled"]
    keys, coordinates = grid.labelled(RESERVED_NAMES | set(variables))
    for name, values in ("seed", config.seeds), (config.budget.unit, config.budget.ends):
        coordinates[name] = xr.Variable(name, values.astype(int))
    source = np.full(math.prod(grid.shape), -1)
    for case in plan.cases:
        cells = grid.cells(case)
        source[cells] = cells[:, :1]
    attributes = {"format_version": formats.FORMAT_VERSION, **provenance.attributes(plan, keys)}
    attributes["code"] = to_json(provenance.code(plan))
    return Layout(keys, coordinates, variables, source, attributes | origin)


def _shapes(batch: Batch) -> Shapes:
    _, report = unit_shapes(Signature.of(batch))
    return {
        name: (x.shape[:-1] if batch.lanes > 1 else x.shape, x.dtype)
        for name, x in named(report.result).items()
    }
