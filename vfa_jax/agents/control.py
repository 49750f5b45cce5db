"""The control role: learn action values, and act ε-greedily on them."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from vfa_jax.agents.base import AgentState, Choice, Transition, ValueAgent
from vfa_jax.agents.protocol import Outcome, TaskSpec, Tick
from vfa_jax.compiler.native import once
from vfa_jax.schema.fields import Fraction, Number, PyTree
from vfa_jax.updates.policies import epsilon_greedy
from vfa_jax.updates.schedules import Schedule, value_at


class Control(ValueAgent):
    """Learns q̂, and bootstraps from the next action, chosen before the update as in Sarsa."""

    epsilon: Fraction | Schedule = 0.1

    def choose(
        self, weights: PyTree, observation: PyTree, encoded: Any, tick: Tick
    ) -> tuple[Choice, jax.Array]:
        q = self.v.action_values(weights, encoded)
        action = once(lambda: epsilon_greedy(q, self.exploration(tick), tick.uniform))
        x = self.v.for_action(encoded, action)
        value = jax.lax.dynamic_index_in_dim(q, action, 0, False, allow_negative_indices=False)
        return Choice(action, x, self.ratio(q, action, tick), self.keeps_trace(q, action)), value

    def exploration(self, tick: Tick) -> Number:
        """The present ε."""
        return value_at(self.epsilon, tick.step, tick.episode)

    def ratio(self, q: jax.Array, action: jax.Array, tick: Tick) -> jax.Array:
        """ρ, for a method that corrects for learning about another policy."""
        return jnp.ones(())

    def keeps_trace(self, q: jax.Array, action: jax.Array) -> jax.Array:
        """Whether earlier steps share in the error of this action."""
        return jnp.bool(True)

    def bind(self, task: TaskSpec) -> Self:
        return super(Control, self.replace(actions=task.actions)).bind(task)


class Lookahead(NamedTuple):
    """The next state before an action is chosen there: its encoding and its action values."""

    encoded: Any
    q: jax.Array


class LookaheadControl(Control):
    """Bootstraps from all the next action values, and so chooses its action after the update."""

    def bootstrap(self, q: jax.Array, tick: Tick) -> jax.Array:
        """The value of a state, from its action values."""
        raise NotImplementedError

    def step(self, state: AgentState, outcome: Outcome, tick: Tick) -> tuple[Any, jax.Array]:
        encoded, next_tick = self.v.encode(outcome.observation), tick._replace(step=tick.step + 1)
        q = self.v.action_values(state.weights, encoded)
        value, ahead = self.bootstrap(q, next_tick), Lookahead(encoded, q)
        transition = Transition(state.choice, outcome, self.gamma(outcome), value, ahead)
        weights, memory = self.learn(state, transition, tick)
        choice, _ = self.choose(weights, outcome.observation, encoded, next_tick)
        return AgentState(weights, memory, choice), choice.action
