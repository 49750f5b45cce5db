"""The linear system Aw = b behind every least-squares method, summed block by block.

Squaring the features squares their condition number, which float32 cannot afford, so the sums and
the solve are in float64.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from vfa_jax.fields import Number
from vfa_jax.precision import Wide, in_float64

BLOCK = 488
"""Rows in one matrix product. With a power of two, a transposed block thrashes the cache."""


class Rows(NamedTuple):
    """A block of feature vectors over the flat weights: dense (N, d), or (N, k) at `columns`."""

    values: jax.Array
    columns: jax.Array | None = None

    def dense(self, size: int) -> jax.Array:
        """The block as (N, d)."""
        if self.columns is None:
            return self.values
        rows = jnp.arange(len(self.values))[:, None]
        return (
            jnp.zeros((len(rows), size), self.values.dtype).at[rows, self.columns].add(self.values)
        )

    def times(self, scale: jax.Array) -> "Rows":
        """Each row scaled. A scale of 0 gives 0, even if the row is not finite."""
        return self._replace(values=jnp.where(scale[:, None] == 0, 0, scale[:, None] * self.values))

    def minus(self, other: "Rows") -> "Rows":
        """Row by row."""
        if self.columns is None or other.columns is None:
            return Rows(self.values - other.values)
        return Rows(
            jnp.hstack([self.values, -other.values]), jnp.hstack([self.columns, other.columns])
        )

    def dot(self, weights: jax.Array) -> jax.Array:
        """Xw, as (N,)."""
        return (self.values * weights[None if self.columns is None else self.columns]).sum(1)

    def add_products(self, total: jax.Array, other: jax.Array) -> jax.Array:
        """total + XᵀY, for Y of shape (N, m)."""
        if self.columns is None:
            # XLA's fast CPU kernel does not take a transposed left side.
            transposed = jax.lax.optimization_barrier(self.values.T)
            return total + jnp.matmul(transposed, other, precision="highest")

        def add_column(
            total: jax.Array, column: tuple[jax.Array, jax.Array]
        ) -> tuple[jax.Array, None]:
            return total.at[column[0]].add(column[1][:, None] * other), None

        return jax.lax.scan(add_column, total, (self.columns.T, self.values.T))[0]


class NormalEquations(NamedTuple):
    """A = Σ z(x − γx′)ᵀ, kept transposed; b = Σ zR; and each feature's Σ x², as its scale."""

    transposed: Wide
    right: Wide
    squares: Wide

    @classmethod
    def zeros(cls, size: int) -> "NormalEquations":
        return cls(Wide.zeros(size, size), Wide.zeros(size), Wide.zeros(size))

    def plus(
        self, traces: jax.Array, x: Rows, onward: Rows | None, rewards: jax.Array
    ) -> "NormalEquations":
        """With one more block: z as (N, d), x, γx′ if there is one, and R. A row of 0s is none."""
        return _plus(self, traces, x, onward, rewards)

    def solve(self, ridge: Number = 0.0) -> jax.Array:
        """w with (A + ridge·I)w = b. Where that leaves a choice, small weights: 0 if unvisited."""
        return _solve(self, self.right, jnp.asarray(ridge, float)).joined()

    def inverse(self, ridge: Number = 0.0) -> Wide:
        """The matrix that takes any b to its `solve`."""
        identity = jnp.eye(len(self.right.high))
        return _solve(self, Wide(identity, 0 * identity), jnp.asarray(ridge, float))


@in_float64
def _plus(
    sums: NormalEquations, traces: jax.Array, x: Rows, onward: Rows | None, rewards: jax.Array
) -> NormalEquations:
    transposed, right, squares = (part.joined() for part in sums)
    differences = x if onward is None else x.minus(onward)
    if x.columns is None:
        squares += jnp.ones_like(rewards) @ x.values**2  # faster than a sum down columns
    else:
        squares = squares.at[x.columns].add(x.values**2)
    return NormalEquations(
        Wide.split(differences.add_products(transposed, traces)),
        Wide.split(right + jnp.matmul(rewards, traces, precision="highest")),
        Wide.split(squares),
    )


@in_float64
def _solve(sums: NormalEquations, right: Wide, ridge: jax.Array) -> Wide:
    squares = sums.squares.joined()
    scale = jax.lax.rsqrt(jnp.where(squares > 0, squares, 1))
    # Relative to each feature's own size, so that it is lost in no sum however long. It is just
    # above the rounding of the sums, and of float32 features that depend on each other.
    floor = 1e-13 if squares.dtype == jnp.float64 else 1e-6
    diagonal = ridge * scale**2 + jnp.where(squares > 0, floor, 1)
    matrix = sums.transposed.joined().T * jnp.outer(scale, scale) + jnp.diag(diagonal)
    scale = jnp.expand_dims(scale, range(1, right.high.ndim))
    return Wide.split(scale * jnp.linalg.solve(matrix, scale * right.joined()))


@in_float64
def add_targets(right: Wide, x: Rows, targets: jax.Array) -> Wide:
    """b + Xᵀy."""
    return Wide.split(x.add_products(right.joined()[:, None], targets[:, None])[:, 0])


@in_float64
def apply_inverse(inverse: Wide, right: Wide) -> jax.Array:
    """The solution for this b."""
    return jnp.matmul(inverse.joined(), right.joined(), precision="highest")
