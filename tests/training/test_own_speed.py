"""What makes a user's agent faster changes none of its numbers."""

import re

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from toy_tasks import Maze

import vfa_jax as vfa
from vfa_jax.compiler.cpu.fusion import with_plain_passes
from vfa_jax.envs.adapters import quirks
from vfa_jax.sweeps import api
from vfa_jax.sweeps.planning import programs
from vfa_jax.training import deferring

pytestmark = pytest.mark.usefixtures("unoptimized")
KEY = jax.random.key(0)
TILES = vfa.TileCoding(low=0.0, high=5.0, tilings=4, tiles=2, hash_size=1024)


def agent_with(rule, role=vfa.Control, start=jnp.zeros_like):
    """`rule(w, z, x, gain, decay)` gives the new w and z. `gain` is αδ."""

    class Own(role):
        trace_decay: float = 0.8

        def init_memory(self, weights, choice, task):
            return {"steps": jnp.zeros(()), "z": jnp.full_like(weights, 0.01)}

        def start_memory(self, memory, observation, choice):
            return memory | {"z": start(memory["z"])}

        def learn(self, state, transition, tick):
            x, reward, z = transition.choice.x, transition.outcome.reward, state.memory["z"]
            target = vfa.one_step_target(reward, transition.discount, transition.next_value)
            gain = self.alpha(tick) * (target - self.v.value(state.weights, x))
            weights, z = rule(state.weights, z, x, gain, self.discount * self.trace_decay)
            return weights, {"steps": state.memory["steps"] + 1, "z": z}

    return Own


def accumulating(w, z, x, gain, decay):
    z = vfa.accumulating_trace(z, decay, x)
    return w + gain * z, z


def decaying_last(w, z, x, gain, decay):
    z = x.replace_in(z, 1.0)
    return w - z * -gain, z * decay / 1.0


def dutch(w, z, x, gain, decay):
    z = vfa.dutch_trace(z, decay, x, 0.1)
    return x.add_to(w + gain * z, gain / 4), x.add_to(z, 0.1)


def outdated(w, z, x, gain, decay):
    later = vfa.accumulating_trace(z, decay, x)
    return w + gain * z, later


def clipped(w, z, x, gain, decay):
    z = jnp.minimum(vfa.accumulating_trace(z, decay, x), 2)
    return w + gain * z, z


def in_a_branch(w, z, x, gain, decay):
    return accumulating(w, jax.lax.cond(gain > 0, lambda: z, lambda: 0 * z), x, gain, decay)


def second_weights(w, h, x, gain, decay):
    return x.add_to(w, gain - 0.01 * x.dot(h)), x.add_to(h, gain)


@pytest.mark.parametrize(
    ("rule", "start"),
    [
        (accumulating, jnp.zeros_like),
        (decaying_last, lambda z: 0.5 * z),
        (dutch, lambda z: z),
    ],
    ids=["accumulating", "decaying last", "dutch"],
)
def test_a_trace_whose_dense_work_is_put_off(rule, start, monkeypatch):
    task = vfa.make_task(Maze)
    agent = agent_with(rule, vfa.Prediction, start)(features=TILES, step_size=0.01, discount=0.9)
    assert defers(agent, task)
    put_off = vfa.train(agent, task, KEY, steps=400, points=2)
    monkeypatch.setattr(deferring, "WORTHWHILE", np.inf)
    plain = vfa.train(agent, task, KEY, steps=400, points=2)
    assert abs(plain.weights).max() > 0.01
    for found, right in zip(
        *(jax.tree.leaves(x.agent_state) for x in (put_off, plain)), strict=True
    ):
        np.testing.assert_allclose(found, right, atol=1e-5, strict=True)


def defers(agent, task):
    state = jax.eval_shape(lambda: deferring.learner(agent.bind(task.spec)).init(KEY, task.spec))
    return isinstance(state, deferring.Deferred)


@pytest.mark.parametrize("rule", [outdated, clipped, in_a_branch, second_weights])
def test_any_other_use_of_a_memory_gets_arrays(rule):
    assert not defers(agent_with(rule)(features=TILES), vfa.make_task(Maze))


