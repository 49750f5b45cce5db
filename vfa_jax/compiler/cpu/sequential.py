"""Native routines inside a caller's own `jit` and `vmap`.

A function is hidden behind a primitive, which `vmap` only takes note of. Lowered for a CPU, its
runs go one after another through the native routine. Elsewhere it is the plain function, mapped.
"""

import contextlib
import functools
import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Jaxpr, Primitive, jaxpr_as_fun
from jax.interpreters import batching, mlir

from vfa_jax.compiler import native
from vfa_jax.schema.fields import is_concrete

Flat = Callable[..., list[jax.Array]]
Mapped = tuple[tuple[int, tuple[bool, ...]], ...]
"""For each `vmap`, innermost first: its size, and which inputs have its axis."""

_declined = ContextVar("declined", default=False)


class Most(NamedTuple):
    """How many runs go in turn, at most. A larger batch goes at once."""

    runs: float = math.inf
    alike: float = math.inf
    """Of runs that share their first input, and so any work that depends on it alone."""

    def admits(self, mapped: Mapped) -> bool:
        alike = math.prod(size for size, has_axis in mapped if not has_axis[0])
        return math.prod(size for size, _ in mapped) <= self.runs and alike <= self.alike


def sequential[T](function: Callable[..., T], *inputs: jax.Array, most: Most = Most()) -> T:  # noqa: B008
    """`function(*inputs)`, with its `native.region`s as routines. It has no derivative."""
    # Devices or a mesh may share a batch out, which a loop over it would undo.
    on_one_cpu = jax.default_backend() == "cpu" and jax.device_count() == 1
    on_one_cpu &= jax.sharding.get_abstract_mesh().empty
    if not on_one_cpu or _declined.get() or jax.config.jax_disable_jit:  # type: ignore[attr-defined]
        return function(*inputs)
    traced = native.trace_for_caller(function, *inputs)
    if traced is None or traced[0].effects or not is_concrete(traced[0].consts):
        return function(*inputs)
    closed, structure = traced[0], jax.tree.structure(traced[1])
    plain = lambda *inputs: jax.tree.leaves(function(*inputs))  # noqa: E731
    params = {"plain": plain, "routines": closed, "most": most, "mapped": ()}
    return jax.tree.unflatten(structure, _primitive.bind(*inputs, **params))


def all_at_once() -> contextlib.AbstractContextManager[None]:
    """What is traced in here takes the form that it has on an accelerator."""
    return native.setting(_declined, True)


def _at_once(*inputs: jax.Array, plain: Flat, mapped: Mapped, **_: Any) -> list[jax.Array]:
    for _size, has_axis in mapped:
        plain = jax.vmap(plain, tuple(0 if has else None for has in has_axis))
    return plain(*inputs)


def _sequential(*inputs: jax.Array, routines: Jaxpr, mapped: Mapped) -> list[jax.Array]:
    if not mapped:
        return jaxpr_as_fun(routines)(*inputs)
    *inner, (_, has_axis) = mapped

    def one(row: list[Any]) -> list[jax.Array]:
        own = [x if new is None else new for x, new in zip(inputs, row, strict=True)]
        return _sequential(*own, routines=routines, mapped=tuple(inner))

    return lax.map(one, [x if has else None for x, has in zip(inputs, has_axis, strict=True)])


def _on_cpu(*inputs: jax.Array, plain: Flat, routines: Jaxpr, most: Most, mapped: Mapped) -> Any:
    if most.admits(mapped) and native.compiles_for_caller(routines):
        return _sequential(*inputs, routines=routines, mapped=mapped)
    return _at_once(*inputs, plain=plain, mapped=mapped)


def _shapes(*_: Any, routines: Jaxpr, mapped: Mapped, **__: Any) -> list[Any]:
    sizes = tuple(size for size, _ in reversed(mapped))
    results: list[Any] = routines.out_avals
    return [jax.core.ShapedArray(sizes + x.shape, x.dtype) for x in results]


def _batched(inputs: Any, axes: Any, *, mapped: Mapped, **params: Any) -> tuple[Any, list[int]]:
    has_axis = tuple(axis is not None for axis in axes)
    moved = [x if a is None else jnp.moveaxis(x, a, 0) for x, a in zip(inputs, axes, strict=True)]
    level = len(moved[has_axis.index(True)]), has_axis
    results = _primitive.bind(*moved, mapped=(*mapped, level), **params)
    return results, [0] * len(results)


_primitive = Primitive("sequential")
_primitive.multiple_results = True
_primitive.def_abstract_eval(_shapes)
_primitive.def_impl(lambda *x, **params: jax.jit(functools.partial(_primitive.bind, **params))(*x))
batching.primitive_batchers[_primitive] = _batched
mlir.register_lowering(_primitive, mlir.lower_fun(_at_once))
mlir.register_lowering(_primitive, mlir.lower_fun(_on_cpu), platform="cpu")
