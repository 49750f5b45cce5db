"""What all methods with an eligibility trace share: where it is kept, and doing without it."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.agents.base import AgentState, Choice, Transition, ValueAgent
from vfa_jax.agents.protocol import Outcome, TaskSpec, Tick
from vfa_jax.compiler.identity import own_methods
from vfa_jax.schema.fields import Fraction, Number, PyTree, is_concrete, is_known_zero
from vfa_jax.updates.semi_gradient import semi_gradient_step, td_lambda_step
from vfa_jax.updates.targets import one_step_target
from vfa_jax.values import deferred
from vfa_jax.values.deferred import DeferredSecondary, DeferredTrace, DeferredWeights
from vfa_jax.values.vectors import Sparse

_BLIND_TO_WEIGHTS = {"alpha", "bind", "bootstrap", "exploration", "gamma", "keeps_trace", "ratio"}
"""A subclass with any other method may look at its weights, and so gets them as an array."""


class Traced(NamedTuple):
    """The weights, the trace, and anything else that a method remembers."""

    weights: PyTree
    trace: PyTree
    extra: PyTree = None


class Step(NamedTuple):
    """A transition, with the numbers that every rule takes from it."""

    transition: Transition
    tick: Tick
    target: Number
    alpha: Number
    decay: Number
    """γλ, or 0 where the trace starts afresh."""


class TraceMethod(ValueAgent):
    """Subclasses give `traced_step`. Where λ = 0 the trace is skipped, and `one_step` is used."""

    trace_decay: Fraction = 0.0

    shortcut_key = "trace_decay"
    defers_from: ClassVar[float] = deferred.WORTHWHILE
    """The fewest weights whose dense work is put off. `traced_step` must use vector operations."""

    def traced_step(self, learned: Traced, step: Step) -> Traced:
        """The update."""
        raise NotImplementedError

    def one_step(self, learned: Traced, step: Step) -> Traced:
        """What the update comes to where λ = 0. It leaves the trace alone."""
        x, ratio = step.transition.choice.x, step.transition.choice.ratio
        weights = semi_gradient_step(self.v, learned.weights, x, step.target, step.alpha, ratio)
        return learned._replace(weights=weights)

    def init_extra(self, weights: PyTree) -> PyTree:
        """Anything else to remember."""
        return None

    def td_step(self, learned: Traced, step: Step, **options: Any) -> Traced:
        """The TD(λ) update, on which most methods build."""
        choice = step.transition.choice
        weights, trace = td_lambda_step(
            self.v,
            learned.weights,
            learned.trace,
            choice.x,
            step.target,
            step.alpha,
            decay=step.decay,
            ratio=choice.ratio,
            **options,
        )
        return Traced(weights, trace, learned.extra)

    def init(self, key: jax.Array, task: TaskSpec) -> AgentState:
        weights, _, choice = super().init(key, task)
        trace, extra = None, self.init_extra(weights)
        if self._should_defer(choice):
            weights = DeferredWeights.of(weights, self.lanes)
        else:
            trace = jax.tree.map(jnp.zeros_like, self.v.parameters(weights))
        return AgentState(weights, (trace, extra), choice)

    def step(self, state: AgentState, outcome: Outcome, tick: Tick) -> tuple[Any, jax.Array]:
        store = state.weights
        if not isinstance(store, DeferredWeights):
            return super().step(state, outcome, tick)
        if is_known_zero(self.trace_decay):  # nothing is ever owed
            state, action = super().step(state._replace(weights=store.weights), outcome, tick)
            return state._replace(weights=store._replace(weights=state.weights)), action
        return super().step(state._replace(weights=store.with_room()), outcome, tick)

    def learn(self, state: AgentState, transition: Transition, tick: Tick) -> tuple[PyTree, PyTree]:
        target = one_step_target(
            transition.outcome.reward, transition.discount, transition.next_value
        )
        decay = jnp.asarray(self.discount) * self.trace_decay
        decay = jnp.where(transition.choice.keeps_trace, decay, 0)
        step = Step(transition, tick, target, self.alpha(tick), decay)
        learned = Traced(state.weights, *state.memory)
        if is_known_zero(self.trace_decay):
            learned = self.one_step(learned, step)
        elif isinstance(state.weights, DeferredWeights):
            learned = learned._replace(trace=DeferredTrace(state.weights))
            learned = self.traced_step(learned, step)._replace(trace=None)
        else:
            learned = self.traced_step(learned, step)
        return learned.weights, (learned.trace, learned.extra)

    def weights(self, state: AgentState) -> PyTree:
        is_deferred = isinstance(state.weights, DeferredWeights)
        return state.weights.dense() if is_deferred else super().weights(state)

    def plain(self, state: AgentState) -> AgentState:
        if not isinstance(store := state.weights, DeferredWeights):
            return state
        trace, (_, extra) = DeferredTrace(store).read(lambda whole: whole), state.memory
        if store.secondary:
            extra = DeferredSecondary(store).read(lambda whole: whole)
        return AgentState(store.dense(), (trace, extra), state.choice)

    def watched(self, state: AgentState) -> PyTree:
        store = state.weights
        is_deferred = isinstance(store, DeferredWeights)
        return (store.weights, store.earned) if is_deferred else self.weights(state)

    def shortcut(self) -> tuple[jax.Array, Self] | None:
        if is_concrete(self.trace_decay):
            return None
        zero = np.zeros(np.shape(self.trace_decay))
        return jnp.all(self.trace_decay == zero), self.replace(trace_decay=zero)

    def _should_defer(self, choice: Choice) -> bool:
        plain = isinstance(choice.x, Sparse) and self.v.features.step_scale is None
        plain = plain and self.optimizer.is_sgd and own_methods(type(self)) <= _BLIND_TO_WEIGHTS
        return plain and math.prod(self.v.shape) >= self.defers_from
