"""Learned values stay within 0.1% of float64's, and ordinary settings stay in float32."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from one_state import CONFIG, OneState

import vfa_jax as vfa
from vfa_jax.config.parsing import parse_config
from vfa_jax.sweeps.planning.batches import make_batches
from vfa_jax.sweeps.planning.plan import make_plan

SLOW = {"step_size": 0.01, "discount": 0.999}  # float32 stops at 996.9 of 1,000
LONG = CONFIG | {"steps": 1_500_000}
ONE_GROUP = {"name": "aggregation", "groups": 1}
CAR = {"env": "MountainCar-v0", "features": "tile_coding", "steps": 1e6}


def widened(config):
    return {batch.widened for batch in make_batches(make_plan(parse_config(config)))}


@pytest.mark.slow
def test_each_setting_gets_the_precision_that_it_needs():
    config = LONG | {"agent": SLOW | {"name": "td"}, "sweep": {"agent.step_size": [0.01, 0.5]}}
    results = vfa.sweep(config)
    assert results.in_float64.values.ravel().tolist() == [True, False]
    assert results.weights.dtype == np.float32
    assert results.weights.values.ravel() == pytest.approx([1000, 1000], rel=1e-3)
    narrow = vfa.sweep(config | {"precision": "float32"}).weights
    assert narrow[0] < 998
    assert narrow[1] == results.weights[1]


@pytest.mark.filterwarnings("error::UserWarning")
def test_float64_on_request(tmp_path):
    config = CONFIG | {"env": {"name": OneState, "params": {"pay": 0.1}}}
    results = vfa.sweep(config | {"precision": "float64"}, tmp_path)
    assert results.weights.item() == pytest.approx(0.2, rel=1e-14)
    assert not jax.enable_x64.value
    assert vfa.restore(tmp_path, {"env": OneState}).values(jnp.ones(1)) == pytest.approx(0.2)
    with pytest.raises(vfa.ConfigError, match=r"^precision"):
        vfa.sweep(config, tmp_path)


class Plain(vfa.Prediction):
    def learn(self, state, transition, tick):
        x = transition.choice.x.values
        target = transition.outcome.reward + transition.discount * transition.next_value
        return state.weights + self.alpha(tick) * (target - state.weights @ x) * x, None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "value"),
    [
        ({"agent": SLOW | {"name": Plain}}, 1000),
        ({"agent": SLOW | {"name": "n_step_td", "n": 1}, "features": ONE_GROUP}, 1000),
        ({"agent": {"name": "gtd2", "step_size": 0.1, "discount": 0.99}}, 100),
        ({"agent": {"name": "lstd", "discount": 0.999999}, "steps": 100}, 1e6),
        (
            {"agent": SLOW | {"name": "td", "step_size": 1}}
            | {"env": {"name": OneState, "params": {"seen": 0.1}}},
            10_000,
        ),
        (
            {"agent": SLOW | {"name": "sarsa", "trace_decay": 0.1, "epsilon": 1, "step_size": 0.02}}
            | {"features": ONE_GROUP | {"groups": 2000}},
            1000,
        ),
    ],
)
def test_no_agent_stops_short(changes, value):
    assert vfa.sweep(LONG | changes).weights.max() == pytest.approx(value, rel=1e-3)


def test_train_decides_for_each_run():
    task = vfa.make_task(OneState)

    def weight(step_size):
        agent = vfa.TD(features=vfa.Aggregation(groups=1), step_size=step_size, discount=0.999)
        return vfa.train(agent, task, jax.random.key(0), steps=1_500_000, points=1).weights[0]

    found = jax.jit(jax.vmap(weight))(jnp.array([0.01, 0.5]))
    assert found.dtype == np.float32
    assert found.tolist() == pytest.approx([1000, 1000], rel=1e-3)


def random_features(observation):
    return jax.random.normal(jax.random.key(0), (3,)) + observation.sum() / 20


@pytest.mark.slow
def test_wider_weights_change_neither_the_trajectory_nor_the_features():
    config = {"env": "CartPole-v1", "features": random_features, "steps": 20_000, "points": 4}
    config |= {"agent": {"name": "td", "step_size": 1e-4}, "record": ["weights"]}
    wide, narrow = vfa.sweep(config), vfa.sweep(config | {"precision": "float32"})
    assert wide.in_float64.all()
    assert wide.episode_length.equals(narrow.episode_length)
    np.testing.assert_allclose(wide.weights, narrow.weights, rtol=1e-3)
    learned, state = vfa.restore(wide, {"features": random_features}), jnp.ones(4)
    expected = wide.weights.values[0] @ random_features(state)
    assert jax.jit(learned.values)(state) == pytest.approx(float(expected), rel=1e-5)


@pytest.mark.parametrize(
    "config",
    [
        CAR | {"agent": "sarsa"},
        CAR | {"agent": {"name": "sarsa", "discount": 1, "step_size": 0.01}},
        CAR | {"agent": "q_learning", "features": "fourier"},
        CAR | {"agent": "sarsa", "features": None, "network": "mlp"},
        CAR | {"agent": {"name": "dqn", "step_size": 1e-5}, "features": None},
        {"env": "random_walk", "agent": {"name": "td", "step_size": 0.01}, "steps": 1e7},
        {"env": "random_walk", "agent": {"name": "td", "step_size": 1e-5}, "episodes": 10},
    ],
)
def test_ordinary_settings_stay_in_float32(config):
    assert widened(config) == {False}


def test_a_falling_step_size_and_an_average_reward_count():
    falling = {"name": "inverse", "start": 0.1, "steps": 100}
    assert widened(CAR | {"agent": {"name": "sarsa", "step_size": falling}}) == {True}
    average = {"name": "differential_sarsa", "secondary_step_size": 1e-5}
    assert widened({"env": "access_control", "agent": average, "steps": 1e6}) == {True}


def test_an_agent_that_insists_on_float32_is_told():
    class Narrow(Plain):
        def learn(self, state, transition, tick):
            return super().learn(state, transition, tick)[0].astype(jnp.float32), None

    with pytest.warns(UserWarning, match="does not work in float64"):
        assert widened(LONG | {"agent": SLOW | {"name": Narrow}}) == {False}


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(vfa.AGENTS) - {"dqn", "qrc", "pqn", "stream_q"}))
def test_every_agent_learns_the_same_in_float64(name, unoptimized):
    task, key = vfa.make_task("random_walk", states=5), jax.random.key(0)
    agent = vfa.AGENTS[name]()
    agent = agent.replace(epsilon=1.0) if hasattr(agent, "epsilon") else agent
    wide, narrow = (
        vfa.train(agent, task, key, steps=200, points=1, precision=precision).weights
        for precision in ("float64", "float32")
    )
    np.testing.assert_allclose(wide, narrow, atol=1e-4)
