"""Cases that share a compiled program, as a table of the numbers in which they differ."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.dtypes import canonicalize_dtype

from vfa_jax.compiler.identity import tracing_as
from vfa_jax.sweeps import machine
from vfa_jax.sweeps.planning.cases import Case, names_in
from vfa_jax.sweeps.planning.code import Code
from vfa_jax.sweeps.planning.plan import Plan
from vfa_jax.sweeps.work import Work
from vfa_jax.training.loop import Loop
from vfa_jax.training.side_by_side import Sharing, find_sharing

SMALLEST_ROOM = 1024
_LARGEST_FIRST_ROOM = 16_384
LANES = 128, 64, 8  # LLVM vectorizes the widths in between badly
_LANE_WEIGHTS = 2**18  # of all lanes together, so that they stay in a core's cache
_MOST_SHARINGS = 256
_sharings: dict[Any, Sharing | None] = {}


@dataclasses.dataclass(frozen=True)
class Structure:
    """A loop without its numbers. `Code` tells users' environments and curves apart."""

    whole: Any = dataclasses.field(compare=False)
    compared: Any

    @classmethod
    def of(cls, loop: Loop) -> "Structure":
        whole, stepper = jax.tree.structure(loop), loop.task.stepper
        if not (stepper.is_own or loop.curves):
            return cls(whole, whole)
        if stepper.is_own:
            stepper = dataclasses.replace(stepper, env=None, edition=None)
        task, names = loop.task.replace(stepper=stepper), tuple(name for name, _ in loop.curves)
        return cls(whole, jax.tree.structure(loop.replace(task=task, curves=names)))


def assemble(structure: Structure, shared: list[Any], row: list[Any]) -> Loop:
    """One row's loop. Each leaf is in one of the two lists, and is None in the other."""
    return structure.whole.unflatten(
        [own if x is None else x for x, own in zip(shared, row, strict=True)]
    )


@dataclasses.dataclass(frozen=True)
class Batch:
    """Settings that one program runs, `lanes` of them side by side on one trajectory."""

    structure: Structure
    code: Code
    shared: list[np.ndarray | None]
    """For each leaf of the loop that is an array: its value, the same in all settings."""
    columns: list[np.ndarray | None]
    """For each leaf that is a number: its value in each setting, or its only one."""
    laned: list[bool]
    """For each leaf: whether settings that are side by side may differ in it."""
    cells: np.ndarray
    """The grid cell of each setting."""
    cases: np.ndarray
    """The case of each setting. Only settings of one case go side by side."""
    lanes: int
    sharing: Sharing | None
    """For a user's agent with more than one lane."""
    seeds: np.ndarray
    keeps_weights: bool
    x64: bool
    widened: bool
    """Whether it learns in float64 without x64."""

    @functools.cached_property
    def example_row(self) -> list[Any]:
        """The numbers of a unit of the first setting."""
        rows = self._numbers(np.zeros((1, self.lanes), int))
        return jax.tree.map(lambda x: x[0], rows)

    def example(self) -> Loop:
        """The loop of that unit."""
        return assemble(self.structure, self.shared, self.example_row)

    def first_setting(self) -> Loop:
        """The loop of the first setting alone."""
        return assemble(self.structure, self.shared, jax.tree.map(lambda x: x[0], self.columns))

    def part(self, own: np.ndarray) -> "Batch":
        """The batch of the settings for which `own` is true."""
        columns = jax.tree.map(lambda x: x[own] if len(x) > 1 else x, self.columns)
        return dataclasses.replace(
            self, columns=columns, cells=self.cells[own], cases=self.cases[own]
        )

    def units(self, wanted: np.ndarray) -> Work:
        """Those of its runs that are wanted, of (cells, seeds), as few units. Seeds go in order."""
        seeds, settings = np.nonzero(wanted[self.cells].T)
        if self.lanes == 1:
            return Work(self.cells[settings, None], seeds, np.broadcast_to(0.0, seeds.shape))
        order = np.arange(len(seeds))
        is_first = np.diff(seeds * (self.cases[-1] + 1) + self.cases[settings], prepend=-1) != 0
        lane = (order - np.maximum.accumulate(order * is_first)) % self.lanes
        cells = np.full((np.count_nonzero(lane == 0), self.lanes), -1)
        cells[np.cumsum(lane == 0) - 1, lane] = self.cells[settings]
        return Work(cells, seeds[lane == 0], np.zeros(len(cells)))

    def inputs(self, work: Work) -> tuple[list[Any], np.ndarray]:
        """The numbers and the seeds of these units."""
        cells = np.where(work.cells < 0, work.cells[:, :1], work.cells)
        settings = self._by_cell[np.searchsorted(self.cells, cells, sorter=self._by_cell)]
        return self._numbers(settings), self.seeds[work.seeds].astype(np.uint32)

    @functools.cached_property
    def _by_cell(self) -> np.ndarray:
        return np.argsort(self.cells)

    def _numbers(self, settings: np.ndarray) -> list[Any]:
        return [
            x if x is None else x.take(settings if laned else settings[:, 0], mode="clip")
            for x, laned in zip(self.columns, self.laned, strict=True)
        ]

    def with_room(self, steps: int) -> "Batch":
        """This batch with room to store this many steps."""
        structure = Structure.of(_with_room(self.example(), room_for(steps)))
        return dataclasses.replace(self, structure=structure)


