"""Compiling a whole function, loops included, into one native CPU routine.

XLA's CPU runtime dispatches every operation of a loop body on its own. A call tagged
`xla_cpu_small_call` is emitted as a single routine instead, where a step costs tens of
nanoseconds and `lax.cond` is a real branch. The tag is no public promise of XLA's, so all that
depends on it is here, and `compile_native` declines any program that cannot use it.
"""

import contextlib
import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Jaxpr, jaxpr_as_fun

from vfa_jax.compiler.cpu.ordering import reads_first
from vfa_jax.compiler.cpu.products import in_pairs, in_rows, in_tiles
from vfa_jax.compiler.cpu.scatters import in_slices
from vfa_jax.compiler.cpu.solves import by_elimination
from vfa_jax.compiler.cpu.sorts import by_comparing
from vfa_jax.compiler.identity import is_identifying
from vfa_jax.compiler.rewriting import equations_in, opaque, rewritten, stored, with_rules
from vfa_jax.compiler.slow_path import users_line, warn_of_slow_path
from vfa_jax.schema.fields import PyTree
from vfa_jax.schema.validation import describe

_tracing_native = ContextVar("tracing_native", default=False)
_tracing_kernel = ContextVar("tracing_kernel", default=False)
_keeping_order = ContextVar("keeping_order", default=False)
_for_caller = ContextVar("for_caller", default=False)
_regions: ContextVar[dict[str, Jaxpr] | None] = ContextVar("regions", default=None)
"""While `compile_native` or `trace_for_caller` traces: a region that has each primitive."""

# Primitives that need XLA's runtime, which a native routine cannot call. Any that is missing here
# fails to compile, and so ends on the ordinary path too.
_UNSUPPORTED = re.compile(
    r"scatter|sort|top_k|fft|conv_general|callback|ffi_call|debug_|in_float64|empty_array"
    r"|^(lu|qr|svd|eig|eigh|geqrf|cholesky|triangular_solve|householder_product)$"
)
_WITHOUT_RUNTIME = in_slices, by_comparing, by_elimination
_OPTIONS: dict[str, Any] = {
    "xla_cpu_copy_insertion_use_region_analysis": True,  # weights are updated in place
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # keeps values in registers
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_multi_thread_eigen": False,  # each core has runs of its own
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
}
_HASTY: dict[str, Any] = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
}


def is_native() -> bool:
    """Whether the code now being traced will become a native routine, or a thread of a kernel."""
    return _tracing_native.get() or is_kernel()


def is_kernel() -> bool:
    """Whether the code now being traced will become one thread of a GPU kernel."""
    return _tracing_kernel.get()


def is_for_caller() -> bool:
    """Whether it will be compiled with a caller's options, under which XLA proves less."""
    return _for_caller.get()


def tracing_kernel() -> contextlib.AbstractContextManager[None]:
    """Code that is traced in here takes the form that it has in a native routine."""
    return setting(_tracing_kernel, True)


def keeping_order(wanted: bool) -> contextlib.AbstractContextManager[None]:
    """On a CPU, `once` and `after` then hold outside a native routine too, at a call each."""
    on_cpu = jax.default_backend() == "cpu" and not is_identifying()
    return setting(_keeping_order, wanted and on_cpu)


@contextlib.contextmanager
def setting[T](variable: ContextVar[T], value: T) -> Iterator[None]:
    """The variable has this value in here."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def is_one_run() -> bool:
    """Whether the code now being traced is for one run: natively, or around `region`s."""
    return _regions.get() is not None or is_kernel()


def once[T](compute: Callable[[], T]) -> T:
    """`compute()`, evaluated exactly once and at this point.

    XLA likes to repeat a cheap computation inside each of its consumers. If that moves a read of
    the weights past a write, it copies all the weights on every step.
    """
    return opaque(compute) if is_native() or _keeping_order.get() else compute()


def pinned[T](value: T) -> T:
    """As `once`, but the work that leads to `value` can still be merged into one pass."""
    return stored(value) if is_native() or _keeping_order.get() else value


def after[T](earlier: PyTree, value: T) -> T:
    """`value`, but only once `earlier` is computed: a write that uses it then follows that read."""
    return pinned((earlier, value))[1]


def turn_once_if[T](condition: jax.Array, change: Callable[[T], T], state: T) -> T:
    """A branch as a loop of at most one turn. XLA updates a loop's state in place."""
    turn = lambda s: (jnp.bool(False), change(s[1]))  # noqa: E731
    return lax.while_loop(lambda s: s[0], turn, (condition, state))[1]


