"""The dataset that a sweep gives."""

import copy
import json

import jax.numpy as jnp
import numpy as np
import pytest
import toy_tasks
import xarray as xr

import vfa_jax as vfa
from vfa_jax.reporting.ranking import rank

WALK = {"env": "random_walk", "agent": {"name": "td"}, "steps": 1000, "points": 4, "seeds": 2}
pytestmark = pytest.mark.usefixtures("unoptimized")


@pytest.mark.slow
def test_dimensions_coordinates_and_variables():
    sweep = {"agent.step_size": {"log": [0.001, 0.1], "num": 3}, "env.params.states": [5, 7]}
    sweep["agent.trace_decay"] = {"linear": [0, 0.9], "num": 4}
    config = WALK | {"sweep": sweep, "steps": 10, "seeds": [7, 3], "record": ["weights"]}
    untouched = copy.deepcopy(config)
    results = vfa.sweep(config)
    assert results.rmsve.dims == ("step_size", "states", "trace_decay", "seed", "step")
    assert results.step_size.values.tolist() == [0.001, 0.01, 0.1]
    assert results.trace_decay.values.tolist() == [0, 0.3, 0.6, 0.9]
    assert results.step.values.tolist() == [2, 5, 7, 10]
    assert results.seed.values.tolist() == [7, 3]
    assert results.diverged.dtype == bool
    assert results.weights.sel(states=5).isnull().sum("feature").max() == 2
    assert config == untouched
    xr.testing.assert_identical(vfa.sweep(config), results)


def test_each_setting_lands_in_its_own_cell():
    alphas, rewards = np.linspace(0.01, 1, 130), [1.0, -2.0]
    results = vfa.sweep(
        {
            "env": {"name": toy_tasks.Loop, "ends_at": 1},
            "agent": "td",
            "episodes": 2,
            "record": "weights",
            "sweep": {
                "agent": {"step_size": alphas, "initial_weights": [0, 3]},
                "env.reward": rewards,
            },
        }
    )
    alpha, first, reward = np.meshgrid(alphas, [0, 3], rewards, indexing="ij")
    expected = reward + (1 - alpha) ** 2 * (first - reward)
    np.testing.assert_allclose(results.weights.squeeze(), expected, atol=1e-6)


@pytest.mark.slow
def test_budgets_are_exact_and_an_interval_without_an_episode_is_nan():
    env = {"name": toy_tasks.Loop, "params": {"ends_at": 5, "reward": 2}}
    by_steps = vfa.sweep({"env": env, "agent": "td", "steps": 12, "points": 4}).squeeze()
    np.testing.assert_array_equal(by_steps.episode_return, [np.nan, 10, np.nan, 10])
    np.testing.assert_array_equal(by_steps.reward_rate, 2)
    by_episodes = vfa.sweep({"env": env, "agent": "td", "episodes": 3}).squeeze()
    assert by_episodes.episode.values.tolist() == [1, 2, 3]
    np.testing.assert_array_equal(by_episodes.episode_length, 5)


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["td", "sarsa", "monte_carlo"])
def test_an_episode_budget_gives_up_on_an_endless_or_diverged_run(agent):
    results = vfa.sweep(
        {
            "env": toy_tasks.Loop,
            "agent": agent,
            "episodes": 2,
            "stall_after": 20_000,
            "sweep": {"env.ends_at": [3, 2**31 - 1], "agent.step_size": [0.1, 1e20]},
        }
    ).squeeze()
    learns_meanwhile = agent != "monte_carlo"
    assert results.diverged.values.tolist() == [[False, True], [False, learns_meanwhile]]
    assert results.stalled.values.tolist() == [[False, False], [True, not learns_meanwhile]]
    assert results.episode_length.mean("episode").values.tolist() == [[3, np.inf], [np.inf] * 2]


def test_a_diverged_run_is_marked_spares_its_neighbours_and_is_infinitely_bad_from_then_on():
    config = WALK | {"agent": {"name": "td", "trace_decay": 0.9}, "steps": 4000, "points": 400}
    results = vfa.sweep(config | {"sweep": {"agent.step_size": [0.1, 3]}})
    wild = results.sel(step_size=3)
    assert wild.diverged.all()
    for name, worst in ("rmsve", np.inf), ("reward_rate", -np.inf):
        gone = (wild[name] == worst).values
        assert not gone[:, 0].any()
        assert gone[:, -1].all()
        assert (np.diff(gone.astype(int)) >= 0).all()
    assert wild.rmsve.notnull().all()
    tame = vfa.sweep(config | {"sweep": {"agent.step_size": [0.1, 0.2]}})
    xr.testing.assert_equal(results.sel(step_size=0.1), tame.sel(step_size=0.1))


