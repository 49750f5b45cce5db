"""A folder takes more seeds and values, and refuses any other change."""

import json

import numpy as np
import pytest
import xarray as xr
from interruptions import WALK, contents, counting_steps

import vfa_jax as vfa
from vfa_jax.config.parsing import parse_config
from vfa_jax.results import records
from vfa_jax.sweeps.planning import provenance
from vfa_jax.sweeps.planning.plan import make_plan


def step_sizes(values, **changes):
    return WALK | {"sweep": {"agent.step_size": values}} | changes


def test_a_grown_sweep_computes_only_the_new_runs_and_equals_a_plain_one(tmp_path):
    vfa.sweep(step_sizes([0.4, 0.1], seeds=2), out=tmp_path)
    with counting_steps() as steps:
        grown = vfa.sweep(WALK, out=tmp_path)
    assert sum(steps) == (12 - 4) * 400
    xr.testing.assert_identical(grown, vfa.sweep(WALK))
    xr.testing.assert_identical(vfa.load(tmp_path), grown)


@pytest.mark.slow
@pytest.mark.parametrize(
    "task",
    [
        {"env": "boyan_chain", "agent": {"name": "tdc", "trace_decay": 0.5}},
        {"features": {"name": "fourier", "order": 40}, "agent": "td"},
    ],
    ids=["few features", "many"],
)
def test_settings_side_by_side_are_the_same_however_many_there_are(task, tmp_path):
    values = np.linspace(0.001, 0.01, 70).round(6).tolist()
    vfa.sweep(step_sizes(values[:1], **task), out=tmp_path)
    with counting_steps() as steps:
        grown = vfa.sweep(step_sizes(values, **task), out=tmp_path)
    assert sum(steps) == 69 * 4 * 400
    xr.testing.assert_identical(grown, vfa.sweep(step_sizes(values, **task)))


@pytest.mark.slow
def test_a_setting_without_a_trace_is_the_same_beside_those_with_one(tmp_path):
    config = WALK | {"env": "boyan_chain", "agent": {"name": "emphatic_td", "step_size": 0.003}}
    vfa.sweep(config | {"sweep": {"agent.trace_decay": [0]}}, out=tmp_path)
    config |= {"sweep": {"agent.trace_decay": [0, 0.5]}}
    xr.testing.assert_identical(vfa.sweep(config, out=tmp_path), vfa.sweep(config))


def test_asking_for_fewer_deletes_nothing(tmp_path):
    whole, before = vfa.sweep(WALK, out=tmp_path), contents(tmp_path)
    fewer = step_sizes([0.4, 0.1], seeds=[3, 1])
    xr.testing.assert_identical(vfa.sweep(fewer, out=tmp_path), vfa.sweep(fewer))
    assert contents(tmp_path) == before
    xr.testing.assert_identical(vfa.load(tmp_path), whole)


def test_more_seeds_for_the_best_value_and_then_the_rest(tmp_path):
    vfa.sweep(step_sizes([0.1, 0.4], seeds=2), out=tmp_path)
    vfa.sweep(step_sizes([0.4, 0.2]), out=tmp_path)
    both, plain = vfa.load(tmp_path), vfa.sweep(WALK)
    assert both.ran.values.tolist() == [[1, 1, 0, 0], [1] * 4, [1] * 4]
    assert "missing_runs" not in both.attrs
    xr.testing.assert_equal(both.weights, plain.weights.where(both.ran))
    learned = vfa.restore(tmp_path, step_size=0.1, seed=1)
    np.testing.assert_array_equal(learned.weights, plain.weights.sel(step_size=0.1, seed=1))
    with counting_steps() as steps:
        whole = vfa.sweep(json.loads(both.attrs["config"]), out=tmp_path)
    assert sum(steps) == 2 * 400
    xr.testing.assert_equal(whole.sortby("step_size"), plain)


def test_a_run_is_restored_however_its_value_was_spelled_later():
    def traces(*names, seeds):
        return WALK | {"sweep": {"agent.trace": list(names)}, "seeds": seeds}

    first = record(config=traces("accumulating", "replacing", seeds=2))
    merged = records.merged([first, record(config=traces("Replacing", seeds=3))])
    coordinates = {"trace": ["accumulating", "replacing"]}
    runs = {"weights": (("trace", "feature"), np.ones((2, 38))), "diverged": ("trace", [0, 0])}
    results = xr.Dataset(runs, coordinates, merged | {"dimensions": '{"trace": "agent.trace"}'})
    assert vfa.restore(results, trace="replacing").agent.trace == "replacing"


