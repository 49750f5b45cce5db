"""The kernel's call: laying out the runs' arrays for it, and giving it the memory that it needs."""

import contextlib
import logging
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas
from jax.experimental.pallas import triton

from vfa_jax.compiler import native
from vfa_jax.compiler.cpu.scatters import in_slices
from vfa_jax.compiler.gpu import scalars
from vfa_jax.compiler.gpu.buffers import Memory, Needs, stored_dtype
from vfa_jax.compiler.gpu.interpreter import evaluate
from vfa_jax.compiler.gpu.scalars import RUNS
from vfa_jax.compiler.rewriting import with_rules
from vfa_jax.schema.fields import PyTree

_log = logging.getLogger(__name__)

# A thread sweeps alone, where XLA would share the sweep out. That pays if there are many threads,
# or if the sweep is shorter than the launches that it saves. Both limits are estimates.
_FREE_WORK, _RUNS_PER_WORK = 1024, 2
_STORED_DTYPES = tuple(map(np.dtype, ["int32", "uint32", "float32"]))


def each_run[T](function: Callable[[Any, Any, T], T], shared: PyTree, own: PyTree, state: T) -> T:
    """`vmap(function, (None, 0, 0))(shared, own, state)`, for a function that returns a new state.

    Raises NotImplementedError if a kernel cannot compute it, or would be slower.
    """
    width = len(jax.tree.leaves(state)[0])
    rows = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), (own, state))
    with native.tracing_kernel():
        closed = with_rules(jax.make_jaxpr(lambda *x: function(*x))(shared, *rows), in_slices)
    shared, own, leaves = map(jax.tree.leaves, (shared, own, state))
    if [x.shape[1:] for x in leaves] != [x.shape for x in closed.out_avals]:
        raise ValueError("the function must return a state like the one that it takes")
    needs = Needs()
    results, memory = _call(closed, shared, own, leaves, needs)
    if memory.work > max(_FREE_WORK, width / _RUNS_PER_WORK):
        raise NotImplementedError(f"{memory.work:.0f} elements in a step, for {width} runs")
    if any(memory.needs):
        results, _ = _call(closed, shared, own, leaves, memory.needs)
    return jax.tree.unflatten(jax.tree.structure(state), results)


def compile_kernels(function: Any, options: dict[str, Any], *arguments: PyTree) -> Any:
    """A jitted function that uses `each_run`, compiled; None if that declines."""
    try:
        with without_deprecation_warning():
            return function.lower(*arguments).compile(options)
    except (NotImplementedError, jax.errors.JaxRuntimeError) as reason:
        _log.info("no kernel because of %s", reason)
        return None


@contextlib.contextmanager
def without_deprecation_warning() -> Iterator[None]:
    """JAX 0.11 warns that Pallas will lose its Triton backend, which a user cannot help."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The Pallas Triton backend", DeprecationWarning)
        yield


def _call(
    closed: Any, shared: list[Any], own: list[Any], state: list[Any], needs: Needs
) -> tuple[list[jax.Array], Memory]:
    """The new state, which is right only if the memory asked for no more than `needs`."""
    blocks, memories = -(-len(state[0]) // RUNS), []
    placeholders = [np.zeros(1, dtype) for dtype in _STORED_DTYPES]
    common = jax.tree.map(_flattened, (shared, list(needs.tables), placeholders))
    laid_out = jax.tree.map(lambda x: _interleaved(x, blocks), (own, state))
    scratch = [
        jax.ShapeDtypeStruct((blocks, x.size * RUNS), stored_dtype(x.dtype)) for x in needs.scratch
    ]
    outputs = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in laid_out[1]], scratch

    def run_block(common_refs: Any, own_refs: Any, _: Any, state_refs: Any, spare: Any) -> None:
        shared_refs, tables, unused = common_refs
        memory = Memory(list(spare), list(tables), dict(zip(_STORED_DTYPES, unused, strict=True)))
        likes = iter(closed.in_avals)
        with scalars.scope():
            arguments = [memory.common(ref, next(likes)) for ref in shared_refs]
            inputs = [memory.own(ref, next(likes)) for ref in own_refs]
            buffers = [memory.own(ref, next(likes)) for ref in state_refs]
            arguments += [buffer.contents() for buffer in inputs + buffers]
            results = evaluate(memory, closed, arguments, frozenset(inputs))
            memory.assign(dict(zip(buffers, results, strict=True)))
        memories.append(memory)

    before_state = len(jax.tree.leaves((common, own)))
    results, _ = pallas.pallas_call(
        run_block,
        outputs,
        grid=(blocks,),
        input_output_aliases={before_state + i: i for i in range(len(state))},
        compiler_params=triton.CompilerParams(num_warps=1, num_stages=1),
        interpret=scalars.is_interpreted(),
    )(common, *laid_out)
    return list(map(_by_run, results, state)), memories[0]


def _flattened(x: Any) -> jax.Array:
    return jnp.reshape(x, (1, -1)).astype(stored_dtype(x.dtype))


def _interleaved(x: jax.Array, blocks: int) -> jax.Array:
    """A row for each block. The last run is repeated to fill the last."""
    dtype, size = stored_dtype(x.dtype), math.prod(x.shape[1:])
    if not size:
        raise NotImplementedError("an empty array")
    x = jnp.pad(x.reshape(len(x), size), ((0, blocks * RUNS - len(x)), (0, 0)), "edge")
    return x.reshape(blocks, RUNS, size).swapaxes(1, 2).reshape(blocks, -1).astype(dtype)


def _by_run(x: jax.Array, like: jax.Array) -> jax.Array:
    runs = x.reshape(len(x), -1, RUNS).swapaxes(1, 2).reshape(-1, *like.shape[1:])
    return runs[: len(like)].astype(like.dtype)
