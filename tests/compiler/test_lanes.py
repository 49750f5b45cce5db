"""A program in lanes gives each lane what the program gives alone."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from vfa_jax.compiler import native
from vfa_jax.compiler.dependence import reached
from vfa_jax.compiler.lanes import in_lanes

WIDTH = 3  # as wide as other axes, so that a mistaken axis is no error of shapes


def halving(x):
    return lax.while_loop(lambda s: s[0].max() > 0.1, lambda s: (s[0] / 2, s[1] + 1), (x, 0))


PROGRAMS = {
    "elementwise": lambda a, w, y, i: jnp.where(y[0] > 0, jnp.exp(w) * a, y[:, :1]) ** 2,
    "sums": lambda a, w, y, i: (w.sum(), w.sum(1), w.max(0), jnp.linalg.norm(w), w.argmax(1)),
    "moves": lambda a, w, y, i: (w.T.ravel(), w[::2, 1:], w[::-1], jnp.cumsum(w, 1), w[None]),
    "joins": lambda a, w, y, i: (jnp.stack([w, y], 1), jnp.hstack([y, w]), jnp.split(w, 3), [*w]),
    "reads": lambda a, w, y, i: (w[i[0]], w[i, 1], w[:, i], y[w[0].argmax()], w[w.argmin(0)]),
    "writes": lambda a, w, y, i: (
        *(w.at[i].add(a), y.at[i[0], i[1]].set(a), w.at[w[0].argmax()].max(y[0])),
        lax.dynamic_update_slice(y, w[:1], (i[0], 0)),
    ),
    "products": lambda a, w, y, i: (w @ y, y @ w[0], jnp.sort(w), jax.nn.softmax(w)),
    "branches": lambda a, w, y, i: (
        lax.cond(i[0] > 0, lambda: (w, y), lambda: (y, y)),
        lax.cond(a > 0, lambda: y + 1, lambda: y),
    ),
    "loops": lambda a, w, y, i: (
        halving(abs(w)),
        lax.fori_loop(0, i[0], lambda _, s: (s[1], s[0] * a, s[2] + 1), (y, y, y)),
        lax.scan(lambda s, x: (s * a + x[0], s + x[1]), y[0], (y, w), reverse=True),
    ),
    "derivatives": lambda a, w, y, i: jax.grad(lambda w: jax.nn.relu(w * y).sum() * a)(w),
}


@pytest.mark.parametrize("is_native", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_each_lane_is_the_program(name, is_native):
    random = np.random.default_rng(0)
    a, w = np.float32([-1, 0.5, 2]), np.float32(random.normal(size=(3, 3, WIDTH)))
    y, i = np.float32(random.normal(size=(3, 3))), np.int32([2, 0, 2])
    jaxpr = jax.make_jaxpr(PROGRAMS[name])(a[0], w[..., 0], y, i)
    flags = reached(jaxpr, [True, True, False, False])
    with native.setting(native._tracing_native, is_native):
        found = jax.jit(lambda *x: in_lanes(WIDTH, jaxpr, x, [None] * len(flags)))(a, w, y, i)
    for lane in range(WIDTH):
        alone = jax.tree.leaves(jax.jit(PROGRAMS[name])(a[lane], w[..., lane], y, i))
        for x, flag, right in zip(found, flags, alone, strict=True):
            np.testing.assert_allclose(x[..., lane] if flag else x, right, atol=1e-5, strict=True)


def test_what_is_only_carried_beside_a_number_does_not_depend_on_it():
    jaxpr = jax.make_jaxpr(lambda a, y: PROGRAMS["loops"](a, y, y, [2])[1])(0.5, np.ones((3, 3)))
    assert reached(jaxpr, [True, False]) == [True, True, False]
