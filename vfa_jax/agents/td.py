"""The backward view: TD(λ), and the control agents that differ from it only in the bootstrap."""

from typing import Literal, Self

import jax
import jax.numpy as jnp

from vfa_jax.agents.base import AgentState, Choice, Transition, ValueAgent
from vfa_jax.agents.control import Control, LookaheadControl
from vfa_jax.agents.prediction import Prediction
from vfa_jax.agents.protocol import TaskSpec, Tick
from vfa_jax.errors import ConfigError
from vfa_jax.fields import Fraction, Number, PyTree, static
from vfa_jax.loops import is_known_zero, shortcut_at_zero
from vfa_jax.policies import epsilon_greedy_probabilities, is_greedy
from vfa_jax.updates.semi_gradient import semi_gradient_step, td_lambda_step
from vfa_jax.updates.targets import one_step_target
from vfa_jax.updates.traces import TRACES


class TraceMethod(ValueAgent):
    """A method with an eligibility trace, which is a plain one-step update where λ = 0."""

    trace_decay: Fraction = 0.0

    def init_memory(self, weights: PyTree, choice: Choice, task: TaskSpec) -> PyTree:
        return None if is_known_zero(self.trace_decay) else self.init_trace(weights)

    def init_trace(self, weights: PyTree) -> PyTree:
        """The memory where λ may be above 0."""
        return jax.tree.map(jnp.zeros_like, weights)

    def learn(self, state: AgentState, transition: Transition, tick: Tick) -> tuple[PyTree, PyTree]:
        choice, alpha = transition.choice, self.alpha(tick)
        reward = transition.outcome.reward
        target = one_step_target(reward, transition.discount, transition.next_value)
        decay = jnp.where(choice.keeps_trace, jnp.multiply(self.discount, self.trace_decay), 0)

        def one_step(learned: tuple[PyTree, PyTree]) -> tuple[PyTree, PyTree]:
            weights, memory = learned
            return semi_gradient_step(self.v, weights, choice.x, target, alpha, choice.ratio), memory

        def traced(learned: tuple[PyTree, PyTree]) -> tuple[PyTree, PyTree]:
            return self.traced_step(AgentState(*learned, choice), transition, target, alpha, decay)

        return shortcut_at_zero(self.trace_decay, one_step, traced, (state.weights, state.memory))

    def traced_step(
        self, state: AgentState, transition: Transition, target: Number, alpha: Number, decay: Number
    ) -> tuple[PyTree, PyTree]:
        """The new weights and memory, given the one-step target and the trace's decay."""
        raise NotImplementedError


class BackwardView(TraceMethod):
    """z ← γλz + ∇v̂, then w ← w + αδz."""

    trace: Literal["accumulating", "replacing"] = static("accumulating")

    def traced_step(
        self, state: AgentState, transition: Transition, target: Number, alpha: Number, decay: Number
    ) -> tuple[PyTree, PyTree]:
        x, ratio, update = transition.choice.x, transition.choice.ratio, TRACES[self.trace]
        return td_lambda_step(
            self.v, state.weights, state.memory, x, target, alpha,
            decay=decay, ratio=ratio, update_trace=update,
        )  # fmt: skip

    def bind(self, task: TaskSpec) -> Self:
        bound = super().bind(task)
        if self.trace == "replacing" and not bound.v.features.binary:
            raise ConfigError(
                "agent.trace: replacing needs binary features, such as table, aggregation or "
                "tile_coding; use accumulating with these"
            )
        return bound


class TD(BackwardView, Prediction):
    """Semi-gradient TD(λ), with δ = R + γv̂(S′) − v̂(S)."""

    side_by_side = True


class Sarsa(BackwardView, Control):
    """Semi-gradient Sarsa(λ), with δ = R + γq̂(S′, A′) − q̂(S, A)."""


class ExpectedSarsa(BackwardView, LookaheadControl):
    """Expected Sarsa(λ), which bootstraps from the mean of q̂(S′, ·) under its ε-greedy policy."""

    def bootstrap(self, q: jax.Array, tick: Tick) -> jax.Array:
        return (epsilon_greedy_probabilities(q, self.exploration(tick)) * q).sum()


class QLearning(BackwardView, LookaheadControl):
    """Watkins's Q(λ), which bootstraps from max q̂(S′, ·) and cuts its trace on exploring."""

    def bootstrap(self, q: jax.Array, tick: Tick) -> jax.Array:
        return q.max()

    def keeps_trace(self, q: jax.Array, action: jax.Array) -> jax.Array:
        return is_greedy(q)[action]
