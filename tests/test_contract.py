"""What every registered agent must do, whatever it learns."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from toy_tasks import DEEP, Maze, overlapping

import vfa_jax as vfa
from vfa_jax.sweeps.components import values_used
from vfa_jax.validation import keys_of

TASK = vfa.make_task(Maze, max_steps_in_episode=6)
KEY = jax.random.key(0)
NETWORK = {"hidden": (4,), "activation": "tanh", "sparsity": 0.0}
SMALL = {
    "batch_size": 4,
    "buffer_size": 16,
    "learning_starts": 3,
    "optimizer": vfa.optimizer("sgd"),
}
SMALL |= {"environments": 2, "rollout": 2, "minibatches": 2, "epsilon": 0.5}

pytestmark = pytest.mark.parametrize("name", vfa.AGENTS)


def make(name, step_size=0.05, trace_decay=0.6):
    cls = vfa.AGENTS[name]
    traced = {"trace_decay": trace_decay} if "trace_decay" in keys_of(cls) else {}
    if name in DEEP:
        own = {key: value for key, value in SMALL.items() if key in keys_of(cls)}
        return cls(network=vfa.MLP(**NETWORK), step_size=step_size / 10, **own, **traced)
    features = vfa.from_function(overlapping)
    if "step_size" not in keys_of(cls):
        # On so few steps, fitted Q iteration really diverges unless the ridge is large.
        return cls(features=features, ridge=100 * step_size, **traced)
    return cls(features=features, step_size=step_size, initial_weights=0.1, **traced)


def test_runs_under_vmap_are_those_of_a_sweep_and_ignore_their_neighbours(name):
    traces = []

    @jax.jit
    @jax.vmap
    def run(step_size, seed):
        traces.append(1)
        result = vfa.train(make(name, step_size), TASK, jax.random.key(seed), steps=60, points=4)
        return result._replace(weights=ravel_pytree(result.weights)[0])

    seeds = jnp.array([0, 1, 0])
    tame, wild = run(jnp.array([0.05] * 3), seeds), run(jnp.array([0.05, jnp.nan, 0.01]), seeds)
    assert len(traces) == 1
    assert wild.diverged.tolist() == [False, True, False]
    np.testing.assert_array_equal(wild.weights[0], tame.weights[0])
    np.testing.assert_array_equal(tame.weights[2], tame.weights[0])
    assert not np.allclose(tame.weights[1], tame.weights[0])

    own = {k: v for k, v in values_used(make(name)).items() if k not in ("features", "network")}
    inputs = {"network": {"name": "mlp", **NETWORK}} if name in DEEP else {"features": overlapping}
    swept = vfa.sweep(
        {
            "env": {"name": Maze, "params": {"max_steps_in_episode": 6}},
            **inputs,
            "agent": own,
            "steps": 60,
            "points": 4,
            "seeds": 2,
            "record": "weights",
        }
    )
    weights = swept["parameters" if name in DEEP else "weights"].values.reshape(2, -1)
    np.testing.assert_allclose(weights, tame.weights[:2], atol=1e-5)
    np.testing.assert_allclose(swept.episode_return, tame.metrics["episode_return"][:2], atol=1e-5)


def test_a_step_keeps_shapes_and_is_the_same_eagerly(name):
    spec = TASK.spec.replace(room=4)
    agent = make(name).bind(spec)
    tick = vfa.Tick(jnp.int32(0), jnp.int32(0), KEY, jnp.float32(0.3))
    outcome = vfa.Outcome(jnp.float32(1), jnp.int32(2), jnp.bool(False), jnp.bool(True))

    def episode(agent, state):
        if hasattr(agent, "observe"):
            actions = agent.act(state, jnp.arange(2), tick)
            steps = vfa.Experience(
                jnp.arange(2), jnp.ones(2), actions, actions == 0, actions == 1, actions
            )
            return agent.digest(agent.observe(state, steps, tick), tick._replace(step=jnp.int32(4)))
        state, _ = agent.start(state, jnp.int32(0), tick)
        state = agent.finish(agent.step(state, outcome, tick)[0], tick)
        return agent.solve(agent.digest(state, tick))

    with jax.numpy_rank_promotion("raise"):
        first = agent.init(KEY, spec)
        compiled = jax.jit(episode)(agent, first)
    chex.assert_trees_all_equal_shapes_and_dtypes(first, compiled)
    chex.assert_trees_all_close(episode(agent, first), compiled, atol=1e-6, rtol=1e-5)


def test_the_gradient_through_a_run_matches_finite_differences(name):
    def loss(numbers):
        result = vfa.train(make(name, *numbers), TASK, KEY, steps=25, points=2)
        return (ravel_pytree(result.weights)[0] ** 2).sum()

    with jax.enable_x64():
        at, h = jnp.array([0.05, 0.0]), 1e-7
        # Iterating until stable takes an unknown number of rounds, which only forward mode allows.
        derivative = jax.jacfwd if vfa.AGENTS[name].judged_greedily else jax.grad
        both = jax.jit(lambda numbers: (loss(numbers), derivative(loss)(numbers)))
        value, gradient = both(at)
        differences = [(both(at + h * step)[0] - value) / h for step in np.eye(2)]
    assert gradient[0] != 0
    np.testing.assert_allclose(gradient, differences, rtol=1e-4, atol=1e-7)
