"""Least squares and replay, on arrays and as agents."""

import chex
import jax
import numpy as np
import pytest

import vfa_jax as vfa

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(1100, 3)), RANDOM.normal(size=1100)
ACTIONS = RANDOM.integers(0, 2, 1100)
IDENTITY = vfa.Identity(length=3)


def test_the_fit_of_states_and_of_states_and_actions():
    fit = vfa.least_squares(vfa.Linear(IDENTITY), X, Y, ridge=50)
    np.testing.assert_allclose(fit, np.linalg.solve(X.T @ X + 50 * np.eye(3), X.T @ Y), atol=1e-7)
    each = [np.linalg.lstsq(X[a == ACTIONS], Y[a == ACTIONS])[0] for a in range(2)]
    q = vfa.Linear(IDENTITY, actions=2)
    np.testing.assert_allclose(jax.jit(vfa.least_squares)(q, X, Y, ACTIONS), each, atol=1e-7)


@pytest.mark.slow
def test_the_fit_can_be_mapped_and_differentiated():
    def total(targets):
        return vfa.least_squares(vfa.Linear(IDENTITY), X, targets).sum()

    slopes = jax.vmap(jax.grad(total))(np.stack([Y, -Y]))
    np.testing.assert_allclose(slopes, [np.linalg.pinv(X).sum(0)] * 2, atol=1e-7)
    slopes = jax.grad(lambda y: vfa.least_squares(vfa.Linear(IDENTITY, 2), X, y, ACTIONS)[1].sum())
    np.testing.assert_allclose(slopes(Y), np.linalg.pinv(X * ACTIONS[:, None]).sum(0), atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("actions", [None, 2])
def test_replay_converges_to_the_fit(actions):
    v, pairs = vfa.Linear(IDENTITY, actions), (X[:50], Y[:50], ACTIONS[:50] if actions else None)
    alpha = vfa.InverseSchedule(start=0.05, steps=100)
    replayed = vfa.replay_sgd(v, jax.random.key(0), *pairs, updates=200_000, step_size=alpha)
    chex.assert_shape(replayed, v.shape)
    # The last α is 2.5e-5, and the noise about √α.
    np.testing.assert_allclose(replayed, vfa.least_squares(v, *pairs), atol=0.02)


def test_lsmc_is_the_fit_to_the_returns_and_lstd_has_its_closed_form():
    ended = np.append(RANDOM.uniform(size=1099) < 0.1, True)
    following, discounts = np.roll(X, -1, 0), np.where(ended, 0, 0.9)
    experience = vfa.Experience(X, Y, np.where(ended[:, None], np.nan, following), ended)
    v, returns = vfa.Linear(IDENTITY), vfa.monte_carlo_returns(Y, discounts)
    np.testing.assert_allclose(
        vfa.lsmc(v, experience, 0.9), np.linalg.lstsq(X, returns)[0], atol=1e-6
    )
    one_step = np.linalg.solve(X.T @ (X - discounts[:, None] * following), X.T @ Y)
    np.testing.assert_allclose(vfa.lstd(v, experience, 0.9), one_step, atol=1e-6)


def test_lstdq_lspi_and_fitted_q_on_arrays():
    """Staying in the second state pays 1, and the other action switches state."""
    states, actions = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
    data = vfa.Experience(states, [0, 0, 1, 0], states ^ actions, np.zeros(4), actions=actions)
    q, best = vfa.Linear(vfa.Table(high=1), actions=2), [[0.5, 2], [1, 0.5]]
    staying = vfa.lstdq(q, data, lambda state: jax.numpy.array([1.0, 0]), 0.5)
    np.testing.assert_allclose(staying, [[0, 2], [1, 0]], atol=1e-6)
    for method in vfa.lspi, vfa.fitted_q:
        weights, stable, iterations = method(q, data, 0.5)
        chex.assert_shape([weights, stable, iterations], [q.shape, (), ()])
        chex.assert_type([weights, stable, iterations], [np.float32, np.bool, np.int32])
        np.testing.assert_allclose(weights, best, atol=1e-4)
        assert stable
        assert not method(q, data, 0.5, iterations=1).stable


class TilesByAction(vfa.TileCoding):
    takes_action = True

    def __call__(self, observation, action):
        return super().__call__(observation * (action - 1.5))


@pytest.mark.slow
@pytest.mark.parametrize(
    "features",
    [
        vfa.TileCoding(low=-2.0, high=2.0, tilings=3, tiles=3),  # its tilings depend on each other
        TilesByAction(low=-2.0, high=2.0, tilings=3, tiles=3),
        vfa.Fourier(low=-2.0, high=2.0, order=3),
    ],
)
def test_action_values_from_several_blocks_of_some_actions_and_none_of_another(features):
    q, count, policy = vfa.Linear(features, actions=4), 1050, np.array([0.2, 0, 0.5, 0.3])
    actions, ended = np.where(X[:, 2] > 0.5, 0, 2 + (X[:, 2] < -1.5)), Y > 1
    data = vfa.Experience(X[:, 0], Y, np.where(ended, np.nan, X[:, 1]), ended, actions=actions)

    def row(s, a):
        return q.input(s, a).add_to(jax.numpy.zeros(q.shape), 1.0).ravel()

    rows = jax.jit(jax.vmap(jax.vmap(row, (None, 0)), (0, None)))
    x = np.float64(rows(X[:count, 0], np.arange(4)))[np.arange(count), actions[:count]]
    onward = np.float64(rows(X[:count, 1], np.arange(4))) * 0.9 * ~ended[:count, None, None]
    exact = np.linalg.lstsq(x.T @ (x - policy @ onward), x.T @ Y[:count], rcond=1e-11)[0]
    found = jax.jit(lambda n: vfa.lstdq(q, data, lambda _: policy, 0.9, count=n))(count)
    np.testing.assert_allclose(x @ found.ravel(), x @ exact, atol=1e-5)

    def fitted(discount):
        return vfa.fitted_q(q, data, discount, iterations=2, count=count).weights.ravel()

    found, slope = jax.jit(lambda: jax.jvp(fitted, (0.9,), (0.9,)))()
    first = np.linalg.lstsq(x, Y[:count])[0]
    later = x @ np.linalg.lstsq(x, (onward @ first).max(1))[0]
    np.testing.assert_allclose(x @ found, x @ first + later, atol=1e-5)
    np.testing.assert_allclose(x @ slope, later, atol=1e-5)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ((X, Y[:5], ACTIONS), "observations 1100, targets 5"),
        ((X, Y[:, None], ACTIONS), "targets: must have one number in each row"),
        ((X, np.where(np.arange(1100) == 7, np.nan, Y), ACTIONS), "targets: row 7 is NaN"),
        ((X, Y, ACTIONS + 1), "is not one of the 2 actions"),
        ((X, Y, None), "actions: are needed"),
        ((X[:0], Y[:0], ACTIONS[:0]), "at least one"),
        ((X[:, :2], Y, ACTIONS), "2 features, but the value function has 3"),
    ],
)
def test_bad_arrays(arrays, message):
    with pytest.raises(vfa.ConfigError, match=message):
        vfa.least_squares(vfa.Linear(IDENTITY, actions=2), *arrays)


