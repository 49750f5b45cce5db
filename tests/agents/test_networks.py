"""Networks in sweeps: the shared rules, several environments, diagnostics and restoring a run."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toy_tasks
import xarray as xr
from flax import linen as nn

import vfa_jax as vfa
from vfa_jax.schema.validation import keys_of

MAZE = {"env": {"name": toy_tasks.Maze, "max_steps_in_episode": 6}, "record": "weights"}
SMALL = {"name": "dqn", "batch_size": 8, "buffer_size": 50, "learning_starts": 5, "epsilon": 0.3}
TINY = {"name": "mlp", "hidden": [8]}
GRADIENT_AGENTS = [
    *("monte_carlo", "td", "n_step_td", "replay_sgd", "monte_carlo_control", "sarsa"),
    *("n_step_sarsa", "expected_sarsa", "q_learning", "differential_sarsa"),
]


class LinearModule(nn.Module):
    actions: int

    @nn.compact
    def __call__(self, states):
        return nn.Dense(self.actions, use_bias=False)(toy_tasks.overlapping(states))


@pytest.mark.slow
@pytest.mark.parametrize("name", GRADIENT_AGENTS)
def test_a_linear_network_with_sgd_is_the_linear_agent(name, unoptimized):
    traced = {"trace_decay": 0.6} if "trace_decay" in keys_of(vfa.AGENTS[name]) else {}
    agent = {"name": name, "step_size": 0.05, "initial_weights": 0} | traced
    config = MAZE | {"agent": agent, "steps": 200, "points": 4}
    linear = vfa.sweep(config | {"features": toy_tasks.overlapping})  # the contract's program
    neural = vfa.sweep(config | {"network": LinearModule})
    kernel = neural.parameters.values.reshape(4, -1)
    np.testing.assert_allclose(kernel.T.squeeze(), linear.weights[0], atol=1e-5)


def test_the_convolution_is_a_convolution():
    network = vfa.MinAtarConv(hidden=(), filters=5).bind(
        vfa.make_task("Breakout-MinAtar").spec.space, 3, {}
    )
    parameters, image = (
        network.init(jax.random.key(0)),
        np.random.default_rng(0).normal(size=(10, 10, 4)),
    )
    first = parameters["Dense_0"] | {"kernel": parameters["Dense_0"]["kernel"].reshape(3, 3, 4, 5)}
    expected = nn.relu(nn.Conv(5, (3, 3), padding="VALID").apply({"params": first}, image)).ravel()
    np.testing.assert_allclose(
        network.with_last_hidden(parameters, image)[1],
        expected,
        atol=1e-2 if jax.default_backend() != "cpu" else 1e-5,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "agent",
    [
        {"name": "dqn", "n": 2, "learning_starts": 0, "target_update_every": 20, "batch_size": 16},
        {"name": "pqn", "environments": 2, "rollout": 4, "minibatches": 1},
    ],
    ids=["dqn", "pqn"],
)
def test_a_cut_episode_bootstraps_from_its_true_last_observation(agent, unoptimized):
    config = {
        "env": toy_tasks.tables([[1], [1]], [[0], [1]], limit=3),
        "steps": 4000,
        "record": "weights",
    }
    agent = agent | {"discount": 0.5, "optimizer": "sgd", "step_size": 0.1}
    results = vfa.sweep(
        config | {"agent": agent, "network": {"name": "mlp", "hidden": [], "bias": False}}
    )
    np.testing.assert_allclose(results.parameters[0], [1, 2], rtol=1e-3)


@pytest.mark.slow
def test_budgets_over_several_environments_are_exact(unoptimized):
    config = {"env": {"name": toy_tasks.Loop, "ends_at": 2}, "network": TINY, "points": 3}
    config |= {"agent": SMALL | {"environments": 4}}
    by_steps = vfa.sweep(config | {"steps": 9}).squeeze()  # episodes finish on steps 5 to 8
    np.testing.assert_array_equal(by_steps.episode_length, [np.nan, 2, 2])
    np.testing.assert_array_equal(by_steps.reward_rate, 1)
    task, agent = vfa.make_task(toy_tasks.Loop, ends_at=2), vfa.DQN(environments=4, buffer_size=64)
    result = vfa.train(agent, task, jax.random.key(0), episodes=6)
    assert result.agent_state.ring.added == 12  # the sixth finishes on step 14, in the fourth round


@pytest.mark.slow
@pytest.mark.parametrize("budget", [{"steps": 203}, {"episodes": 41}], ids=["steps", "episodes"])
def test_neither_points_nor_evaluation_nor_the_launch_changes_a_run(budget, ordinary_path, request):
    if "episodes" in budget:  # the other case shows that optimizing keeps the rounding alike
        request.getfixturevalue("unoptimized")
    agent = SMALL | {"environments": 3, "train_every": 2, "n": 2, "prioritized": True}
    config = MAZE | budget | {"agent": agent, "network": TINY, "seeds": 3, "points": 1}
    plain = vfa.sweep(config).parameters
    watched = config | {"points": 7, "record": ["weights", "greedy_return", "loss", "mean_q"]}
    sequential = vfa.sweep(watched)
    np.testing.assert_array_equal(sequential.parameters, plain)
    assert np.isfinite(sequential[["loss", "mean_q", "greedy_return"]].to_dataarray()).all()
    ordinary_path()
    both = (x.drop_vars("through_vmap", errors="ignore") for x in (vfa.sweep(watched), sequential))
    xr.testing.assert_allclose(*both, atol=1e-3)


@pytest.mark.slow
def test_a_deep_agents_numbers_share_one_compilation(compilations, unoptimized):
    config = MAZE | {"agent": SMALL, "network": TINY, "steps": 100}
    vfa.sweep(config)
    compilations.clear()
    values = {"step_size": [0.1, 0.01], "discount": [0.5, 0.9], "epsilon": [0, 1]}
    values |= {
        "target_update_every": [1, 7],
        "learning_starts": [0, 9],
        "optimizer": {"name": ["adam"], "b1": [0.5, 0.8]},
    }
    results = vfa.sweep(config | {"sweep": {"agent": values}})
    assert not compilations
    assert len(np.unique(results.parameters.values.reshape(64, -1), axis=0)) == 64


@pytest.mark.slow
def test_dqn_learns_the_optimal_values():
    config = {"env": "chain_walk", "steps": 20_000, "record": ["weights", "mean_q"]}
    agent = {
        "name": "dqn",
        "loss": "squared",
        "epsilon": 1,
        "step_size": {"start": 0.003, "steps": 20_000},
    }
    results = vfa.sweep(config | {"agent": agent, "network": TINY})
    exact = vfa.analyze(config | {"agent": "sarsa"}).optimal_action_values
    np.testing.assert_allclose(
        jax.vmap(vfa.restore(results).values)(jnp.arange(4)).T, exact, atol=0.1
    )
    assert results.mean_q[0, -1].item() == pytest.approx(exact.mean().item(), abs=0.1)


@pytest.mark.slow
def test_any_stored_run_is_restored(tmp_path, unoptimized):
    agents = {
        "tiles": {
            "name": "sarsa",
            "features": "tile_coding",
            "sweep": {"features.tilings": [2, 4]},
        },
        "own features": {"name": "td"},
        "stream": {"name": "stream_q"},
    }
    config = {
        "env": "inverted_pendulum",
        "agents": agents,
        "steps": 300,
        "seeds": 2,
        "record": "weights",
    }
    results, s = vfa.sweep(config, out=tmp_path), jnp.array([0.1, -0.2])
    task = vfa.make_task("inverted_pendulum")
    for label, agent in {
        "tiles": vfa.Sarsa(features=vfa.TileCoding(tilings=2)),
        "stream": vfa.StreamQ(),
    }.items():
        learned, bound = (
            vfa.restore(tmp_path, agent=label, tilings=2, seed=1),
            agent.bind(task.spec),
        )
        expected = bound.action_values(
            vfa.train(agent, task, jax.random.key(1), steps=300).weights, s
        )
        np.testing.assert_allclose(learned.values(s), expected, atol=1e-3)
        assert learned.policy(s) == learned.policy(s, jax.random.key(0)) == expected.argmax()
    prediction = vfa.restore(results, agent="own features", tilings=4, seed=0)
    assert prediction.values(s) == pytest.approx(task.spec.features(s).dot(prediction.weights))
    with pytest.raises(vfa.ConfigError, match="seed: choose one"):
        vfa.restore(results, agent="tiles", tilings=2)


def test_a_users_module_is_passed_in_and_never_imported(unoptimized):
    config = {
        "env": "random_walk",
        "network": "test_networks:LinearModule",
        "agent": "sarsa",
        "steps": 50,
    }
    results = vfa.sweep(config | {"record": ["parameters"]})
    with pytest.raises(vfa.ConfigError, match="results never import code"):
        vfa.restore(results)
    expected = toy_tasks.OVERLAPPING[2] @ results.parameters.values.reshape(4, 2)
    np.testing.assert_allclose(
        vfa.restore(results, {"network": LinearModule}).values(2), expected, atol=1e-3
    )
