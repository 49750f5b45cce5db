"""Scatters, sorts and small solves mean in a native routine what they mean to JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax import lax

from vfa_jax.compiler import native

pytestmark = [
    pytest.mark.skipif(jax.default_backend() != "cpu", reason="native routines are for CPUs"),
    pytest.mark.usefixtures("unoptimized"),
]
RANDOM = np.random.default_rng(0)


def natively(function, *arguments):
    def whole(*arguments):
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, *arguments))
        step = lambda state: (state[0], function(*state[0]))  # noqa: E731
        return native.region(step, (arguments, blank), "required")[1]

    return native.compile_native(whole, *arguments)(*arguments)


def test_scatters():
    def scatters(x, i):
        inside_loop = jax.lax.fori_loop(0, 3, lambda k, x: x.at[k, i[k]].multiply(2), x)
        return [
            inside_loop,
            x.at[i[0]].set(-1),
            x.at[:, i].add(jnp.arange(4.0)),
            x.at[i, i[::-1]].max(9, mode="clip"),
            x.at[1:3, i].min(0),
            x.at[i].subtract(x[0]),
            jax.vmap(lambda row, k: row.at[k].set(50))(x, i),
            jax.lax.cond(i[0] > 0, lambda: (x > 3).at[i].set(False), lambda: x > 0),
        ]

    arguments = np.arange(20, dtype=np.float32).reshape(4, 5), np.int32([1, -1, 1, 7])
    found = natively(scatters, *arguments)
    np.testing.assert_array_equal(found, scatters(*map(jnp.asarray, arguments)))


@pytest.mark.parametrize("count", [1, 3, 32, 33, 100])
def test_sorts(count):
    def sorts(x, whole):
        return [
            *(jnp.sort(x[0]), jnp.argsort(x, 1), jnp.argsort(x, 0, descending=True)),
            *lax.sort((whole[0], x[1], x[0]), num_keys=2),
            *lax.top_k(jnp.nan_to_num(x) + 0, min(count, 5)),
            *(jnp.argsort(whole[1] > 0), jnp.cumsum(whole[0])),
            jax.random.permutation(jax.random.key(whole[0, 0]), count),
        ]

    special = [-0.0, 0.0, np.inf, -np.inf, np.nan, -np.nan, -2.5, 1e-30, 1.0, 7.0]
    arguments = np.float32(RANDOM.choice(special, (2, count))), RANDOM.integers(-3, 3, (2, count))
    arguments = jax.tree.map(jnp.asarray, arguments)
    jax.tree.map(
        np.testing.assert_array_equal, natively(sorts, *arguments), jax.jit(sorts)(*arguments)
    )


@pytest.mark.parametrize("size", [1, 5])
def test_solves(size):
    a, b = np.float32(RANDOM.normal(size=(2, size, size))), np.float32(RANDOM.normal(size=size))
    a[1, 0, 0] *= size == 1  # which needs a pivot
    square = a[0] @ a[0].T + np.eye(size, dtype=np.float32)

    def solves(a, b, square):
        linalg = jnp.linalg
        solved = linalg.solve(a[1], b), linalg.inv(a), linalg.det(a), linalg.cholesky(square)
        return *solved, jax.grad(lambda b: linalg.solve(a[0], b).sum())(b)

    expected = np.linalg.solve(a[1], b), np.linalg.inv(a), np.linalg.det(a)
    expected += np.linalg.cholesky(square), np.linalg.inv(a[0]).sum(0)
    for found, right in zip(natively(solves, a, b, square), expected, strict=True):
        np.testing.assert_allclose(found, right, atol=1e-4 * abs(right).max())


def test_triangular_solves_of_every_kind():
    a, b = np.float32(RANDOM.uniform(1, 2, (2, 3, 3)))
    kinds = list(np.ndindex(2, 2, 2, 2))
    names = "left_side", "lower", "transpose_a", "unit_diagonal"

    def solves(a, b):
        options = [dict(zip(names, map(bool, kind), strict=True)) for kind in kinds]
        return [lax.linalg.triangular_solve(a, b, **each) for each in options]

    for found, (left, lower, transposed, unit) in zip(natively(solves, a, b), kinds, strict=True):
        options = {"trans": int(transposed == left), "lower": lower, "unit_diagonal": unit}
        right = scipy.linalg.solve_triangular(a, b if left else b.T, **options)
        np.testing.assert_allclose(found, right if left else right.T, atol=1e-5)


def test_a_matrix_that_is_not_positive_definite_has_no_cholesky_factor():
    assert np.isnan(natively(jnp.linalg.cholesky, np.float32([[1, 2], [2, 1]]))[1]).all()
