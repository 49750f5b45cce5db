"""Sorts and `top_k`, rewritten without the runtime that a native routine cannot call."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from vfa_jax.compiler.rewriting import stored

_FEW = 32  # up to this many entries, each is compared with every other

type Keys = Sequence[jax.Array]


def by_comparing(equation: JaxprEqn) -> Callable[..., Any] | None:
    """The rule for `with_rules`."""
    params = equation.params
    if any(x.aval.dtype.kind == "c" for x in equation.invars if equation.primitive.name == "sort"):  # type: ignore[attr-defined]
        return None
    if equation.primitive.name == "sort":
        return lambda *x: _along(params["dimension"], _sorted, x, params["num_keys"])
    if equation.primitive.name == "top_k":
        return lambda x: _along(params["axis"], _largest, [x], params["k"])
    return None


def _along(axis: int, function: Callable[..., Keys], arrays: Keys, option: int) -> Keys:
    """A function of vectors, for every vector along an axis."""
    moved = [jnp.moveaxis(x, axis, -1) for x in arrays]
    *others, length = moved[0].shape
    one = functools.partial(function, option)
    rows = [x.reshape(math.prod(others), length) for x in moved]
    results = lax.map(one, rows) if others else one(moved)
    return [jnp.moveaxis(x.reshape(*others, x.shape[-1]), -1, axis) for x in results]


def _sorted(keys: int, arrays: Keys) -> Keys:
    order = _order([_as_integers(x) for x in arrays[:keys]])
    return [_take(x, order) for x in arrays]


def _largest(count: int, arrays: Keys) -> Keys:
    order = _order([~_as_integers(arrays[0], as_values=False)])[:count]
    return [_take(arrays[0], order), order]


def _as_integers(x: jax.Array, as_values: bool = True) -> jax.Array:
    """In the same order. `as_values`, −0 equals 0 and any NaN comes last."""
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return x
    if as_values:
        x = jnp.where(jnp.isnan(x), jnp.nan, jnp.where(x == 0, 0, x))
    bits = lax.bitcast_convert_type(x, f"int{8 * x.dtype.itemsize}")
    return jnp.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _order(keys: Keys) -> jax.Array:
    """The positions in ascending order, and equal entries in theirs."""
    count = len(keys[0])
    places = jnp.arange(count, dtype=jnp.int32)
    if count <= _FEW:
        pairs = [(x[:, None], x[None]) for x in (*keys, places)]
        ranks = _precedes(pairs).sum(0, jnp.int32)
        return jnp.where(ranks[:, None] == places[None], places[:, None], 0).sum(0, jnp.int32)

    def exchange(order: jax.Array, distance: jax.Array) -> tuple[jax.Array, None]:
        partner = jnp.where(places ^ distance < count, places ^ distance, places)
        other = _take(order, partner)
        pairs = [*((_take(x, order), _take(x, other)) for x in keys), (order, other)]
        return stored(jnp.where(_precedes(pairs) == (places < partner), order, other)), None

    # Batcher's bitonic network, in the form that puts the lesser first, and so takes any size.
    levels = range((count - 1).bit_length())
    distances = [d for i in levels for d in (2 ** (i + 1) - 1, *(2**j for j in range(i)[::-1]))]
    return lax.scan(exchange, places, jnp.int32(distances))[0]


def _precedes(pairs: list[tuple[jax.Array, jax.Array]]) -> jax.Array:
    (a, b), *rest = pairs
    return (a < b) | ((a == b) & _precedes(rest)) if rest else a < b


def _take(x: jax.Array, places: jax.Array) -> jax.Array:
    return x.at[places].get(mode="clip")
