"""The pure functions on what users bring: each input gives the right numbers or the cause."""

import warnings

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import vfa_jax as vfa

RANDOM, ROWS, KEY = np.random.default_rng(0), 1100, jax.random.key(0)
STATES, ACTIONS = RANDOM.integers(0, 4, ROWS + 1), RANDOM.integers(0, 2, ROWS)
ENDED, CUT = RANDOM.uniform(size=(2, ROWS)) < 0.05
DATA = vfa.Experience(STATES[:-1], RANDOM.normal(size=ROWS), STATES[1:], ENDED, CUT, ACTIONS)
DISCOUNTS = RANDOM.uniform(size=ROWS) * (RANDOM.uniform(size=ROWS) < 0.9)
MATRIX = RANDOM.normal(size=(4, 3))
TABLE = vfa.Table(high=3)
DENSE = vfa.from_function(lambda state: jnp.asarray(MATRIX)[state]).replace(length=3)
FEATURES = pytest.mark.parametrize(
    ("features", "matrix"), [(TABLE, np.eye(4)), (DENSE, MATRIX)], ids=["sparse", "dense"]
)
V, Q = vfa.Linear(TABLE), vfa.Linear(TABLE, actions=2)
# State 0 pays 1 and leads to state 1, which pays 2 and ends.
TWO = vfa.Experience([0, 1], [1, 2], [1, 0], [False, True], actions=[0, 1])


def uniform(state):
    return [0.5, 0.5]


def slow_lstd(matrix, trace_decays, ratios):
    a, b, z, decay = 0, 0, 0, 0
    for t in range(ROWS):
        x, onward = matrix[STATES[t]], matrix[STATES[t + 1]] * DISCOUNTS[t] * ~ENDED[t]
        z = ratios[t] * (decay * z + x)
        a, b = a + np.outer(z, x - onward), b + z * DATA.rewards[t]
        decay = 0 if ENDED[t] or CUT[t] else DISCOUNTS[t] * trace_decays[t]
    return np.linalg.solve(a, b)


@FEATURES
def test_lstd_and_lsmc_with_a_discount_for_each_row(features, matrix):
    v, (decays, ratios), ones = vfa.Linear(features), RANDOM.uniform(size=(2, ROWS)), np.ones(ROWS)
    found = jax.jit(vfa.lstd)(v, DATA._replace(ratios=2 * ratios), DISCOUNTS, decays)
    np.testing.assert_allclose(found, slow_lstd(matrix, decays, 2 * ratios), atol=1e-6)
    found = vfa.lsmc(v, DATA, list(DISCOUNTS))
    np.testing.assert_allclose(found, slow_lstd(matrix, ones, ones), atol=1e-6)


@pytest.mark.slow
@FEATURES
def test_control_with_a_discount_for_each_row(features, matrix):
    q, count = vfa.Linear(features, actions=2), 1050
    each = np.einsum("sd,ab->sabd", matrix, np.eye(2)).reshape(4, 2, -1)
    x, rewards = each[DATA.observations, ACTIONS][:count], DATA.rewards[:count]
    onward = (each[DATA.next_observations] * (DISCOUNTS * ~ENDED)[:, None, None])[:count]
    exact = np.linalg.solve(x.T @ (x - onward.mean(1)), x.T @ rewards)
    found = vfa.lstdq(q, DATA, uniform, DISCOUNTS, count=count)
    np.testing.assert_allclose(found.ravel(), exact, atol=1e-6)
    for _ in range(100):
        exact = np.linalg.lstsq(x, rewards + (onward @ exact).max(1))[0]
    for method in vfa.lspi, vfa.fitted_q:
        weights, stable, _ = method(q, DATA, DISCOUNTS, count=count)
        np.testing.assert_allclose(weights.ravel(), exact, atol=1e-5)
        assert stable