@pytest.mark.slow
def test_names_can_be_swept_and_keys_go_to_those_that_have_them():
    sweep = {
        "agent.name": ["td", "n_step_td"],
        "agent.n": [1, 4],
        "features.name": ["table", "fourier"],
    }
    results = vfa.sweep(WALK | {"features": {"order": 2}, "sweep": sweep})
    assert results.rmsve.dims == ("agent", "n", "features", "seed", "step")
    errors = results.rmsve
    np.testing.assert_array_equal(errors.sel(agent="td", n=1), errors.sel(agent="td", n=4))
    np.testing.assert_allclose(
        errors.sel(agent="td", n=1), errors.sel(agent="n_step_td", n=1), rtol=1e-5
    )
    table = rank(results)[0].table
    assert len(table) == 6
    assert set(table.n[table.agent == "td"]) == {"any"}
    defaults = json.loads(results.attrs["varying_defaults"])
    steps = {d["where"]["features.name"]: d["values"]["agent.step_size"] for d in defaults}
    assert steps == pytest.approx({"table": 0.1, "fourier": 0.1 / 3})


@pytest.mark.slow
def test_labelled_agents_each_have_their_own_sweep():
    config = WALK | {
        "agent": {"discount": 0.9},
        "agents": {
            "TD(λ) [fast]": {"name": "td", "sweep": {"agent.trace_decay": [0.8, 0.4]}},
            "one step": {"name": "td"},
            "MC": {"name": "monte_carlo", "step_size": 0.01},
        },
        "sweep": {"agent.step_size": [0.1, 0.2]},
    }
    results = vfa.sweep(config)
    assert results.agent.values.tolist() == ["TD(λ) [fast]", "one step", "MC"]
    assert results.step_size.values.tolist() == [0.01, 0.1, 0.2]
    assert results.trace_decay.values.tolist() == [0, 0.4, 0.8]
    assert results.ran.all("seed").sum(["step_size", "trace_decay"]).values.tolist() == [4, 2, 3]
    assert (results.rmsve.notnull().all("step") == results.ran).all()
    alone = vfa.sweep(WALK | {"agent": {"name": "td", "discount": 0.9, "step_size": 0.2}})
    among = results.rmsve.sel(agent="one step", step_size=0.2, trace_decay=0)
    np.testing.assert_allclose(among, alone.rmsve, rtol=1e-5)
    assert len(rank(results)[0].table) == 7
    xr.testing.assert_equal(vfa.sweep(json.loads(results.attrs["config"])), results)


def test_a_clash_of_names_gets_longer_ones():
    agent = {"name": "sarsa", "epsilon": {"steps": 10}, "step_size": {"episodes": 5}}
    sweep = {
        "agent.epsilon.start": [0.5, 1],
        "agent.step_size.start": [0.1],
        "agent.epsilon.end": [0],
    }
    results = vfa.sweep(WALK | {"agent": agent, "sweep": sweep})
    assert results.diverged.dims == ("epsilon_start", "step_size_start", "end", "seed")
    assert not results.reward_rate[0].equals(results.reward_rate[1])


@pytest.mark.slow
def test_the_stored_config_has_every_default_and_runs_again():
    config = {"env": "mountaincar-v0", "features": "tile_coding", "agent": "Sarsa", "steps": 300}
    results = vfa.sweep(config)
    resolved = json.loads(results.attrs["config"])
    assert resolved["env"]["params"]["max_steps_in_episode"] == 200
    assert resolved["features"]["high"] == pytest.approx([0.6, 0.07])
    expected = {"name": "sarsa", "step_size": 0.0125, "discount": 0.99, "trace": "accumulating"}
    assert resolved["agent"].items() >= expected.items()
    xr.testing.assert_identical(vfa.sweep(resolved), results)


class Averaging(vfa.Agent):
    """A user's own agent, which shares nothing with the built-in ones."""

    rate: float = 0.1

    def init(self, key, task):
        return {"mean": jnp.zeros(())}

    def start(self, state, observation, tick):
        return state, 0

    def step(self, state, outcome, tick):
        return {"mean": state["mean"] + self.rate * (outcome.reward - state["mean"])}, 0

    def weights(self, state):
        return state


def test_a_users_agent_and_environment_by_import_path():
    config = {"env": "toy_tasks:Loop", "agent": "test_sweeps:Averaging", "steps": 2}
    results = vfa.sweep(config | {"record": "weights", "sweep": {"agent.rate": [0.5, 1]}})
    assert results.parameters.values.ravel().tolist() == [0.75, 1]


def test_a_subclass_is_not_assumed_to_work_side_by_side():
    class Mine(vfa.TD):
        pass

    assert vfa.TD.side_by_side
    assert not Mine.side_by_side
