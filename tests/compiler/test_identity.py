"""A run is its settings, its code and its seed: in a process, in a folder and when restored."""

import functools
import gc
import json
import sys
import types
import weakref
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen as nn
from gymnax.wrappers.purerl import GymnaxWrapper
from one_state import CONFIG, TD, OneState

import vfa_jax as vfa
from vfa_jax.compiler import identity
from vfa_jax.sweeps.planning import program_cache, provenance

pytestmark = pytest.mark.usefixtures("unoptimized")

KNOB = {"value": 1.0}


@pytest.fixture
def turn(monkeypatch):
    return functools.partial(monkeypatch.setitem, KNOB, "value")


def weights(changes, out=None):
    return vfa.sweep(CONFIG | changes, out).weights.values.ravel().tolist()


def digest(function):
    with identity.afresh():
        return identity.traced(function, jnp.ones(2)).digest


def module(monkeypatch, name, source):
    monkeypatch.setitem(sys.modules, name, made := types.ModuleType(name))
    exec(source, vars(made))


def test_spelling_is_no_part_of_an_identity():
    def spelled_otherwise(y):
        cosine, _unused = jnp.cos(y), jnp.tan(y)
        jax.debug.print("{}", y)
        return jax.jit(jnp.sin)(y) - 2.0 * cosine

    assert digest(spelled_otherwise) == digest(lambda x: jnp.sin(x) - 2 * jnp.cos(x))


def test_all_that_is_computed_is_part_of_an_identity():
    long = np.zeros(5000)
    functions = [
        *(lambda x, k=k: x * k for k in (1.0, 1.0000001)),
        *(lambda x, i=i: x[i] - x[1 - i] for i in (0, 1)),
        *(lambda x, a=a: x.sum() * a for a in (long, long + (np.arange(5000) == 2500))),
        *(lambda x, k=k: jax.random.normal(k) * x for k in jax.random.split(jax.random.key(0))),
        *(lambda x, n=n: jax.lax.fori_loop(0, n, lambda _, x: 2 * x, x) for n in (3, 4)),
        *(lambda x, f=f: jax.lax.cond(x[0] > 0, f, jnp.abs, x) for f in (jnp.sin, jnp.cos)),
    ]
    assert len(set(map(digest, functions))) == len(functions)


@jax.jit
def jitted_features(observation):
    return observation * KNOB["value"]


class ReadsWhenBuilt(OneState):
    def __init__(self):
        super().__init__(scale=1 / KNOB["value"])


class Shrinking(vfa.TD):
    def learn(self, state, transition, tick):
        outcome = transition.outcome._replace(reward=transition.outcome.reward / KNOB["value"])
        return super().learn(state, transition._replace(outcome=outcome), tick)