@pytest.mark.slow
def test_values_that_change_shapes_defaults_and_dimensions(tmp_path, unoptimized):
    def config(**sweep):
        agents = {"a": {"name": "sarsa", "sweep": {"agent.epsilon": sweep["epsilon"]}}, "b": "td"}
        swept = {"features.name": sweep["names"], "features.order": sweep["order"]}
        return WALK | {"agent": {}, "agents": agents, "sweep": swept, "seeds": 1, "steps": 40}

    small = config(names=["fourier"], order=[2], epsilon=[0.1])
    large = config(names=["table", "fourier"], order=[2, 3], epsilon=[0.1, 0.3])
    first = vfa.sweep(small, out=tmp_path)
    with counting_steps() as steps:
        grown = vfa.sweep(large, out=tmp_path)
    assert sum(steps) == (9 - 2) * 40
    xr.testing.assert_identical(grown, vfa.sweep(large))
    xr.testing.assert_identical(vfa.sweep(small, out=tmp_path), first)


def record(*overrides, config=WALK):
    plan = make_plan(parse_config(config, overrides))
    return provenance.attributes(plan, {}) | provenance.origin()


CAR = {"env": "MountainCar-v0", "features": "tile_coding", "agent": "sarsa", "steps": 9}
TILINGS = "sweep.features.tilings"
DEEP = {"env": "CartPole-v1", "agent": "dqn", "steps": 9}


@pytest.mark.parametrize(
    ("config", "before", "after", "key"),
    [
        (WALK, [], ["steps=800"], "steps"),
        (WALK, [], ["episodes=400"], "episodes"),
        (WALK, [], ["points=2"], "points"),
        (WALK, [], ["record=[]"], "record"),
        (WALK, [], ["env.states=5"], "env.params.states"),
        (WALK, [], ["agent.epsilon=0.2"], "agent.epsilon"),
        (WALK, [], ["agent.epsilon.steps=9"], "agent.epsilon.name"),
        (WALK, [], ["agent.step_size=0.1"], "agent.step_size"),
        (WALK, [], ["sweep.agent.epsilon=[0.1, 0.2]"], "agent.epsilon"),
        (WALK, [], ["agent.name=expected_sarsa"], "agent.name"),
        (WALK, [], ["sweep.agent.step_size={log: [0.1, 1]}", "trials=3"], "agent.step_size"),
        (WALK, [], ["agent.epsilon=0.1", "seeds=[9]"], None),
        (DEEP, ["agent.max_gradient_norm=null"], [], "agent.max_gradient_norm"),
        (
            DEEP,
            ["agent.max_gradient_norm=null", "sweep.agent=[dqn]"],
            ["sweep.agent=[dqn, qrc]"],
            "agent.max_gradient_norm",
        ),
        (DEEP, ["sweep.agent=[dqn]"], ["sweep.agent=[dqn, pqn]"], None),
        (CAR, [f"{TILINGS}=[4]"], [f"{TILINGS}=[4, 8]"], None),
        (CAR, [f"{TILINGS}=[4, 16]"], [f"{TILINGS}=[4, 8]"], None),
        (CAR, [f"{TILINGS}=[4]", "agent.step_size=0.3"], [f"{TILINGS}=[4, 8]"], "agent.step_size"),
        (
            CAR,
            [f"{TILINGS}=[4, 8]"],
            [f"{TILINGS}=[4, 8]", "agent.step_size=0.025"],
            "agent.step_size",
        ),
    ],
)
def test_which_changes_are_refused(config, before, after, key):
    old, new = record(*before, config=config), record(*after, config=config)
    assert next((found.key for found in records.differences(old, new)), None) == key
    assert bool(list(records.differences(new, old))) == bool(key)


def test_a_refused_change_names_its_key_and_touches_nothing(tmp_path):
    vfa.sweep(WALK, out=tmp_path, shard=(0, 2))
    before = contents(tmp_path)
    with pytest.raises(vfa.ConfigError, match=r"^agent\.discount: is 0\.5, but .* it is 1"):
        vfa.sweep(WALK, out=tmp_path, overrides=["agent.discount=0.5"])
    assert contents(tmp_path) == before


def test_runs_from_other_hardware_are_recorded(tmp_path, monkeypatch):
    first = vfa.sweep(WALK | {"seeds": 1}, out=tmp_path)
    other = json.loads(first.attrs["hardware"]) | {"processor": "another"}
    monkeypatch.setattr(provenance.machine, "describe", lambda: other)
    vfa.sweep(WALK, out=tmp_path)
    attributes = vfa.load(tmp_path).attrs
    assert attributes["hardware"] == first.attrs["hardware"]
    assert [each["hardware"] for each in json.loads(attributes["also_on"])] == [other]
