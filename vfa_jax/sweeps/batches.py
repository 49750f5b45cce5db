"""Cases that share a compiled program, as a table of the numbers in which they differ."""

import dataclasses
from typing import Any

import jax
import numpy as np

from vfa_jax.sweeps import machine
from vfa_jax.sweeps.cases import Case, names_in
from vfa_jax.sweeps.plan import Plan, as_input
from vfa_jax.training.loop import Loop

SMALLEST_ROOM = 1024
_LARGEST_FIRST_ROOM = 16_384
_LANES = 128, 64, 8  # LLVM vectorizes the widths in between badly
_LANE_WEIGHTS = 2**18  # of all lanes together, so that they stay in a core's cache


def assemble(structure: Any, shared: list[Any], row: list[Any]) -> Loop:
    """One row's loop. Each leaf is in one of the two lists, and is None in the other."""
    return structure.unflatten(
        [own if x is None else x for x, own in zip(shared, row, strict=True)]
    )


@dataclasses.dataclass(frozen=True)
class Batch:
    """Rows of settings. A row is one setting, or several side by side that share a trajectory.

    A unit of work is a row with a seed: unit u is row u // seeds with seed u % seeds.
    """

    structure: Any
    shared: list[np.ndarray | None]
    """For each leaf of the loop that is an array: its value, the same in all rows."""
    columns: list[np.ndarray | None]
    """For each leaf that is a number: (rows,) or (rows, lanes)."""
    cells: np.ndarray
    """The grid cell of each setting, (rows, lanes); −1 where a lane is padding."""

    def example(self) -> Loop:
        """The first row's loop."""
        return assemble(
            self.structure, self.shared, jax.tree.map(lambda rows: rows[0], self.columns)
        )

    def with_room(self, steps: int) -> "Batch":
        """This batch with room to store this many steps."""
        structure = jax.tree.structure(_with_room(self.example(), room_for(steps)))
        return dataclasses.replace(self, structure=structure)


def make_batches(plan: Plan) -> list[Batch]:
    """The plan's cases, merged wherever structure and arrays agree."""
    limit = max(case.task.spec.time_limit for case in plan.cases)
    groups: dict[Any, list[Batch]] = {}
    for case, loop in zip(plan.cases, plan.loops, strict=True):
        roomy = _with_room(loop, _first_room(loop, limit))
        batch = _batch(case, roomy, plan.grid.cells(case)[:, 0])
        arrays = [x if x is None else (x.shape, x.dtype, x.tobytes()) for x in batch.shared]
        dtypes = [x if x is None else x.dtype for x in batch.columns]
        groups.setdefault((batch.structure, batch.cells.shape[1], *arrays, *dtypes), []).append(
            batch
        )
    return [_merged(group) for group in groups.values()]


def room_for(steps: int) -> int:
    """Room for these steps, from a short ladder of sizes so that few are ever compiled."""
    room = SMALLEST_ROOM
    while room < steps:
        room *= 4 if room < 2**16 else 2
    return room


def _first_room(loop: Loop, time_limit: int) -> int:
    if loop.agent.stores_run:
        counts_steps = loop.budget.unit == "step"
        return room_for(int(loop.budget.ends[-1]) if counts_steps else _LARGEST_FIRST_ROOM)
    return room_for(time_limit if time_limit <= _LARGEST_FIRST_ROOM else 4 * SMALLEST_ROOM)


def _with_room(loop: Loop, room: int) -> Loop:
    """The time limit is a leaf of the parameters too, and only there may it differ in a batch."""
    stores = loop.agent.stores_episodes or loop.agent.stores_run
    spec = loop.task.spec.replace(room=room * stores, time_limit=0)
    return loop.replace(task=loop.task.replace(spec=spec))


def _batch(case: Case, loop: Loop, cells: np.ndarray) -> Batch:
    lanes = _count_lanes(case)
    rows = -(-case.size // lanes)
    settings = np.minimum(np.arange(rows * lanes), case.size - 1).reshape(rows, lanes)
    picks = np.unravel_index(settings, [len(values) for values in case.numbers.values()] or [1])
    swept = {
        path: as_input(values)[pick]
        for (path, values), pick in zip(case.numbers.items(), picks, strict=False)
    }
    leaves, structure = jax.tree.flatten(loop)
    columns = []
    for path, leaf in zip(_leaf_paths(loop), leaves, strict=True):
        laned = lanes > 1 and path[0] == "agent" and path[1] not in loop.agent.setup_keys
        column = None if leaf.ndim else np.broadcast_to(swept.pop(path, leaf), (rows, lanes))
        columns.append(column if column is None or laned else column[:, 0])
    assert not swept, f"no leaf for {swept}"
    shared = [leaf if leaf.ndim else None for leaf in leaves]
    padded = np.pad(cells, (0, rows * lanes - case.size), constant_values=-1)
    return Batch(structure, shared, columns, padded.reshape(rows, lanes))


def _count_lanes(case: Case) -> int:
    """How many settings to put side by side. Few sizes are used, so that few are compiled."""
    agent: Any = case.agent
    if not agent.shares_trajectories:
        return 1
    if machine.runs_kernels() and not agent.period:
        return 1  # a thread is fastest with one setting, whose numbers then fit its registers
    weights = agent.v.features.size
    # With few weights, the shared steps save more than any padding costs.
    least_share = 1 / 4 if weights <= 128 else 3 / 4
    for lanes in _LANES:
        wanted = case.size > 64 if lanes == 128 else case.size >= least_share * lanes
        if wanted and lanes * weights <= _LANE_WEIGHTS:
            return lanes
    return 1


def _leaf_paths(loop: Loop) -> list[tuple[str, ...]]:
    return [names_in(path) for path, _ in jax.tree.leaves_with_path(loop)]


def _merged(group: list[Batch]) -> Batch:
    if len(group) == 1:
        return group[0]
    columns, cells = jax.tree.map(
        lambda *parts: np.concatenate(parts), *((batch.columns, batch.cells) for batch in group)
    )
    return dataclasses.replace(group[0], columns=columns, cells=cells)
