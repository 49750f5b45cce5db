"""Configs as people type them, and one clear message for those that are wrong."""

import codecs

import pytest
import xarray as xr

import vfa_jax as vfa
from vfa_jax.schema import ranges

GOOD = {"env": "MountainCar-v0", "features": "tile_coding", "agent": "sarsa", "steps": 100}
NET = {"features": None, "network": "mlp"}
WALK = {"env": "random_walk", "features": "table"}
TEXT = """\
env: {name: random_walk}
agent:
  name: td
  step_size: 0.001
steps: 1000
"""


def mdp(**arrays):
    params = {"transitions": [[[0, 1]], [[1, 0]]], "rewards": [0, 1]} | arrays
    return {"env": {"name": "finite_mdp", "params": params}, "features": None, "agent": "td"}


def agent(**keys):
    return {"agent": {"name": "sarsa", **keys}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 3}, "seed: unknown key 'seed'; the nearest is 'seeds'"),
        ({"agent": "sarsaa"}, "agent.name: unknown agent 'sarsaa'; the nearest is 'sarsa'"),
        ({"env": "MountainCar"}, "the nearest is 'MountainCar-v0'"),
        ({"env": None}, "env.name: is missing"),
        ({"env": {"name": "random_walk", "parms": {"states": 3}}}, "the nearest is 'params'"),
        ({"env": {"name": "MountainCar-v0", "params": {"gravty": 1}}}, "the nearest is 'gravity'"),
        (
            {"env": {"name": "MountainCar-v0", "max_steps_in_episode": 0}},
            "greater than or equal to 1",
        ),
        ({"env": {"name": "MountainCar-v0", "force": "strong"}}, "env.params.force: .* number"),
        ({"env": {"name": "random_walk", "states": 0}}, "env.params.states"),
        ({"env": "no_such_module:Env"}, "env.name: cannot import"),
        ({"env": "json:JSONDecoder"}, "not a gymnax environment"),
        ({"env": "Pendulum-v1"}, "continuous actions"),
        ({"env": "GaussianBandit-misc"}, "features.low: these features need bounds"),
        ({"features": None}, "features: this task has none of its own"),
        ({"features": "table"}, "table needs bounded whole numbers"),
        ({"features": {"name": "tile_coding", "tiles": 2.5}}, "features.tiles: .* integer"),
        ({"features": {"name": "tile_coding", "low": [0, 0, 0]}}, "features.low: has 3 numbers"),
        ({"features": {"name": "tile_coding", "low": 5}}, "features.low: must be below"),
        ({"features": {"name": "tile_coding", "hash_size": 3}}, "features.hash_size"),
        ({"features": {"name": "fourier", "order": 1e6}}, "features: would need about 10\\^12"),
        ({"features": "fourier"} | agent(trace="replacing"), "needs binary features"),
        (agent(stepsize=1), "agent.stepsize: unknown key 'stepsize'; the nearest is 'step_size'"),
        (agent(step_size=-1), "agent.step_size: should be greater than or equal to 0, not -1"),
        (agent(step_size=float("nan")), "agent.step_size: .* finite"),
        (agent(step_size=True), "agent.step_size: must be a number"),
        (agent(step_size=[0.1, 0.2]), "agent.step_size: .* list it under `sweep`"),
        (agent(step_size=1, STEP_SIZE=2), "agent.step_size: is given twice"),
        (agent(trace_decay=1.1), "agent.trace_decay: should be less than or equal to 1"),
        (agent(trace="dutch"), "agent.trace: unknown value 'dutch'"),
        (agent(epsilon={"start": 2, "steps": 5}), "agent.epsilon.start: should be less"),
        (agent(epsilon={"start": 1}), "exactly one of `steps` and `episodes`"),
        (agent(initial_weights=[1, 2]), "agent.initial_weights: has shape"),
        ({"agent": {"name": "n_step_sarsa", "n": 2e9}}, "one run would need"),
        (WALK | {"agent": {"name": "td", "target_policy": [0.5, 0.6]}}, "sums to 1.1"),
        (WALK | {"agent": {"name": "td", "behavior_policy": [1, 0]}}, "never takes action 1"),
        (agent(optimizer="adamm"), "agent.optimizer: unknown optimizer 'adamm'; the nearest is"),
        (agent(optimizer={"name": "adam", "b3": 1}), "agent.optimizer.b3: unknown key"),
        ({"agent": {"name": "true_online_sarsa", "optimizer": "adam"}}, "plain SGD only"),
        ({"agent": "lstd", "features": {"name": "tile_coding", "tiles": 99}}, "at most 16,384"),
        (agent(target_policy=[1, 0, 0]), "agent.target_policy: unknown key"),
        ({"agent": "td", "record": "greedy_return"}, "record: unknown name"),
        ({"evaluation": {"episode": 3}}, "the nearest is 'episodes'"),
        (mdp(transitions=[[[0.5, 0.4]], [[1, 0]]]), r"transitions: row \[0, 0\] sums to 0.9"),
        (mdp(transitions=[[[1.5, -0.5]], [[1, 0]]]), "transitions: probabilities must be"),
        (mdp(transitions=[[[1, 0, 0]], [[1, 0, 0]]]), r"not \(states, actions, states\)"),
        (mdp(transitions=[[[1, 0]], [[1]]]), "its rows differ in length"),
        (mdp(rewards=[0, 1, 2]), "env.params.rewards: has shape"),
        (mdp(rewards=[0, float("nan")]), r"rewards\[1\]: should be a finite number"),
        (mdp(features=[[1.0]]), "has 1 rows, but the task has 2 states"),
        (mdp(terminal=[2]), "states are numbered 0 to 1"),
        (mdp(terminal=[1], start=1), "cannot start in a terminal state"),
        (mdp(discount=1), "must be below 1 on a task that never ends"),
        (mdp(transitions=[[[1, 0]], [[0, 1]]], terminal=[1], discount=1), "may never end"),
        (
            NET | {"agent": {"name": "dqn", "batch_size": 65, "buffer_size": 64}},
            "batch_size: is 65",
        ),
        (NET | {"agent": {"name": "dqn", "buffer_size": 2e9}}, "one run would need"),
        (NET | {"agent": {"name": "pqn", "minibatches": 7}}, "must divide"),
        (NET | {"agent": "true_online_sarsa"}, "valid only on linear features"),
        (NET | {"agent": "lstd"}, "valid only on linear features"),
        (NET | agent(trace="replacing"), "needs binary features"),
        (NET | {"network": "minatar_conv"}, r"needs images .* have shape \(2,\)"),
        (NET | {"network": {"name": "mlp", "activation": "rleu"}}, "the nearest is 'relu'"),
        (NET | {"network": {"name": "flax.linen:Dense", "features": 2}}, "gives 2 outputs, but 3"),
        (NET | {"network": "flax.linen:Dense"}, "network.features: is missing"),
        (NET | {"network": "json:loads"}, "is not a flax.linen.Module"),
        ({"network": "mlp"}, "give one of the two"),
        ({"agent": "dqn"}, "features: the agent dqn works with a network"),
        ({"steps": None}, "give exactly one"),
        ({"episodes": 5}, "give exactly one"),
        ({"steps": 1e10}, "steps: should be less than"),
        ({"seeds": [1, 1]}, "seeds: has 1 twice"),
        ({"seeds": 0}, "seeds: should be greater"),
        ({"seeds": [-1]}, r"seeds\[0\]"),
        ({"points": 1e7, "steps": 1e7, "seeds": 1e5}, "the results would take"),
        ({"record": ["weight"]}, "the nearest is 'weights'"),
        ({"sweep": {"step_size": [1]}}, "sweep.step_size: .* agent.step_size"),
        ({"sweep": {"agent.lambda": [1]}}, "agent.lambda: unknown key"),
        ({"sweep": {"agent.epsilon": []}}, "needs a list of values"),
        ({"sweep": {"agent.epsilon": [0.1, 0.1]}}, "has the value 0.1 twice"),
        ({"sweep": {"agent.epsilon": [0.1, 7]}}, "agent.epsilon: should be less"),
        ({"sweep": {"agent.epsilon": {"log": [0, 1], "num": 3}}}, "greater than 0"),
        ({"sweep": {"agent.epsilon": {"log": [0.1, 1]}}}, "needs `num`"),
        ({"sweep": {"agent.epsilon.x.y": [1]}}, "agent.epsilon"),
        ({"sweep": {"agent.epsilon": [0, 1]}, "seeds": 1e7}, "20,000,000 runs"),
        ({"agents": {"mine": {"name": "sarsa", "n": 2}}}, "agents.mine: agent.n: unknown key"),
        ({"env": "access_control", "steps": None, "episodes": 3}, "episodes never finish"),
        ({"env": "access_control", "agent": "monte_carlo"}, "learns when an episode finishes"),
        ({"env": "access_control"} | agent(discount=1), "must be below 1"),
    ],
)
def test_bad_configs(change, message, tmp_path):
    with pytest.raises(vfa.ConfigError, match=message):
        vfa.sweep(GOOD | change, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_fault_in_the_last_setting_is_found_before_anything_is_compiled(compilations):
    vfa.make_task("MountainCar-v0")
    compilations.clear()
    with pytest.raises(vfa.ConfigError, match="tilings"):
        vfa.sweep(GOOD | {"sweep": {"features.tilings": [3, 5, 0]}})
    assert not compilations


BOMB = "a: &a [1,1,1,1,1,1,1,1]\n" + "".join(
    f"{new}: &{new} [{', '.join(['*' + old] * 8)}]\n"
    for old, new in zip("abcdefghij", "bcdefghijk", strict=True)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "is empty"),
        (b"# nothing yet\n", "is empty"),
        (b"- a\n- b\n", "not a list of `key: value` lines"),
        (TEXT.encode() + b"steps: 5\n", 'line 6: repeated key "steps"'),
        (TEXT.encode() + b"Steps: 5\n", "steps: is given twice"),
        (TEXT.replace("  name", "\tname").encode(), "line 3: a tab"),
        (b"env: {name: x\n", "line 2"),
        (b"env: !!python/object/apply:os.getcwd []\n", "could not determine a constructor"),
        (b"env: caf\xe9\n", "UTF-8"),
        (b"#" * 2**21, "at most 1 MB"),
        (b"a: " + b"[" * 5000 + b"]" * 5000, "deep"),
        (b"a: &a [*a]\n", "deep"),
        (BOMB.encode(), "aliases"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(text, message, tmp_path):
    (tmp_path / "c.yaml").write_bytes(text)
    with pytest.raises(vfa.ConfigError, match=message):
        vfa.sweep(tmp_path / "c.yaml")


@pytest.mark.parametrize(("name", "message"), [("demo.yml", "no such file"), ("dmeo", "'demo'")])
def test_a_config_that_is_not_there(name, message):
    with pytest.raises(vfa.ConfigError, match=message):
        vfa.sweep(name)


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace("0.001", "1e-3").replace("1000", "1e3").encode(),
        TEXT.replace("0.001", "'1E-3'").replace("1000", "1_000").encode(),
        codecs.BOM_UTF8 + TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-16"),
        TEXT.upper().encode(),
        b'{"env": "random_walk", "agent": {"name": "td", "step_size": 1e-3}, "steps": 1000}',
        b"env: random_walk\nagent: td\nagent.step_size: .001\nsteps: 1000\nsweep:\nrecord:\n",
    ],
    ids=range(7),
)
def test_files_as_people_save_them(text, tmp_path):
    (tmp_path / "clean.yaml").write_text(TEXT)
    (tmp_path / "typed.yaml").write_bytes(text)
    xr.testing.assert_identical(
        vfa.sweep(tmp_path / "typed.yaml"), vfa.sweep(tmp_path / "clean.yaml")
    )


def test_results_too_large_are_refused_before_a_long_range_is_spelled_out(monkeypatch):
    spelled, grid = [], ranges.Range.grid
    monkeypatch.setattr(ranges.Range, "grid", lambda self: spelled.append(self.num) or grid(self))
    sweep = {"agent.step_size": {"log": [0.01, 1], "num": 10**7}}
    config = {"env": "random_walk", "agent": "td", "steps": 10**5, "points": 10**5}
    with pytest.raises(vfa.ConfigError, match="the results would take 24,000"):
        vfa.sweep(config | {"sweep": sweep})
    assert spelled == [2]