@pytest.mark.slow
def test_duplicate_and_unvisited_features_over_ten_million_samples():
    env = {"name": "finite_mdp", "transitions": np.eye(3)[[[1], [0], [2]]], "rewards": [1, 0, 5]}
    env |= {
        "start": 0,
        "discount": 0.5,
        "features": [[0.1, 0.1, 0.3, 0], [0.7, 0.7, 0, 0], [0, 0, 0, 1]],
    }
    run = vfa.sweep({"env": env, "agent": "lstd", "steps": 1e7, "points": 1, "record": "weights"})
    np.testing.assert_allclose(
        np.array(env["features"]) @ run.weights.values[0], [4 / 3, 2 / 3, 0], rtol=1e-5
    )


@pytest.mark.slow
@pytest.mark.parametrize(("degree", "samples"), [(5, 10_000_000), (8, 100_000), (10, 100_000)])
def test_polynomials_stay_within_a_hundredth_of_a_float64_fit(degree, samples):
    states = np.random.default_rng(1).integers(0, 1000, samples)
    s = np.arange(1000) / 999
    targets, counts = np.sin(9 * s) + np.abs(s - 0.3), np.sqrt(np.bincount(states))
    powers = np.vander(s, degree + 1, increasing=True)
    exact = powers @ np.linalg.lstsq(counts[:, None] * powers, counts * targets)[0]
    v = vfa.Linear(vfa.Polynomial(degree=degree, low=0.0, high=999.0))
    weights = vfa.least_squares(v, states, targets[states])
    values = jax.vmap(lambda state: v.value(weights, v.input(state)))(np.arange(1000))
    np.testing.assert_allclose(values, exact, atol=0.01 * np.ptp(exact))


@pytest.mark.slow
def test_lstd_finds_boyans_weights_at_any_points(unoptimized):
    config = {"env": "boyan_chain", "agent": "lstd", "episodes": 20_000, "record": "weights"}
    config |= {"sweep": {"agent.trace_decay": [0, 0.4, 1]}}
    weights = vfa.sweep(config).weights
    # A return's standard deviation is about 3, so a weight's standard error is about 0.02.
    np.testing.assert_allclose(weights[:, 0], [[-24, -16, -8, 0]] * 3, atol=0.1)
    np.testing.assert_array_equal(vfa.sweep(config | {"points": 7}).weights, weights)


@pytest.mark.slow
@pytest.mark.parametrize(("states", "degree", "steps"), [(4, 2, 500), (20, 4, 20_000)])
def test_lspi_finds_the_optimal_policy_on_the_chains(states, degree, steps, unoptimized):
    env, features = (
        {"name": "chain_walk", "states": states},
        {"name": "polynomial", "degree": degree},
    )
    config = {"env": env, "features": features, "agent": "lspi", "steps": steps, "seeds": 9}
    results = vfa.sweep(config | {"points": 1, "record": "weights"})
    q = results.weights.values @ np.vander(np.linspace(0, 1, states), degree + 1, increasing=True).T
    optimal = vfa.analyze(config).optimal_action_values.argmax("action").values
    assert optimal.tolist() == ([1, 1, 0, 0] if states == 4 else [0] * 10 + [1] * 10)
    assert (q.argmax(1) == optimal).all(1).mean() > 0.5
    assert results.stable.mean() > 0.5


@pytest.mark.slow
def test_lspi_balances_the_pendulum():
    """Lagoudakis and Parr report about 2,850 steps, from 1,000 random episodes."""
    results = vfa.sweep("pendulum", overrides=["points=1"])
    assert results.episode_length.mean().item() == pytest.approx(2850, rel=0.05)


@pytest.mark.slow
def test_greedy_evaluation_leaves_the_training_run_alone():
    config = {"env": "random_walk", "agent": {"name": "q_learning", "epsilon": 1, "discount": 0.9}}
    config |= {"episodes": 300, "points": 3, "record": ["weights"]}
    tried = vfa.sweep(config | {"record": ["weights", "greedy_return", "greedy_length"]})
    np.testing.assert_array_equal(tried.weights, vfa.sweep(config).weights)
    assert (tried.greedy_return[0, -1], tried.greedy_length[0, -1]) == (1, 10)