def lanes_of(config):
    with api.prepared(config, None, (), None, None) as sweep:
        return [batch.lanes for batch in sweep.batches]


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="native routines are for CPUs")
def test_a_pass_over_an_array_repeats_no_other_work():
    def step(w, z, error):
        z = jax.lax.dynamic_update_slice(z, jnp.ones(1), (jnp.int32(error),))
        return w + jnp.exp(error) * z

    inputs = jnp.ones(64), jnp.zeros(64), jnp.float32(2)
    apart = jax.jit(lambda *x: with_plain_passes(lambda: step(*x)))
    np.testing.assert_allclose(apart(*inputs), step(*inputs))
    computations = apart.lower(*inputs).compile().as_text().split("\n\n")
    (product,) = (x for x in computations if " multiply(" in x)
    assert not re.search(r" (exponential|dynamic-update-slice)\(", product)


def normalized(w, z, x, gain, decay):
    z = vfa.accumulating_trace(z, decay, x)
    return w + gain * z / jnp.maximum(1, jnp.linalg.norm(z)), z


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "features"), [(normalized, vfa.Fourier(order=3)), (accumulating, TILES)]
)
def test_settings_side_by_side_learn_what_each_learns_alone(rule, features):
    own, steps = agent_with(rule, vfa.Prediction), [0.001 * i for i in range(1, 21)]
    config = {"env": Maze, "agent": own, "features": features, "steps": 300, "points": 2}
    config |= {"record": ["weights"]}
    few, many = (config | {"sweep": {"agent.step_size": x}} for x in (steps[:3], [*steps, 1e30]))
    assert lanes_of(few) == [8]
    results = vfa.sweep(many)
    assert results.diverged.values[:, 0].tolist() == [False] * 20 + [True]
    xr.testing.assert_equal(results.isel(step_size=slice(3)), vfa.sweep(few))
    agent = own(features=features, step_size=steps[9])
    alone = vfa.train(agent, vfa.make_task(Maze), KEY, steps=300, points=2)
    np.testing.assert_allclose(results.weights[9, 0], alone.weights, atol=1e-5)


def test_a_number_that_reaches_the_actions_keeps_settings_apart():
    class Curious(agent_with(accumulating, vfa.Prediction)):
        def choose(self, weights, observation, encoded, tick):
            choice, value = super().choose(weights, observation, encoded, tick)
            return choice._replace(action=jnp.where(value > 1, 0, choice.action)), value

    config = {"env": Maze, "agent": Curious, "steps": 9, "sweep": {"agent.step_size": [0.1, 0.2]}}
    assert lanes_of(config) == [1]


@pytest.mark.parametrize(
    "x", [vfa.Sparse(jnp.array([3, 1, 3]), 1), vfa.Dense(jnp.array([0.0, 1, 0, 2]), 1)]
)
@pytest.mark.parametrize("is_native", [False, True])
def test_an_update_of_the_active_features_only(x, is_native, monkeypatch):
    monkeypatch.setattr("vfa_jax.values.vectors.is_native", lambda: is_native)
    w = jnp.arange(8.0).reshape(2, 4)
    w, counts = x.update(lambda x, w, count: (w + 10 * x, count + 1), w, jnp.zeros((2, 4), int))
    assert w.tolist() == [[0, 1, 2, 3], [4, 15, 6, 27]]
    assert counts.tolist() == [[0, 0, 0, 0], [0, 1, 0, 1]]


def spectral(observation):
    return abs(jnp.fft.rfft(jnp.arange(4.0) * observation))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="native routines are for CPUs")
def test_the_line_that_costs_the_native_routine_is_named():
    line = spectral.__code__.co_firstlineno + 1
    with pytest.warns(vfa.SlowPathWarning, match=rf"`fft` at .*test_own_speed\.py:{line} "):
        vfa.sweep({"env": "random_walk", "features": spectral, "agent": "td", "steps": 9})


@pytest.mark.slow
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="native routines are for CPUs")
@pytest.mark.parametrize(
    "name", sorted({*gymnax.registered_envs} - quirks.CONTINUOUS - quirks.DOWNLOADS_DATA)
)
def test_every_gymnax_environment_is_a_native_routine(name):
    config = {"env": name, "features": "identity", "agent": "sarsa", "steps": 9}
    with api.prepared(config, None, (), None, None) as sweep:
        signature = programs.Signature.of(sweep.batches[0])
        assert programs.program_for(signature, 1, 2**32).sequential