def test_the_slope_for_each_rows_discount():
    slopes = jax.grad(lambda discounts: vfa.lsmc(V, TWO, discounts)[0])(jnp.array([0.5, 0.9]))
    np.testing.assert_allclose(slopes, [2, 0], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("form", [list, tuple, np.float64, np.uint8, jnp.float16])
def test_arrays_of_any_kind(form):
    data = vfa.Experience(*(x and form(x) for x in TWO))
    weights = vfa.fitted_q(Q, data, form([1, 0]), iterations=1e2).weights
    chex.assert_type(weights, jnp.float32)
    np.testing.assert_allclose(weights, [[3, 0, 0, 0], [0, 2, 0, 0]], atol=1e-6)


def test_a_list_of_dicts_and_whole_targets_beyond_int32():
    observations = [{"a": 1, "b": [0, 0]}, {"a": 0, "b": [2, 0]}]
    weights = vfa.least_squares(vfa.Linear(vfa.Identity(length=3)), observations, [2**33, 4])
    np.testing.assert_allclose(weights, [2**33, 2, 0], rtol=1e-6)


def test_rows_past_the_count_may_be_padding():
    padded = vfa.Experience([0, 1, -1], [1, 2, np.nan], [1, 0, -1], [0, 1, 0], actions=[0, 1, -1])
    weights = vfa.lspi(Q, padded, [0.5, 0.5, np.nan], count=2).weights
    np.testing.assert_allclose(weights, [[2, 0, 0, 0], [0, 2, 0, 0]], atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("action", [-1, 2, 0.5])
def test_under_jit_an_action_that_does_not_exist_gives_nan(action):
    fitted = jax.jit(lambda actions: vfa.fitted_q(Q, TWO._replace(actions=actions), 0.5))
    weights, stable, _ = fitted(np.array([0, action]))
    assert np.isnan(weights).any()
    assert not stable


def test_under_jit_a_policy_without_probabilities_gives_nan():
    weights = jax.jit(lambda shares: vfa.lstdq(Q, TWO, lambda _: shares, 0.5))(jnp.ones(2))
    assert np.isnan(weights).any()


def test_a_trace_across_an_unmarked_cut_is_reported():
    data = TWO._replace(next_observations=[2, 0])
    with pytest.warns(UserWarning, match="row 0 is not the observation") as caught:
        vfa.lsmc(V, data, 0.5)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        vfa.lstd(V, data, 0.5)
        vfa.lsmc(V, data._replace(truncated=[True, False]), 0.5)


def test_features_draw_what_they_draw_in_the_callers_precision():
    def random_features(state):
        return jax.random.normal(jax.random.fold_in(KEY, state), (3,))

    x = np.float64(jax.vmap(random_features)(DATA.observations))
    v = vfa.Linear(vfa.from_function(random_features).replace(length=3))
    expected = np.linalg.lstsq(x, DATA.rewards)[0]
    np.testing.assert_allclose(vfa.lstd(v, DATA, 0.0), expected, atol=1e-6)
    found = vfa.least_squares(v, DATA.observations, DATA.rewards)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_edited_features_and_policies_are_noticed():
    settings = {}
    scaled = jax.jit(lambda state: settings["scale"] * jnp.ones(1))
    policy = jax.jit(lambda state: jnp.array([1 - 1 / settings["scale"], 1 / settings["scale"]]))
    v = vfa.Linear(vfa.from_function(scaled))
    for scale in 1, 2:
        settings["scale"] = scale
        found = [
            vfa.least_squares(v, [0], [1.0])[0],
            vfa.replay_sgd(v, KEY, [0], [1.0], updates=1e2, step_size=0.2)[0],
            vfa.lstdq(Q, TWO, policy, 0.5)[0, 0] - 1,
        ]
        np.testing.assert_allclose(found, [1 / scale] * 3, rtol=1e-5)


NETWORK = vfa.MLP(hidden=(4,)).bind(vfa.make_task("MountainCar-v0").spec.space, outputs=2)
NEURAL, OPTIMIZED = vfa.Neural(NETWORK, actions=2), vfa.Optimized(Q, vfa.optimizer("sgd"))


def test_replay_trains_a_network_or_through_an_optimizer():
    pair, options = (np.ones((1, 2)), [3.0], [1]), {"updates": 300, "step_size": 0.05}
    weights = vfa.replay_sgd(NEURAL, KEY, *pair, weights=NEURAL.init(KEY), **options)
    assert NEURAL.value(weights, NEURAL.input(jnp.ones(2), 1)) == pytest.approx(3, abs=1e-3)
    first = OPTIMIZED.init(jnp.zeros(Q.shape))
    weights = vfa.replay_sgd(OPTIMIZED, KEY, [2], [3.0], [1], weights=first, **options)
    assert weights.parameters[1, 2] == pytest.approx(3, abs=1e-3)


LINEAR_ONLY = {
    "least_squares": lambda v: vfa.least_squares(v, [0], [1], [0]),
    "lstd": lambda v: vfa.lstd(v, TWO, 0.5),
    "lsmc": lambda v: vfa.lsmc(v, TWO, 0.5),
    "lstdq": lambda v: vfa.lstdq(v, TWO, uniform, 0.5),
    "lspi": lambda v: vfa.lspi(v, TWO, 0.5),
    "fitted_q": lambda v: vfa.fitted_q(v, TWO, 0.5),
    "true_online_step": lambda v: vfa.true_online_step(v, 0, 0, 0, 1, 0.1, decay=0, old_value=0),
}


@pytest.mark.parametrize("name", LINEAR_ONLY)
def test_what_holds_only_for_linear_values_says_so(name):
    with pytest.raises(vfa.ConfigError, match=f"{name}: .*Linear.*not Neural; for a network, use"):
        LINEAR_ONLY[name](NEURAL)
    with pytest.raises(vfa.ConfigError, match=f"{name}: .*pass the Linear itself"):
        LINEAR_ONLY[name](OPTIMIZED)


def changed(**arrays):
    return lambda: vfa.lspi(Q, TWO._replace(**arrays), 0.5)


def replay(v, key=KEY, **options):
    return lambda: vfa.replay_sgd(v, key, [0], [1], **{"updates": 1, "step_size": 0.1} | options)


def gradient_td(v, **options):
    return lambda: vfa.gradient_td_step(v, *[0] * 6, eligibility=(1, 0), onward=[], **options)


def table(weights, state):
    return weights[state]


def loss(method="squared", **arrays):
    batch = vfa.Batch(*map(jnp.array, ([0, 1], [0, 1], [1.0, 2], [0.5, 0], [1, 0])))
    weights = jnp.zeros((2, 2))
    return lambda: vfa.dqn_loss(weights, weights, table, batch._replace(**arrays), loss=method)


UNEVEN = {"a": np.zeros(1), "b": np.zeros(2)}
REFUSED = {
    "discount: must be one number, or one for each of the 2": lambda: vfa.lspi(Q, TWO, [0.5] * 3),
    "trace_decay: must be one number, or one for": lambda: vfa.lstd(V, TWO, 0.5, np.ones((2, 1))),
    "discount: must be from 0 to 1, not 99": lambda: vfa.lstd(V, TWO, 99),
    "discount: row 1 is not a number from 0 to 1": lambda: vfa.lsmc(V, TWO, [1, np.nan]),
    "discount: must be real numbers": lambda: vfa.lstd(V, TWO, None),
    "ridge: must be one finite number": lambda: vfa.lstd(V, TWO, 0.5, ridge=-1),
    "count: must be a whole number": lambda: vfa.lspi(Q, TWO, 0.5, count=-1),
    "iterations: must be a whole number": lambda: vfa.lspi(Q, TWO, 0.5, iterations=2.5),
    "experience: must be a vfa.Experience": lambda: vfa.lspi(Q, TWO._asdict(), 0.5),
    "lspi: learns action values, but": lambda: vfa.lspi(V, TWO, 0.5),
    "lstd: learns state values": lambda: vfa.lstd(Q, TWO, 0.5),
    "least_squares: was given actions": lambda: vfa.least_squares(V, [0], [1], [0]),
    "actions: are needed": changed(actions=None),
    "actions: row 1 is not one of the 2": changed(actions=[1, 2]),
    "terminated: must have an entry": changed(terminated=None),
    "terminated: row 0 is neither": changed(terminated=[0.99, 0]),
    "ratios: row 1 is negative": changed(ratios=[1, -1]),
    "observations: must be numbers, with the same shape": changed(observations=[[0], [0, 1]]),
    "observations 1, observations 2": changed(observations=UNEVEN, next_observations=UNEVEN),
    "next_observations: have shapes": changed(next_observations=np.zeros((2, 2))),
    "observations: row 1 is outside the table": changed(observations=[3, 4]),
    "next_observations: row 0 is outside the table": changed(next_observations=[-1, 0]),
    "features: fail on observations of shape": lambda: vfa.least_squares(V, [[0, 1]], [1]),
    "features: take an action": replay(vfa.Linear(vfa.from_function(lambda s, a: s))),
    "give 3 features, but the value function has 1": replay(vfa.Linear(DENSE.replace(length=1))),
    "weights: must have shape": replay(V, weights=[0, 0]),
    "weights: give the first ones": replay(vfa.Neural(NETWORK)),
    "key: must be a JAX key": replay(V, key=0),
    "policy: must give the probability": lambda: vfa.lstdq(Q, TWO, lambda state: state, 0.5),
    "policy: row 0 leads to probabilities": lambda: vfa.lstdq(Q, TWO, lambda _: [1, 1], 0.5),
    "policy: must be a JAX function": lambda: vfa.lstdq(Q, TWO, np.eye(2), 0.5),
    "gradient_td_step: .*not Neural": gradient_td(vfa.Optimized(NEURAL, vfa.optimizer("sgd"))),
    "method: unknown method 'gtd'": gradient_td(V, method="gtd"),
    "replacing_trace: holds only": lambda: vfa.replacing_trace({}, 0.5, vfa.Full({})),
    "dutch_trace: holds only": lambda: vfa.dutch_trace({}, 0.5, NEURAL.input(0, 0), 0.1),
    "loss: unknown loss 'hubert'": loss("hubert"),
    "rewards: must be one number, or one for each": loss(rewards=jnp.ones((2, 1))),
    "actions: row 0 is not one of the 2": loss(actions=jnp.array([2, 1])),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_names_the_cause(message):
    with pytest.raises(vfa.ConfigError, match=message):
        REFUSED[message]()
