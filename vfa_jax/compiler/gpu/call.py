"""A function of one run as a whole kernel, in which each run is a thread."""

import math
from collections.abc import Callable
from typing import Any

import jax

from vfa_jax.compiler import native
from vfa_jax.compiler.gpu import launch, layout, source
from vfa_jax.compiler.gpu.buffers import Buffer, Memory
from vfa_jax.compiler.gpu.interpreter import evaluate
from vfa_jax.compiler.gpu.layout import Grid
from vfa_jax.compiler.gpu.source import TYPES
from vfa_jax.compiler.rewriting import with_rules
from vfa_jax.compiler.slow_path import warn_of_slow_path
from vfa_jax.schema.fields import PyTree
from vfa_jax.schema.validation import describe

# A thread sweeps alone, where XLA would share the sweep out. That pays if there are many threads,
# or if the sweep is shorter than the launches that it saves.
_FREE_WORK, _RUNS_PER_WORK = 1024, 2


class Unprofitable(NotImplementedError):
    """Work that `vmap` does faster than a kernel would."""


def each_run[T](function: Callable[[Any, Any, T], T], shared: PyTree, own: PyTree, state: T) -> T:
    """`vmap(function, (None, 0, 0))(shared, own, state)`, for a function that returns a new state.

    Raises NotImplementedError if a kernel cannot compute it, or would be slower.
    """
    grid = Grid.of(len(jax.tree.leaves(state)[0]), launch.count_multiprocessors())
    rows = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), (own, state))
    with native.tracing_kernel():
        closed = jax.make_jaxpr(lambda *x: function(*x))(shared, *rows)
        closed = with_rules(closed, *native.WITHOUT_RUNTIME)
    shared, own, leaves = map(jax.tree.leaves, (shared, own, state))
    if [x.shape[1:] for x in leaves] != [x.shape for x in closed.out_avals]:
        raise ValueError("the function must return a state like the one that it takes")

    memory = Memory()
    with source.writing() as body:
        given = list(map(memory.given, closed.in_avals))
        updated = given[len(given) - len(leaves) :]
        results = evaluate(memory, closed, [x.contents() for x in given], frozenset(given))
        memory.assign(dict(zip(updated, results, strict=True)))
    if memory.work > max(_FREE_WORK, grid.runs / _RUNS_PER_WORK):
        raise Unprofitable(f"{memory.work:.0f} elements in a step, for {grid.runs} runs")

    arguments = [*shared, *memory.tables.values(), *own, *leaves]
    common = [*given[: len(shared)], *memory.tables]
    text, scratch = _kernel(body, common, given[len(shared) :], len(leaves), memory, grid)
    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves]
    aliases = {len(arguments) - len(leaves) + i: i for i in range(len(leaves))}
    results = launch.launch(text, grid, arguments, shapes + scratch, aliases)
    return jax.tree.unflatten(jax.tree.structure(state), results[: len(leaves)])


def compile_kernels(function: Any, options: dict[str, Any], *arguments: PyTree) -> Any:
    """A jitted function that uses `each_run`, compiled; None if that declines."""
    try:
        return function.lower(*arguments).compile(options)
    except Unprofitable:
        return None
    except NotImplementedError as reason:
        warn_of_slow_path(f"{reason} cannot be part of one", "GPU kernel")
    except jax.errors.JaxRuntimeError as error:
        warn_of_slow_path(f"XLA could not compile one ({describe(error)})", "GPU kernel")
    return None


def _kernel(
    body: list[str],
    common: list[Buffer],
    own: list[Buffer],
    updated: int,
    memory: Memory,
    grid: Grid,
) -> tuple[str, list[jax.ShapeDtypeStruct]]:
    """The source, and the scratch memory that it takes after its results."""

    def parameter(buffer: Buffer) -> str:
        return f"{TYPES[buffer.dtype]}* __restrict__ all_{buffer.name}"

    lines = [layout.as_given(x, f"all_{x.name}", x in own) for x in common + own]
    scratch, in_memory = [], []
    room = layout.KNOBS["shared"] * min(
        48 * 1024, 192 * 1024 // -(-grid.blocks // launch.count_multiprocessors())
    )
    for x in sorted(memory.scratch, key=lambda x: math.prod(x.shape)):
        line, size = layout.as_scratch(x, f"block_{x.name}", grid, memory.work)
        kind = TYPES[x.dtype]
        if size * x.dtype.itemsize + 32 <= room:
            room -= size * x.dtype.itemsize + 32
            lines += [f"__shared__ __align__(32) {kind} block_{x.name}[{size}];", line]
            continue
        start = f"({kind}*)__builtin_assume_aligned(all_{x.name}, 32) + blockIdx.x * {size}ll"
        lines += [f"{kind}* block_{x.name} = {start};", line]
        scratch.append(jax.ShapeDtypeStruct((grid.blocks, size), x.dtype))
        in_memory.append(x)
    # The state comes twice, as an argument and as the result in the same memory.
    parameters = [*map(parameter, common + own[:-updated]), *["void*"] * updated]
    parameters += map(parameter, own[-updated:] + in_memory)
    bounds = f"__launch_bounds__({grid.threads}, {layout.KNOBS['bounds'] or 1})"
    head = [
        source.PRELUDE,
        f'extern "C" __global__ void {bounds} {launch.NAME}({", ".join(parameters)}) {{',
        f"long long run = blockIdx.x * {grid.threads}ll + threadIdx.x;",
        f"if (run >= {grid.runs}) return;",
    ]
    return "\n".join([*head, *lines, *body, "}"]), scratch
