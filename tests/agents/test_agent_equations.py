"""Every agent against its slow loop, on episodes that end, are cut, or both."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toy_tasks
from slow_loops import LOOPS, SOLVERS, Slow

import vfa_jax as vfa
from vfa_jax.compiler import native
from vfa_jax.schema.validation import keys_of
from vfa_jax.sweeps import machine
from vfa_jax.updates.forward_view import Episode, Visit, lambda_return_updates

ENDINGS = [(True, 40), (False, 7), (True, 3)]  # can_end, time limit
TILES = {"name": "tile_coding", "tilings": 4, "tiles": 2, "hash_size": 1024}
BEHAVIOR = np.random.default_rng(3).dirichlet([6, 6, 6], 6)
TARGET = [0.5, 0.0, 0.5]


def is_control(name):
    return "epsilon" in keys_of(vfa.AGENTS[name])


def state_features(section):
    """x(s) as the rows of a matrix."""
    if section["name"] is toy_tasks.overlapping:
        return toy_tasks.OVERLAPPING
    if section["name"] == "table":
        return np.eye(6)
    if section["name"] == "fourier":
        return np.cos(np.pi * np.outer(np.arange(6) / 5, range(3)))
    tiles = vfa.TileCoding(low=0.0, high=5.0, tilings=4, tiles=2, hash_size=section["hash_size"])
    return np.array([np.bincount(tiles(s).indices, minlength=tiles.size) for s in range(6)], float)


def feature_table(features, control):
    """The weights' shape, and x(s, a) at [s, a]."""
    if features["name"] is toy_tasks.by_action:
        return (5,), toy_tasks.BY_ACTION
    rows = state_features(features)
    if control:
        return (3, rows.shape[1]), np.einsum("ab,sf->sabf", np.eye(3), rows)
    return rows.shape[1:], np.repeat(rows[:, None], 3, axis=1)


def check(name, features, agent=None, step_sizes=(0.02, 0.11), **slow):
    keys = keys_of(vfa.AGENTS[name])
    if features is TILES:  # so many that dense work is put off
        features = TILES | {"hash_size": getattr(vfa.AGENTS[name], "defers_from", 1024)}
    shape, table = feature_table(features, is_control(name))
    first = np.random.default_rng(4).normal(size=shape).round(3)
    settings = {"discount": 0.9, "epsilon": 0.3, "n": 3, "secondary_step_size": 0.05}
    settings |= {"regularization": 0.5}
    settings = {key: value for key, value in settings.items() if key in keys} | (agent or {})
    decays = [0, 0.7, 1] if "trace_decay" in keys else [0]
    results = vfa.sweep(
        {
            "env": toy_tasks.Maze,
            "features": features,
            "agent": {"name": name, "initial_weights": first} | settings,
            "episodes": 30,
            "points": 3,
            "seeds": [5],
            "record": ["weights"],
            "sweep": {
                "env.params.can_end": [True, False],
                "env.params.max_steps_in_episode": [40, 7, 3],
                "agent.step_size": step_sizes,
            }
            | ({"agent.trace_decay": decays} if "trace_decay" in keys else {}),
        }
    )
    for (can_end, limit), i, lam in itertools.product(ENDINGS, range(len(step_sizes)), decays):
        model = Slow(
            x=lambda s, a: table[s, a].ravel(),
            w=first.ravel(),
            gamma=settings.get("discount", 1.0),
            lam=lam,
            n=settings.get("n"),
            epsilon=settings.get("epsilon"),
            beta=settings.get("secondary_step_size", 0),
            kappa=settings.get("regularization", 0),
            limit=limit,
            can_end=can_end,
            seed=5,
            episodes=30,
            **{"alpha": step_sizes[i]} | slow,
        )
        LOOPS[name](model)
        run = results.isel(step_size=i).sel(can_end=can_end, max_steps_in_episode=limit, seed=5)
        run = run.sel(trace_decay=lam) if "trace_decay" in keys else run
        assert run.episode_length.sum() * 10 == pytest.approx(model.t)
        tolerance = 2e-5 * np.abs(model.w).max()
        np.testing.assert_allclose(run.weights.values.ravel(), model.w, atol=tolerance)


def test_every_linear_agent_has_a_slow_loop():
    assert {*LOOPS, *SOLVERS} == set(toy_tasks.LINEAR_AGENTS)


@pytest.mark.parametrize("name", LOOPS)
def test_dense_features(name, native_only, unoptimized):
    check(name, {"name": toy_tasks.overlapping})


@pytest.mark.slow
@pytest.mark.parametrize("name", LOOPS)
def test_sparse_features(name, native_only):
    check(name, TILES, step_sizes=(0.01, 0.04))


# One agent for each rule. The contract compares this path with the native one for every agent.
RULES = "sarsa q_learning tdrc greedy_gq emphatic_td replay_sgd monte_carlo_control"
RULES += " n_step_sarsa lambda_return true_online_sarsa"


