"""The built-in tasks against their models, and the adapter against gymnax's environments."""

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.integrate
import toy_tasks
from gymnax.wrappers.purerl import GymnaxWrapper, StickyActionWrapper
from toy_tasks import rollout

import vfa_jax as vfa
from vfa_jax.analysis.chain import Chain
from vfa_jax.envs.adapters import quirks

DISCRETE = [e for e in gymnax.registered_envs if e not in quirks.CONTINUOUS | quirks.DOWNLOADS_DATA]
# One of each kind: frames, a wrongly declared dtype either way, a scalar, and integer rewards. The
# classic tasks are run in test_examples, and the others only traced.
RUN = {"Breakout-MinAtar", "Catch-bsuite", "FourRooms-misc", "FrozenLake-misc"}
RUN |= {"BernoulliBandit-misc"}
UNIFORM = [0.5, 0.5]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("random_walk", {"states": 5}),
        ("random_walk", {"states": 6, "jump": 4}),
        ("random_walk", {"states": 3, "jump": 5}),
        ("access_control", {"servers": 2, "free_probability": 0.3}),
        ("two_state", {}),
        ("chain_walk", {}),
    ],
)
def test_a_task_follows_its_model(name, params):
    task = vfa.make_task(name, **params)
    model, number = task.model(), jax.vmap(vfa.Table().bind(task.spec.space).index)
    np.testing.assert_array_equal(number(model.observations), range(len(model.start)))
    observations, actions, rewards, ended, afters = map(np.asarray, rollout(task, 100_000))
    states, afters = np.asarray(number(observations)), np.asarray(number(afters))
    for state, action in np.ndindex(model.rewards.shape):
        if model.terminal is not None and model.terminal[state]:
            continue
        here = (states == state) & (actions == action)
        moves = np.bincount(afters[here & ~ended], minlength=len(model.start)) / here.sum()
        error = 2.5 / np.sqrt(here.sum())  # five standard errors of a share
        np.testing.assert_allclose(moves, model.transitions[action].toarray()[state], atol=error)
        assert rewards[here].mean() == pytest.approx(model.rewards[state, action], abs=2 * error)
    shares = Chain.of(model, np.full(task.spec.actions, 1 / task.spec.actions)).distribution()
    np.testing.assert_allclose(
        np.bincount(states, minlength=len(shares)) / len(states), shares, atol=0.01
    )


def test_the_19_state_walk():
    values = Chain.of(vfa.make_task("random_walk").model(), UNIFORM).values(1.0)
    np.testing.assert_allclose(values, np.arange(-9, 10) / 10, atol=1e-12)


def test_the_1000_state_walk(unoptimized):
    """Sutton and Barto give μ(500) = 1.37% and μ(1) = 0.0147%."""
    chain = Chain.of(vfa.make_task("random_walk", jump=100).model(), UNIFORM)
    assert chain.distribution()[[499, 0]] == pytest.approx([0.0137, 0.000147], rel=3e-3)
    config = {"env": {"name": "random_walk", "jump": 100}, "steps": 1}
    results = vfa.sweep(config | {"agent": {"name": "td", "step_size": 0}})
    assert [results.rmsve.item(), results.rmse.item()] == pytest.approx([0.4054, 0.5435], abs=1e-4)


def test_value_errors_use_the_agents_discount_and_the_time_limit(unoptimized):
    results = vfa.sweep(
        {
            "env": {"name": "random_walk", "params": {"states": 3, "max_steps_in_episode": 2}},
            "agent": {"name": "td", "step_size": 0},
            "steps": 1,
            "sweep": {"agent.discount": [0, 1]},
        }
    )
    # v = (−½, 0, ½) at both discounts, and two steps from the middle give μ = (¼, ½, ¼).
    np.testing.assert_allclose(results.rmsve.squeeze(), np.sqrt(1 / 8), rtol=1e-6)
    longer = Chain.of(vfa.make_task("random_walk", states=5).model(), UNIFORM)
    np.testing.assert_allclose(longer.values(0), [-0.5, 0, 0, 0, 0.5])


