"""gymnax's environments do what their descriptions say, once they are repaired."""

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments.misc import pong

import vfa_jax as vfa
from vfa_jax.envs.adapters import quirks

KEY = jax.random.key(0)
DISCRETE = sorted({*gymnax.registered_envs} - quirks.CONTINUOUS - quirks.DOWNLOADS_DATA)


def play(task, actions):
    """The outcome of each action, and the state that it led to."""
    stepper, params = task.stepper, task.env_params

    def step(position, given):
        outcome, after = stepper.step(given[0], position, given[1], params)
        over, fresh = outcome.terminated | outcome.truncated, stepper.first(given[0], params)[1]
        onward = jax.tree.map(lambda a, b: jnp.where(over, a, b), fresh, after)
        return onward, (outcome, after.state)

    keys = jax.random.split(KEY, len(actions))
    return jax.device_get(jax.lax.scan(step, stepper.first(KEY, params)[1], (keys, actions))[1])


def at_random(task, steps):
    return play(task, np.random.default_rng(0).integers(task.spec.actions, size=steps))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["DiscountingChain-bsuite", "BernoulliBandit-misc", "GaussianBandit-misc", "MetaMaze-misc"],
)
def test_a_horizon_that_the_task_shows_is_a_termination(name):
    outcomes, _ = at_random(vfa.make_task(name, max_steps_in_episode=7), 14)
    assert np.flatnonzero(outcomes.terminated).tolist() == [6, 13]


@pytest.mark.parametrize("seed", [0, 3, 7])
def test_the_discounting_chain_pays_most_for_the_action_that_its_seed_names(seed):
    task = vfa.make_task("DiscountingChain-bsuite", mapping_seed=seed)
    returns = play(task, np.repeat(np.arange(5), 100))[0].reward.reshape(5, 100).sum(1)
    np.testing.assert_allclose(returns, 1 + 0.1 * (np.arange(5) == seed % 5), rtol=1e-6)


def test_the_simple_bandits_arms_keep_their_rewards():
    rewards = play(vfa.make_task("SimpleBandit-bsuite"), np.tile(np.arange(11), 3))[0].reward
    assert (rewards.reshape(3, 11) == rewards[:11]).all()
    np.testing.assert_allclose(np.sort(rewards[:11]), np.linspace(0, 1, 11), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("UmbrellaChain-bsuite", {"chain_length": 150}),
        ("MemoryChain-bsuite", {"memory_length": 1200}),
    ],
)
def test_a_long_chain_is_not_cut_before_it_pays(name, params):
    outcomes, _ = at_random(vfa.make_task(name, **params), 1300)
    assert outcomes.terminated.any()
    assert not (outcomes.truncated & ~outcomes.terminated).any()


class Served(pong.Pong):
    def reset_env(self, key, params):
        seen, state = super().reset_env(key, params)
        velocity = jnp.array([-3, 1], state.ball_velocity.dtype)
        return seen, state.replace(ball_velocity=velocity)


def test_pongs_ball_bounces_off_both_walls_in_a_subclass_too():
    rows = play(vfa.make_task(Served), np.zeros(18, int))[1].ball_position[:, 0]
    assert rows[:8].tolist() == [12, 9, 6, 3, 0, 3, 6, 9]
    assert 0 <= rows.min() <= rows.max() < 30


@pytest.mark.slow
def test_an_entity_of_asterix_leaves_only_at_the_side_or_by_being_met():
    outcomes, states = play(
        vfa.make_task("Asterix-MinAtar", init_spawn_speed=1), np.zeros(3000, int)
    )
    before, after = states.entities[:-1], states.entities[1:]
    goes_on = ~(outcomes.terminated | outcomes.truncated)[:-1, None] & (before[..., 4] == 1)
    stays = goes_on & (before[..., 0] % 9 != 0) & (before[..., 1] != 5)
    assert (after[stays][:, 1:] == before[stays][:, 1:]).all()
    assert (abs(after[stays][:, 0] - before[stays][:, 0]) <= 1).all()
    assert states.entities[..., 4].any(0).all()


def test_four_rooms_draws_the_agent_where_it_is():
    outcomes, states = at_random(vfa.make_task("FourRooms-misc", use_visual_obs=True), 300)
    assert (outcomes.observation[np.arange(300), *states.pos.T, 1] == 1).all()
    assert not (outcomes.observation[..., 0] * outcomes.observation[..., 1]).any()


def test_a_parameter_that_nothing_reads_is_refused():
    with pytest.raises(vfa.ConfigError, match="link_length_2: has no effect"):
        vfa.make_task("Acrobot-v1", link_length_2=2.0)


@pytest.mark.slow
@pytest.mark.parametrize("name", DISCRETE)
def test_observations_keep_to_the_bounds_that_features_use(name):
    task = vfa.make_task(name)
    outcomes, space = at_random(task, 1000)[0], task.spec.space
    seen = outcomes.observation.reshape(1000, -1)[~outcomes.terminated]
    assert np.isfinite(seen).all()
    if space.low is not None:
        assert np.all((space.low - 1e-5 <= seen) & (seen <= space.high + 1e-5))
    assert not space.binary or np.isin(seen, [0, 1]).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:scatter inputs")  # gymnax's own
@pytest.mark.parametrize("name", DISCRETE)
def test_every_environment_traces_in_float64(name):
    with jax.enable_x64():
        agent, task = vfa.QLearning(features=vfa.Identity()), vfa.make_task(name)
        assert jax.eval_shape(lambda: vfa.train(agent, task, KEY, steps=9)).weights.dtype == float