@pytest.mark.slow
@pytest.mark.parametrize("name", RULES.split())
def test_all_at_once_as_on_an_accelerator(name, ordinary_path, monkeypatch):
    # Under `vmap` these runs do enough dense work to be worth optimizing.
    options = machine.compiler_options() | {"xla_backend_optimization_level": 2}
    monkeypatch.setattr(machine, "compiler_options", lambda: options)
    ordinary_path()
    check(name, TILES, step_sizes=(0.01, 0.04))


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in LOOPS if not is_control(name)])
def test_off_policy(name, unoptimized):
    policies = {"behavior_policy": BEHAVIOR, "target_policy": TARGET}
    check(name, TILES, policies, (0.002, 0.005), behavior=BEHAVIOR, target=TARGET)


@pytest.mark.slow
@pytest.mark.parametrize("features", [TILES, {"name": "table"}], ids=["tiles", "table"])
@pytest.mark.parametrize("name", ["td", "sarsa", "q_learning"])
def test_replacing_traces(name, features, unoptimized):
    check(name, features, {"trace": "replacing"}, (0.05,), replacing=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sarsa", "lambda_return_sarsa", "true_online_sarsa", "greedy_gq"])
def test_features_of_state_and_action(name, unoptimized):
    check(name, {"name": toy_tasks.by_action})


@pytest.mark.slow
@pytest.mark.parametrize("name", ["td", "true_online_td", "monte_carlo", "tdrc"])
def test_scaled_fourier_steps_under_a_schedule(name, unoptimized):
    check(
        name,
        {"name": "fourier", "order": 2, "scale_steps": True},
        step_sizes=[{"start": 0.1, "end": 0.01, "steps": 50}],
        alpha=lambda t: np.interp(t, [0, 50], [0.1, 0.01]),
        scale=np.array([1, 1, 0.5]),
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["td", "n_step_sarsa", "lambda_return", "q_learning", "tdrc"])
def test_an_optimizer(name, unoptimized):
    check(name, {"name": toy_tasks.overlapping}, {"optimizer": "adagrad"}, adagrad=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tdrc", "greedy_gq"])
def test_gradient_td_on_a_small_table(name, unoptimized):
    check(name, {"name": "table"})


@pytest.mark.parametrize("trace_decay", [0.6, 1.0], ids=["past a horizon", "to the end"])
def test_the_lambda_return_of_a_long_episode_on_a_large_table(trace_decay):
    random, length = np.random.default_rng(0), 700
    states, rewards = random.integers(0, 30, length + 1), random.normal(size=length + 1)
    ratios, first = random.uniform(0.9, 1.1, length + 1), random.normal(size=1024)
    w = first.copy()
    for t in range(length):
        target = w[states[-1]]
        for j in range(length, t, -1):
            c = trace_decay * ratios[j]
            target = rewards[j] + 0.98 * ((1 - c) * w[states[j]] + c * target)
        w[states[t]] += 0.1 * ratios[t] * (target - w[states[t]])
    visits = Visit(*map(jnp.asarray, (states, rewards, 0 * states, ratios)))
    episode = Episode(visits, jnp.int32(length), jnp.bool(False))
    v = vfa.Linear(vfa.Table(low=0, high=1023))

    def learn(episode, weights):
        return native.region(
            lambda w: lambda_return_updates(v, w, episode, 0.98, trace_decay, 0.1),
            weights,
            "required",
        )

    arguments = episode, jnp.asarray(first)
    on_cpu = jax.default_backend() == "cpu"
    found = (native.compile_native(learn, *arguments) if on_cpu else jax.jit(learn))(*arguments)
    np.testing.assert_allclose(found, w, atol=2e-5 * np.abs(w).max())


def test_interest_by_state(unoptimized):
    interest = [1, 0, 0.5, 2, 0, 1]
    check("emphatic_td", {"name": "table"}, {"interest": interest}, (0.02,), interest=interest)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "features", "at_once"),
    [
        *((name, {"name": toy_tasks.overlapping}, False) for name in SOLVERS),
        *((name, {"name": "table"}, True) for name in ["lstd", "lspi", "fitted_q"]),
        ("lspi", {"name": toy_tasks.by_action}, False),
    ],
)
def test_solvers(name, features, at_once, ordinary_path):
    if at_once:
        ordinary_path()
    control = name in ("lspi", "fitted_q")
    shape, table = feature_table(features, control)
    own = {"iterations": 3} if control else {"target_policy": TARGET}
    own |= {"trace_decay": 0.6} if name == "lstd" else {}
    results = vfa.sweep(
        {
            "env": toy_tasks.Maze,
            "features": features,
            "agent": {"name": name, "discount": 0.9, "ridge": 0.3, "behavior_policy": BEHAVIOR}
            | own,
            "episodes": 200,
            "points": 3,
            "record": ["weights"],
            "sweep": {"env.can_end": [True, False], "env.max_steps_in_episode": [40, 7, 3]},
        }
    )
    for can_end, limit in ENDINGS:
        model = Slow(
            lambda s, a: table[s, a].ravel(), np.zeros(shape).ravel(), alpha=0, gamma=0.9, n=3,
            lam=own.get("trace_decay", 1), kappa=0.3, behavior=BEHAVIOR, target=TARGET,
            limit=limit, can_end=can_end, episodes=200,
        )  # fmt: skip
        SOLVERS[name](model)
        learned = results.weights.sel(can_end=can_end, max_steps_in_episode=limit).values.ravel()
        np.testing.assert_allclose(learned, model.w, atol=2e-5 * np.abs(model.w).max())
