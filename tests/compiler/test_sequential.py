"""`vfa.train` as a native routine inside the caller's `jit` and `vmap`, and what makes it one."""

import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toy_tasks
from jax import lax
from jax.flatten_util import ravel_pytree

import vfa_jax as vfa
from vfa_jax.compiler import native
from vfa_jax.compiler.cpu.products import in_pairs, in_rows, in_tiles
from vfa_jax.compiler.cpu.sequential import all_at_once, sequential
from vfa_jax.compiler.rewriting import with_rules
from vfa_jax.compiler.sums import sum_of_squares
from vfa_jax.testing.rules import lower_for_accelerators

pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu", reason="native routines are for CPUs"
)
KEYS = jax.vmap(jax.random.key)(jnp.arange(3))
RANDOM = np.random.default_rng(0)


def weights_of(agent, task, steps=150):
    def run(key):
        return ravel_pytree(vfa.train(agent, task, key, steps=steps, points=2).weights)[0]

    return jax.jit(jax.vmap(run))


@pytest.mark.slow
@pytest.mark.parametrize(
    "agent",
    [
        vfa.TDRC(features=vfa.TileCoding(tiles=31), trace_decay=0.9),
        vfa.TD(features=vfa.Fourier(order=63), trace_decay=0.5),
        vfa.DQN(network=vfa.MLP(hidden=(16, 16)), epsilon=1.0, learning_starts=100, batch_size=12),
    ],
    ids=["large table", "long sums", "products"],
)
def test_runs_in_turn_equal_runs_at_once(agent, trials):
    task = vfa.make_task("MountainCar-v0", max_steps_in_episode=40)
    found = weights_of(agent, task)(KEYS)
    with all_at_once():
        expected = weights_of(agent, task)(KEYS)
    assert trials == [True]
    chex.assert_trees_all_equal_shapes_and_dtypes(found, expected)
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.slow
def test_a_large_table_is_not_copied_on_every_step():
    agent = vfa.GreedyGQ(features=vfa.TileCoding(tilings=2, tiles=31), trace_decay=0.9)
    program = weights_of(agent, vfa.make_task("MountainCar-v0")).lower(KEYS).compile().as_text()
    steps = [part for part in program.split("\n}\n") if part.count(" call(") > 20]
    assert steps
    assert not [
        line
        for part in steps
        for line in part.splitlines()
        if "= f32[3,2048]" in line and " copy(" in line
    ]


@pytest.mark.slow
def test_a_buffer_and_its_priorities_are_not_copied_on_every_step(monkeypatch, unoptimized):
    programs, compile_native = [], native.compile_native
    monkeypatch.setattr(
        native,
        "compile_native",
        lambda *given, **options: programs.append(compile_native(*given, **options)) or programs[0],
    )
    agent = {"name": "dqn", "prioritized": True, "n": 2, "buffer_size": 10**6, "batch_size": 4}
    network = {"name": "mlp", "hidden": 4}
    vfa.sweep({"env": "CartPole-v1", "agent": agent, "network": network, "steps": 2})
    assert not re.findall(r"\[(?:1,)?\d{5,}\S* copy\(", programs[0].as_text())


def test_a_large_batch_of_small_predictions_goes_at_once(trials):
    task, key = vfa.make_task(toy_tasks.Loop), jax.random.key(0)

    def run(step_size):
        return vfa.train(vfa.TD(step_size=step_size), task, key, steps=5).weights

    jax.jit(jax.vmap(run)).lower(jnp.linspace(0, 1, 100))
    assert not trials


def test_maps_nest_over_any_axes(trials):
    def function(x, y):
        return native.region(lambda x: x * y + 1, x, "required")

    def mapped(function):
        return jax.vmap(jax.vmap(function, (1, None), 1), (None, 0))

    x, y = RANDOM.normal(size=(2, 3)), RANDOM.normal(size=(4, 2))
    found = mapped(lambda x, y: sequential(function, x, y))(jnp.asarray(x), jnp.asarray(y))
    chex.assert_shape(found, (4, 2, 3))
    np.testing.assert_allclose(found, x[None] * y[:, :, None] + 1, atol=1e-6)
    assert trials == [True]


@pytest.mark.slow
def test_what_cannot_be_native_goes_at_once(monkeypatch, trials):
    agent, maze = vfa.TD(features=vfa.Table()), vfa.make_task(toy_tasks.Maze)
    usual = weights_of(agent, maze)(KEYS)
    unusual = weights_of(agent, vfa.make_task(toy_tasks.Transforming))(KEYS)
    monkeypatch.setitem(native._HASTY, "xla_no_such_option", True)
    np.testing.assert_allclose([unusual, weights_of(agent, maze)(KEYS)], [usual] * 2, atol=1e-5)
    assert trials == [True, False]


