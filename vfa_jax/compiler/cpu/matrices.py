"""Any `dot_general` as products of two matrices, for rules that rewrite it."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import JaxprEqn


class Side:
    """One side of a product: `width` vectors of `terms` entries each."""

    def __init__(self, array: jax.Array, summed: Sequence[int]) -> None:
        self._array, self._summed = array, summed
        self.size, self.terms = array.size, math.prod(array.shape[axis] for axis in summed)
        self.width = self.size // self.terms
        leads = math.prod(array.shape[: min(summed, default=0)]) == 1
        self.lies_by_term = leads and (self.width > 1 or self.terms == 1)

    @property
    def by_term(self) -> jax.Array:
        """As (terms, width)."""
        moved = jnp.moveaxis(self._array, self._summed, range(len(self._summed)))
        return moved.reshape(self.terms, self.width)

    @property
    def by_row(self) -> jax.Array:
        """As (width, terms)."""
        moved = jnp.moveaxis(self._array, self._summed, range(-len(self._summed), 0))
        return moved.reshape(self.width, self.terms)

    def times(self, vector: jax.Array) -> jax.Array:
        """The product with a vector, for which nothing is transposed."""
        return vector @ self.by_term if self.lies_by_term else self.by_row @ vector


def product_by(multiply: Callable[[Side, Side], jax.Array], equation: JaxprEqn) -> Any:
    """What a rule gives for a product, if `multiply` gives it as (left's width, right's)."""
    inputs: list[Any] = [x.aval for x in equation.invars]
    if equation.primitive.name != "dot_general" or not all(x.size for x in inputs):
        return None
    (summed, batch), dtype = equation.params["dimension_numbers"], equation.outvars[0].aval.dtype  # type: ignore[attr-defined]

    def one(pair: Sequence[jax.Array]) -> jax.Array:
        left, right = (
            Side(x.astype(dtype), [axis - sum(b < axis for b in own) for axis in axes])
            for x, axes, own in zip(pair, summed, batch, strict=True)
        )
        is_gradient = left.lies_by_term and right.lies_by_term  # which is transposed next
        found = multiply(right, left).T if is_gradient else multiply(left, right)
        return found.astype(dtype)  # a sum widens small integers

    def product(*pair: jax.Array) -> jax.Array:
        if not batch[0]:
            return one(pair)
        moved = [jnp.moveaxis(x, own, range(len(own))) for x, own in zip(pair, batch, strict=True)]
        return lax.map(one, [x.reshape(-1, *x.shape[len(batch[0]) :]) for x in moved])

    return product


def transposing_least(
    matmul: Callable[..., jax.Array], transposed: Callable[..., jax.Array], left: Side, right: Side
) -> jax.Array:
    """AB or (BᵀAᵀ)ᵀ. Transposing an entry costs as much as thirty multiplications."""

    def cost(first: Side, second: Side) -> int:
        return first.size * first.lies_by_term + second.size * (not second.lies_by_term)

    def product(first: Side, second: Side) -> jax.Array:
        rows = transposed(first.by_term) if first.lies_by_term else first.by_row
        return matmul(rows, second.by_term if second.lies_by_term else transposed(second.by_row))

    if cost(right, left) + left.width * right.width < cost(left, right):
        return transposed(product(right, left))
    return product(left, right)


def transposed_by(apart: Callable[..., jax.Array], x: jax.Array) -> jax.Array:
    """It is done `apart`: XLA has no fast code for one that has joined other work."""
    return apart(lambda x: x.T[None], x)[0]  # with a reshape, it takes one pass and not two
