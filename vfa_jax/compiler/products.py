"""Sums and matrix products, rewritten in the forms for which XLA has fast CPU kernels.

Differentiating a network gives products with a transposed left side, and sums down columns. On a
CPU both are several times slower than a plain product, and they are most of a small network's cost.
Dividing a whole array by one number is slow too.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import JaxprEqn

from vfa_jax.compiler.cpu.matrices import product_by, transposed_by, transposing_least
from vfa_jax.compiler.identity import is_identifying
from vfa_jax.compiler.native import is_native, is_one_run
from vfa_jax.compiler.rewriting import opaque, with_rules

_SMALL = 1024  # entries, below which a sum is left alone


def with_fast_products[T](compute: Callable[[], T]) -> T:
    """`compute()`, which gives the same up to rounding."""
    if jax.default_backend() != "cpu" or is_identifying():
        return compute()
    closed, shapes = jax.make_jaxpr(lambda: compute(), return_shape=True)()
    jaxpr = with_rules(closed, _for_library)
    return jax.tree.unflatten(jax.tree.structure(shapes), jax.core.eval_jaxpr(jaxpr, closed.consts))


def _for_library(equation: JaxprEqn) -> Callable[..., jax.Array] | None:
    inputs: list[Any] = [x.aval for x in equation.invars]
    if not inputs or any(getattr(x, "dtype", None) != jnp.float32 for x in inputs):
        return None
    name, params = equation.primitive.name, equation.params
    if name == "reduce_sum" and is_one_run():  # `vmap` would have to transpose it
        return _sum_as_product(params["axes"], inputs[0].shape)
    if name == "dot_general" and not is_native() and not params["dimension_numbers"][1][0]:
        transposed = functools.partial(transposed_by, opaque if is_one_run() else _between_barriers)
        return product_by(functools.partial(transposing_least, jnp.matmul, transposed), equation)
    if name == "div" and inputs[0].size >= _SMALL and not inputs[1].shape:
        return lambda x, by: x * (1 / by)  # as in Adam's corrections
    return None


def _sum_as_product(summed: Any, shape: tuple[int, ...]) -> Callable[..., jax.Array] | None:
    axes = _long(summed, shape)
    rest = [axis for axis in _long(range(len(shape)), shape) if axis not in axes]
    if math.prod(shape) < _SMALL or not axes or not rest:
        return None
    if not (max(axes) < min(rest) or min(axes) > max(rest)):
        return None
    return functools.partial(_sum, math.prod(shape[a] for a in axes), axes[0] < rest[0])


def _between_barriers(function: Callable[[jax.Array], jax.Array], x: jax.Array) -> jax.Array:
    return lax.optimization_barrier(function(lax.optimization_barrier(x)))


def _long(axes: Any, shape: tuple[int, ...]) -> list[int]:
    return sorted(axis for axis in axes if shape[axis] > 1)


def _sum(terms: int, down_columns: bool, x: jax.Array) -> jax.Array:
    ones = lax.optimization_barrier(jnp.ones(terms))
    return ones @ x.reshape(terms, -1) if down_columns else x.reshape(-1, terms) @ ones
