"""Compiled programs that advance a chunk of runs, in the shape that suits the device.

On a CPU, runs go one after another through one native routine, so their weights stay in cache.
On an NVIDIA GPU, each is a thread of one kernel. Failing both, they go all at once through `vmap`.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from vfa_jax.compiler import loops, native
from vfa_jax.compiler.identity import tracing_as
from vfa_jax.compiler.rows import blank_rows, read_row, write_row
from vfa_jax.results.memory import in_words
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import PyTree
from vfa_jax.sweeps import machine
from vfa_jax.sweeps.planning.batches import Batch, Structure, assemble
from vfa_jax.sweeps.planning.code import Code
from vfa_jax.sweeps.planning.compile_cache import keeping_programs
from vfa_jax.sweeps.planning.program_cache import kept
from vfa_jax.training.loop import Loop
from vfa_jax.training.run import Result, Run
from vfa_jax.training.side_by_side import Sharing, SideBySide
from vfa_jax.values.precision import recast, widened

WIDENED = "in_float64"
"""The variable that marks runs which learned in float64, in results that are float32."""

_CPU_CHUNK_BYTES = 2**21
_MOST_IN_TURN = 1024
_AT_ONCE_ON_CPU = 16


class Chunk(NamedTuple):
    """The inputs of up to `width` units of work."""

    shared: list[Any]
    columns: list[Any]
    seeds: Any
    count: Any


class Report(NamedTuple):
    """How far a unit is, and its result if it has ended."""

    running: Any
    steps: Any
    episodes: Any
    room_needed: Any
    result: Result


class Signature(NamedTuple):
    """All that a program's code depends on. Numbers and seeds are not part of it."""

    structure: Structure
    code: Code
    shared: tuple[jax.ShapeDtypeStruct | None, ...]
    row: tuple[jax.ShapeDtypeStruct | None, ...]
    sharing: Sharing | None
    keeps_weights: bool
    x64: bool
    widened: bool
    device: Any

    @classmethod
    def of(cls, batch: Batch, device: Any = None) -> "Signature":
        shared, row = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), (batch.shared, batch.example_row)
        )
        options = batch.sharing, batch.keeps_weights, batch.x64, batch.widened, device
        return cls(batch.structure, batch.code, tuple(shared), tuple(row), *options)

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        """In its precision, and reusing no trace of other versions of a user's code."""
        with jax.enable_x64(self.x64), widened(self.widened), tracing_as(self.code.version):
            yield

    def loop(self, shared: list[Any], row: list[Any]) -> Loop:
        """One unit's."""
        loop = assemble(self.structure, shared, row)
        return loop.replace(agent=SideBySide(loop.agent, self.sharing)) if self.sharing else loop

    def start(self, shared: list[Any], row: list[Any], seed: jax.Array) -> Run:
        """One unit's run before its first step."""
        return self.loop(shared, row).start(jax.random.key(seed, impl="threefry2x32"))

    def advance(
        self, shared: list[Any], row: list[Any], run: Run, steps: Any
    ) -> tuple[Run, Report]:
        """One unit's run after more steps."""
        loop = self.loop(shared, row)
        run = loop.advance(run, steps)
        return run, self.report(shared, row, run)

    def report(self, shared: list[Any], row: list[Any], run: Run) -> Report:
        """What the host needs of a run."""
        loop, meter = self.loop(shared, row), run.meter
        result = loop.result(run)
        weights = result.weights if self.keeps_weights else None
        if isinstance(weights, jax.Array):
            weights = {"weights": weights}
        elif weights is not None:
            weights = {"parameters": ravel_pytree(weights)[0]}
        result = result._replace(weights=weights, agent_state=None)
        if self.widened:
            with jax.enable_x64(False):
                result = recast(result)
            result = result._replace(
                metrics=result.metrics | {WIDENED: jnp.ones_like(result.diverged)}
            )
        return Report(
            loop.is_running(run), meter.step, meter.episode, loop.room_needed(run), result
        )