def region[T](
    change: Callable[[T], T], state: T, kind: Literal["part", "whole", "required"] = "part"
) -> T:
    """`change(state)`, as one native routine if this module is tracing it and it can be one.

    A "whole" one holds all its program's matrix work. So does a "required" one, and if that cannot
    be native, the program is declined.
    """
    regions, required = _regions.get(), kind == "required"
    if regions is None or is_native():
        return change(state)
    with setting(_tracing_native, True):
        closed = jax.make_jaxpr(lambda state: change(state))(state)
    if is_for_caller():
        jaxpr = with_rules(with_rules(closed, *_WITHOUT_RUNTIME, in_rows), in_pairs)
        jaxpr = rewritten(jaxpr, reads_first)
    else:
        jaxpr = with_rules(closed, *_WITHOUT_RUNTIME, in_tiles)
    leaves, structure = jax.tree.flatten(state)
    inputs = jax.tree.map(jnp.asarray, ([x for x in closed.consts if np.size(x)], leaves))
    names = {equation.primitive.name for equation in equations_in(jaxpr)}
    names |= {"empty_array" for x in jax.tree.leaves(inputs) if not x.size}
    primitives = dict.fromkeys(names, jaxpr)
    supported = not any(map(_UNSUPPORTED.search, primitives))
    # A product in here would cost the rest of the program the library's, and change its rounding.
    supported &= kind != "part" or is_for_caller() or "dot_general" not in primitives
    if supported or required:
        regions.update(primitives)
    if not supported:
        return state if required else change(state)  # a declined program is never run

    def routine(constants: list[jax.Array], leaves: list[jax.Array]) -> list[jax.Array]:
        # XLA aborts the process on a tagged call with a parameter that nothing reads, so all are
        # read here, for a condition that always holds.
        firsts = [_bits(x).ravel()[0].astype(float) for x in constants + leaves]
        always = ~(jnp.cos(sum(firsts, jnp.zeros(()))) > 2)
        given = iter(constants)  # all but the empty ones, which cannot be read
        every = [next(given) if np.size(x) else np.zeros(x.shape, x.dtype) for x in closed.consts]
        return turn_once_if(always, lambda x: jax.core.eval_jaxpr(jaxpr, every, *x), leaves)

    # A constant would be folded into the routine and leave its parameter unread, so none is seen.
    results = jax.jit(routine)(*stored(inputs))
    results = set_xla_metadata(results, xla_cpu_small_call="true", inlineable="false")
    return jax.tree.unflatten(structure, results)


def compile_native[T](
    function: Callable[..., T], *arguments: PyTree, donated: tuple[int, ...] = ()
) -> Callable[..., T] | None:
    """`function` compiled with its `region`s as native routines, or None if one cannot be."""
    regions: dict[str, Jaxpr] = {}
    with setting(_regions, regions):
        jitted = jax.jit(lambda *arguments: function(*arguments), donate_argnums=donated)
        traced = jitted.trace(*arguments)
    if jax.default_backend() != "cpu":
        return None
    for name in sorted(filter(_UNSUPPORTED.search, regions)):
        warn_of_slow_path(f"`{name}`{users_line(regions[name], name)} cannot be part of one")
        return None
    # The library's matrix products are the fastest, but they too need the runtime.
    library = "" if "dot_general" in regions else "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
    try:
        return traced.lower().compile(_OPTIONS | {"xla_cpu_experimental_ynn_fusion_type": library})
    except jax.errors.JaxRuntimeError as error:
        warn_of_slow_path(f"XLA could not compile one ({describe(error)})")
        return None


def trace_for_caller[T](function: Callable[..., T], *arguments: Any) -> tuple[Jaxpr, T] | None:
    """`function` and its result's shapes, with regions that need none of our compiler options."""
    regions: dict[str, Jaxpr] = {}
    with setting(_regions, regions), setting(_for_caller, True):
        traced = jax.make_jaxpr(lambda *arguments: function(*arguments), return_shape=True)
        closed, shapes = traced(*arguments)
    return None if any(map(_UNSUPPORTED.search, regions)) else (closed, shapes)


def compiles_for_caller(closed: Jaxpr) -> bool:
    """A trial, since a failure in the caller's own compilation could not be caught."""
    try:
        jax.jit(jaxpr_as_fun(closed)).lower(*closed.in_avals).compile(_HASTY)
    except jax.errors.JaxRuntimeError:
        return False
    return True


def _bits(x: jax.Array) -> jax.Array:
    return jax.random.key_data(x) if jnp.issubdtype(x.dtype, jax.dtypes.prng_key) else x