def make_batches(plan: Plan) -> list[Batch]:
    """The plan's cases, merged wherever structure and arrays agree."""
    limit = max(case.task.spec.time_limit for case in plan.cases)
    groups: dict[Any, list[Batch]] = {}
    for case, loop in zip(plan.cases, plan.loops, strict=True):
        roomy = _with_room(loop, _first_room(loop, limit))
        precise = _by_precision(_batch(plan, case, roomy), plan.widened(case, loop))
        for kind, batch in (x for each in precise for x in _by_shortcut(each, roomy)):
            arrays = [x if x is None else (x.shape, x.dtype, x.tobytes()) for x in batch.shared]
            dtypes = [x if x is None else x.dtype for x in batch.columns]
            key = batch.structure, batch.code, batch.widened, batch.lanes, kind, *arrays, *dtypes
            groups.setdefault(key, []).append(batch)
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


def _batch(plan: Plan, case: Case, loop: Loop) -> Batch:
    lanes, swept, sharing = _count_lanes(case), case.columns(), None
    leaves = [np.asarray(leaf) for leaf in jax.tree.leaves(loop)]
    paths, structure, code = _leaf_paths(loop), Structure.of(loop), plan.identifier.code(loop)
    laned = [
        path[0] == "agent" and path[1] not in loop.agent.setup_keys and not leaf.ndim
        for path, leaf in zip(paths, leaves, strict=True)
    ]
    if lanes > 1 and not loop.agent.side_by_side:
        sharing = _sharing(loop, structure, code, laned[: len(jax.tree.leaves(loop.agent))])
        lanes = lanes if sharing else 1
    assert swept.keys() <= set(paths), f"no leaf for some of {list(swept)}"
    return Batch(
        structure,
        code,
        [leaf if leaf.ndim else None for leaf in leaves],
        [
            None if leaf.ndim else swept.get(path, leaf[None])
            for path, leaf in zip(paths, leaves, strict=True)
        ],
        [lanes > 1 and flag for flag in laned],
        plan.grid.cells(case)[:, 0],
        np.broadcast_to(0, case.size),
        lanes,
        sharing,
        plan.config.seeds,
        "weights" in plan.config.record,
        jax.enable_x64.value,
        widened=False,
    )


def _sharing(loop: Loop, structure: Structure, code: Code, numbers: list[bool]) -> Sharing | None:
    shapes = map(np.shape, jax.tree.leaves(loop.agent))
    key = structure.compared, code, jax.enable_x64.value, *numbers, *shapes
    if key not in _sharings:
        if len(_sharings) == _MOST_SHARINGS:
            _sharings.clear()
        with tracing_as(code.version):
            _sharings[key] = find_sharing(loop.agent, loop.task.spec, numbers)
    return _sharings[key]


def _by_precision(batch: Batch, widened: np.ndarray) -> Iterator[Batch]:
    """Its settings that need float64 and the others, each with numbers in its own types."""
    for kind in np.unique(widened).tolist():

        def as_input(x: np.ndarray, kind: bool = kind) -> np.ndarray:
            is_wide = kind and x.dtype in (np.float32, np.float64)
            return x.astype(float if is_wide else canonicalize_dtype(x.dtype), copy=False)

        own = batch.part(widened == kind)
        shared, columns = jax.tree.map(as_input, (own.shared, own.columns))
        yield dataclasses.replace(own, shared=shared, columns=columns, widened=kind)


def _by_shortcut(batch: Batch, loop: Loop) -> Iterator[tuple[bool, Batch]]:
    """Runs that go together take a shortcut only if all can, and it rounds differently.

    An accelerator is better filled with all of them.
    """
    paths, key = _leaf_paths(loop), ("agent", loop.agent.shortcut_key or "")
    if key not in paths or not machine.is_cpu():
        yield False, batch
        return
    is_zero = np.broadcast_to(batch.columns[paths.index(key)] == 0, batch.cells.shape)
    for kind in np.unique(is_zero).tolist():
        yield kind, batch.part(is_zero == kind)


def _count_lanes(case: Case) -> int:
    """How many settings to put side by side. Few sizes are used, so that few are compiled."""
    agent: Any = case.agent
    if not (agent.shares_trajectories and case.numbers):
        return 1
    if machine.runs_kernels() and not agent.period:
        return 1  # a thread is fastest with one setting, whose numbers then fit its registers
    weights = agent.v.features.size
    # With few weights, the shared steps save more than any padding costs.
    least_share = 1 / 4 if weights <= 128 else 3 / 4
    for lanes in LANES:
        wanted = case.size > 64 if lanes == 128 else case.size >= least_share * lanes
        # One lane sums in another order, so a sweep that may yet grow never has just one.
        if (wanted or lanes == min(LANES)) and lanes * weights <= _LANE_WEIGHTS:
            return lanes
    return 1


def _leaf_paths(loop: Loop) -> list[tuple[str, ...]]:
    return [names_in(path) for path, _ in jax.tree.leaves_with_path(loop)]


def _merged(group: list[Batch]) -> Batch:
    if len(group) == 1:
        return group[0]
    sizes = [len(batch.cells) for batch in group]

    def joined(*parts: np.ndarray) -> np.ndarray:
        if all(len(part) == 1 and part.tobytes() == parts[0].tobytes() for part in parts):
            return parts[0]
        return np.concatenate(list(map(np.broadcast_to, parts, sizes)))

    return dataclasses.replace(
        group[0],
        columns=jax.tree.map(joined, *(batch.columns for batch in group)),
        cells=np.concatenate([batch.cells for batch in group]),
        cases=np.repeat(np.arange(len(group)), sizes),
    )
