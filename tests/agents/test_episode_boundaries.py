"""Terminations, time limits and what must not leak across them. Values are worked out by hand."""

import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct
from toy_tasks import END, LINEAR_AGENTS, Exploding, Loop, LoopParams, tables

import vfa_jax as vfa
from vfa_jax.schema.validation import keys_of

DISCOUNTED = [name for name, cls in LINEAR_AGENTS.items() if "discount" in keys_of(cls)]
TRACED = [
    name for name in DISCOUNTED if {"trace_decay", "step_size"} <= {*keys_of(vfa.AGENTS[name])}
]
EPISODIC = [
    name for name, cls in LINEAR_AGENTS.items() if cls.stores_episodes and not cls.stores_run
]


@struct.dataclass
class PathParams(LoopParams):
    moves: np.ndarray = struct.field(default_factory=lambda: np.zeros(4, np.int32))
    rewards: np.ndarray = struct.field(default_factory=lambda: np.zeros(4, np.float32))


class Path(Loop):
    """`Tables` of four states and one action, as parameters, so that tests share a program."""

    states, default_params = 4, PathParams()

    def step_env(self, key, state, action, params):
        after, reward = (jnp.asarray(x)[state.number] for x in (params.moves, params.rewards))
        state = state.replace(time=state.time + 1, number=jnp.maximum(after, 0))
        return state.number, state, reward, (after == END) | (state.time == params.ends_at), {}


def path(moves, rewards, limit=5, **params):
    padded = {"moves": [*moves, 0, 0, 0][:4], "rewards": [*rewards, 0, 0, 0][:4]}
    return {"name": Path, "params": padded | {"max_steps_in_episode": limit} | params}


def weights(env, name, features="table", **settings):
    budget = {key: settings.pop(key) for key in ("steps", "episodes") if key in settings}
    own = {key: value for key, value in settings.items() if key in keys_of(vfa.AGENTS[name])}
    config = {"env": env, "features": features, "agent": {"name": name, **own}, "points": 1}
    return vfa.sweep(config | budget | {"record": "weights"}).weights.values.squeeze()


@pytest.mark.slow
@pytest.mark.parametrize("name", DISCOUNTED)
def test_a_time_limit_is_no_termination_unless_both_happen(name, unoptimized):
    def value(**params):
        env = path([0], [1], limit=5, **params)
        return weights(env, name, step_size=0.02, discount=0.9, trace_decay=0.5, steps=20_000)[0]

    assert value() == pytest.approx(10, rel=1e-3)
    assert value(ends_at=5) < 4.1  # the largest return is 1 + 0.9 + ... + 0.9⁴ = 4.095


@pytest.mark.slow
@pytest.mark.parametrize("name", DISCOUNTED)
def test_a_cut_episode_bootstraps_from_the_state_before_the_reset(name, unoptimized):
    env = path([1, 1], [0, 1], limit=3)
    learned = weights(env, name, step_size=0.1, discount=0.5, trace_decay=0.5, steps=3000)
    np.testing.assert_allclose(learned[:2], [1, 2], rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [*(name for name in TRACED if name != "gtd2"), "n_step_td", "n_step_sarsa"]
)
def test_the_update_after_a_cut_moves_only_the_start_state(name, unoptimized):
    corridor = path([1, 2, 3, 3], [1] * 4, limit=3)
    # Gradient-TD's correction moves the next state too, unless its second weights stay at 0.
    settings = {"step_size": 0.5, "trace_decay": 0.9, "n": 2, "secondary_step_size": 0}
    before, after = (weights(corridor, name, **settings, steps=steps) for steps in (3, 4))
    np.testing.assert_array_equal(after[1:], before[1:])
    assert before[:3].all()


@pytest.mark.parametrize("name", ["td", "true_online_td", "lambda_return", "sarsa", "q_learning"])
def test_two_steps_to_a_reward(name, unoptimized):
    env = path([1, END], [0, 1])
    learned = weights(env, name, step_size=0.5, discount=0.8, trace_decay=0.5, steps=2)
    np.testing.assert_allclose(learned, [0.2, 0.5, 0, 0], rtol=1e-6)