@pytest.mark.slow
def test_differential_sarsa_earns_close_to_the_best_rate_on_access_control():
    """Always accepting earns 2.16 with ε = 0.1, and the book's learned policy 2.64."""
    chain = Chain.of(vfa.make_task("access_control").model(), [0.05, 0.95])
    assert chain.distribution() @ chain.rewards == pytest.approx(2.162, abs=1e-3)
    results = vfa.sweep(
        {
            "env": "access_control",
            "agent": {"name": "differential_sarsa", "step_size": 0.01},
            "steps": 2_000_000,
            "seeds": 4,
            "record": ["average_reward"],
        }
    )
    late = results.isel(step=slice(50, None)).mean(["seed", "step"])
    assert late.reward_rate.item() == pytest.approx(2.637, abs=0.05)
    assert late.average_reward.item() == pytest.approx(late.reward_rate.item(), abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("name", DISCRETE)
def test_every_discrete_gymnax_environment_trains(name, unoptimized):
    agent, task = vfa.QLearning(features=vfa.Identity()), vfa.make_task(name)
    if name not in RUN:
        result = jax.eval_shape(lambda: vfa.train(agent, task, jax.random.key(0), steps=200))
        assert result.weights.shape == (task.spec.actions, task.spec.space.size)
        return
    agent = {"name": "q_learning", "step_size": 1e-5}
    results = vfa.sweep({"env": name, "features": "identity", "agent": agent, "steps": 200})
    assert np.isfinite(results.reward_rate).all()


@pytest.mark.parametrize("name", DISCRETE)
def test_every_discrete_gymnax_environment_gets_a_network_that_fits(name):
    spec = vfa.make_task(name).spec
    agent = vfa.DQN().bind(spec)
    weights = jax.eval_shape(agent.value_function.init, jax.random.key(0))
    assert jax.eval_shape(agent.action_values, weights, spec.space.example).shape == (spec.actions,)


@pytest.mark.parametrize("name", sorted(quirks.CONTINUOUS))
def test_continuous_actions_are_refused(name):
    with pytest.raises(vfa.ConfigError, match="continuous actions"):
        vfa.make_task(name)


def test_an_observation_without_bounds_asks_for_them():
    with pytest.raises(vfa.ConfigError, match=r"features\.low"):
        vfa.TileCoding().bind(vfa.make_task("GaussianBandit-misc").spec.space)


def test_default_bounds_follow_the_parameters_and_are_of_use():
    car = vfa.make_task("MountainCar-v0", max_position=0.5).spec.space
    np.testing.assert_allclose(car.high, [0.5, 0.07], rtol=1e-6)
    pole = vfa.make_task("CartPole-v1", x_threshold=1.0).spec.space
    np.testing.assert_allclose(pole.high, [1, 3, 0.20944, 3.5], rtol=1e-4)


def test_cart_pole_masses_follow_their_parts():
    params = vfa.make_task("CartPole-v1", masscart=3.0, length=1.0).params
    assert (params.total_mass, params.polemass_length) == pytest.approx((3.1, 0.1))
    assert vfa.make_task("CartPole-v1", masscart=3.0, total_mass=5.0).params.total_mass == 5


class Doubling(GymnaxWrapper):
    def step(self, key, state, action, params):
        obs, state, reward, *rest = self._env.step(key, state, action, params)
        return obs, state, 2 * reward, *rest


def test_a_wrappers_step_is_honoured(unoptimized):
    def doubled():
        return Doubling(toy_tasks.Tables([[1], [1]], [[0], [1]]))

    config = {"agent": {"name": "td", "discount": 0.5}, "episodes": 500, "record": "weights"}
    results = vfa.sweep(config | {"env": {"name": doubled, "max_steps_in_episode": 3}})
    np.testing.assert_allclose(results.weights[0], [2, 4], rtol=1e-4)
    assert (results.episode_return == 4).all()


def test_a_wrapper_does_not_inherit_the_model(unoptimized):
    sticky = StickyActionWrapper(vfa.make_task("random_walk").env, 0.9)
    results = vfa.sweep({"env": sticky, "agent": "td", "episodes": 200, "points": 1})
    assert "rmsve" not in results
    assert results.episode_length < 40  # 100 without stickiness


def test_sticky_tasks_of_one_size_keep_their_own_defaults():
    loop = {"transitions": [[[1]]], "rewards": [1], "sticky_actions": 0.1}
    tasks = [vfa.make_task("finite_mdp", discount=discount, **loop) for discount in (0.5, 0.9)]
    assert [task.spec.discount for task in tasks] == [0.5, 0.9]


@pytest.mark.parametrize(
    "old", [toy_tasks.FoldsTimeLimit, toy_tasks.OnlyIsTerminal, toy_tasks.FiveValues]
)
def test_an_environment_for_the_old_gymnax_is_refused_by_name(old):
    with pytest.raises(vfa.ConfigError, match=r"gymnax 0\.0\.9"):
        vfa.make_task(old)


class Particular(toy_tasks.Loop):
    """Needs a Threefry key, a parameter that is not traced, and a state whose dtype changes."""

    def reset_env(self, key, params):
        return {"count": 0}, toy_tasks.finite.State(time=0, number=0)

    def step_env(self, key, state, action, params):
        reward = jax.random.poisson(key, 1.0, (params.ends_at,)).sum()
        state = state.replace(time=state.time + 1, number=state.number + 0.5)
        return {"count": state.number}, state, reward, False, {}

    @property
    def default_params(self):
        return toy_tasks.LoopParams(ends_at=1, max_steps_in_episode=4)


@pytest.mark.slow
def test_an_unusual_environment_works_and_its_untraceable_parameter_can_be_swept(unoptimized):
    results = vfa.sweep(
        {
            "env": Particular,
            "features": lambda observation: jnp.stack([1, observation["count"]]),
            "agent": {"name": "td", "discount": 0, "step_size": 0.002},
            "steps": 20_000,
            "points": 1,
            "sweep": {"env.params.ends_at": [1, 3]},
        }
    )
    np.testing.assert_allclose(results.reward_rate.squeeze(), [1, 3], atol=0.06)


def test_every_episode_has_a_fresh_start_that_settings_share(unoptimized):
    results = vfa.sweep(
        {
            "env": {"name": "access_control", "max_steps_in_episode": 1},
            "agent": {"name": "td", "behavior_policy": [0, 1], "target_policy": [0, 1]},
            "episodes": 4000,
            "points": 4000,
            "sweep": {"env.params.free_probability": [0.1, 0.9]},
        }
    )
    first, second = results.episode_return.values[:, 0]
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(np.unique(first, return_counts=True)[1], 1000, atol=140)
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.08


def test_the_pendulum_follows_its_equation():
    def rates(_, motion, force=50):
        angle, velocity = motion
        top = (
            9.8 * np.sin(angle)
            - 0.05 * velocity**2 * np.sin(2 * angle)
            - 0.1 * force * np.cos(angle)
        )
        return velocity, top / (2 / 3 - 0.1 * np.cos(angle) ** 2)

    task, key = vfa.make_task("inverted_pendulum", noise=0), jax.random.key(0)
    motion, state = task.env.reset(key, task.params)
    exact = scipy.integrate.solve_ivp(rates, (0, 0.1), motion, rtol=1e-9).y[:, -1]
    np.testing.assert_allclose(task.env.step(key, state, 2, task.params)[0], exact, atol=1e-3)


def test_an_array_parameter_can_be_changed():
    task = vfa.make_task("Acrobot-v1", available_torque=[-2, 0, 2])
    assert task.env_params.available_torque.tolist() == [-2, 0, 2]
