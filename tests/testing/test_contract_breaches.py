"""The contract catches agents and environments that are broken on purpose, and says how."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toy_tasks
from flax import linen as nn
from gymnax.environments import spaces

import vfa_jax as vfa
from vfa_jax.compiler.loops import batch_max
from vfa_jax.envs.catalog import TASKS
from vfa_jax.envs.textbook.chains import ChainWalk
from vfa_jax.envs.textbook.random_walk import RandomWalk
from vfa_jax.schema.fields import derived
from vfa_jax.testing import AGENT_RULES, ENV_RULES, ContractError, check_agent, check_env
from vfa_jax.testing.maze import Maze

pytestmark = pytest.mark.usefixtures("unoptimized")
CALLS = itertools.count()


class Sound(vfa.Prediction):
    """TD(0), in parts that can be broken."""

    def target(self, transition):
        return transition.outcome.reward + transition.discount * transition.next_value

    def memory(self, memory):
        return memory

    def init_memory(self, weights, choice, task):
        return jnp.int32(0)

    def learn(self, state, transition, tick):
        x, target = transition.choice.x, self.target(transition)
        weights = vfa.semi_gradient_step(self.v, state.weights, x, target, self.alpha(tick))
        return weights, self.memory(state.memory)


def variant(base, **parts):
    return type("Broken", (base,), parts)


def with_target(change):
    return variant(Sound, target=lambda self, step: change(self, step, Sound.target(self, step)))


def with_discount(discount):
    return variant(Sound, gamma=lambda self, outcome: self.discount * discount(outcome))


def from_the_host(x):
    return jax.pure_callback(lambda x: x, jax.typeof(x), x, vmap_method="expand_dims")


def halving_bind(self, task):
    bound = Sound.bind(self, task)
    return bound.replace(step_size=bound.step_size / 2)


def counting_from_one(self, *arguments):
    state, action = Sound.start(self, *arguments)
    return state, action + 3


def with_its_own_draw(self, weights, observation, encoded, tick):
    fixed = tick._replace(uniform=jax.random.uniform(jax.random.key(tick.step)))
    return Sound.choose(self, weights, observation, encoded, fixed)


with_a_hidden_setting = variant(
    Sound,
    __annotations__={"scale": float},
    scale=derived(1.0),
    target=lambda self, transition: self.scale * Sound.target(self, transition),
)
AGENTS = {
    "binding": variant(Sound, bind=halving_bind),
    "tracing": with_target(lambda self, step, target: target if step.discount else 0.0),
    "shapes": variant(Sound, memory=lambda self, memory: memory + 0.5),
    "actions": variant(Sound, start=counting_from_one),
    "purity": variant(Sound, memory=lambda self, memory: memory + next(CALLS)),
    "learning": variant(Sound, learn=lambda self, state, *_: (state.weights, state.memory)),
    "seeds": variant(Sound, choose=with_its_own_draw),
    "neighbours": variant(Sound, alpha=lambda self, _: batch_max(self.step_size)),
    "terminations": with_discount(lambda outcome: 1.0),
    "time_limits": with_discount(lambda outcome: ~(outcome.terminated | outcome.truncated)),
    "sweeps": lambda: with_a_hidden_setting(scale=2.0),
    "side_by_side": variant(
        with_target(lambda self, step, target: target.mean() + 0 * target), side_by_side=True
    ),
    "accelerators": with_target(lambda self, step, target: from_the_host(target)),
    "gradients": with_target(lambda self, step, target: jax.lax.stop_gradient(target)),
}


def with_step(change, base=Maze):
    def step_env(self, *arguments):
        names = "observation", "state", "reward", "terminated", "info"
        step = dict(zip(names, base.step_env(self, *arguments), strict=True))
        return tuple((step | change(**step)).values())

    return variant(base, step_env=step_env)


ENVS = [
    ("interface", toy_tasks.FoldsTimeLimit, "gymnax 0.0.9"),
    ("interface", with_step(lambda reward, **_: {"reward": reward or 1.0}), "TracerBool"),
    ("shapes", with_step(lambda observation, **_: {"observation": observation[None]}), r"\[1\]"),
    ("purity", with_step(lambda **_: {"reward": next(CALLS)}), "reward"),
    ("finite", with_step(lambda reward, **_: {"reward": jnp.log(reward)}), "a reward holds nan"),
    ("bounds", variant(Maze, observation_space=lambda *_: spaces.Discrete(3)), r"\[0, 2\]"),
    ("time_limit", with_step(lambda state, **_: {"state": state.replace(time=0)}), "went on"),
    ("continuing", variant(Maze, terminates=False), "terminated"),
    ("model", variant(RandomWalk, first_state=lambda *_: 0), "starts in state 0"),
    ("model", with_step(lambda reward, **_: {"reward": -reward}, ChainWalk), "pays -"),
    ("model", with_step(lambda **_: {"observation": 0}, ChainWalk), "leads to"),
    ("accelerators", with_step(lambda reward, **_: {"reward": from_the_host(reward)}), "Error"),
]


def test_every_rule_is_broken_here():
    assert list(AGENTS) == list(AGENT_RULES)
    assert {rule for rule, *_ in ENVS} == set(ENV_RULES)


@pytest.mark.slow
def test_the_sound_agent_and_task_pass():
    check_agent(variant(Sound, side_by_side=True)())
    check_env(Maze)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "env", "rules"),
    [
        (vfa.EmphaticTD(), None, {"purity", "neighbours"}),
        (vfa.LSPI(), None, {"seeds"}),
        (vfa.QLearning(features=vfa.Identity()), "Catch-bsuite", {"gradients"}),
        (vfa.TD(network=vfa.from_module(nn.Dense(1))), "MountainCar-v0", {"gradients"}),
    ],
    ids=["a shortcut at λ = 0", "seeds that agree", "a tie that λ breaks", "a float32 module"],
)
def test_what_is_no_breach(agent, env, rules):
    check_agent(agent, env, skip={*AGENT_RULES} - rules)


@pytest.mark.slow
@pytest.mark.parametrize("rule", AGENTS)
def test_a_broken_agent(rule):
    with pytest.raises(ContractError, match=f"^Broken breaks the rule `{rule}`") as caught:
        check_agent(AGENTS[rule](), skip={*AGENT_RULES} - {rule})
    assert caught.value.rule == rule
    assert str(caught.value).endswith(f"Remedy: {AGENT_RULES[rule].remedy}")
    assert (caught.value.__cause__ is not None) == (rule in ("tracing", "accelerators"))


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "env", "finding"), ENVS, ids=[rule for rule, *_ in ENVS])
def test_a_broken_environment(rule, env, finding):
    with pytest.raises(ContractError, match=f"`{rule}`.*\nFound: .*{finding}"):
        check_env(env, skip={*ENV_RULES} - {rule})


@pytest.mark.slow
@pytest.mark.parametrize("task", sorted({*TASKS} - {"finite_mdp"}))
def test_a_built_in_task_passes(task):
    check_env(task)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: check_agent(vfa.TD), "agent: must be an instance"),
        (lambda: check_agent(vfa.TD(), skip="gradient"), "the nearest is 'gradients'"),
        (lambda: check_agent(vfa.TD(), numbers="alpha"), "numbers: unknown number"),
        (lambda: check_agent(vfa.TD(), "CartPole-v1"), "features: this task has none"),
        (lambda: check_env(Maze, steps=0), "steps: should be greater"),
        (lambda: check_env(Maze, walls=np.ones(2)), "env.params.walls: unknown key"),
    ],
)
def test_a_wrong_call_is_no_breach(call, message):
    with pytest.raises(vfa.ConfigError, match=message):
        call()
