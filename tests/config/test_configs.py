"""What a config stands for, and that the one which results store stands for the same."""

import json

import pytest
import toy_tasks

import vfa_jax as vfa
from vfa_jax.config.axes import to_json
from vfa_jax.config.parsing import parse_config
from vfa_jax.results import records
from vfa_jax.sweeps import api
from vfa_jax.sweeps.planning import provenance
from vfa_jax.sweeps.planning.plan import make_plan

WALK = {"env": "random_walk", "agent": "td", "steps": 9}
BOUNDED = {"features": {"name": "fourier", "low": -1, "high": 1}, "agent": "sarsa"}
CLASSIC = ["CartPole-v1", "MountainCar-v0"]


class Masses(toy_tasks.Loop):
    def __init__(self, m=1.0, M=2.0):
        self.masses = m, M


def plan_of(config):
    return make_plan(parse_config(WALK | config))


def record(config):
    return provenance.attributes(plan_of(config), {}) | provenance.origin()


def settings(plan):
    return [(to_json(case.values), to_json([*case.numbers.values()])) for case in plan.cases]


def stored_settings(attributes):
    return settings(make_plan(parse_config(json.loads(attributes["config"]))))


@pytest.mark.parametrize(
    "config",
    [
        {"sweep": {"agent": ["dqn", "pqn"]}},
        {"sweep": {"agent": ["q_learning", "dqn"]}},
        {"sweep": {"env": ["random_walk", "boyan_chain"]}},
        {"env": "boyan_chain", "sweep": {"env.states": [5, 13]}},
        BOUNDED | {"sweep": {"env": CLASSIC}},
        {"sweep": {"agent.optimizer.name": ["adam", "sgd"]}},
        {"agent.step_size.steps": 5, "sweep": {"agent.step_size.name": ["linear", "inverse"]}},
        {"sweep": {"agent": [{"name": "lstd"}, {"step_size": 0.3}]}},
        {"env": {"name": Masses, "m": 5}, "sweep": {"env.M": [3, 4]}},
    ],
    ids=lambda config: str(config["sweep"]),
)
def test_the_stored_config_builds_the_same_settings(config):
    stored = record(config)
    assert stored_settings(stored) == settings(plan_of(config))
    assert not list(records.differences(stored, stored))


def test_a_grown_folder_keeps_a_given_value_that_each_task_spells_out():
    one, both = (BOUNDED | {"sweep": {"env": names}} for names in (CLASSIC[:1], CLASSIC))
    sweeps = [record(one | {"seeds": 3}), record(both)]
    assert not list(records.differences(*sweeps))
    assert stored_settings(records.merged(sweeps)) == settings(plan_of(both))


def test_a_range_is_stored_as_it_was_given_and_grows_like_a_list():
    long = {"agent.step_size": {"log": [0.001, 1.0], "num": 80_000}}
    assert json.loads(record({"sweep": long})["config"])["sweep"] == long
    grids = {"linear": [0, 0.2], "num": 3}, [0.2, 0.5]
    sweeps = [record({"sweep": {"agent.step_size": values}}) for values in grids]
    assert not list(records.differences(*sweeps))
    merged = json.loads(records.merged(sweeps)["config"])
    assert merged["sweep"] == {"agent.step_size": [0, 0.1, 0.2, 0.5]}


def test_keys_of_a_task_that_differ_only_in_case_are_kept_apart():
    assert vfa.make_task(Masses, m=5).env.masses == (5, 2)


@pytest.mark.parametrize(
    ("entry", "sweep", "stays"),
    [
        ({"features": "fourier"}, {"features": ["table", "rbf"]}, False),
        ({"env": "baird"}, {"env.name": ["random_walk", "boyan_chain"]}, False),
        ({"step_size": {"steps": 3}}, {"agent.step_size": [0.1, 0.2]}, False),
        ({"step_size": 0.1}, {"agent.step_size.end": [0.1, 0.2]}, False),
        ({"step_size": {"steps": 3}}, {"agent.step_size.end": [0.1, 0.2]}, True),
        ({"n": 3}, {"agent": [{"n": 1}, {"n": 2}]}, False),
        ({"step_size": 0.1}, {"agent": [{"n": 1}, {"n": 2}]}, True),
    ],
)
def test_a_key_that_an_entry_or_an_override_gives_is_not_swept(entry, sweep, stays):
    ((key, value),) = entry.items()
    override = f"{'' if key in ('env', 'features') else 'agent.'}{key}={json.dumps(value)}"
    for change, overrides in ({"agents": {"a": entry}}, []), ({}, [override]):
        (arm,) = parse_config(WALK | {"sweep": sweep} | change, overrides).arms
        assert bool(arm.axes) == stays


@pytest.mark.parametrize(
    "agents",
    [
        {"TD": "td", "td": "td"},
        {"1": "td", "1.0": "td"},
        {"a": {"sweep": {"agent.trace": ["Accumulating"]}}, "b": "td"},
    ],
)
def test_labels_are_exact_and_values_are_in_any_case(agents):
    with api.prepared(WALK | {"agents": agents}, None, (), None, None) as sweep:
        assert sweep.layout.holders_of(sweep.layout)[0].tolist() == [0, 1]
