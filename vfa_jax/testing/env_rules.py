"""What every environment must do."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.stats

from vfa_jax.agents.protocol import Outcome
from vfa_jax.envs.adapters.parameters import TIME_LIMIT, fields_of, with_fields
from vfa_jax.envs.adapters.spaces import declared_by
from vfa_jax.envs.adapters.stepping import UnlikeShapes
from vfa_jax.envs.adapters.time_limits import UNKNOWN
from vfa_jax.envs.catalog import make_task
from vfa_jax.envs.task import Task
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Count, PyTree
from vfa_jax.schema.validation import checked, name_of
from vfa_jax.testing.rules import Rules, lower_for_accelerators, unequal, unlike
from vfa_jax.values.features import Table

ENV_RULES = Rules()
_SHORT_LIMIT = 3


def check_env(env: Any, *, steps: int = 10_000, skip: Collection[str] = (), **params: Any) -> None:
    """Raises ContractError if the environment breaks one of `ENV_RULES`.

    Args:
        env: a class, an instance, a function or a name, as `make_task` takes it with `params`.
        steps: how many steps of random actions it is judged by.
        skip: names of rules that the environment breaks on purpose.
    """
    name = env if isinstance(env, str) else name_of(env).partition(":")[2]
    ENV_RULES.enforce(name, EnvTrial(env, params, checked(steps, Count, "steps")), skip)


class Step(NamedTuple):
    """A transition, and how many steps of its episode have then been taken."""

    observation: PyTree
    action: Any
    outcome: Outcome
    length: Any


class EnvTrial:
    """An environment under random actions, stepped as training steps it."""

    def __init__(self, env: Any, params: dict[str, Any], steps: int) -> None:
        self.env, self.params, self.steps = env, params, steps

    @cached_property
    def task(self) -> Task:
        return make_task(self.env, **self.params)

    @property
    def key(self) -> jax.Array:
        return jax.random.key(0, impl=self.task.stepper.key_kind)

    @cached_property
    def program(self) -> Any:
        """Gives every `Step`, from the parameters that can be traced."""
        stepper, keys = self.task.stepper, jax.random.split(self.key, (self.steps, 3))

        def play(traced: Any) -> Step:
            params = with_fields(traced, self.task.constants.values)

            def step(carry: Any, keys: jax.Array) -> tuple[Any, Step]:
                seen, position, length = carry
                action = jax.random.randint(keys[0], (), 0, self.task.spec.actions, jnp.int32)
                outcome, position = stepper.step(keys[1], position, action, params)
                carry = jax.lax.cond(
                    outcome.terminated | outcome.truncated,
                    lambda: (*stepper.restart(keys[2], position, params), 0),
                    lambda: (outcome.observation, position, length + 1),
                )
                return carry, Step(seen, action, outcome, length + 1)

            return jax.lax.scan(step, (*stepper.first(self.key, params), 0), keys)[1]

        return jax.jit(play)

    @cached_property
    def played(self) -> Step:
        return jax.device_get(self.program(self.task.params))

    @property
    def observations(self) -> np.ndarray:
        """All that an agent learns from, one in each row. Terminal ones are not among them."""
        outcome, both = self.played.outcome, []
        for tree, rows in (
            (self.played.observation, ...),
            (outcome.observation, ~outcome.terminated),
        ):
            both.append(np.hstack([x.reshape(len(x), -1)[rows] for x in jax.tree.leaves(tree)]))
        return np.vstack(both)


@ENV_RULES.add(
    "subclass gymnax's `Environment` with `default_params`, `reset_env`, `step_env` and a discrete "
    "`action_space`, and use `jnp.where` and not `if` on the state."
)
def interface(trial: EnvTrial) -> Iterator[str]:
    """It is a gymnax 1.x environment that can be traced, and keeps time limits apart."""
    try:
        trial.task  # noqa: B018
    except UnlikeShapes:
        return  # the next rule's
    except ConfigError as error:
        if not str(error).startswith("env.name: ") or isinstance(trial.env, str):
            raise
        yield str(error).removeprefix("env.name: ")


@ENV_RULES.add("return the same structure and shapes from `reset_env` as from `step_env`.")
def shapes(trial: EnvTrial) -> Iterator[str]:
    """Its observations and states keep their structure and shapes."""
    try:
        stepper, params = trial.task.stepper, trial.task.env_params
    except UnlikeShapes as error:
        yield str(error).removeprefix("env.name: ")
        return
    seen, position = jax.eval_shape(lambda: stepper.first(trial.key, params))
    outcome, after = jax.eval_shape(
        lambda p: stepper.step(trial.key, p, jnp.int32(0), params), position
    )
    yield from unlike(seen, outcome.observation, "observation")
    yield from unlike(position.state, after.state, "state")


@ENV_RULES.add(
    "keep all that changes in the state, and draw from `key`. Compiled code runs Python once, so "
    "an attribute or `np.random` stands still."
)
def purity(trial: EnvTrial) -> Iterator[str]:
    """The same keys and actions give the same episodes, each time that it is compiled."""
    played, again = trial.played, EnvTrial(trial.env, trial.params, trial.steps)
    yield from unequal(played, again.played, "step")


@ENV_RULES.add("guard divisions and logarithms, and terminate before the state overflows.")
def finite(trial: EnvTrial) -> Iterator[str]:
    """Its rewards are finite, as are all observations but terminal ones."""
    rewards = np.asarray(trial.played.outcome.reward)
    for name, x in ("a reward", rewards), ("an observation", trial.observations):
        if not np.isfinite(x).all():
            yield f"{name} holds {x[~np.isfinite(x)][0]}"


@ENV_RULES.add("correct `observation_space`. Features clip to its bounds, and so merge states.")
def bounds(trial: EnvTrial) -> Iterator[str]:
    """Its observations lie in the space that it declares."""
    try:
        declared = trial.task.env.observation_space(trial.task.env_params)
    except NotImplementedError:
        return
    seen = trial.observations.astype(np.float32)
    if (ends := declared_by(declared, trial.task.spec.space.example)) is None:
        if any(hasattr(declared, name) for name in ("n", "nvec", "low", "spaces")):
            yield f"it declares {declared}, but shows {trial.task.spec.space.example}"
        return
    low, high = np.float32(ends[:2])
    for row, i in np.argwhere((seen < low) | (seen > high)):
        yield f"entry {i} of one is {seen[row, i]:g}, outside [{low[i]:g}, {high[i]:g}]"
    for row, i in np.argwhere(ends.whole & (seen != seen.round())):
        yield f"entry {i} of one is {seen[row, i]:g}, but is declared a whole number"


@ENV_RULES.add("start `state.time` at 0 in `reset_env`, and add 1 to it in `step_env`.")
def time_limit(trial: EnvTrial) -> Iterator[str]:
    """An episode that has not terminated is cut after exactly `max_steps_in_episode` steps."""
    if (own := trial.task.spec.time_limit) == UNKNOWN:
        return
    plays = {own: trial.played}
    if fields_of(trial.task.params).get(TIME_LIMIT) == own:
        plays[_SHORT_LIMIT] = jax.device_get(
            trial.program(with_fields(trial.task.params, {TIME_LIMIT: _SHORT_LIMIT}))
        )
    for limit, (*_, outcome, length) in plays.items():
        wrong = ~outcome.terminated & (outcome.truncated != (length >= limit))
        for t in np.flatnonzero(wrong):
            fate = "was cut" if outcome.truncated[t] else "went on"
            yield f"with a limit of {limit}, an episode {fate} after {length[t]} steps"


@ENV_RULES.add("remove `terminates = False`.")
def continuing(trial: EnvTrial) -> Iterator[str]:
    """If it says that it has no terminal state, it never terminates."""
    if not trial.task.spec.terminates and trial.played.outcome.terminated.any():
        yield "an episode terminated"


@ENV_RULES.add("correct `model` or `step_env`. Exact value errors are computed from the model.")
def model(trial: EnvTrial) -> Iterator[str]:
    """If it has a model, its starts, moves and rewards follow it, within sampling error."""
    if not callable(getattr(type(env := trial.task.env), "model", None)):
        return
    exact, (seen, actions, outcome, length) = env.model(trial.task.env_params), trial.played
    number = jax.vmap(Table().bind(trial.task.spec.space).index)
    states, count = np.asarray(number(seen)), len(exact.start)
    afters = np.where(outcome.terminated, count, number(outcome.observation))
    yield from _unlikely(states[length == 1], exact.start, "an episode starts in state")
    span = np.ptp(np.append(outcome.reward, exact.rewards))
    for state, action in np.unique(np.stack([states, actions], 1), axis=0):
        here, cause = (states == state) & (actions == action), f"action {action} in state {state}"
        chances = exact.transitions[action][[state]].toarray()[0]
        chances = np.append(chances, 1 - chances.sum())
        yield from _unlikely(afters[here], chances, f"{cause} leads to (with {count} for the end)")
        rewards, expected = outcome.reward[here].astype(float), exact.rewards[state, action]
        error = 6 * rewards.std() / np.sqrt(len(rewards)) + 40 * span / len(rewards)
        if abs(rewards.mean() - expected) > error + 1e-6 * abs(expected):
            yield f"{cause} pays {rewards.mean():.3g} on average, but the model says {expected:.3g}"


@ENV_RULES.add("leave out callbacks to Python, `jax.debug.print` among them.")
def accelerators(trial: EnvTrial) -> Iterator[str]:
    """It can be built for CUDA and for a TPU."""
    lower_for_accelerators(trial.program, trial.task.params)
    yield from ()


def _unlikely(draws: np.ndarray, chances: np.ndarray, event: str) -> Iterator[str]:
    counts, chances = np.bincount(draws, minlength=len(chances)), np.clip(chances, 0, 1)
    law = scipy.stats.binom(len(draws), chances)
    for i in np.flatnonzero(np.minimum(law.cdf(counts), law.sf(counts - 1)) < 1e-12):
        yield f"{event} {i} in {counts[i]} of {len(draws)} cases; the model says {chances[i]:.3g}"
