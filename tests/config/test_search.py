"""Quasi-random search over ranges."""

import json

import numpy as np
import pytest
import toy_tasks
import xarray as xr
from interruptions import WALK, counting_steps

import vfa_jax as vfa
from vfa_jax.config.parsing import parse_config

RANGES = {"agent.step_size": {"log": [0.001, 1]}, "agent.epsilon": {"linear": [0, 0.5]}}
SEARCH = WALK | {"sweep": RANGES, "trials": 5, "seeds": 2}


def test_trials_spread_evenly_whatever_the_order_of_the_keys():
    ranges = RANGES | {"agent.n": {"linear": [1, 4], "integer": True}}
    (arm,) = parse_config(WALK | {"sweep": ranges, "trials": 64}).arms
    alpha, epsilon, n = (np.array(values) for values in arm.axes.values())
    assert np.histogram(np.log10(alpha), 16, (-3, 0))[0].tolist() == [4] * 16
    assert np.histogram2d(np.log10(alpha), epsilon, 2, [(-3, 0), (0, 0.5)])[0].min() >= 14
    assert np.bincount(n).tolist() == [0, 16, 16, 16, 16]
    turned = dict(reversed(ranges.items()))
    assert parse_config(WALK | {"sweep": turned, "trials": 64}).arms[0].axes == arm.axes


@pytest.mark.slow
def test_a_search_is_extended_and_runs_again_from_its_record(tmp_path):
    vfa.sweep(SEARCH | {"trials": 3}, out=tmp_path)
    with counting_steps() as steps:
        results = vfa.sweep(SEARCH, out=tmp_path)
    assert sum(steps) == 2 * 2 * 400
    assert results.diverged.dims == ("trial", "seed")
    xr.testing.assert_identical(vfa.load(tmp_path), results)
    xr.testing.assert_identical(vfa.sweep(json.loads(results.attrs["config"])), results)
    trial = results.sel(trial=3)
    alone = vfa.sweep(
        WALK, overrides=[f"{x.key}={x.item()}" for x in (trial.step_size, trial.epsilon)]
    )
    np.testing.assert_array_equal(vfa.restore(tmp_path, trial=3, seed=1).weights, alone.weights[1])
    with pytest.raises(vfa.ConfigError, match=r"agent\.epsilon: is .*0\.9"):
        vfa.sweep(SEARCH, out=tmp_path, overrides=["sweep.agent.epsilon={linear: [0, 0.9]}"])


def test_each_trial_gets_its_own_values_beside_a_grid_and_other_agents(unoptimized):
    agents = {
        "both": {"name": "td", "sweep": {"agent.step_size": {"linear": [0.1, 0.9]}}},
        "fixed": {"name": "td", "step_size": 0.5},
    }
    sweep = {"agent.initial_weights": [0, 3], "env.reward": {"log": [1, 9]}}
    config = {"env": {"name": toy_tasks.Loop, "ends_at": 1}, "episodes": 1, "record": "weights"}
    results = vfa.sweep(config | {"agents": agents, "sweep": sweep, "trials": 4}).squeeze()
    assert (results.step_size.dims, results.reward.dims) == (("agent", "trial"), ("trial",))
    first = results.initial_weights
    expected = first + results.step_size.fillna(0.5) * (results.reward - first)
    assert abs(results.weights - expected).max(skipna=False) < 1e-5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"trials": None}, "needs `num` for a grid, or `trials`"),
        ({"sweep": {}}, "no range to search"),
        ({"trials": 10**7}, "20,000,000 runs"),
        ({"sweep": {"agent.epsilon": {"linear": [0, 9]}}}, "agent.epsilon"),
        ({"sweep": {"agent.n": {"linear": [1.2, 1.8], "integer": True}}}, "no whole number"),
        ({"agents": {"a": {}, "b": {"sweep": {"agent.epsilon": [0]}}}}, "a grid for another"),
    ],
)
def test_bad_searches(change, message):
    with pytest.raises(vfa.ConfigError, match=message):
        vfa.sweep(SEARCH | change)
