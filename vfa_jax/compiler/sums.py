"""Adding up many small numbers in float32."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from vfa_jax.compiler.native import is_native, once
from vfa_jax.schema.fields import Number

_UNROLL = 4
_PARTS, _LONG = 8, 4096


class Sum(NamedTuple):
    """Kahan's compensated sum. A plain float32 sum of a million rewards can be 1% off."""

    total: jax.Array
    excess: jax.Array

    @classmethod
    def zero(cls, *shape: int) -> "Sum":
        return cls(jnp.zeros(shape), jnp.zeros(shape))

    def plus(self, x: Number) -> "Sum":
        corrected = x - self.excess
        total = self.total + corrected
        return Sum(total, (total - self.total) - corrected)


def sum_of_squares(x: jax.Array) -> jax.Array:
    """Of all entries. Natively each addition waits for the last, so parts are added first."""
    if not is_native() or x.size < _LONG or x.size % _PARTS:
        return jnp.square(x).sum()
    parts = x.reshape(_PARTS, -1)  # out here, or the indices would not be vectorized
    return once(lambda: functools.reduce(jnp.add, map(jnp.square, parts))).sum()


def sum_in_order(term: Callable[[Any], jax.Array], count: int) -> jax.Array:
    """term(0) + term(1) + ..., for learners side by side.

    XLA's own sum strides across them, in an order that depends on how many there are.
    """
    zero = jnp.zeros_like(jax.eval_shape(term, 0))
    return jax.lax.fori_loop(0, count, lambda i, so_far: so_far + term(i), zero, unroll=_UNROLL)
