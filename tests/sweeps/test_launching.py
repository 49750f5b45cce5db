"""However runs are launched, split or measured, they are the same runs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toy_tasks
import xarray as xr

import vfa_jax as vfa
from vfa_jax.compiler import native
from vfa_jax.sweeps import work
from vfa_jax.training.meter import Meter

CAR = {
    "env": "MountainCar-v0",
    "features": "tile_coding",
    "agent": {"name": "sarsa", "trace": "replacing"},
    "steps": 4000,
    "points": 4,
    "seeds": 3,
    "record": ["weights"],
    "sweep": {"agent.step_size": [0.02, 0.05], "agent.trace_decay": [0, 0.9]},
}
WALK = CAR | {"env": "random_walk", "features": "table", "agent": "td"}
MAZE = CAR | {"env": toy_tasks.Maze, "features": "table"}
on_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="native routines are for CPUs")


@pytest.mark.slow
@pytest.mark.parametrize("config", [CAR, WALK], ids=["control", "prediction"])
def test_a_run_is_its_settings_and_its_seed(config):
    alone = vfa.sweep(
        config, overrides=["agent.step_size=0.05", "agent.trace_decay=0.9", "seeds=[2]"]
    )
    among = vfa.sweep(config).sel(step_size=0.05, trace_decay=0.9, seed=[2], drop=True)
    xr.testing.assert_equal(
        alone[["weights", "episode_length"]], among[["weights", "episode_length"]]
    )


@pytest.mark.slow
def test_points_and_pauses_change_no_weights(monkeypatch):
    usual = vfa.sweep(CAR)
    np.testing.assert_array_equal(vfa.sweep(CAR | {"points": 40}).weights, usual.weights)
    monkeypatch.setattr(work.Pace, "after", lambda pace, *_: pace._replace(steps_per_launch=77))
    xr.testing.assert_identical(vfa.sweep(CAR), usual)


@pytest.mark.parametrize("fixed_seconds", [0.0, 0.3, 5.0])
def test_launches_settle_where_most_of_their_time_goes_to_steps(fixed_seconds):
    pace = work.Pace(np.inf)
    for _ in range(40):
        steps = int(pace.steps_per_launch)
        pace = pace.after(steps, fixed_seconds + steps * 1e-4)
    assert 2 * fixed_seconds < steps * 1e-4 < 4 * fixed_seconds + 0.26


def test_other_numbers_and_seeds_compile_nothing(compilations):
    vfa.sweep(CAR)
    compilations.clear()
    changes = ["seeds=7", "steps=500", "agent.epsilon=0.3", "env.params.max_steps_in_episode=50"]
    vfa.sweep(
        CAR, overrides=[*changes, "sweep.agent.discount=[0.9, 1]", "sweep.env.force=[1e-3, 2e-3]"]
    )
    assert not compilations


@pytest.mark.slow
@pytest.mark.parametrize("budget", [{}, {"steps": None, "episodes": 50}], ids=["steps", "episodes"])
@pytest.mark.parametrize("agent", ["sarsa", "td", "lambda_return"])
def test_both_paths_give_the_same_results(agent, budget, ordinary_path):
    config = MAZE | {"agent": agent} | budget
    sequential = vfa.sweep(config)
    ordinary_path()
    at_once = vfa.sweep(config)
    assert at_once.through_vmap.all()
    xr.testing.assert_allclose(at_once.drop_vars("through_vmap"), sequential, atol=1e-5)


@pytest.mark.slow
@on_cpu
def test_a_program_that_cannot_be_native_takes_the_ordinary_path(tmp_path):
    config = MAZE | {"sweep": {"env.name": [toy_tasks.Maze, toy_tasks.Transforming]}}
    with pytest.warns(vfa.SlowPathWarning, match="`fft`"):
        vfa.sweep(config, tmp_path)
    results = vfa.load(tmp_path)
    assert results.through_vmap.values.tolist() == [[False] * 3, [True] * 3]
    fast, slow = (results.drop_vars("through_vmap").isel(env=i, drop=True) for i in range(2))
    xr.testing.assert_allclose(slow, fast, atol=1e-5)


@on_cpu
def test_a_later_xla_that_refuses_an_option_is_survived(monkeypatch):
    monkeypatch.setitem(native._OPTIONS, "xla_no_such_option", True)
    with pytest.warns(vfa.SlowPathWarning, match="xla_no_such_option"):
        assert native.compile_native(jnp.sin, np.float32(1)) is None


@on_cpu
def test_an_argument_that_only_xla_finds_unused_is_survived():
    def function(x, unused):
        change = lambda x: jax.lax.optimization_barrier((x, unused))[0] + 1  # noqa: E731
        return native.region(change, x, "required")

    arguments = np.float32(1), np.float32(2)
    assert native.compile_native(function, *arguments)(*arguments) == 2


@pytest.mark.slow
@on_cpu
def test_large_dense_weights_are_right_in_a_native_routine(native_only, ordinary_path):
    config = CAR | {"features": {"name": "fourier", "order": 255}, "steps": 30, "seeds": 1}
    config |= {"agent": {"name": "td", "trace_decay": 0.5}, "sweep": {}}
    sequential = vfa.sweep(config).weights
    ordinary_path()
    np.testing.assert_allclose(
        sequential, vfa.sweep(config).weights, atol=1e-3 * abs(sequential).max()
    )


@on_cpu
def test_counts_and_sums_stay_right_past_2_to_the_24():
    steps = 2**24 + 1001
    env = {"name": toy_tasks.Loop, "params": {"reward": 0.1, "ends_at": steps}}
    results = vfa.sweep({"env": env, "agent": "td", "episodes": 1, "stall_after": 2e7})
    assert results.episode_length.item() == np.float32(steps)
    assert results.episode_return.item() == pytest.approx(0.1 * steps, rel=1e-6)
    assert results.reward_rate.item() == pytest.approx(0.1, rel=1e-6)


def test_the_meter_counts_to_the_largest_budget():
    last = jnp.int32(2**31 - 2)
    meter = Meter.zero()._replace(step=last, episode_began=last - 2).after_interval(is_sound=True)
    means = meter.after_step(jnp.float32(3)).after_episode().means()
    assert (means["episode_length"], means["reward_rate"]) == (3, 3)


def test_the_pure_loop_flags_an_episode_that_does_not_fit():
    task, key = vfa.make_task(toy_tasks.Loop, ends_at=9), jax.random.key(0)
    for room, fits in (9, True), (8, False):
        result = vfa.train(vfa.MonteCarlo(), task, key, episodes=2, room=room)
        assert (bool(result.overflowed), bool(np.isfinite(result.weights[0]))) == (not fits, fits)


@pytest.mark.slow
def test_forward_mode_works_under_an_episode_budget():
    task = vfa.make_task(toy_tasks.Loop, ends_at=1)

    def value(alpha):  # 1 − (1 − α)³
        return vfa.train(vfa.TD(step_size=alpha), task, jax.random.key(0), episodes=3).weights[0]

    assert jax.jacfwd(value)(0.5) == pytest.approx(0.75)


@pytest.mark.slow
def test_double_precision():
    with jax.enable_x64():
        double = vfa.sweep(WALK)
    assert double.weights.dtype == np.float64
    np.testing.assert_allclose(double.rmsve, vfa.sweep(WALK).rmsve, rtol=1e-4)
