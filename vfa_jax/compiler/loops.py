"""Control flow of data-dependent length that stays cheap under `vmap` and works under `grad`."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from vfa_jax.compiler.native import is_one_run, setting, turn_once_if
from vfa_jax.schema.fields import PyTree

_differentiating = ContextVar("differentiating", default=False)


class Scratch(NamedTuple):
    """A large buffer in a loop's state, to which a surplus iteration does no harm.

    Under `vmap`, runs that have left a loop idle until the last one has, and their state is
    restored after each iteration. That would cost the whole buffer per step, so it is exempt.
    """

    rows: PyTree


def while_loop[T](
    going: Callable[[T], jax.Array], body: Callable[[T], T], state: T, bound: int | None = None
) -> T:
    """`lax.while_loop`. With a `bound` on its iterations, `differentiable` can reverse it."""
    if _differentiating.get() and bound is not None:
        step = jax.checkpoint(lambda state, _: (when(going(state), body, state), None))
        return lax.scan(step, state, length=bound)[0]
    if is_one_run():
        return lax.while_loop(going, body, state)

    def step_unless_idle(state: T) -> T:
        return _choose(_busy(going(state)), body(state), state)

    return lax.while_loop(lambda state: batch_max(going(state)), step_unless_idle, state)


def for_loop[T](
    count: jax.Array, body: Callable[[jax.Array, T], T], state: T, bound: int | None
) -> T:
    """`body(i, state)` for i from 0 to `count` − 1, where `count` is at most `bound`."""
    start = jnp.int32(0), state
    return while_loop(lambda s: s[0] < count, lambda s: (s[0] + 1, body(*s)), start, bound)[1]


def repeat[T](count: jax.Array, body: Callable[[T], T], state: T, bound: int | None) -> T:
    """`body`, `count` times. Under `vmap`, all runs go as often as the one that asks for most."""
    count = batch_max(count)
    if _differentiating.get():
        return for_loop(count, lambda _, state: body(state), state, bound)
    return lax.fori_loop(0, count, lambda _, state: body(state), state)


def when[T](condition: jax.Array, change: Callable[[T], T], state: T) -> T:
    """`change(state)` if the condition holds, else `state`."""
    if is_one_run():
        return turn_once_if(condition, change, state)
    return lax.cond(condition, lambda state: change(state), lambda state: state, state)


def rarely[T](condition: jax.Array, change: Callable[[T], T], state: T) -> T:
    """`when`, which under `vmap` costs nothing unless the condition holds for some run."""
    if is_one_run() or _differentiating.get():
        return when(condition, change, state)
    return while_loop(
        lambda s: s[0], lambda s: (jnp.bool(False), change(s[1])), (condition, state)
    )[1]


def differentiable[T](fast: Callable[..., T], function: Callable[..., T], *inputs: jax.Array) -> T:
    """`fast(*inputs)`, with the derivative of the equal `function`. Its bounded loops are scans."""

    def derivative(primals: Any, tangents: Any) -> tuple[T, T]:
        with setting(_differentiating, True):
            return jax.jvp(function, primals, tangents)

    with_derivative = jax.custom_jvp(lambda *inputs: fast(*inputs))
    with_derivative.defjvp(derivative)
    return with_derivative(*inputs)


def is_differentiating() -> bool:
    """Whether `differentiable` is now tracing a derivative."""
    return _differentiating.get()


@jax.custom_batching.custom_vmap
def batch_max(x: jax.Array) -> jax.Array:
    """`x`; under `vmap`, its largest value in the batch, as a value that is not batched."""
    return x


@batch_max.def_vmap
def _batch_max_rule(size: int, batched: Any, x: jax.Array) -> tuple[jax.Array, bool]:
    return batch_max(x.max(0)), False


@jax.custom_batching.custom_vmap
def _busy(going: jax.Array) -> jax.Array:
    """Inside a loop's body: true without `vmap`, so that the compiler drops the masking."""
    return jnp.ones_like(going)


@_busy.def_vmap
def _busy_rule(size: int, batched: Any, going: jax.Array) -> tuple[jax.Array, bool]:
    return going, True


def _choose[T](busy: jax.Array, new: T, old: T) -> T:
    def choose(new: Any, old: Any) -> Any:
        return new if new is old or isinstance(new, Scratch) else jnp.where(busy, new, old)

    return jax.tree.map(choose, new, old, is_leaf=lambda node: isinstance(node, Scratch))
