"""Sums and matrix products, rewritten for the code generator of a native routine.

It has fast code for a matrix times a vector. With our compiler options it has that for two small
matrices too. With a caller's, XLA hands those, and long sums, to a library that it cannot call.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn

from vfa_jax.compiler.cpu.matrices import Side, product_by, transposed_by, transposing_least
from vfa_jax.compiler.rewriting import opaque, stored

ONE_TILE, NARROW = 128, 32
"""Up to these widths, products `in_tiles` and `in_rows` are faster than the library's."""

_ROWS = 32  # the largest product with fast code is this many rows by one tile
_THIN = 3  # up to this many rows or columns go as vectors
_FEW_TERMS, _FEW_TILES = 8, 2
_LANES = 8  # XLA multiplies a vector by fewer columns than this one entry at a time
_SHORT_SUM, _SMALL_SUM = 32, 4096  # XLA leaves it alone up to this many terms, and entries in all
_REDUCERS: dict[str, tuple[Callable[..., jax.Array], float]] = {
    "reduce_sum": (lax.add, 0),
    "reduce_max": (lax.max, -np.inf),
    "reduce_min": (lax.min, np.inf),
}


def in_tiles(equation: JaxprEqn) -> Any:
    """The rule for products under our compiler options."""
    return product_by(functools.partial(_multiply, tiled=True), equation)


def in_rows(equation: JaxprEqn) -> Any:
    """The rule for products under a caller's."""
    return product_by(functools.partial(_multiply, tiled=False), equation)


def in_pairs(equation: JaxprEqn) -> Any:
    """The rule for sums under a caller's: XLA leaves a reduction of two arrays as it is."""
    if equation.primitive.name not in _REDUCERS:
        return None
    (combine, neutral), axes = _REDUCERS[equation.primitive.name], equation.params["axes"]
    given: Any = equation.invars[0].aval
    is_short = all(given.shape[axis] <= _SHORT_SUM for axis in axes) and given.size < _SMALL_SUM
    if is_short or (neutral and not jnp.issubdtype(given.dtype, jnp.floating)):
        return None

    def reduced(x: jax.Array) -> jax.Array:
        first, both = jnp.asarray(neutral, x.dtype), lambda a, b: tuple(map(combine, a, b))
        return combine(*lax.reduce((x, jnp.full_like(x, first)), (first, first), both, axes))

    return reduced


def _multiply(left: Side, right: Side, tiled: bool) -> jax.Array:
    if left.terms == 1:
        return jnp.multiply(*stored((left.by_row, right.by_term)))
    if left.width == 1 and right.width < _LANES:
        return jnp.stack([(left.by_row[0] * row).sum() for row in right.by_row])
    if left.width <= min(_THIN, right.width):
        return jnp.stack([right.times(row) for row in left.by_row])
    if right.width <= _THIN:
        return jnp.stack([left.times(row) for row in right.by_row], axis=1)
    if tiled:
        return transposing_least(_tiled, _transposed, left, right)
    if left.terms <= _FEW_TERMS:
        pairs = zip(left.by_term, right.by_term, strict=True)
        return functools.reduce(jnp.add, [a[:, None] * b[None] for a, b in pairs])
    return lax.map(right.times, left.by_row)


def _tiled(left: jax.Array, right: jax.Array) -> jax.Array:
    """The product as one batch of products that each have fast code."""
    (rows, terms), columns = left.shape, right.shape[1]
    across, deep = -(-columns // ONE_TILE), -(-terms // ONE_TILE)
    down = -(-rows // (ONE_TILE if columns <= _ROWS else _ROWS))
    if deep == across == 1 and down <= _FEW_TILES:
        # Each is a call, or a transposition would join it, and have no fast code.
        return jnp.concatenate([opaque(jnp.matmul, x, right) for x in jnp.array_split(left, down)])
    lefts = jnp.repeat(_blocks(left, down, deep), across, axis=1)
    lefts, rights = lefts.reshape(-1, *lefts.shape[2:]), _blocks(right, deep, across)
    flat = opaque(lambda: jnp.copy(rights).ravel())  # or the copying would not be vectorized
    copies = opaque(lambda: jnp.broadcast_to(flat, (down, flat.size))) if down > 1 else flat
    tiles = opaque(lambda: lefts @ copies.reshape(-1, *rights.shape[2:]))
    tiles = tiles.reshape(down, deep, across, *tiles.shape[1:]).sum(1).swapaxes(1, 2)
    return tiles.reshape(down * tiles.shape[1], -1)[:rows, :columns]


def _transposed(x: jax.Array) -> jax.Array:
    rows, columns = x.shape
    if rows % _ROWS or min(rows, columns) < ONE_TILE:
        return transposed_by(opaque, x)
    # A whole column's entries would push one another out of the cache, so blocks of rows go first.
    flat = opaque(lambda: x.reshape(-1, _ROWS, columns).swapaxes(1, 2).ravel())
    return opaque(lambda: flat.reshape(-1, columns, _ROWS).swapaxes(0, 1).reshape(columns, rows))


def _blocks(x: jax.Array, down: int, across: int) -> jax.Array:
    """A matrix, filled up with zeros, as a grid of equal blocks."""
    x = jnp.pad(x, [(0, -len(x) % down), (0, -x.shape[1] % across)])
    return x.reshape(down, len(x) // down, across, -1).swapaxes(1, 2)
