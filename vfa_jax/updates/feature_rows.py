"""Blocks of feature vectors, dense or sparse, and the sums over a block that least squares needs.

Row n is a sum of parts, each times `shares[part, n]`; a part is usually an action. A share of 0
gives 0, even if the features are not finite. Short axes come first, so that the long one
vectorizes.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from vfa_jax.compiler.cpu.matrices import transposed_by
from vfa_jax.compiler.identity import afresh, holds_own
from vfa_jax.schema.fields import PyTree
from vfa_jax.values.approximators import Linear
from vfa_jax.values.vectors import FeatureVector, Sparse

_ROWS_AT_ONCE = 4


class DenseRows(NamedTuple):
    """`values` is (N, d). Each part is a copy of it, over d weights of its own."""

    shares: jax.Array
    values: jax.Array

    def placed(self, part: jax.Array, size: int, width: int) -> "DenseRows":
        """Rows of one part, `width` wide, as this part of rows that are `size` wide."""
        chosen = jnp.arange(size // width, dtype=part.dtype) == part
        return self if size == width else self._replace(shares=self.shares * chosen[:, None])

    def dense(self, size: int) -> jax.Array:
        """The block as (N, size)."""
        return self._parts().reshape(-1, size)

    def add_to(self, total: jax.Array, scales: jax.Array) -> jax.Array:
        """total + Xᵀ·scales."""
        return total + _product(scales, self.dense(len(total)))

    def add_squares(self, total: jax.Array) -> jax.Array:
        """total + the sum of squares of each column."""
        squares = self.dense(len(total)) ** 2
        # Several rows are added as they are computed, so that fewer are stored.
        parts = jnp.split(squares, math.gcd(len(squares), _ROWS_AT_ONCE))
        squares = functools.reduce(jnp.add, parts)
        return total + _product(jnp.ones_like(squares[:, 0]), squares)  # faster than a sum

    def add_products(self, total: jax.Array, minus: Any, other: Any) -> jax.Array:
        """total + (X − M)ᵀY, for rows Y of one part. M may be None."""
        left = self._parts() if minus is None else self._parts() - minus._parts()
        right = other.dense(total.shape[1])
        if left.ndim == 2:
            return total + _product(_transposed(left), right)
        # Only the narrow side is transposed. Fused with a reshape, nothing would vectorize.
        left = lax.optimization_barrier(left).reshape(-1, len(total))
        return total + lax.optimization_barrier(_product(_transposed(right), left)).T

    def _parts(self) -> jax.Array:
        shares, values = self.shares.T, self.values
        if len(self.shares) > 1:
            shares, values = _transposed(self.shares)[:, :, None], values[:, None]
        return jnp.where(shares == 0, 0, shares * values)


class SparseRows(NamedTuple):
    """`columns` is (parts, k, N): where each part is 1. The methods are those of `DenseRows`."""

    shares: jax.Array
    columns: jax.Array

    def placed(self, part: jax.Array, size: int, width: int) -> "SparseRows":
        return self._replace(columns=self.columns + part * width)

    def dense(self, size: int) -> jax.Array:
        count = self.shares.shape[1]
        places = self.columns + size * jnp.arange(count, dtype=jnp.uint32)[None, None]
        zeros = jnp.zeros(count * size, self.shares.dtype)
        return zeros.at[places].add(self.shares[:, None]).reshape(count, size)

    def add_to(self, total: jax.Array, scales: jax.Array) -> jax.Array:
        return total.at[self.columns].add((self.shares * scales[None])[:, None])

    def add_squares(self, total: jax.Array) -> jax.Array:
        return total.at[self.columns].add(self.shares[:, None] ** 2)

    def add_products(self, total: jax.Array, minus: Any, other: Any) -> jax.Array:
        if minus is not None:
            total = minus._replace(shares=-minus.shares).add_products(total, None, other)
        width = total.shape[1]
        if isinstance(other, DenseRows):
            (shares,), (columns,) = self
            rows = shares[:, None] * other.dense(width)
            return lax.scan(lambda t, at: (t.at[at].add(rows), None), total, columns)[0]
        values = jnp.broadcast_to((self.shares * other.shares)[:, None], self.columns.shape)

        def add(flat: jax.Array, column: jax.Array) -> tuple[jax.Array, None]:
            return flat.at[self.columns * width + column[None, None]].add(values), None

        return lax.scan(add, total.ravel(), other.columns[0])[0].reshape(total.shape)


type Rows = DenseRows | SparseRows


def encoded(v: Linear, observations: PyTree) -> FeatureVector:
    """`v.encode` of each observation in a block."""
    with afresh(holds_own(v)):
        x = jax.vmap(v.encode)(observations)
    return lax.optimization_barrier(x)  # or each of its uses computes it again


def state_rows(x: FeatureVector, scales: jax.Array) -> Rows:
    """A block of vectors as rows of one part, each times its scale."""
    if isinstance(x, Sparse):
        return SparseRows(scales[None], _transposed(x.indices.astype(jnp.uint32))[None])
    return DenseRows(scales[None], x.values)


def action_rows(q: Linear, x: FeatureVector, shares: jax.Array) -> Rows:
    """Σ share·x(s, a) over the flat weights, for `encoded` states and shares (actions, N)."""
    if isinstance(x, Sparse):
        return SparseRows(shares, _columns(q, x))
    if not q.features.takes_action:
        return DenseRows(shares, x.values)
    each = shares.T[:, :, None]
    return DenseRows(jnp.ones_like(shares[:1]), jnp.where(each == 0, 0, each * x.values).sum(1))


def taken_rows(v: Linear, x: FeatureVector, actions: Any, valid: jax.Array) -> Rows:
    """x(s) or x(s, a) for `encoded` states, over only the weights that the action has."""
    if v.features.takes_action:
        x = jax.vmap(v.for_action)(x, actions.astype(jnp.int32))
    return state_rows(x, valid)


def action_values(q: Linear, weights: jax.Array, x: FeatureVector) -> jax.Array:
    """q̂ of `encoded` states, as (actions, N)."""
    if isinstance(x, Sparse):
        return weights.ravel().at[_columns(q, x)].get(mode="clip").sum(1)
    if q.features.takes_action:
        return _product(x.values, weights).T
    return _product(weights, x.values.T)


def _columns(q: Linear, x: Sparse) -> jax.Array:
    columns = lax.optimization_barrier(jnp.moveaxis(x.indices.astype(jnp.uint32), 0, -1))
    if q.features.takes_action:
        return columns
    firsts = np.arange(q.shape[0], dtype=np.uint32) * q.features.size
    return columns[None] + firsts[:, None, None]


def _product(left: jax.Array, right: jax.Array) -> jax.Array:
    return jnp.matmul(left, right, precision="highest")


def _transposed(x: jax.Array) -> jax.Array:
    """In memory too: XLA's fast CPU product does not take a transposed left side."""
    return transposed_by(lambda transpose, x: lax.optimization_barrier(transpose(x)), x)
