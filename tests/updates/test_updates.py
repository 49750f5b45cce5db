"""The pure updates, as users call them in their own code."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from hypothesis import given
from hypothesis import strategies as st

import vfa_jax as vfa
from vfa_jax.updates.deep_q import error_losses
from vfa_jax.values.deferred import DeferredTrace, DeferredWeights

LINEAR = vfa.Linear(vfa.Identity())
fractions = st.floats(0, 1, allow_subnormal=False)


@given(st.integers(0, 1000), fractions, fractions, st.booleans())
def test_the_summed_forward_and_backward_views_are_equal(seed, gamma, lam, terminates):
    random = np.random.default_rng(seed)
    x, rewards, w = (jnp.asarray(random.normal(size=shape)) for shape in [(7, 3), 6, 3])
    discounts = jnp.full(6, gamma).at[-1].multiply(1 - terminates)
    returns = vfa.lambda_returns(rewards, discounts, x[1:] @ w, lam)
    forward = backward = trace = jnp.zeros(3)
    for t in range(6):
        now = LINEAR.input(x[t])
        forward += vfa.semi_gradient_step(LINEAR, w, now, returns[t], 0.1) - w
        target = vfa.one_step_target(rewards[t], discounts[t], (x[t + 1] * w).sum())
        after, trace = vfa.td_lambda_step(LINEAR, w, trace, now, target, 0.1, decay=gamma * lam)
        backward += after - w
    np.testing.assert_allclose(forward, backward, atol=1e-5)


def test_table_features_give_the_tabular_rule():
    q = vfa.Linear(vfa.Table(high=3), actions=2)
    table = np.arange(8.0).reshape(2, 4)
    after = vfa.semi_gradient_step(q, jnp.array(table), q.input(2, 1), 10.0, 0.25)
    table[1, 2] += 0.25 * (10 - table[1, 2])
    np.testing.assert_array_equal(after, table)


def test_returns():
    rewards, discounts = jnp.array([1.0, 2, 4]), jnp.full(3, 0.5)
    assert vfa.monte_carlo_returns(rewards, discounts, 8.0).tolist() == [4, 6, 8]
    assert vfa.monte_carlo_returns(rewards, discounts.at[2].set(0), jnp.inf).tolist() == [3, 4, 4]
    assert vfa.lambda_returns(rewards, discounts, jnp.full(3, 2.0), 0).tolist() == [2, 3, 5]


def test_returns_take_lists_and_one_discount():
    assert vfa.monte_carlo_returns([1, 2, 4], 0.5, 8).tolist() == [4, 6, 8]
    assert vfa.lambda_returns([1, 2, 4], [0.5, 0.5, 0], [2, 2, 2], 0).tolist() == [2, 3, 4]
    with pytest.raises(vfa.ConfigError, match="discounts: has 2 entries, but there are 3"):
        vfa.monte_carlo_returns([1, 2, 4], [0.5, 0.5])


def test_no_gradient_flows_through_the_target_of_the_loss():
    x, following = LINEAR.input(jnp.array([1.0, 0])), LINEAR.input(jnp.array([0.0, 1]))

    def loss(w):
        return vfa.value_loss(LINEAR, w, x, vfa.one_step_target(1, 0.5, LINEAR.value(w, following)))

    assert jax.grad(loss)(jnp.array([0.0, 2])).tolist() == [-2, 0]


def test_true_online_equals_the_online_lambda_return_at_every_step_and_dutch_alone_does_not():
    random, alpha, gamma, lam = np.random.default_rng(0), 0.6, 0.9, 0.8
    x, rewards = random.uniform(size=(9, 3)), random.normal(size=8)
    w = dutch = z = dutch_z = jnp.zeros(3)
    values, old_value = [], 0.0
    for t in range(8):
        now = LINEAR.input(x[t])
        values.append(x[t + 1] @ np.asarray(w))
        target = rewards[t] + gamma * values[-1]
        w, z = vfa.true_online_step(
            LINEAR, w, z, now, target, alpha, decay=gamma * lam, old_value=old_value
        )
        old_value = values[-1]
        dutch_z = vfa.dutch_trace(dutch_z, gamma * lam, now, alpha)
        dutch += (rewards[t] + (gamma * x[t + 1] - x[t]) @ np.asarray(dutch)) * dutch_z
        returns = vfa.lambda_returns(rewards[: t + 1], np.full(t + 1, gamma), np.array(values), lam)
        brute = np.zeros(3)
        for features, goal in zip(x, np.asarray(returns), strict=False):
            brute += alpha * (goal - features @ brute) * features
        np.testing.assert_allclose(w, brute, atol=1e-5)
    assert not np.allclose(dutch, brute, atol=0.01)


def test_a_flax_network_meets_the_same_rules():
    class Network:
        module = nn.Dense(1, use_bias=False)

        def value(self, weights, x):
            return self.module.apply(weights, x)[0]

        def gradient(self, weights, x):
            return vfa.Full(jax.grad(self.value)(weights, x))

        def step(self, weights, step_size, *terms):
            for scale, vector in terms:
                weights = vector.add_to(weights, step_size * scale)
            return weights

    x, w, z = jnp.array([1.0, 2]), jnp.array([0.5, -1]), jnp.array([1.0, 1])
    tree, trace = ({"params": {"kernel": vector[:, None]}} for vector in (w, z))
    neural = vfa.td_lambda_step(Network(), tree, trace, x, 3.0, 0.1, decay=0.5)
    linear = vfa.td_lambda_step(LINEAR, w, z, LINEAR.input(x), 3.0, 0.1, decay=0.5)
    chex.assert_trees_all_equal_shapes_and_dtypes(neural, (tree, trace))
    chex.assert_trees_all_equal_shapes_and_dtypes(linear, (w, z))
    np.testing.assert_allclose(np.squeeze(jax.tree.leaves(neural)), linear, rtol=1e-6)


@pytest.mark.parametrize("update", [vfa.accumulating_trace, vfa.replacing_trace])
@pytest.mark.parametrize("decay", [0.3, 1.0])
def test_deferred_traces_equal_dense_ones(update, decay):
    v, random = vfa.Linear(vfa.Table(high=39)), np.random.default_rng(0)
    steps = random.integers(0, 40, (500, 3)), random.normal(size=500)  # with repeated indices

    def step(state, inputs):
        (w, z, store), x, target = state, vfa.Sparse(inputs[0]), inputs[1]
        rest = {"step_size": 0.001, "decay": decay, "update_trace": update}
        store = store.with_room()
        store, _ = vfa.td_lambda_step(v, store, DeferredTrace(store), x, target, **rest)
        w, z = vfa.td_lambda_step(v, w, z, x, target, **rest)
        return (w, z, store), (w, store.dense())

    zeros = jnp.zeros(40)
    _, (dense, deferred) = jax.lax.scan(step, (zeros, zeros, DeferredWeights.of(zeros, ())), steps)
    np.testing.assert_allclose(deferred, dense, atol=1e-5 * np.abs(dense).max())


@pytest.mark.slow
@pytest.mark.parametrize("epsilon", [0, 0.3, 1])
@pytest.mark.parametrize(
    "q", [[0, 0, 0, 0], [1, 3, 3], [5], [0, np.nan, 1], [2, *range(10), 9], [np.inf, np.inf, 0]]
)
def test_actions_are_drawn_with_the_stated_probabilities(q, epsilon):
    q, uniforms = jnp.array(q, float), (jnp.arange(24_000) + 0.5) / 24_000
    actions = jax.vmap(lambda u: vfa.epsilon_greedy(q, epsilon, u))(uniforms)
    probabilities = vfa.epsilon_greedy_probabilities(q, epsilon)
    chex.assert_type(actions, jnp.int32)
    chex.assert_equal_shape([probabilities, q])
    np.testing.assert_allclose(
        np.bincount(actions, minlength=len(q)) / 24_000, probabilities, atol=1e-4
    )
    if not np.isnan(q).any():
        greedy = np.asarray(q == q.max())
        expected = epsilon / len(q) + (1 - epsilon) * greedy / greedy.sum()
        np.testing.assert_allclose(probabilities, expected, rtol=1e-6)
    assert vfa.epsilon_greedy(q, epsilon, jnp.float32(1 - 2**-24)) < len(q)


def test_schedules():
    def at(schedule, step, episode=0):
        return float(schedule(jnp.int32(step), jnp.int32(episode)))

    line = vfa.LinearSchedule(start=1, end=0.1, steps=2**30)
    assert [at(line, t) for t in (0, 2**29, 2**31 - 1)] == pytest.approx([1, 0.55, 0.1])
    assert at(vfa.ExponentialSchedule(start=1, end=0.01, episodes=10), 99, 5) == pytest.approx(0.1)
    assert at(vfa.InverseSchedule(start=0.5, steps=10, power=0.5), 30) == pytest.approx(0.25)


def test_a_replacing_trace_is_scaled_by_the_ratio_everywhere():
    trace = vfa.replacing_trace(jnp.array([4.0, 8, 2]), 0.5, vfa.Sparse(jnp.array([1])), ratio=3)
    assert trace.tolist() == [6, 3, 3]


def test_hubers_loss_is_a_parabola_that_goes_on_straight():
    assert error_losses(jnp.array([-3, -1, 0.5, 2]), "huber").tolist() == [2.5, 0.5, 0.125, 1.5]