def test_sarsa_credits_an_earlier_different_action(unoptimized):
    env = tables([[1, 1], [END, END]], [[0, 0], [1, 1]])
    first = [[0, -9], [-9, 0]]
    learned = weights(
        env, "sarsa", step_size=0.5, discount=0.8, trace_decay=0.5, epsilon=0, episodes=1,
        initial_weights=first,
    )  # fmt: skip
    np.testing.assert_allclose(learned, [[0.2, -9], [-9, 0.5]], rtol=1e-6)


@pytest.mark.parametrize("name", ["n_step_td", "n_step_sarsa", "monte_carlo"])
def test_a_window_stops_at_a_cut(name, unoptimized):
    env = tables([[1], [2], [2]], [[1], [1], [100]], limit=2)
    learned = weights(env, name, n=3, discount=0.5, step_size=1, initial_weights=[0, 0, 8], steps=3)
    np.testing.assert_allclose(learned, [3.5, 5, 8])


@pytest.mark.parametrize(("second_value", "credit"), [(-1.0, 0.0), (0.0, 0.5)])
def test_watkins_cuts_the_trace_on_exploring_but_not_on_a_tie(second_value, credit, unoptimized):
    agent = {"name": "q_learning", "step_size": 0.5, "discount": 1, "trace_decay": 1, "epsilon": 1}
    results = vfa.sweep(
        {
            "env": tables([[1, 1], [END, END]], [[0, 0], [0, 1]]),
            "agent": agent | {"initial_weights": [[0, 0], [0, second_value]]},
            "episodes": 1,
            "seeds": 16,
            "record": "weights",
        }
    )
    paid = results.weights.values[results.episode_return.values[:, 0] == 1]
    assert len(paid)
    np.testing.assert_allclose(paid[:, :, 0].sum(1), credit)


@pytest.mark.slow
@pytest.mark.parametrize("name", LINEAR_AGENTS)
def test_an_infinite_terminal_observation_is_ignored(name, unoptimized):
    env = {"name": Exploding, "params": {"ends_at": 1}}
    settings = {"step_size": 0.5, "trace_decay": 0.5, "steps": 200}
    settings |= {"secondary_step_size": 0} if name == "differential_sarsa" else {}
    assert weights(env, name, "identity", initial_weights=3, **settings) == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("name", EPISODIC)
def test_an_episode_far_longer_than_the_first_buffer(name):
    length, alpha, gamma = 70_000, 1e-5, 0.9999
    env = {"name": Loop, "params": {"ends_at": length}}
    learned = weights(env, name, step_size=alpha, discount=gamma, trace_decay=1, episodes=1)
    returns = (1 - gamma ** np.arange(length, 0, -1)) / (1 - gamma)
    exact = alpha * (1 - alpha) ** np.arange(length)[::-1] @ returns
    assert learned == pytest.approx(exact, rel=1e-3)


def test_the_follow_on_trace(unoptimized):
    """With γ = 0.5 and ratios 2, 0, 3 it is 1, 2, 1, 2.5."""
    behavior = [[0.5, 0.5], [0.5, 0.5], [1 / 3, 2 / 3], [1, 0]]
    policies = {"behavior_policy": behavior, "target_policy": [[1, 0], [0, 1], [1, 0], [1, 0]]}
    results = vfa.sweep(
        {
            "env": tables([[1, 1], [2, 2], [3, 3], [3, 3]], [[1, 0]] * 4, limit=4),
            "agent": {"name": "emphatic_td", "discount": 0.5} | policies,
            "steps": 5,
            "seeds": 64,
            "record": "follow_on",
        }
    )
    always_left = results.follow_on.values[results.episode_return.sel(step=4) == 4]
    assert len(always_left)
    np.testing.assert_allclose(always_left, [[1, 2, 1, 2.5, 1]] * len(always_left), rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dqn", "qrc", "pqn", "stream_q"])
def test_an_infinite_terminal_observation_does_not_reach_a_network(name):
    config = {"env": {"name": Exploding, "ends_at": 3}, "agent": name, "steps": 1100, "points": 1}
    results = vfa.sweep(config | {"network": {"name": "mlp", "hidden": [4]}, "record": "loss"})
    assert np.isfinite(results.loss.item())
