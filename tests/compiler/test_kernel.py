"""The GPU kernel computes what `vmap` does. Without a GPU, its source runs on the CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toy_tasks
import xarray as xr
from host_kernels import stand_in_for_a_gpu
from jax import lax

import vfa_jax as vfa
from vfa_jax.compiler.gpu import call, launch
from vfa_jax.sweeps import machine
from vfa_jax.sweeps.planning import programs
from vfa_jax.sweeps.running import collector
from vfa_jax.values import deferred

RUNS = 40  # more than a block, and not a whole number of them
TABLE = np.random.default_rng(0).normal(size=(7, 9)).astype(np.float32)
ODD_FLOATS = np.float32([np.nan, np.inf, -np.inf, 0, 0.5, -0.5, 1.5, 2.5, 3e9, -3e9, 5e9, 1])
ODD_INTEGERS = np.int32([0, -1, 1, 31, 32, 33, 2**31 - 1, -(2**31) + 1, -7, 7])


@pytest.fixture(autouse=True)
def sources(monkeypatch):
    """Without a GPU, NVRTC must still take each kernel."""
    made = stand_in_for_a_gpu(monkeypatch) if machine.is_cpu() else []
    yield
    assert all(launch.compiled(source, "9.0").startswith(b"\x7fELF") for source in made)


def normal(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=(RUNS, *shape)).astype(np.float32)


def integers(low, high, *shape):
    return np.random.default_rng(2).integers(low, high, (RUNS, *shape), np.int32)


def as_kernel(function):
    def advance(_, inputs, state):
        return function(*inputs)

    return jax.jit(lambda inputs, state: call.each_run(advance, (), inputs, state))


def check(function, *inputs, atol=1e-5):
    """Compares with `vmap`."""
    options = machine.compiler_options()
    expected = jax.jit(jax.vmap(function), compiler_options=options)(*inputs)
    blank = jax.tree.map(jnp.zeros_like, expected)
    found = call.compile_kernels(as_kernel(function), options, inputs, blank)(inputs, blank)
    for name in expected:
        if expected[name].dtype.kind == "f":
            np.testing.assert_allclose(found[name], expected[name], 1e-5, atol, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], expected[name], err_msg=name)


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
def test_loops_update_in_place_only_what_is_no_longer_needed():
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


def test_branches_and_many_writes_leave_what_is_still_needed():
    def writes(x, y, i):
        def scattered(x):
            for j in range(11):  # more than wait in registers
                at = j % 3, i[j]
                x = lax.dynamic_update_slice(x, lax.dynamic_slice(x, at, (1, 1)) + j, at)
            return x

        def halved(x):
            return lax.fori_loop(0, i[1] % 3, lambda _, x: x / 2, x)

        def turn(_, state):
            x, y = lax.switch(
                i[0] % 3,
                [
                    lambda x, y: (scattered(x), y),
                    lambda x, y: (y, x),
                    lambda x, y: (halved(y), x + y),
                ],
                *state,
            )
            return scattered(x), scattered(y) + y[0, 0]

        return dict(zip("xy", lax.fori_loop(0, 3, turn, (x, y)), strict=True))

    check(writes, normal(3, 14), normal(3, 14, seed=2), integers(0, 14, 11))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int64", "uint64"])
def test_integers_of_other_widths(dtype):
    def edges(i, j, x):
        a, b = i.astype(dtype), j.astype(dtype)
        return {
            "arithmetic": jnp.stack([a * b, a - b, -a, a // b, a % b, a**3, jnp.maximum(a, b)]),
            "bits": jnp.stack([a >> b, a << b, ~a, a ^ b, lax.shift_right_logical(a, b)]),
            "converted": x.astype(dtype),
            "wide": jnp.exp(a.astype(jnp.float64) % 3 * 1e-12) - 1,
        }

    random = np.random.default_rng(3)
    inputs = random.choice(ODD_INTEGERS, (2, RUNS))
    with jax.enable_x64():
        check(edges, *inputs, np.resize(ODD_FLOATS, RUNS), atol=1e-15)


def test_sorts_and_solves():
    def ordered(x, a):
        solution = jnp.linalg.solve(a + 4 * jnp.eye(3), x[:3])
        return {"order": jnp.argsort(x), "best": lax.top_k(x, 2)[0], "solution": solution}

    check(ordered, normal(5), normal(3, 3))


def rank_one_updates(x):
    return lax.fori_loop(0, 3, lambda _, x: jnp.outer(x, x).sum(0), x)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: lax.cummax(x), r"`cummax` at .*test_kernel\.py:\d+"),
        (lambda x: x.astype(jnp.float16).astype(float), "arrays of float16"),
    ],
)
def test_what_a_kernel_cannot_do_is_declined_with_its_cause(function, cause):
    with pytest.warns(vfa.SlowPathWarning, match=f"GPU kernel: {cause}"):
        assert call.compile_kernels(as_kernel(function), {}, (normal(200),), normal(200)) is None


@pytest.mark.filterwarnings("error")
def test_too_much_work_for_one_thread_is_left_to_vmap():
    kernel = as_kernel(rank_one_updates)
    assert call.compile_kernels(kernel, {}, (normal(200),), normal(200)) is None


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
    "float64": MAZE | {"agent": "tdc", "steps": 300, "precision": "float64"},
    "stored episodes": MAZE | {"agent": "monte_carlo", "episodes": 12},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SWEEPS)
def test_a_sweep_gives_the_same_results(name, monkeypatch):
    assert deferred.WORTHWHILE <= 3 * 342
    monkeypatch.setattr(programs, "_sequential", lambda signature: None)
    monkeypatch.setattr(machine, "runs_kernels", lambda: False)
    expected = vfa.sweep(SWEEPS[name]).drop_vars("through_vmap")
    monkeypatch.setattr(machine, "runs_kernels", lambda: True)
    monkeypatch.delattr(programs, "_at_once")
    monkeypatch.setattr(collector, "_PIECE_BYTES", 100)  # as if the results were large
    xr.testing.assert_allclose(vfa.sweep(SWEEPS[name]), expected, atol=1e-5)
