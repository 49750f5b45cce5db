import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vfa_jax as vfa

BOX = {"low": (-1.2, -0.07), "high": (0.6, 0.07)}
POINTS = np.random.default_rng(0).uniform(size=(200, 2)).astype(np.float32)
UNIT = {"low": (0.0, 0.0), "high": (1.0, 1.0)}


def indices(features, observations):
    return np.asarray(jax.vmap(lambda s: features(s).indices)(jnp.asarray(observations)))


def values(features, observations):
    return np.asarray(jax.vmap(lambda s: features(s).values)(jnp.asarray(observations)))


def test_a_linear_value_is_the_inner_product():
    v = vfa.Linear(vfa.Identity())
    assert v.value(jnp.array([2.0, 4, 1]), v.input(jnp.array([1, 0.5, -1]))) == 3


@pytest.mark.parametrize(("tilings", "tiles"), [(8, 8), (5, (3, 6)), (1, 2), (50, 5)])
def test_tiles_follow_their_definition(tilings, tiles):
    sides = np.broadcast_to(tiles, 2) + 1
    shifts = np.arange(tilings)[:, None] * [1, 3] % tilings / tilings
    cells = (POINTS[:, None].astype(float) * (sides - 1) + shifts).astype(int)
    expected = (np.arange(tilings) * sides[0] + cells[..., 0]) * sides[1] + cells[..., 1]
    features = vfa.TileCoding(tilings=tilings, tiles=tiles, **UNIT)
    np.testing.assert_array_equal(indices(features, POINTS), expected)
    assert features.size == tilings * sides.prod()


@given(st.floats(width=32), st.floats(width=32), st.sampled_from([None, 100]))
def test_any_observation_has_one_valid_tile_in_each_tiling(position, velocity, hash_size):
    features = vfa.TileCoding(hash_size=hash_size, **BOX)
    active = features(jnp.array([position, velocity])).indices
    assert (active // (features.size // 8)).tolist() == list(range(8))


def test_bounds_clip_and_the_two_ends_share_no_tile():
    observations = [BOX["low"], BOX["high"], (-9, -9), (9, 9)]
    low, high, below, above = indices(vfa.TileCoding(**BOX), observations)
    assert not set(low) & set(high)
    np.testing.assert_array_equal([below, above], [low, high])


def test_integer_observations_are_tiled_like_floats():
    features = vfa.TileCoding(low=0.0, high=18.0, tiles=3)
    states = np.arange(19)
    np.testing.assert_array_equal(indices(features, states), indices(features, states * 1.0))


def test_many_dimensions_are_hashed_evenly():
    space = vfa.make_task("Acrobot-v1").spec.space
    features = vfa.TileCoding().bind(space)
    assert features.size == features.hash_size == 65_536
    active = indices(features, np.random.default_rng(0).uniform(space.low, space.high, (8192, 6)))
    # Throwing as many balls as there are bins leaves 1/e of the bins empty.
    assert len(np.unique(active)) / features.size == pytest.approx(1 - 1 / np.e, abs=0.015)


def test_repeated_indices_add_up():
    x = vfa.Sparse(jnp.array([1, 1, 2]))
    assert x.add_to(jnp.zeros(3), 0.5).tolist() == [0, 1, 0.5]
    assert x.dot(jnp.array([7.0, 1, 10])) == 12


@pytest.mark.parametrize(("states", "groups"), [(1000, 10), (1000, 20), (19, 19), (100, 7)])
def test_aggregation_groups_consecutive_states(states, groups):
    space = vfa.make_task("random_walk", states=states).spec.space
    found = indices(vfa.Aggregation(groups=groups).bind(space), np.arange(states))
    np.testing.assert_array_equal(found[:, 0], np.arange(states) * groups // states)


def test_aggregation_of_a_box_is_a_grid():
    found = indices(vfa.Aggregation(groups=(2, 3), **UNIT), [(0, 0), (0.4, 0.5), (0.6, 0), (1, 1)])
    assert found[:, 0].tolist() == [0, 1, 3, 5]


def test_a_table_numbers_a_grid_of_integers():
    table = vfa.Table(low=(1, 0), high=(3, 1))
    assert indices(table, [(1, 0), (1, 1), (3, 1)])[:, 0].tolist() == [0, 1, 5]
    assert table.size == 6
    assert indices(vfa.Table(low=(0, 0), high=(1, 1)), [(True, False)]).item() == 2


def test_fourier_features_and_their_step_scale():
    features = vfa.Fourier(order=10, scale_steps=True, **UNIT)
    c = np.array([(i, j) for i in range(11) for j in range(11)])
    np.testing.assert_allclose(values(features, POINTS), np.cos(np.pi * POINTS @ c.T), atol=1e-5)
    np.testing.assert_allclose(features.step_scale[1:], 1 / np.hypot(*c[1:].T), rtol=1e-6)
    assert features.step_scale[0] == 1


def test_polynomials():
    a, b = POINTS.T
    expected = np.stack([a**i * b**j for i in range(3) for j in range(3)], axis=1)
    np.testing.assert_allclose(
        values(vfa.Polynomial(degree=2, **UNIT), POINTS), expected, atol=1e-6
    )


def test_radial_basis_functions():
    centers = np.array([(a, b) for a in (0, 0.5, 1) for b in (0, 0.5, 1)])
    squares = ((POINTS[:, None] - centers) ** 2).sum(-1)
    found = values(vfa.RBF(centers=3, width=0.8, bias=True, **UNIT), POINTS)
    np.testing.assert_allclose(found[:, 1:], np.exp(-squares / (2 * 0.4**2)), atol=1e-6)
    assert (found[:, 0] == 1).all()


def test_the_features_of_the_five_state_walk():
    space, states = vfa.make_task("random_walk", states=5).spec.space, np.arange(5)
    np.testing.assert_allclose(values(vfa.Inverted().bind(space), states), (1 - np.eye(5)) / 2)
    active = np.array([[1, 0, 0], [1, 1, 0], [1, 1, 1], [0, 1, 1], [0, 0, 1]])
    expected = active / np.sqrt(active.sum(1, keepdims=True))
    np.testing.assert_allclose(values(vfa.Dependent().bind(space), states), expected, rtol=1e-6)
