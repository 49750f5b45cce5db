"""The derivative of max q̂, where XLA computes the values twice and rounds them differently."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from toy_tasks import Maze

import vfa_jax as vfa
from vfa_jax.updates.targets import best_value

HASTY = {"xla_backend_optimization_level": 0}  # only some of its loops then round a·b + c once


def test_equal_values_share_the_slope():
    values = jnp.array([[1.0, 3, 3], [2, 0, 1]])
    assert best_value(values).tolist() == [3, 2]
    assert jax.grad(lambda q: best_value(q).sum())(values).tolist() == [[0, 0.5, 0.5], [1, 0, 0]]


def test_qrcs_gradient_for_values_that_are_outer_products():
    random = np.random.default_rng(0)
    shapes = (2, 3), 3, (3, 2), (32, 2), 32, (32, 2)
    w, b, heads, x, rewards, onward = (np.float32(random.normal(size=size)) for size in shapes)
    actions, discounts = random.integers(0, 3, 32), np.float32(random.uniform(size=32))

    def loss(b, w, heads, batch):
        return vfa.qrc_loss(b, heads, lambda b, s: (s[0] * w[0] + s[1] * w[1] + b, s), batch)[0]

    batch = vfa.Batch(x, actions, rewards, discounts, onward)
    found = jax.jit(jax.grad(loss), compiler_options=HASTY)(b, w, heads, batch)
    following, expected_errors = onward @ w + b, (heads[actions] * x).sum(1)
    errors = rewards + discounts * following.max(1) - (x @ w + b)[np.arange(32), actions]
    corrections = (discounts * expected_errors) @ np.eye(3)[following.argmax(1)]
    np.testing.assert_allclose(found, (corrections - errors @ np.eye(3)[actions]) / 32, atol=1e-6)


@pytest.mark.slow
def test_a_native_run_of_qrc_does_not_depend_on_the_callers_options():
    options = {"dueling": True, "epsilon": 1.0, "learning_starts": 3, "buffer_size": 64}
    agent = vfa.QRC(network=vfa.MLP(hidden=(16,)), optimizer=vfa.optimizer("sgd"), **options)
    task, key = vfa.make_task(Maze), jax.random.key(0)

    def weights(key):
        return ravel_pytree(vfa.train(agent, task, key, steps=100, points=1).weights)[0]

    lowered = jax.jit(weights).lower(key)
    usual = lowered.compile({"xla_backend_optimization_level": 3})(key)
    np.testing.assert_allclose(lowered.compile(HASTY)(key), usual, atol=1e-5, equal_nan=False)