def test_a_traced_value_that_is_no_input_is_still_mapped():
    def scaled(y):
        return sequential(lambda x: native.region(lambda x: x * y, x), jnp.float32(2))

    assert jax.vmap(scaled)(jnp.arange(3.0)).tolist() == [0, 2, 4]


def test_an_accelerator_gets_no_native_routine(trials):
    program = weights_of(vfa.Sarsa(), vfa.make_task(toy_tasks.Loop))
    lower_for_accelerators(program, KEYS)
    assert not trials


@pytest.mark.slow
@pytest.mark.parametrize("rule", [in_rows, in_tiles])
@pytest.mark.parametrize(
    ("formula", "sizes"),
    [
        ("mk,kn->mn", {"m": 67, "k": 131, "n": 257}),
        ("mk,nk->mn", {"m": 5, "k": 70, "n": 90}),
        ("km,kn->mn", {"m": 300, "k": 33, "n": 7}),
        ("km,kn->mn", {"m": 128, "k": 160, "n": 130}),
        ("mk,kn->mn", {"m": 70, "k": 20, "n": 40}),
        ("k,kn->n", {"k": 40, "n": 5}),
        ("km,nk->mn", {"m": 9, "k": 5, "n": 9}),
        ("mk,kn->mn", {"m": 2, "k": 40, "n": 9}),
        ("km,kn->mn", {"m": 9, "k": 40, "n": 3}),
        ("k,k->", {"k": 50}),
        ("m,n->mn", {"m": 6, "n": 5}),
        ("mbkj,jnkb->bmn", {"m": 6, "b": 2, "k": 3, "j": 4, "n": 5}),
        ("amk,kn->amn", {"a": 3, "m": 1, "k": 20, "n": 6}),
    ],
)
def test_a_rewritten_product_is_the_product(rule, formula, sizes):
    sides = formula.split("->")[0].split(",")
    left, right = (RANDOM.integers(-9, 9, [sizes[axis] for axis in side]) for side in sides)
    pair = jnp.float32(left), jnp.float32(right)
    summed = [[side.index(a) for a in sizes if a not in formula.split("->")[1]] for side in sides]
    batch = [[side.index("b")] if "b" in side else [] for side in sides]
    closed = jax.make_jaxpr(lambda *pair: lax.dot_general(*pair, (summed, batch)))(*pair)
    found = jax.jit(jax.extend.core.jaxpr_as_fun(with_rules(closed, rule)))(*pair)[0]
    np.testing.assert_array_equal(found, np.einsum(formula, left, right))


@pytest.mark.parametrize("dtype", [np.int8, bool])
def test_a_rewritten_product_keeps_its_dtype(dtype):
    x = np.arange(3).astype(dtype)
    (found,) = jax.extend.core.jaxpr_as_fun(with_rules(jax.make_jaxpr(lax.dot)(x, x), in_tiles))(
        x, x
    )
    chex.assert_trees_all_equal_shapes_and_dtypes(found, x @ x)
    assert found == x @ x


def test_large_work_is_right_in_either_routine(trials):
    """XLA would share it among threads, which a routine does not have."""

    def function(left, right):
        def change(_):
            product = left @ right + 1
            return product, product.sum()

        return native.region(change, (left @ right, left[0, 0]), "required")

    left, right = (np.float32(RANDOM.integers(-2, 3, size)) for size in [(700, 131), (131, 600)])
    expected = left @ right + 1
    ours = native.compile_native(function, left, right)(left, right)
    for product, total in ours, sequential(function, jnp.asarray(left), jnp.asarray(right)):
        np.testing.assert_array_equal(product, expected)
        assert total == expected.sum()
    assert trials == [True]


@pytest.mark.parametrize("size", [4096, 4097])
def test_a_long_native_sum_of_squares_is_the_sum(size):
    x = np.float32(RANDOM.integers(-9, 9, (size, 1)))

    def summed(x):
        return native.region(lambda _: sum_of_squares(x), x[0, 0], "required")

    assert native.compile_native(summed, x)(x) == (x**2).sum()


@pytest.mark.parametrize("name", ["sum", "max", "min"])
def test_a_reduction_in_pairs_is_the_reduction(name):
    x = np.float32(RANDOM.integers(-9, 9, (40, 3, 50)) + 10 * np.arange(-1, 2)[:, None])
    closed = jax.make_jaxpr(lambda x: getattr(x, name)((0, 2)))(x)
    changed = with_rules(closed, in_pairs)
    assert changed is not closed
    found = jax.extend.core.jaxpr_as_fun(changed)(x)[0]
    np.testing.assert_array_equal(found, getattr(x, name)((0, 2)))
