"""The linear system Aw = b behind every least-squares method, summed block by block.

Squaring the features squares their condition number, which float32 cannot afford, so the sums and
the solve are in float64.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular

from vfa_jax.schema.fields import Number
from vfa_jax.updates.feature_rows import Rows
from vfa_jax.values.precision import Wide, in_float64


class Factors(NamedTuple):
    """An LU factorization, and the order of its rows."""

    triangles: Wide
    order: jax.Array


class NormalEquations(NamedTuple):
    """A = Σ z(x − γx′)ᵀ, kept transposed; b = Σ zR; and each feature's Σ x², as its scale."""

    transposed: Wide
    right: Wide
    squares: Wide

    @classmethod
    def zeros(cls, size: int, unknowns: int | None = None) -> "NormalEquations":
        """So many equations, in as many unknowns unless they are part of a larger system."""
        return cls(Wide.zeros(unknowns or size, size), Wide.zeros(size), Wide.zeros(size))

    def plus(
        self,
        x: Rows,
        rewards: jax.Array,
        onward: Rows | None = None,
        traces: Rows | None = None,
        part: Any = 0,
    ) -> "NormalEquations":
        """With one more block of x, R, γx′ if there is one, and z if that is not x.

        Where these equations are one `part` of a system, x has only that part's columns.
        """
        return _plus(self, x, rewards, onward, traces, jnp.uint32(part))

    def joined(self) -> "NormalEquations":
        """One system from its parts, which are stacked along the first axis."""
        transposed = jax.tree.map(lambda x: x.swapaxes(0, 1).reshape(x.shape[1], -1), self[0])
        return NormalEquations(transposed, *jax.tree.map(jnp.ravel, self[1:]))

    def solve(self, ridge: Number = 0.0, factors: Factors | None = None) -> jax.Array:
        """w with (A + ridge·I)w = b. Where that leaves a choice, small weights: 0 if unvisited."""
        ridge = jnp.asarray(ridge, float)
        return _solve(self, ridge) if factors is None else _solve_again(self, ridge, factors)

    def factors(self, ridge: Number = 0.0) -> Factors:
        """What makes `solve` cheap for this A and any b."""
        return _factors(*lax.stop_gradient((self, jnp.asarray(ridge, float))))


@in_float64
def _plus(
    sums: NormalEquations,
    x: Rows,
    rewards: jax.Array,
    onward: Rows | None,
    traces: Rows | None,
    part: jax.Array,
) -> NormalEquations:
    transposed, right, squares = (part.joined() for part in sums)
    traces = x if traces is None else traces
    placed = x.placed(part, *transposed.shape)
    return NormalEquations(
        Wide.split(placed.add_products(transposed, onward, traces)),
        Wide.split(traces.add_to(right, rewards)),
        Wide.split(x.add_squares(squares)),
    )


@in_float64
def add_targets(right: Wide, x: Rows, targets: jax.Array) -> Wide:
    """b + Xᵀy."""
    return Wide.split(x.add_to(right.joined(), targets))


@in_float64
def _factors(sums: NormalEquations, ridge: jax.Array) -> Factors:
    triangles, _, order = lax.linalg.lu(_scaled(sums, ridge)[0])
    return Factors(Wide.split(triangles.T), order)  # transposed, as LAPACK has it in memory


@in_float64
def _solve(sums: NormalEquations, ridge: jax.Array) -> jax.Array:
    matrix, scale = _scaled(sums, ridge)
    return scale * jnp.linalg.solve(matrix, scale * sums.right.joined())


@jax.custom_jvp
@in_float64
def _solve_again(sums: NormalEquations, ridge: jax.Array, factors: Factors) -> jax.Array:
    both, scale = factors.triangles.joined().T, _scaled(sums, ridge)[1]
    right = (scale * sums.right.joined())[factors.order]
    halfway = solve_triangular(both, right, lower=True, unit_diagonal=True)
    return scale * solve_triangular(both, halfway)


@_solve_again.defjvp
def _solve_again_jvp(at: Any, along: Any) -> tuple[jax.Array, jax.Array]:
    # Derivatives are float32, and factors made for float64 would magnify their rounding.
    return _solve_again(*at), jax.jvp(_solve, at[:2], along[:2])[1]


def _scaled(sums: NormalEquations, ridge: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A + ridge·I for features of length 1, and the factors that give them that length."""
    squares = sums.squares.joined()
    scale = lax.rsqrt(jnp.where(squares > 0, squares, 1))
    # Relative to each feature's own size, so that it is lost in no sum however long. It is just
    # above the rounding of the sums, and of float32 features that depend on each other.
    floor = 1e-13 if squares.dtype == jnp.float64 else 1e-6
    diagonal = ridge * scale**2 + jnp.where(squares > 0, floor, 1)
    return (sums.transposed.joined() * jnp.outer(scale, scale) + jnp.diag(diagonal)).T, scale