class Scaled(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(1, use_bias=False)(x * KNOB["value"])


@pytest.mark.parametrize(
    ("part", "changes"),
    [
        ("features", {"features": jitted_features}),
        ("env", {"env": ReadsWhenBuilt}),
        ("agent", {"agent": TD | {"name": Shrinking}}),
        ("network", {"features": None, "network": Scaled}),
    ],
)
def test_an_edit_is_recomputed_in_a_process_and_refused_by_a_folder(part, changes, turn, tmp_path):
    def learned(out=None, seeds=1):
        results = vfa.sweep(CONFIG | changes | {"seeds": seeds}, out)
        return results.get("weights", results.get("parameters")).values.ravel()

    assert learned(tmp_path) == pytest.approx([2], abs=1e-4)
    turn(2.0)
    assert learned() == pytest.approx([1], abs=1e-4)
    with pytest.raises(vfa.ConfigError, match=f"^{part}: .*computes something else"):
        learned(tmp_path, seeds=2)
    turn(1.0)
    assert learned(tmp_path, seeds=2) == pytest.approx([2, 2], abs=1e-4)


@pytest.mark.slow
def test_an_attribute_is_followed_through_the_jit_of_gymnax():
    env = GymnaxWrapper(inner := OneState())
    assert weights({"env": env}) == pytest.approx([2], abs=1e-4)
    inner.scale = 3.0
    assert weights({"env": env}) == pytest.approx([6], abs=1e-4)
    agent = vfa.TD(features=vfa.Identity(), step_size=0.1, discount=0.5)
    for inner.scale in 1.0, 2.0:
        run = vfa.train(agent, vfa.make_task(env), jax.random.key(0), steps=1000, points=1)
        assert run.weights == pytest.approx(2 * inner.scale, abs=1e-4)


def test_instances_that_compute_the_same_share_a_program(compilations):
    weights({"env": OneState()})
    compilations.clear()
    assert weights({"env": {"name": OneState(), "params": {"pay": 2}}}) == pytest.approx([4], 1e-4)
    assert not compilations


@pytest.mark.slow
def test_old_programs_and_their_environments_are_let_go(monkeypatch):
    monkeypatch.setattr(program_cache, "MOST_UNUSED_OWN", 1)
    alive = weakref.WeakSet()
    for scale in range(11, 16):
        alive.add(env := OneState(scale=float(scale)))
        assert weights({"env": env}) == pytest.approx([2 * scale], 1e-4)
    gc.unfreeze()
    gc.collect()
    assert len(alive) <= 2


@pytest.mark.slow
def test_a_callback_is_never_taken_from_another_instance():
    class Calling(OneState):
        def step_env(self, key, state, action, params):
            seen, state, _, *rest = super().step_env(key, state, action, params)
            pay = jax.pure_callback(lambda: np.float32(self.scale), jnp.zeros(()))
            return seen, state, pay, *rest

    rates = [vfa.sweep(CONFIG | {"env": Calling(x), "steps": 2}).reward_rate for x in (1, 3)]
    assert [rate.item() for rate in rates] == [1, 3]


def test_an_optimizer_is_code_too(tmp_path):
    def config(momentum):
        return {"agent": TD | {"optimizer": lambda alpha: optax.sgd(alpha, momentum)}}

    weights(config(0.1), tmp_path)
    with pytest.raises(vfa.ConfigError, match=r"^agent: "):
        weights(config(0.2), tmp_path)


def test_a_moved_or_renamed_function_is_the_same(monkeypatch, tmp_path):
    module(monkeypatch, "first_home", "def x(s): return 2 * s")
    module(monkeypatch, "second_home", "def y(seen):\n    # twice\n    return 2 * seen")
    weights({"features": "first_home:x"}, tmp_path)
    weights({"features": "second_home:y", "seeds": 2}, tmp_path)
    assert vfa.load(tmp_path).weights.values.ravel() == pytest.approx([1, 1], abs=1e-4)


def test_an_edit_is_found_where_no_setting_is_shared(turn, tmp_path):
    def paying(*pay):
        return {"env": ReadsWhenBuilt, "sweep": {"env.params.pay": list(pay)}}

    weights(paying(1), tmp_path)
    assert weights(paying(2), tmp_path) == pytest.approx([4], abs=1e-4)
    turn(2.0)
    with pytest.raises(vfa.ConfigError, match=r"^env: "):
        weights(paying(3), tmp_path)


def test_other_versions_are_named_and_lock_nobody_out(monkeypatch, turn, tmp_path):
    config = {"features": jitted_features}
    weights(config, tmp_path)
    later = provenance._versions() | {"jax": "9.9"}
    monkeypatch.setattr(provenance, "_versions", lambda: later)
    spelled = identity._spelled
    monkeypatch.setattr(identity, "_spelled", lambda x: [b"other", *spelled(x)])
    with pytest.warns(UserWarning, match="versions differ .* so your own code is not checked"):
        vfa.restore(tmp_path, {"env": OneState} | config)
    with pytest.warns(UserWarning, match=r"versions differ \(jax .* 9\.9 now"):
        assert weights(config | {"seeds": 2}, tmp_path) == pytest.approx([2, 2], abs=1e-4)
    turn(2.0)
    with pytest.raises(vfa.ConfigError, match=r"^features: "):
        weights(config | {"seeds": 3}, tmp_path)


def test_a_folder_knows_how_long_evaluations_were(tmp_path):
    def limits(*values):
        sweep = {"env.params.max_steps_in_episode": list(values)}
        return CONFIG | {"agent": "sarsa", "record": ["greedy_return"], "sweep": sweep}

    vfa.sweep(limits(10), tmp_path)
    assert vfa.sweep(limits(10, 20), tmp_path).greedy_return.values.ravel().tolist() == [10, 20]
    assert "steps" not in json.loads(vfa.load(tmp_path).attrs["config"])["evaluation"]
    with pytest.raises(vfa.ConfigError, match=r"evaluation\.steps"):
        vfa.sweep(limits(10, 20) | {"evaluation": {"steps": 10}}, tmp_path)


class Activated(nn.Module):
    activation: Any = nn.relu

    @nn.compact
    def __call__(self, x):
        return self.activation(nn.Dense(1, kernel_init=nn.initializers.ones)(x))


def test_restoring_takes_only_the_code_that_ran():
    network = {"name": Activated, "activation": jnp.sinh}
    results = vfa.sweep(CONFIG | {"features": None, "network": network})

    def value(network):
        return vfa.restore(results, {"env": OneState, "network": network}).values(jnp.ones(1))

    assert value(network) == value(Activated(jnp.sinh)) == pytest.approx(2, abs=1e-4)
    with pytest.raises(vfa.ConfigError, match=r"^network\.activation: is .*sinh"):
        value(Activated)
    with pytest.raises(vfa.ConfigError, match=r"^network: computes something else"):
        value(network | {"activation": jnp.tanh})
    named = network | {"activation": "jax.numpy:sinh"}
    assert vfa.sweep(CONFIG | {"features": None, "network": named}).equals(results)


def test_restoring_and_analysis_follow_edited_features(turn):
    def features(state):
        return jnp.stack([1.0, (state + 1.0) ** KNOB["value"]])

    config = {"env": "random_walk", "features": features, "agent": {"name": "td", "step_size": 0}}
    results = vfa.sweep(config | {"steps": 1, "record": ["weights"]})
    assert vfa.analyze(config).best_fit_rmsve < 1e-6  # the true values are a line
    turn(2.0)
    assert vfa.analyze(config).best_fit_rmsve > 0.05
    with pytest.raises(vfa.ConfigError, match=r"^features: computes something else"):
        vfa.restore(results, {"features": features})


class Horizon(vfa.TD):
    near: float = 1.0
    far: float = 1.0
    unread: float = 0.0

    def bind(self, task):
        far = self.far if self.far > 1 else 1
        return super().bind(task).replace(discount=1 - 1 / (self.near + far))


def test_keys_that_bind_reads_take_each_value():
    sweep = {"agent.near": [1, 2], "agent.far": [1, 3], "agent.unread": [0, 1]}
    found = weights({"agent": {"name": Horizon, "step_size": 0.2}, "sweep": sweep})
    assert found == pytest.approx([2, 2, 4, 4, 3, 3, 5, 5], abs=1e-3)
