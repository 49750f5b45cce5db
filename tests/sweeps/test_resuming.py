"""An interrupted sweep carries on, also from within a run, and copes when memory is short."""

import jax
import numpy as np
import pytest
import toy_tasks
import xarray as xr
from interruptions import WALK, contents, counting_steps

import vfa_jax as vfa
from vfa_jax.results import cgroups, memory
from vfa_jax.sweeps import api, estimate, machine
from vfa_jax.sweeps.planning import batches, programs
from vfa_jax.sweeps.running import states, worker

DQN = {"name": "dqn", "buffer_size": 200, "learning_starts": 20, "prioritized": True}
LONG_RUNS = {
    "deep": {"env": "CartPole-v1", "network": {"name": "mlp", "hidden": 8}, "agent": DQN},
    "side by side": {"agent": "td", "sweep": {"agent.step_size": [0.1, 0.2]}},
    "ordinary path": {"env": toy_tasks.Transforming},
}


@pytest.mark.slow
@pytest.mark.parametrize("task", LONG_RUNS.values(), ids=LONG_RUNS)
def test_one_long_run_carries_on_where_it_was(task, tmp_path, unoptimized):
    config = WALK | {"steps": 2000, "seeds": 1, "sweep": {}} | task
    plain = vfa.sweep(config)
    settings = plain.diverged.size
    for _ in range(2):
        with counting_steps(100, stop_after=700 * settings):
            vfa.sweep(config, out=tmp_path)
        assert len(list(tmp_path.rglob("*.state"))) == 1
    with counting_steps() as steps:
        xr.testing.assert_identical(vfa.sweep(config, out=tmp_path), plain)
    assert (
        sum(steps) == (2000 - 2 * 656) * settings
    )  # each time, a first launch of 256 and four more
    assert not list(tmp_path.rglob("*.state"))


def test_a_run_that_has_outgrown_its_room_carries_on(tmp_path, unoptimized, monkeypatch):
    monkeypatch.setattr(batches, "_LARGEST_FIRST_ROOM", 1)
    env = {"name": toy_tasks.Loop, "ends_at": 5000}
    config = {"env": env, "agent": "monte_carlo", "episodes": 3, "record": ["weights"]}
    with counting_steps(1000, stop_after=12_000):
        vfa.sweep(config, out=tmp_path)
    assert not vfa.load(tmp_path).ran.any()
    with counting_steps() as steps:
        resumed = vfa.sweep(config, out=tmp_path)
    assert sum(steps) < 10_000
    assert not resumed.diverged.any()
    xr.testing.assert_identical(resumed, vfa.sweep(config))


def test_keys_and_odd_dtypes_survive_as_bytes(monkeypatch):
    keys = jax.random.split(jax.random.key(3, impl="philox4x32"), 3)
    runs = keys, jax.numpy.arange(6, dtype="bfloat16").reshape(3, 2), np.zeros((3, 0))
    shapes = jax.eval_shape(lambda: jax.tree.map(lambda x: x[0], runs[:2]))
    monkeypatch.setattr(states, "unit_shapes", lambda _: [(*shapes, np.zeros(0))])
    state = states.to_bytes(runs, 2)
    assert states.fits(state, None)
    for found, given in zip(states.from_bytes(state, None, 3), runs, strict=True):
        assert (found == given[np.array([0, 1, 1])]).all()


def test_an_unfinished_sweep_loads_with_its_missing_runs_marked(tmp_path):
    with counting_steps(100, stop_after=2350):
        vfa.sweep(WALK, out=tmp_path)
    partial, plain = vfa.load(tmp_path), vfa.sweep(WALK)
    assert 0 < partial.missing_runs == (~partial.ran).sum() < 12
    assert not partial.diverged.any()
    xr.testing.assert_equal(partial.weights, plain.weights.where(partial.ran))
    (ranking,) = vfa.stats.rank(partial)
    assert (ranking.table.seeds.sum(), ranking.table.failed.sum()) == (partial.ran.sum(), 0)


def test_small_pieces_are_joined(tmp_path):
    with counting_steps(100, stop_after=2350):
        vfa.sweep(WALK, out=tmp_path)
    assert len(list(tmp_path.rglob("*.runs"))) == 1


@pytest.fixture
def widths(monkeypatch):
    """The widths that are launched. Those above `widths.most` run out of memory."""

    class Widths(list):
        most = np.inf

    launched, run = Widths(), worker._Launches.run

    def within_memory(launches, *arguments):
        launched.append(launches._program.width)
        if launched[-1] > launched.most:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating")
        return run(launches, *arguments)

    monkeypatch.setattr(worker._Launches, "run", within_memory)
    return launched


NOT_NATIVE = WALK | {"env": toy_tasks.Transforming}


@pytest.mark.slow
def test_chunks_shrink_when_memory_runs_out(widths, ordinary_path):
    ordinary_path()
    plain, widths.most = vfa.sweep(NOT_NATIVE), 1
    xr.testing.assert_identical(vfa.sweep(NOT_NATIVE), plain)
    assert widths[0] > widths[-1] == 1
    widths.most = 0
    with pytest.raises(vfa.ConfigError, match="memory ran out with the fewest runs"):
        vfa.sweep(NOT_NATIVE)


@pytest.mark.slow
def test_chunks_are_sized_by_what_the_compiled_program_takes(widths, ordinary_path, monkeypatch):
    ordinary_path()
    monkeypatch.setattr(programs.Program, "memory", property(lambda program: program.width * 2**30))
    monkeypatch.setattr(machine, "device_memory", lambda _: 3 * 2**29 * machine.count_workers())
    vfa.sweep(NOT_NATIVE)
    assert set(widths) == {1}


@pytest.mark.parametrize(
    ("line", "group", "limit", "usage", "cache"),
    [
        ("0::/job/step", "job", "memory.max", "memory.current", "inactive_file"),
        (
            "4:memory:/docker/abc",
            "memory",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_inactive_file",
        ),
    ],
)
def test_a_containers_limit_counts(line, group, limit, usage, cache, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(f"1:cpu:/\n{line}\n")
    (tmp_path / group).mkdir()
    for name, text in {limit: 9000, usage: 5000, "memory.stat": f"anon 7\n{cache} 1000"}.items():
        (tmp_path / group / name).write_text(f"{text}\n")
    monkeypatch.setattr(cgroups, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(cgroups, "_GROUPS", tmp_path)
    assert memory.free_memory() == 5000


def test_an_estimate_counts_what_is_left_and_writes_nothing(tmp_path):
    plain = vfa.sweep(WALK).drop_vars("through_vmap", errors="ignore")
    vfa.sweep(WALK | {"seeds": 1}, out=tmp_path)
    before = contents(tmp_path)
    with api.prepared(WALK, tmp_path, (), None, None) as sweep:
        found = estimate.estimate(sweep)
    size = sum(x.nbytes for x in plain.values()) + 12  # with room for `through_vmap`
    assert found[:4] == (12, size, 9, 1)
    assert found.memory > 0
    assert np.isfinite(found.seconds)
    assert contents(tmp_path) == before