@dataclasses.dataclass(frozen=True)
class Program:
    """`launch(chunk, runs, fresh, steps)` gives the runs after more steps, and their reports."""

    launch: Any
    blank_runs: Callable[[], Run]
    width: int
    path: Literal["native routine", "GPU kernel", "vmap"]

    @property
    def sequential(self) -> bool:
        """Whether units go one after another, so that time follows `count` and not `width`."""
        return self.path == "native routine"

    @functools.cached_property
    def memory(self) -> int:
        """The bytes that a launch takes, and a copy of its state."""
        sizes = self.launch.memory_analysis()
        return sizes.argument_size_in_bytes + sizes.output_size_in_bytes + sizes.temp_size_in_bytes


def named(result: Result) -> dict[str, Any]:
    """A report's result as the variables of a dataset."""
    weights = result.weights or {}
    return result.metrics | {"diverged": result.diverged, "stalled": result.stalled} | weights


def unit_shapes(signature: Signature) -> tuple[Run, Report]:
    """The shapes of one unit's state and report, found without compiling."""
    return _unit_shapes(signature._replace(device=None))


@kept
def _unit_shapes(signature: Signature) -> tuple[Run, Report]:
    def unit(shared: list[Any], row: list[Any], seed: jax.Array) -> tuple[Run, Report]:
        run = signature.start(shared, row, seed)
        return run, signature.report(shared, row, run)

    seed = jax.ShapeDtypeStruct((), np.uint32)
    with signature.tracing():
        shapes = jax.eval_shape(unit, list(signature.shared), list(signature.row), seed)
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), shapes)


def unit_bytes(signature: Signature) -> int:
    """The memory that one unit's state and report take."""
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(unit_shapes(signature)))


def check_state_fits(batch: Batch) -> None:
    """Refuses a batch of which not even one run fits in memory."""
    needed = unit_bytes(Signature.of(batch)) * machine.COPIES_OF_STATE
    if needed > (free := machine.device_memory(jax.local_devices()[0])):
        raise ConfigError(
            f"features, network, agent: one run would need {in_words(needed)}, and "
            f"{in_words(free)} are free for it; use fewer weights or points, or a smaller "
            "buffer, n or time limit"
        )


