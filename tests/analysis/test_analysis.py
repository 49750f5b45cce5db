"""Exact answers against closed forms and published values, and sampled runs against them."""

import numpy as np
import pytest

import vfa_jax as vfa
from vfa_jax.schema.validation import keys_of
from vfa_jax.values.features import FEATURES

PREDICTION = [name for name, cls in vfa.AGENTS.items() if issubclass(cls, vfa.Prediction)]


def random_mdp(seed):
    random = np.random.default_rng(seed)
    behavior = random.dirichlet([8, 8], 6)
    return {
        "transitions": random.dirichlet(np.ones(6), (6, 2)),
        "rewards": random.normal(size=(6, 2, 6)),
        "terminal": [5],
        "start": [0.7, 0.3, 0, 0, 0, 0],
        "features": np.linalg.qr(random.normal(size=(6, 2)))[0],
        "discount": 0.8,
        "behavior_policy": behavior,
        "target_policy": 0.7 * behavior + 0.3 * random.dirichlet([1, 1], 6),
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", PREDICTION)
def test_long_run_weights_lie_at_the_fixed_point(name):
    keys = keys_of(vfa.AGENTS[name])
    settings = {"trace_decay": 0.5, "n": 3, "replays": 1, "step_size": 0.03}
    decay = ["agent.step_size={name: inverse, start: 0.03, steps: 2000}"] * ("step_size" in keys)
    for seed in range(2):
        config = {
            "env": {"name": "finite_mdp", "params": random_mdp(seed)},
            "agent": {"name": name} | {k: v for k, v in settings.items() if k in keys},
            "steps": 100_000,
            "points": 1,
            "seeds": 16,
            "record": "weights",
            "sweep": {"env.max_steps_in_episode": [2, 2**31 - 1]},
        }
        exact, weights = vfa.analyze(config), vfa.sweep(config, overrides=decay).weights
        assert set(exact.verdict.values) <= {"stable", "solved directly"}
        error = weights.std("seed", ddof=1) / 4
        assert (error < 0.02).all()
        assert (abs(weights.mean("seed", skipna=False) - exact.fixed_point) < 5 * error).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["td", "gtd2", "tdrc"])
def test_mean_runs_follow_the_expected_path(name, unoptimized):
    """Every state of Baird's star is as likely at every step, so the mean run is close to it."""
    config = {"env": "baird", "agent": {"name": name, "step_size": 1e-4}, "steps": 20_000}
    exact = vfa.analyze(config).expected_weights[-1]
    weights = vfa.sweep(config | {"seeds": 64, "record": "weights"}).weights
    assert abs(exact - vfa.make_task("baird").spec.initial_weights).max() > 1
    assert (abs(weights.mean("seed") - exact) < 5 * weights.std("seed") / 8).all()


@pytest.mark.slow
def test_bairds_star(unoptimized):
    exact = vfa.analyze("baird")
    td, tdc = exact.sel(agent="td"), exact.sel(agent="tdc")
    assert [td.initial_rmsve, td.initial_rmspbe] == pytest.approx([5.318, 8.221], abs=1e-3)
    assert td.verdict == "unstable at every step size"
    np.testing.assert_allclose(td.expected_weights[-1, 5:], [114.434, 6.850, 335.001], atol=1e-3)
    assert tdc.verdict == "stable"
    np.testing.assert_allclose(tdc.expected_weights[-1, 5:], [2.135, 6.628, -2.338], atol=1e-3)
    emphatic = vfa.analyze({"env": "baird", "agent": {"name": "emphatic_td", "step_size": 0.03}})
    np.testing.assert_allclose(emphatic.expected_weights[-1, 5:], [1.692, 6.769, -3.385], atol=1e-3)
    runs = vfa.sweep("baird", overrides=["steps=1e5", "seeds=4"])
    assert runs.diverged.all("seed").values.tolist() == [True, False, False]


def test_the_1000_state_walk_with_ten_groups():
    exact = vfa.analyze(
        {"env": {"name": "random_walk", "jump": 100}, "features": "aggregation", "agent": "td"}
    )
    assert [exact.fixed_point_rmsve, exact.best_fit_rmsve] == pytest.approx(
        [0.1167, 0.0544], abs=1e-4
    )
    assert exact.fixed_point_rmspbe < 1e-12


