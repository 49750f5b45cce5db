"""Small factorisations and solves as loops, since a native routine cannot call LAPACK."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import JaxprEqn

MOST_ROWS = 64
"""For a larger matrix, LAPACK is worth leaving the routine for."""


def by_elimination(equation: JaxprEqn) -> Callable[..., Any] | None:
    """The rule for `with_rules`."""
    name = equation.primitive.name
    if name not in _FUNCTIONS:
        return None
    matrix: Any = equation.invars[0].aval
    rows, columns = matrix.shape[-2:]
    if not 0 < rows == columns <= MOST_ROWS or matrix.dtype.kind != "f":
        return None
    function = functools.partial(_FUNCTIONS[name], **equation.params)
    for _ in matrix.shape[:-2]:
        function = functools.partial(lambda one, *x: lax.map(lambda row: one(*row), x), function)
    return function


def _lu(a: jax.Array) -> tuple[jax.Array, ...]:
    """L and U in one matrix, the row that each was swapped with, and the rows' order."""
    index = jnp.arange(len(a), dtype=jnp.int32)

    def eliminate(k: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        a, pivots, order = state
        pivot = lax.argmax(jnp.where(index < k, -1, abs(a[:, k])), 0, jnp.int32)
        swapped = jnp.where(index == k, pivot, jnp.where(index == pivot, k, index))
        a, later = a[swapped], index > k
        factors = jnp.where(later & (a[k, k] != 0), a[:, k] / a[k, k], 0)[:, None]
        a = jnp.where(later[:, None] & later[None], a - factors * a[k][None], a)
        a = jnp.where(later[:, None] & (index == k)[None], factors, a)
        return a, jnp.where(index == k, pivot, pivots), order[swapped]

    return lax.fori_loop(jnp.int32(0), jnp.int32(len(a)), eliminate, (a, index, index))


def _cholesky(a: jax.Array) -> jax.Array:
    """L, or NaN if the matrix is not positive definite."""
    index = jnp.arange(len(a))

    def eliminate(k: jax.Array, a: jax.Array) -> jax.Array:
        column = a[:, k] / jnp.sqrt(a[k, k])
        rest = jnp.where((index > k)[None], a - column[:, None] * column[None], a)
        return jnp.where((index == k)[None], column[:, None], rest)

    lower = jnp.tril(lax.fori_loop(0, len(a), eliminate, a))
    return jnp.where((jnp.diagonal(lower) > 0).all(), lower, jnp.nan)


def _triangular_solve(
    a: jax.Array, b: jax.Array, *, left_side: bool, lower: bool, transpose_a: bool, **options: bool
) -> jax.Array:
    if transpose_a == left_side:
        a, lower = a.T, not lower
    index = jnp.arange(len(a))

    def substitute(i: jax.Array, x: jax.Array) -> jax.Array:
        k = i if lower else len(a) - 1 - i
        row = (x[k] if options["unit_diagonal"] else x[k] / a[k, k])[None]
        open_rows = (index > k if lower else index < k)[:, None]
        x = jnp.where(open_rows, x - a[:, k, None] * row, x)
        return jnp.where((index == k)[:, None], row, x)

    x = lax.fori_loop(0, len(a), substitute, b if left_side else b.T)
    return x if left_side else x.T


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "lu": _lu,
    "cholesky": _cholesky,
    "triangular_solve": _triangular_solve,
}
