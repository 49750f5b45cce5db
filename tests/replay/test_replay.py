import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toy_tasks import rollout

import vfa_jax as vfa
from vfa_jax.replay.packing import Packing
from vfa_jax.replay.priorities import Priorities

SPACE = vfa.make_task("random_walk", states=99).spec.space
KEY = jax.random.key(0)


def filled(buffer, rounds, terminated=(), truncated=()):
    """Transition t goes from state t to state t + 50, and pays t."""
    ring = buffer.init()
    for t in np.arange(rounds * buffer.environments).reshape(rounds, -1):
        ends = np.isin(t, terminated), np.isin(t, truncated)
        ring = buffer.add(ring, vfa.Experience(t, t * 1.0, t + 50, *ends, t % 2))
    return ring


@pytest.mark.parametrize(("rounds", "held"), [(1, range(4)), (3, range(2, 12)), (9, range(26, 36))])
def test_only_the_latest_written_rows_are_drawn_and_evenly(rounds, held):
    buffer = vfa.Replay(SPACE, capacity=10, environments=4)
    ring = filled(buffer, rounds)
    assert buffer.size(ring) == len(held)
    states, counts = np.unique(
        buffer.read(ring, buffer.draw(ring, KEY, 10_000)).observations, return_counts=True
    )
    assert states.tolist() == list(held)
    np.testing.assert_allclose(counts / 10_000, 1 / len(held), atol=0.02)


def test_a_window_stops_at_a_cut_a_termination_and_the_latest_row():
    buffer = vfa.Replay(SPACE, capacity=9, environments=2)
    ring = filled(buffer, 6, terminated=[8], truncated=[5])
    batch = buffer.batch(ring, 11 - jnp.array([3, 4, 7, 9, 10]), discount=0.5, n=3)
    assert batch.observations.tolist() == [3, 4, 7, 9, 10]
    assert batch.rewards.tolist() == [
        3 + 5 / 2,
        4 + 6 / 2 + 8 / 4,
        7 + 9 / 2 + 11 / 4,
        9 + 11 / 2,
        10,
    ]
    assert batch.discounts.tolist() == [0.25, 0, 0.125, 0.25, 0.5]
    assert batch.next_observations.tolist() == [55, 58, 61, 61, 60]


def test_packing_is_exact():
    random = np.random.default_rng(0)
    rows = [
        random.normal(size=(5, 2, 3)).astype(np.float32),
        random.integers(-(2**31), 2**31, 5).astype(np.int32),
        random.integers(0, 256, (5, 3)).astype(np.uint8),
        (random.uniform(size=(5, 7, 5)) < 0.5).astype(np.float32),
    ]
    packing = Packing([x[0] for x in rows], [False, False, False, True])
    assert packing.words == 6 + 1 + 3 + 2
    for found, expected in zip(packing.unpack(packing.pack(rows)), rows, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("game", ["Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders"])
def test_minatar_frames_are_binary_and_stored_as_bits(game):
    task = vfa.make_task(f"{game}-MinAtar", sticky_actions=0.1)
    ring = jax.eval_shape(vfa.Replay(task.spec.space, 100_000).init)
    assert ring.rows.rows.size * 4 < 28e6
    if game in ("Breakout", "SpaceInvaders"):  # the others take long to compile
        assert set(np.unique(rollout(task, 2000)[-1])) == {0, 1}


def test_rows_are_drawn_by_priority():
    rows, values = jnp.array([0, 17, 299, 300, 17]), jnp.array([1.0, 2, 3, 4, 2])
    priorities = Priorities.zeros(301).set(jnp.array([5]), jnp.array([1e9]))
    priorities = priorities.set(rows, values).set(jnp.array([5]), jnp.zeros(1))
    drawn, found = priorities.draw(KEY, 20_000)
    kinds, counts = np.unique(drawn, return_counts=True)
    assert kinds.tolist() == [0, 17, 299, 300]
    np.testing.assert_allclose(counts / 20_000, [0.1, 0.2, 0.3, 0.4], atol=0.015)
    np.testing.assert_array_equal(found[drawn == 299], 3)
