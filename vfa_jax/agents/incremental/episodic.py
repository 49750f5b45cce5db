"""Agents that store an episode and learn when it finishes: Monte Carlo and the λ-return."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from vfa_jax.agents.base import AgentState, Choice, Transition, ValueAgent
from vfa_jax.agents.control import Control
from vfa_jax.agents.prediction import Prediction
from vfa_jax.agents.protocol import TaskSpec, Tick
from vfa_jax.compiler.loops import Scratch, when
from vfa_jax.compiler.rows import blank_rows, write_row
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Fraction, PyTree
from vfa_jax.updates.forward_view import Episode, Visit, lambda_return_updates, monte_carlo_updates

_EXTRA_ROWS = 2  # the last state, and one for an idle run to write to


class Recording(NamedTuple):
    """The episode so far."""

    visits: Scratch
    length: jax.Array
    terminated: jax.Array
    extra: PyTree = None

    def episode(self) -> tuple[Episode, jax.Array]:
        """The episode and whether it fits its room. If not, it is given as empty."""
        fits = self.length + _EXTRA_ROWS <= len(self.visits.rows.reward)
        return Episode(self.visits.rows, jnp.where(fits, self.length, 0), self.terminated), fits


class Episodic(ValueAgent):
    """A method that learns from finished episodes. Subclasses give `learn_episode`."""

    stores_episodes = True

    def learn_episode(self, state: AgentState, episode: Episode, tick: Tick) -> PyTree:
        """The weights after the episode."""
        raise NotImplementedError

    def init_memory(self, weights: PyTree, choice: Choice, task: TaskSpec) -> Recording:
        visit = Visit(task.space.example, jnp.zeros(()), choice.action, choice.ratio)
        visits = blank_rows(visit, task.room + _EXTRA_ROWS)
        return Recording(Scratch(visits), jnp.int32(0), jnp.bool(False))

    def start_memory(self, memory: Recording, observation: PyTree, choice: Choice) -> Recording:
        visit = Visit(observation, jnp.zeros(()), choice.action, choice.ratio)
        return _record(memory, jnp.int32(0), visit, jnp.bool(False))

    def learn(self, state: AgentState, transition: Transition, tick: Tick) -> tuple[PyTree, PyTree]:
        outcome, choice = transition.outcome, transition.next_choice
        visit = Visit(outcome.observation, outcome.reward, choice.action, choice.ratio)
        memory = _record(state.memory, state.memory.length + 1, visit, outcome.terminated)
        return state.weights, memory

    def finish(self, state: AgentState, tick: Tick) -> AgentState:
        episode, fits = state.memory.episode()
        weights = self.learn_episode(state, episode, tick)
        return state._replace(weights=spoiled_unless(fits, weights))

    def bind(self, task: TaskSpec) -> Self:
        if task.continuing:
            raise ConfigError(
                "agent.name: this agent learns when an episode finishes, and this task's never "
                "do; set env.params.max_steps_in_episode, or use a one-step or n-step agent"
            )
        return super().bind(task)


def spoiled_unless(fits: jax.Array, weights: PyTree) -> PyTree:
    """NaN if experience did not fit its room. A sweep repeats such a run with more."""
    return when(~fits, lambda w: jax.tree.map(lambda x: (x * jnp.nan).astype(x.dtype), w), weights)


def _record(memory: Recording, t: jax.Array, visit: Visit, terminated: jax.Array) -> Recording:
    return Recording(Scratch(write_row(memory.visits.rows, t, visit)), t, terminated, memory.extra)


class MonteCarloMethod(Episodic):
    """w ← w + α(G − v̂)∇v̂ for every visit."""

    def learn_episode(self, state: AgentState, episode: Episode, tick: Tick) -> PyTree:
        assert self.discount is not None
        return monte_carlo_updates(self.v, state.weights, episode, self.discount, self.alpha(tick))


class LambdaReturnMethod(Episodic):
    """w ← w + α(Gλ − v̂)∇v̂ for every visit."""

    trace_decay: Fraction = 0.0

    linear_only = True

    def learn_episode(self, state: AgentState, episode: Episode, tick: Tick) -> PyTree:
        assert self.discount is not None
        return lambda_return_updates(
            self.v, state.weights, episode, self.discount, self.trace_decay, self.alpha(tick)
        )


class MonteCarlo(MonteCarloMethod, Prediction):
    """Gradient Monte Carlo, every-visit."""

    side_by_side = True


class MonteCarloControl(MonteCarloMethod, Control):
    """On-policy Monte Carlo control, every-visit."""


class LambdaReturn(LambdaReturnMethod, Prediction):
    """The off-line λ-return algorithm: the forward view of TD(λ)."""

    side_by_side = True


class LambdaReturnSarsa(LambdaReturnMethod, Control):
    """The off-line λ-return algorithm on action values: the forward view of Sarsa(λ)."""
