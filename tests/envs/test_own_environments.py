"""What a user's environment says is what is run."""

import dataclasses
from typing import NamedTuple

import cloudpickle
import gymnasium
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces
from gymnax.wrappers.purerl import FlattenObservationWrapper, GymnaxWrapper, LogWrapper
from one_state import CONFIG, OneState, Params

import vfa_jax as vfa

pytestmark = pytest.mark.usefixtures("unoptimized")
KEY = jax.random.key(0)


def weight(env, **more):
    return vfa.sweep(CONFIG | {"env": env} | more).weights.values.squeeze()


def transition(task, action=0):
    _, position = task.stepper.first(KEY, task.env_params)
    return task.stepper.step(KEY, position, jnp.int32(action), task.env_params)[0]


def test_a_factorys_parameters_are_the_defaults_of_its_keys():
    def factory(scale=2.0):
        return OneState(scale), Params(pay=3.0, max_steps_in_episode=7)

    task = vfa.make_task(factory)
    assert (transition(task).reward, task.spec.time_limit) == (6, 7)
    task = vfa.make_task(factory, pay=5.0)
    assert (transition(task).reward, task.spec.time_limit) == (10, 7)
    assert transition(vfa.make_task(factory(1.0))).reward == 3


class Named(NamedTuple):
    pay: float = 4.0
    max_steps_in_episode: int = 5


class WithNamedTuple(OneState):
    default_params = Named()


def test_parameters_may_be_a_named_tuple():
    found = weight(WithNamedTuple, sweep={"env.params.pay": [1.0, 4.0]})
    np.testing.assert_allclose(found, [2, 8], rtol=1e-4)
    assert vfa.make_task(WithNamedTuple).spec.time_limit == 5


def test_parameters_that_jax_cannot_look_into_are_refused():
    @dataclasses.dataclass
    class Plain:
        pay: float = 1.0

    with pytest.raises(vfa.ConfigError, match=r"flax\.struct\.dataclass"):
        vfa.make_task((OneState(), Plain()))


class Halved(GymnaxWrapper):
    """It leaves info["final_observation"] and the declared space as they were."""

    def reset(self, key, params=None):
        observation, state = self._env.reset(key, params)
        return observation / 2, state

    def step(self, key, state, action, params=None):
        observation, *rest = self._env.step(key, state, action, params)
        return observation / 2, *rest


@pytest.mark.parametrize("outer", [lambda env: env, LogWrapper], ids=["alone", "wrapped again"])
def test_a_cut_episode_bootstraps_from_what_the_wrapper_would_show(outer):
    assert weight(lambda: outer(Halved(OneState(seen=2.0)))) == pytest.approx(2, rel=1e-4)


def test_bounds_from_inside_a_wrapper_that_changes_observations_are_not_used():
    space = vfa.make_task(Halved(OneState())).spec.space
    with pytest.raises(vfa.ConfigError, match=r"features\.low"):
        vfa.TileCoding().bind(space)
    assert vfa.make_task(LogWrapper(OneState())).spec.space.high == 10


def test_gymnaxs_flattening_wrapper():
    task = vfa.make_task(FlattenObservationWrapper(gymnax.make("Catch-bsuite")[0]))
    assert transition(task).observation.shape == (50,)


def test_a_wrappers_step_env_is_called():
    class Bonus(GymnaxWrapper):
        def step_env(self, key, state, action, params):
            observation, state, reward, *rest = self._env.step_env(key, state, action, params)
            return observation, state, reward + 2, *rest

    assert transition(vfa.make_task(Bonus(OneState()))).reward == 3


def test_a_wrappers_method_that_nothing_would_call_is_refused():
    class Blind(GymnaxWrapper):
        def get_obs(self, state, params=None):
            return jnp.zeros(1)

    with pytest.raises(vfa.ConfigError, match="Blind defines `get_obs`"):
        vfa.make_task(Blind(OneState()))


class WarmingUp(GymnaxWrapper):
    """Pays double once it has seen 100 steps, in any number of episodes."""

    def reset(self, key, params=None):
        observation, state = self._env.reset(key, params)
        return observation, (state, 0)

    def step(self, key, state, action, params=None):
        observation, inner, reward, *rest = self._env.step(key, state[0], action, params)
        return observation, (inner, state[1] + 1), reward * (1 + (state[1] >= 100)), *rest


def test_greedy_episodes_are_whole_and_start_from_the_wrappers_present_state():
    config = CONFIG | {"env": WarmingUp(OneState()), "agent": "sarsa", "steps": 105, "points": 3}
    results = vfa.sweep(config | {"record": ["greedy_return", "greedy_length"]})
    assert results.greedy_return.values.tolist() == [[10, 10, 20]]
    assert (results.greedy_length == 10).all()


def showing(observation, space):
    class Showing(OneState):
        def reset_env(self, key, params):
            return observation, super().reset_env(key, params)[1]

        def step_env(self, key, state, action, params):
            return observation, *super().step_env(key, state, action, params)[1:]

        def observation_space(self, params):
            return space

    return Showing


NEAR, FAR = spaces.Box(-1.0, 1.0, (1,)), spaces.Box(0.0, 9.0, (2,))


