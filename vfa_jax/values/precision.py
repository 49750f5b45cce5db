"""Float64 for a few sums and solves, inside programs that are otherwise float32.

JAX has one switch for double precision, and turning it on changes every environment too. So the
function is hidden behind a primitive whose inputs and outputs are float32, and the switch is on
only while that is lowered. A TPU has no float64, so there the function runs in float32.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from vfa_jax.compiler.native import setting
from vfa_jax.schema.fields import is_concrete

_widened = ContextVar("widened", default=False)
_EXTRA_BITS = 29  # that a float64 has in its mantissa


class Wide(NamedTuple):
    """A float64 as two float32s, whose sum has 48 of its bits."""

    high: jax.Array
    low: jax.Array

    @classmethod
    def zeros(cls, *shape: int) -> "Wide":
        return cls(jnp.zeros(shape), jnp.zeros(shape))

    @classmethod
    def split(cls, x: jax.Array) -> "Wide":
        """For use inside `in_float64`."""
        if x.dtype != jnp.float64:
            return cls(x, jnp.zeros_like(x))
        # A cast there and back may be optimized away, and `reduce_precision` is slow.
        bits = jax.lax.bitcast_convert_type(x, jnp.uint64) + (1 << _EXTRA_BITS - 1)
        high = jax.lax.bitcast_convert_type(bits >> _EXTRA_BITS << _EXTRA_BITS, x.dtype)
        return cls(high, x - high)

    def joined(self) -> jax.Array:
        return self.high + self.low


def in_float64[F: Callable[..., Any]](function: F) -> F:
    """The function, computing with its float arguments in float64 and rounding its results."""

    @jax.custom_jvp
    def precise(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        shapes = jax.eval_shape(function, *arguments)
        results = _primitive.bind(*map(jnp.asarray, leaves), flat=_flat(function, structure))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    precise.defjvp(lambda at, along: (precise(*at), jax.jvp(function, at, along)[1]))

    @functools.wraps(function)
    def wrapped(*arguments: Any) -> Any:
        return (function if jax.enable_x64.value else jax.jit(precise))(*arguments)

    return wrapped  # type: ignore[return-value]


@contextlib.contextmanager
def widened(wanted: bool = True) -> Iterator[None]:
    """What is traced in here learns in float64. What goes through `as_bound` stays float32."""
    with jax.enable_x64(wanted or jax.enable_x64.value), setting(_widened, wanted):
        yield


def lowered_with_x64[T](compute: Callable[[], T]) -> T:
    """`compute()`, which switches x64 on and gives 32-bit results. It has no derivative.

    Some of JAX's operations are only spelled out when the caller's program is lowered.
    """
    jaxpr, shapes = jax.make_jaxpr(lambda: compute(), return_shape=True)()
    is_input = [not is_concrete(x) for x in jaxpr.consts]
    known = [None if traced else x for x, traced in zip(jaxpr.consts, is_input, strict=True)]
    inputs = list(itertools.compress(jaxpr.consts, is_input))
    dtypes = [x.dtype for x in inputs]

    def flat(*inputs: jax.Array) -> list[jax.Array]:
        with jax.enable_x64():
            given = (
                x if x.dtype == t else x.astype(t) for x, t in zip(inputs, dtypes, strict=True)
            )
            return jax.core.eval_jaxpr(jaxpr, [next(given) if x is None else x for x in known])

    return jax.tree.unflatten(jax.tree.structure(shapes), _primitive.bind(*inputs, flat=flat))


def as_bound[T](function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, which `widened` must not change: x64 draws other random numbers."""
    return in_float32(function, *arguments) if _widened.get() else function(*arguments)


def in_float32[T](function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)` as it computes without x64, with its float results widened again."""
    if not jax.enable_x64.value:
        return function(*arguments)
    with jax.enable_x64(False):
        result = function(*recast(arguments))
    return recast(result)


def recast[T](tree: T) -> T:
    """With every float32 or float64 in the present default, and no integer wider than that."""

    def cast(x: Any) -> Any:
        dtype = getattr(x, "dtype", None)
        if not isinstance(dtype, np.dtype):
            return x
        wanted = jax.dtypes.canonicalize_dtype(float if dtype == np.float32 else dtype)
        return x if wanted == dtype else x.astype(wanted)

    return jax.tree.map(cast, tree)


@functools.cache
def _flat(function: Callable[..., Any], structure: Any) -> Callable[..., list[jax.Array]]:
    return lambda *leaves: jax.tree.leaves(function(*jax.tree.unflatten(structure, leaves)))


def _as(dtype: Any, arrays: Any) -> list[jax.Array]:
    return [x.astype(dtype) if jnp.issubdtype(x.dtype, jnp.floating) else x for x in arrays]


def _lower(context: Any, *arguments: Any, flat: Callable[..., Any]) -> Any:
    def widened(*leaves: jax.Array) -> list[jax.Array]:
        return _as(jnp.float32, flat(*_as(jnp.float64, leaves)))

    with jax.enable_x64():
        return mlir.lower_fun(widened)(context, *arguments)


def _shapes(*avals: Any, flat: Callable[..., Any]) -> list[Any]:
    return [jax.core.ShapedArray(x.shape, x.dtype) for x in jax.make_jaxpr(flat)(*avals).out_avals]


def _batched(arguments: Any, axes: Any, *, flat: Callable[..., Any]) -> tuple[Any, list[int]]:
    results = _primitive.bind(*arguments, flat=jax.vmap(flat, in_axes=tuple(axes)))
    return results, [0] * len(results)


_primitive = Primitive("in_float64")
_primitive.multiple_results = True
_primitive.def_abstract_eval(_shapes)
_primitive.def_impl(lambda *arguments, flat: flat(*arguments))  # only under `jax.disable_jit`
batching.primitive_batchers[_primitive] = _batched
mlir.register_lowering(_primitive, _lower)
mlir.register_lowering(_primitive, mlir.lower_fun(lambda *x, flat: flat(*x)), platform="tpu")
