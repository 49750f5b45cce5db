"""GTD2, TDC and TDRC for prediction, and Greedy-GQ for control."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from vfa_jax.agents.base import AgentState, Transition
from vfa_jax.agents.control import LookaheadControl
from vfa_jax.agents.incremental.traced import Step, Traced, TraceMethod
from vfa_jax.agents.prediction import Prediction
from vfa_jax.agents.protocol import Outcome, TaskSpec, Tick
from vfa_jax.schema.fields import NonNegative, Number, PyTree, derived, is_known_zero, same_as
from vfa_jax.updates.gradient_td import gradient_td_step
from vfa_jax.updates.policies import epsilon_greedy_probabilities
from vfa_jax.updates.schedules import Schedule, value_at
from vfa_jax.updates.traces import accumulating_trace
from vfa_jax.values import deferred
from vfa_jax.values.approximators import Term
from vfa_jax.values.deferred import DeferredSecondary, DeferredTrace, DeferredWeights
from vfa_jax.values.vectors import Full, unless_zero


class GradientTD(TraceMethod):
    """Remembers the secondary weights h, which start at 0."""

    secondary_step_size: NonNegative | Schedule | None = same_as("step_size")
    regularization: float = derived(0.0)

    method: ClassVar[Any] = "tdc"
    defers_from = 4 * deferred.WORTHWHILE
    linear_only = True

    def own_ratio(self, step: Step) -> Number:
        """The factor on x in z ← ργλz + factor·x."""
        return step.transition.choice.ratio

    def next_features(self, transition: Transition) -> list[Term]:
        """x′, as terms to be summed."""
        return [(1.0, transition.next_choice.x)]

    def init_extra(self, weights: PyTree) -> PyTree:
        return self.as_weights(jnp.zeros_like(self.v.parameters(weights)))

    def init(self, key: jax.Array, task: TaskSpec) -> AgentState:
        state = super().init(key, task)
        if not isinstance(state.weights, DeferredWeights):
            return state
        return state._replace(weights=state.weights.with_secondary(), memory=(None, None))

    def step(self, state: AgentState, outcome: Outcome, tick: Tick) -> tuple[Any, jax.Array]:
        store = state.weights
        if not (isinstance(store, DeferredWeights) and is_known_zero(self.trace_decay)):
            return super().step(state, outcome, tick)
        state, action = super().step(
            state._replace(memory=(None, store.secondary.weights)), outcome, tick
        )
        store = DeferredSecondary(state.weights).changed(weights=state.memory[1]).store
        return state._replace(weights=store, memory=(None, None)), action

    def one_step(self, learned: Traced, step: Step) -> Traced:
        return self._along((self.own_ratio(step), step.transition.choice.x), learned, step)

    def traced_step(self, learned: Traced, step: Step) -> Traced:
        choice = step.transition.choice
        decay, own = choice.ratio * step.decay, self.own_ratio(step)
        trace = accumulating_trace(learned.trace, decay, choice.x, emphasis=own)
        if not isinstance(trace, DeferredTrace):
            return self._along((1.0, Full(trace)), learned._replace(trace=trace), step)
        views = Traced(trace.store, trace, DeferredSecondary(trace.store))
        store, _, h = self._along((1.0, Full(trace)), views, step)
        return Traced(store._replace(secondary=h.store.secondary), None)

    def watched(self, state: AgentState) -> PyTree:
        is_deferred = isinstance(state.weights, DeferredWeights)
        h = state.weights.secondary[:3] if is_deferred else self.v.parameters(state.memory[1])
        return super().watched(state), h

    def _along(self, eligibility: Term, learned: Traced, step: Step) -> Traced:
        transition, beta = step.transition, self.secondary_step_size
        share = transition.discount * (1 - self.trace_decay)
        weights, secondary = gradient_td_step(
            self.v,
            learned.weights,
            learned.extra,
            transition.choice.x,
            step.target,
            step.alpha,
            step.alpha if beta is None else value_at(beta, step.tick.step, step.tick.episode),
            eligibility=eligibility,
            onward=[
                (share * weight, unless_zero(transition.discount, x))
                for weight, x in self.next_features(transition)
            ],
            method=self.method,
            regularization=self.regularization,
        )
        return Traced(weights, learned.trace, secondary)


class GTD2(GradientTD, Prediction):
    """GTD2(λ), which converges off-policy to the TD(λ) fixed point."""

    method = "gtd2"
    side_by_side = True


class TDC(GradientTD, Prediction):
    """TD(λ) with a gradient correction, also called GTD(λ)."""

    side_by_side = True


class TDRC(GradientTD, Prediction):
    """TDC(λ) whose secondary weights shrink toward 0, so that it learns about as fast as TD."""

    regularization: NonNegative = 1.0

    side_by_side = True


class GreedyGQ(GradientTD, LookaheadControl):
    """GQ(λ) toward the greedy policy: Q-learning with a gradient correction."""

    def bootstrap(self, q: jax.Array, tick: Tick) -> jax.Array:
        return q.max()

    def ratio(self, q: jax.Array, action: jax.Array, tick: Tick) -> jax.Array:
        behavior = epsilon_greedy_probabilities(q, self.exploration(tick))
        return epsilon_greedy_probabilities(q, 0.0)[action] / behavior[action]

    def own_ratio(self, step: Step) -> Number:
        return 1.0  # an action's own value needs no correction

    def next_features(self, transition: Transition) -> list[Term]:
        encoded, q = transition.next_choice
        greedy = epsilon_greedy_probabilities(q, 0.0)
        return [(greedy[a], self.v.for_action(encoded, a)) for a in range(len(q))]