def program_for(signature: Signature, units: int, memory: int) -> Program:
    """A program for up to this many units at a time, in this many bytes. Each is compiled once."""
    with signature.tracing(), jax.default_device(signature.device), keeping_programs():
        sequential = _sequential(signature) if machine.is_cpu() else None
        width = _width_at_once(unit_bytes(signature), units, memory)
        while True:
            in_kernel = _in_kernel(signature, width) if machine.runs_kernels() else None
            program = in_kernel or sequential or _at_once(signature, width)
            if program.memory <= memory or program.sequential or width == 1:
                return program
            width = _power_of_two_in(min(width - 1, width * memory // program.memory))


@kept
def _sequential(signature: Signature) -> Program | None:
    width = max(1, min(_CPU_CHUNK_BYTES // unit_bytes(signature), _MOST_IN_TURN))
    run_shapes, report_shapes = unit_shapes(signature)

    def launch(chunk: Chunk, runs: Run, fresh: Any, steps: Any) -> tuple[Run, Report]:
        def unit(i: Any, tables: tuple[Run, Report]) -> tuple[Run, Report]:
            row, seed, run = read_row((chunk.columns, chunk.seeds, tables[0]), i)
            run = loops.when(fresh, lambda _: signature.start(chunk.shared, row, seed), run)
            return write_row(tables, i, signature.advance(chunk.shared, row, run, steps))

        def units(tables: tuple[Run, Report]) -> tuple[Run, Report]:
            if width == 1:  # so that a large state is worked on where it lies
                return unit(0, tables)
            return jax.lax.fori_loop(0, chunk.count, unit, tables)

        tables = runs, blank_rows(report_shapes, width)
        first = signature.loop(chunk.shared, read_row(chunk.columns, 0))
        return first.as_routine(units, tables)

    compiled = native.compile_native(launch, *_argument_shapes(signature, width), donated=(1,))
    return compiled and Program(compiled, _blank(run_shapes, width), width, "native routine")


@kept
def _in_kernel(signature: Signature, width: int) -> Program | None:
    try:
        from vfa_jax.compiler.gpu import call  # Pallas is slow to import, and of no use to a CPU
    except ImportError:  # a later JAX, without the Triton back end
        return None

    def advance(shared: tuple[list[Any], Any], row: list[Any], run: Run) -> Run:
        loop = signature.loop(shared[0], row)
        if loop.agent.period or getattr(loop.agent, "network", None):
            raise NotImplementedError("matrix work, which is better shared among threads")
        return loop.advance(run, shared[1])

    def launch(chunk: Chunk, runs: Run, fresh: Any, steps: Any) -> tuple[Run, Report]:
        start = jax.vmap(functools.partial(signature.start, chunk.shared))
        runs = loops.when(fresh, lambda _: start(chunk.columns, chunk.seeds), runs)
        runs = call.each_run(advance, (chunk.shared, steps), chunk.columns, runs)
        return runs, jax.vmap(functools.partial(signature.report, chunk.shared))(
            chunk.columns, runs
        )

    jitted, options = jax.jit(launch, donate_argnames="runs"), machine.compiler_options()
    compiled = call.compile_kernels(jitted, options, *_argument_shapes(signature, width))
    blank = _blank(unit_shapes(signature)[0], width)
    return compiled and Program(compiled, blank, width, "GPU kernel")


@kept
def _at_once(signature: Signature, width: int) -> Program:
    def launch(chunk: Chunk, runs: Run, fresh: Any, steps: Any) -> tuple[Run, Report]:
        start = jax.vmap(functools.partial(signature.start, chunk.shared))
        runs = loops.when(fresh, lambda _: start(chunk.columns, chunk.seeds), runs)
        advance = functools.partial(signature.advance, chunk.shared, steps=steps)
        return jax.vmap(advance)(chunk.columns, runs)

    lowered = jax.jit(launch, donate_argnames="runs").lower(*_argument_shapes(signature, width))
    compiled = lowered.compile(machine.compiler_options())
    return Program(compiled, _blank(unit_shapes(signature)[0], width), width, "vmap")


def _width_at_once(size: int, units: int, memory: int) -> int:
    """As many as there are or as may fit, rounded so that similar sweeps share a program."""
    most = _power_of_two_in(memory // (machine.COPIES_OF_STATE * size))
    if machine.is_cpu():  # the width changes how sums round, so the sweep must not change it
        return max(1, min(most, _AT_ONCE_ON_CPU, 8 * _CPU_CHUNK_BYTES // size))
    share = -(-units // -(-units // most))
    grain = max(256, 2 ** (share.bit_length() - 3)) if share > 128 else _power_of_two_in(share)
    return min(-(-share // grain) * grain, most)


def _power_of_two_in(number: int) -> int:
    return 2 ** (max(number, 1).bit_length() - 1)


def _argument_shapes(signature: Signature, width: int) -> tuple[Any, ...]:
    def rows(tree: PyTree) -> PyTree:
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct((width, *x.shape), x.dtype), tree)

    count, flag = jax.ShapeDtypeStruct((), np.int32), jax.ShapeDtypeStruct((), bool)
    seeds = jax.ShapeDtypeStruct((width,), np.uint32)
    chunk = Chunk(list(signature.shared), rows(list(signature.row)), seeds, count)
    return chunk, rows(unit_shapes(signature)[0]), flag, count


def _blank(shapes: Run, width: int) -> Callable[[], Run]:
    def zeros(x: jax.ShapeDtypeStruct) -> Any:
        plain = not jnp.issubdtype(x.dtype, jax.dtypes.prng_key)
        return (np if plain else jnp).zeros((width, *x.shape), x.dtype)

    if machine.is_cpu():
        return lambda: jax.tree.map(zeros, shapes)
    return jax.jit(lambda: blank_rows(shapes, width))
