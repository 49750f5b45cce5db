"""The GPU kernel computes what `vmap` does. Without a GPU, Pallas interprets it."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toy_tasks
import xarray as xr
from jax import lax

import vfa_jax as vfa
from vfa_jax.compiler.gpu import buffers, call, scalars
from vfa_jax.sweeps import machine
from vfa_jax.sweeps.planning import programs
from vfa_jax.sweeps.running import collector
from vfa_jax.values import deferred

RUNS = 40  # more than a block, and not a whole number of them
TABLE = np.random.default_rng(0).normal(size=(7, 9)).astype(np.float32)
ODD_FLOATS = np.float32([np.nan, np.inf, -np.inf, 0, 0.5, -0.5, 1.5, 2.5, 3e9, -3e9, 5e9, 1])
ODD_INTEGERS = np.int32([0, -1, 1, 31, 32, 33, 2**31 - 1, -(2**31) + 1, -7, 7])
# An interpreted kernel runs for milliseconds, so the compiler need not try.
QUICKLY = {"xla_backend_optimization_level": 0}


@pytest.fixture(autouse=True)
def compile_quickly(monkeypatch):
    if machine.is_cpu():
        monkeypatch.setattr(machine, "compiler_options", lambda: QUICKLY)


@pytest.fixture
def short_turns(monkeypatch):
    """A sweep over memory is unrolled less, which leaves less to trace."""
    if machine.is_cpu():
        monkeypatch.setattr(buffers, "_AT_A_TIME", 2)


def normal(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=(RUNS, *shape)).astype(np.float32)


def integers(low, high, *shape):
    return np.random.default_rng(2).integers(low, high, (RUNS, *shape), np.int32)


def as_kernel(function):
    def advance(_, inputs, state):
        return function(*inputs)

    return jax.jit(lambda inputs, state: call.each_run(advance, (), inputs, state))


def check(function, *inputs):
    """Compares with `vmap`. Without a GPU, also checks that the kernel could be built for one."""
    options = machine.compiler_options()
    expected = jax.jit(jax.vmap(function), compiler_options=options)(*inputs)
    blank = jax.tree.map(jnp.zeros_like, expected)
    found = call.compile_kernels(as_kernel(function), options, inputs, blank)(inputs, blank)
    for name in expected:
        if expected[name].dtype.kind == "f":
            np.testing.assert_allclose(found[name], expected[name], 1e-5, 1e-5, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], expected[name], err_msg=name)
    if machine.is_cpu():
        with as_if_on_a_gpu():
            as_kernel(function).trace(inputs, blank).lower(lowering_platforms=("cuda",))


@contextlib.contextmanager
def as_if_on_a_gpu():
    device = jax.sharding.AbstractDevice("NVIDIA H100 80GB HBM3", None, "cuda")
    mesh = jax.sharding.AbstractMesh((), (), abstract_device=device)
    with pytest.MonkeyPatch.context() as patch, jax.sharding.use_abstract_mesh(mesh):
        patch.setattr(scalars, "is_interpreted", lambda: False)
        with call.without_deprecation_warning():
            yield


def test_smooth_functions():
    names = "abs acos asin atan ceil cos cosh erf_inv exp exp2 expm1 floor log log1p logistic neg "
    names += "rsqrt sign sin sinh sqrt square tan tanh"

    def smooth(x, y):
        results = {name: getattr(lax, name)(x) for name in names.split()}
        return results | {"atan2": lax.atan2(x, y), "pow": x**y, "cube": x**-3, "mod": y % x}

    check(smooth, normal() / 2, normal(seed=2))


def test_arithmetic_at_its_edges():
    def edges(x, y, i, j):
        u, v = i.astype(jnp.uint32), j.astype(jnp.uint32)
        return {
            "floats": jnp.stack([jnp.maximum(x, y), jnp.minimum(x, y), lax.clamp(-1.0, x, 1.0)]),
            "round": jnp.stack([jnp.round(x), lax.round(x), jnp.sign(x), 0 * x]),
            "tests": jnp.stack([jnp.isfinite(x), x != y, x >= y, u < v, i < j, ~(u > v)]),
            "signed": jnp.stack([x.astype(jnp.int32), i // j, i % j, i >> j, i << j, abs(i)]),
            "unsigned": jnp.stack([x.astype(jnp.uint32), u // v, u % v, u >> v, lax.mulhi(u, v)]),
            "bits": lax.bitcast_convert_type(y, jnp.uint32) ^ np.uint32(0xC2B2AE35),
            "to float": jnp.stack([u.astype(float), i.astype(float), (i > j).astype(float)]),
            "best": jnp.stack([jnp.argmax(jnp.stack([y, x, y])), jnp.argmin(jnp.stack([y, x, y]))]),
        }

    random = np.random.default_rng(3)
    floats = np.resize(ODD_FLOATS, RUNS), random.choice(ODD_FLOATS, RUNS)
    check(edges, *floats, random.choice(ODD_INTEGERS, RUNS), np.resize(ODD_INTEGERS, RUNS))


@pytest.mark.parametrize("generator", ["threefry2x32", "philox4x32"])
def test_random_streams_are_the_same(generator):
    def draws(words, step):
        key = jax.random.fold_in(jax.random.wrap_key_data(words, impl=generator), step)
        return {"bits": jax.random.bits(jax.random.split(key)[1], dtype=jnp.uint32)}

    check(draws, integers(-(2**31), 2**31, 2).astype(np.uint32), integers(0, 1000))


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(2, 3), (3, 17)], ids=["in registers", "in memory"])
def test_indexing_and_reductions(shape):
    def shapes(x, i):
        return {
            "moved": jnp.pad(jnp.concatenate([x.T[::-1], x.T[1::2]]).ravel(), (1, 2)),
            "split": jnp.stack(jnp.split(x, [1], axis=0)[0][0, :2] * x[-1, -2:]),
            "sliced": lax.dynamic_slice(x, (i[0], i[1]), (2, 2)),
            "gathered": x.at[1, i].get(mode="fill", fill_value=7) + jnp.asarray(TABLE)[i[0], i],
            "scattered": x.at[0, i].add(1.0),
            "sums": x.sum(1) + x.max() + jnp.cumsum(x[:, 0]) + jnp.argmax(x.ravel()),
            "product": jnp.dot(x, x[0], precision="highest"),
        }

    check(shapes, normal(*shape), integers(-3, shape[1] + 2, 2))


@pytest.mark.slow
def test_loops_update_in_place_only_what_is_no_longer_needed(short_turns):
    def put(x, i, value):
        return lax.dynamic_update_slice(x, value[None], (i,))

    def loops(x, y, count):
        def turn(state):
            i, a, b, c, d = state
            d = lax.while_loop(lambda s: s[0] < i, lambda s: (s[0] + 1, s[1] / 2), (0, d))[1] + d
            return i + 1, put(b, i, a[i + 1]), a + x[0], jnp.roll(c, 1), put(d, i, c[0])

        state = lax.while_loop(lambda s: s[0] < count, turn, (0, x, y, x, x))
        either = lax.cond(count > 1, lambda: state[1].at[:2].set(y[0]), lambda: y)
        sums = lax.scan(lambda total, row: (total + row, total), 0.0, either, reverse=True)[1]
        return dict(zip("iabcd", state, strict=True)) | {"x": x, "sums": sums}

    check(loops, normal(33), normal(33, seed=2), integers(0, 5))


def rank_one_updates(x):
    return lax.fori_loop(0, 3, lambda _, x: jnp.outer(x, x).sum(0), x)


@pytest.mark.parametrize(
    "function",
    [jnp.sort, lambda x: x.astype(jnp.float16).astype(float), rank_one_updates],
    ids=["a primitive", "a dtype", "too much work for one thread"],
)
def test_what_a_kernel_cannot_do_is_declined(function):
    assert call.compile_kernels(as_kernel(function), {}, (normal(200),), normal(200)) is None


MAZE = {
    "env": {"name": toy_tasks.Maze, "params": {"max_steps_in_episode": 9}},
    "features": "table",
    "points": 3,
    "seeds": 3,
    "record": ["weights"],
}
SWEEPS = {
    "deferred traces": MAZE
    | {
        "features": {"name": "tile_coding", "tilings": 2, "tiles": 2, "hash_size": 342},
        "agent": {"name": "sarsa", "trace": "replacing", "initial_weights": 0.1},
        "steps": 300,
        "sweep": {"agent.trace_decay": [0, 0.9], "agent.step_size": [0.05, 1e30]},
    },
    "stored episodes": MAZE | {"agent": "monte_carlo", "episodes": 12},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SWEEPS)
def test_a_sweep_gives_the_same_results(name, monkeypatch, short_turns):
    assert deferred.WORTHWHILE <= 3 * 342
    monkeypatch.setattr(programs, "_sequential", lambda signature: None)
    monkeypatch.setattr(machine, "runs_kernels", lambda: False)
    expected = vfa.sweep(SWEEPS[name]).drop_vars("through_vmap")
    monkeypatch.setattr(machine, "runs_kernels", lambda: True)
    monkeypatch.delattr(programs, "_at_once")
    monkeypatch.setattr(collector, "_PIECE_BYTES", 100)  # as if the results were large
    xr.testing.assert_allclose(vfa.sweep(SWEEPS[name]), expected, atol=1e-5)
