"""Compiling a whole function, loops included, into one native CPU routine.

XLA's CPU runtime dispatches every operation of a loop body on its own. A call tagged
`xla_cpu_small_call` is emitted as a single routine instead, where a step costs tens of
nanoseconds and `lax.cond` is a real branch. The tag is no public promise of XLA's, so all that
depends on it is here, and `compile_native` declines any program that cannot use it.
"""

import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import jaxpr_as_fun

from vfa_jax.fields import PyTree
from vfa_jax.scatters import without_scatters

T = TypeVar("T")

_tracing_native = ContextVar("tracing_native", default=False)

# Operations that need XLA's runtime, which a native routine cannot call.
_UNSUPPORTED = re.compile(
    r"\b(?:stablehlo|chlo)\.(?:scatter|select_and_scatter|sort|top_k|custom_call|fft|convolution"
    r"|cholesky|triangular_solve|infeed|outfeed|send|recv)\b"
)
_OPTIONS: dict[str, Any] = {
    "xla_cpu_copy_insertion_use_region_analysis": True,  # weights are updated in place
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # keeps values in registers
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_experimental_ynn_fusion_type": "",  # library kernels need the runtime too
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
}


def is_native() -> bool:
    """Whether the code now being traced will become a native routine."""
    return _tracing_native.get()


def once(compute: Callable[[], T]) -> T:
    """`compute()`, evaluated exactly once and at this point.

    XLA likes to repeat a cheap computation inside each of its consumers. If that moves a read of
    the weights past a write, it copies all the weights on every step.
    """
    if not is_native():
        return compute()
    return set_xla_metadata(jax.jit(lambda: compute())(), inlineable="false")


def after(earlier: PyTree, value: T) -> T:
    """`value`, but only once `earlier` is computed: a write that uses it then follows that read."""
    if not is_native():
        return value
    return once(lambda: jax.tree.map(jnp.copy, (earlier, value)))[1]


def compile_native(function: Callable[..., T], *arguments: PyTree) -> Callable[..., T] | None:
    """`function` compiled for such arguments as one native routine, or None if it cannot be."""
    if jax.default_backend() != "cpu" or any(x.size == 0 for x in jax.tree.leaves(arguments)):
        return None

    def using_every_argument(*arguments: PyTree) -> tuple[T, jax.Array]:
        # XLA aborts the process on a tagged call with a parameter that nothing reads.
        firsts = [_bits(x).ravel()[0].astype(float) for x in jax.tree.leaves(arguments)]
        return function(*arguments), sum(firsts, jnp.zeros(()))

    def tagged(*arguments: PyTree) -> tuple[T, jax.Array]:
        jaxpr, shapes = jax.make_jaxpr(using_every_argument, return_shape=True)(*arguments)
        leaves = jax.jit(jaxpr_as_fun(without_scatters(jaxpr)))(*jax.tree.leaves(arguments))
        result, used = jax.tree.unflatten(jax.tree.structure(shapes), leaves)
        return result, set_xla_metadata(used, xla_cpu_small_call="true", inlineable="false")

    token = _tracing_native.set(True)
    try:
        lowered = jax.jit(tagged).lower(*arguments)
    finally:
        _tracing_native.reset(token)
    if _UNSUPPORTED.search(lowered.as_text()):
        return None
    try:
        compiled = lowered.compile(_OPTIONS)
    except jax.errors.JaxRuntimeError:
        return None
    return lambda *arguments: compiled(*arguments)[0]


def _bits(x: jax.Array) -> jax.Array:
    return jax.random.key_data(x) if jnp.issubdtype(x.dtype, jax.dtypes.prng_key) else x