@pytest.mark.parametrize(
    ("observation", "space", "low", "high"),
    [
        ((np.zeros(1), np.ones(2)), spaces.Tuple([NEAR, FAR]), [-1, 0, 0], [1, 9, 9]),
        (
            {"z": np.zeros(1), "a": (np.ones(2), 3)},
            spaces.Dict({"z": NEAR, "a": spaces.Tuple([FAR, spaces.Discrete(5)])}),
            [0, 0, 0, -1],
            [9, 9, 4, 1],
        ),
        (-2, gymnasium.spaces.Discrete(4, start=-2), [-2], [1]),
        (np.array([1, 0, 1]), gymnasium.spaces.MultiBinary(3), [0, 0, 0], [1, 1, 1]),
        (np.array([1, 5]), gymnasium.spaces.MultiDiscrete([2, 3], start=[0, 4]), [0, 4], [1, 6]),
    ],
    ids=["tuple", "nested", "start", "multi-binary", "multi-discrete"],
)
def test_declared_bounds(observation, space, low, high):
    found = vfa.make_task(showing(observation, space)).spec.space
    assert (found.low.tolist(), found.high.tolist()) == (low, high)


def test_a_name_brings_no_corrections():
    class Namesake(showing(np.ones(4), spaces.Box(0.0, 7.0, (4,)))):
        name = "CartPole-v1"

    assert vfa.make_task(Namesake).spec.space.high.tolist() == [7] * 4


@pytest.mark.parametrize(
    ("observation", "space"),
    [
        (np.full(2, 0.25), spaces.Box(0, 1, (2,), jnp.uint8)),
        (np.full(2, 300), spaces.Box(0, 255, (2,), jnp.uint8)),
        (np.full(2, -1.0), spaces.Box(0, 1, (2,), jnp.int32)),
    ],
    ids=["fractions", "too large", "negative"],
)
def test_a_space_that_observations_do_not_fit_is_not_taken_for_whole_numbers(observation, space):
    found = vfa.make_task(showing(observation, space)).spec.space
    assert (found.binary, found.whole_numbers) == (False, None)


@pytest.mark.parametrize(
    ("space", "actions"),
    [
        (gymnasium.spaces.Discrete(3, start=5), [[5], [6], [7]]),
        (gymnasium.spaces.MultiBinary(2), [[0, 0], [0, 1], [1, 0], [1, 1]]),
        (gymnasium.spaces.MultiDiscrete([1, 3], start=[2, -1]), [[2, -1], [2, 0], [2, 1]]),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2)]), [[0, 0], [0, 1], [1, 0], [1, 1]]),
    ],
    ids=["start", "multi-binary", "multi-discrete", "tuple"],
)
def test_every_action_of_a_finite_space_has_a_number(space, actions):
    class Echo(OneState):
        def reset_env(self, key, params):
            return jnp.zeros(len(actions[0])), super().reset_env(key, params)[1]

        def step_env(self, key, state, action, params):
            shown = jnp.hstack(jax.tree.leaves(action)).astype(float)
            return shown, *super().step_env(key, state, action, params)[1:]

        def action_space(self, params):
            return space

    task = vfa.make_task(Echo)
    assert [transition(task, a).observation.tolist() for a in range(task.spec.actions)] == actions


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["td", "lstd", {"name": "pqn", "environments": 2, "rollout": 4}])
def test_an_observation_that_is_not_finite_fails_its_run_alone(agent):
    class Spoiling(OneState):
        def step_env(self, key, state, action, params):
            seen, state, *rest = super().step_env(key, state, action, params)
            return jnp.where(state.time == params.pay, jnp.nan, seen), state, *rest

    features = {"features": "aggregation"} if isinstance(agent, str) else {}
    config = {"env": Spoiling, "agent": agent, "steps": 40, "points": 2} | features
    results = vfa.sweep(config | {"sweep": {"env.params.pay": [3.0, 99.0]}})
    assert results.diverged.values.tolist() == [[True], [False]]
    assert results.reward_rate[:, 0, -1].values.tolist() == [-np.inf, 99]


def test_a_discount_of_one_is_refused_where_only_time_limits_end_episodes():
    with pytest.raises(vfa.ConfigError, match="discount"):
        weight(OneState, agent={"name": "td", "discount": 1})


@pytest.mark.parametrize("env", [gymnasium.make("CartPole-v1"), gymnasium.Env])
def test_a_gymnasium_environment_is_refused_as_such(env):
    with pytest.raises(vfa.ConfigError, match="is a Gymnasium environment"):
        weight(env)


def test_dependent_parameters_follow_under_replace_and_vmap():
    task = vfa.make_task("CartPole-v1")

    def total(mass):
        return task.replace(params=task.params.replace(masscart=mass)).params.total_mass

    assert total(5.0) == pytest.approx(5.1)
    np.testing.assert_allclose(jax.vmap(total)(jnp.array([1.0, 3.0])), [1.1, 3.1], rtol=1e-6)
    own = task.params.replace(masscart=5.0, total_mass=9.0)
    assert task.replace(params=own).params.total_mass == 9


def test_bounds_and_the_time_limit_follow_under_replace():
    task = vfa.make_task("MountainCar-v0")
    spec = task.replace(params=task.params.replace(max_speed=0.5, max_steps_in_episode=9)).spec
    assert (spec.space.high[1], spec.time_limit) == (0.5, 9)


def test_a_wrapped_task_can_be_sent_to_another_process():
    task = vfa.make_task(LogWrapper(OneState(scale=3.0)), sticky_actions=0.5)
    assert transition(cloudpickle.loads(cloudpickle.dumps(task))).reward == 3


@pytest.mark.slow
def test_arrays_from_python_are_not_held_to_the_limits_of_a_file():
    moves = np.random.default_rng(0).integers(700, size=(700, 3))
    params = {"transitions": np.eye(700)[moves], "rewards": np.full(700, 2.0), "discount": 0.5}
    config = {"env": {"name": "finite_mdp", "params": params}, "agent": "sarsa", "steps": 10}
    assert (vfa.sweep(config).reward_rate == 2).all()