def test_w_to_2w():
    """With equal time in both states, A = (5 − 6γ) / 2, and the largest step size is 2 / A."""
    env, sweep = {"name": "two_state", "end_probability": 0}, {"agent.discount": [0.5, 0.9]}
    exact = vfa.analyze(
        {"env": env, "agent": "td", "sweep": sweep | {"agent.step_size": [1.9, 2.1]}}
    )
    np.testing.assert_allclose(exact.eigenvalues[:, 0, 0], [1, -0.2])
    np.testing.assert_allclose(exact.largest_step_size[:, 0], [2, 0])
    assert exact.verdict[0].values.tolist() == ["stable", "unstable at this step size"]


def test_a_schedule_is_judged_beside_the_secondary_step_size_that_it_ends_with():
    """h moves by β / 4 of its error in each of four states, so it diverges for β = 20."""
    schedule = {"start": 1, "end": 0.01, "steps": 10}
    config = {"env": "chain_walk", "agent": {"name": "tdc", "step_size": schedule}}
    exact = vfa.analyze(config | {"sweep": {"agent.secondary_step_size": [1, 20]}})
    assert exact.verdict.values.tolist() == ["stable", "unstable at this step size"]
    assert np.isfinite(exact.expected_rmsve[:, -1]).values.tolist() == [True, False]


def test_the_first_transition_of_w_to_2w_alone(unoptimized):
    env = {"name": "two_state", "max_steps_in_episode": 1}
    agent = {"name": "td", "step_size": 0.1, "discount": 1, "behavior_policy": [0, 1]}
    config = {"env": env, "agent": agent, "steps": 2, "record": "weights"}
    np.testing.assert_allclose(vfa.analyze(config).expected_weights[:, 0], [11, 12.1])
    assert vfa.sweep(config).weights.item() == pytest.approx(12.1)


def test_a_path_under_a_schedule():
    env = {"name": "finite_mdp", "transitions": [[[1]]], "rewards": [1], "discount": 0}
    agent = {"name": "td", "step_size": {"name": "inverse", "start": 0.5, "steps": 2}}
    path = vfa.analyze({"env": env, "agent": agent, "steps": 1000, "points": 4}).expected_weights
    np.testing.assert_allclose(path[:, 0], 1 - 1 / (1 + path.step))  # α = 1 / (t + 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "features",
    ["table", {"name": "fourier", "order": 3}, {"name": "tile_coding", "tiles": 2}],
    ids=str,
)
def test_errors_in_the_loop_match_their_definitions(features, unoptimized):
    config = {"env": "random_walk", "features": features, "steps": 300, "record": "weights"}
    config |= {"agent": {"name": "td", "target_policy": [0.4, 0.6], "discount": 0.9}}
    x = vfa.Problem.of(build(features), vfa.make_task("random_walk")).matrix.toarray()
    p = 0.4 * np.eye(19, k=-1) + 0.6 * np.eye(19, k=1)
    r, mu = (
        np.array([-0.4, *[0] * 17, 0.6]),
        np.minimum(np.arange(1, 20), np.arange(19, 0, -1)) / 100,
    )
    for sweep in {}, {"agent.trace_decay": [0, 0.5]}:
        run = vfa.sweep(config | {"sweep": sweep}).squeeze("seed").isel(step=-1)
        run = run.isel(trace_decay=1) if sweep else run
        values = x @ run.weights.values
        gradient = x.T @ (mu * (r + 0.9 * p @ values - values))
        projected = gradient @ np.linalg.pinv(x.T @ (mu[:, None] * x), rcond=1e-10) @ gradient
        errors = values - np.linalg.solve(np.eye(19) - 0.9 * p, r)
        expected = np.sqrt([mu @ errors**2, np.mean(errors**2), projected])
        np.testing.assert_allclose([run.rmsve, run.rmse, run.rmspbe], expected, rtol=1e-4)


def build(features):
    keys = dict(features) if isinstance(features, dict) else {"name": features}
    return vfa.TD(features=FEATURES[keys.pop("name")](**keys))


def test_optimal_values_of_the_chains():
    def values(states):
        return vfa.optimal_action_values(
            vfa.make_task("chain_walk", states=states).model(), 0.9
        ).max(1)

    np.testing.assert_allclose(values(4), [8.1, 9.1, 9.1, 8.1])
    assert [values(20)[0], values(50)[0], values(50).max()] == pytest.approx(
        [9.0226, 1.5333, 4.8002], abs=1e-4
    )


def test_what_cannot_be_analyzed_is_said_and_not_guessed():
    agent = {"name": "td", "trace": "replacing", "trace_decay": 0.5}
    exact = vfa.analyze({"env": "random_walk", "agent": agent})
    assert "replacing" in exact.verdict.item()
    assert "fixed_point" not in exact
