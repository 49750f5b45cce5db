"""True online TD(λ) and Sarsa(λ): the online λ-return algorithm at the cost of a trace."""

from typing import Self

import jax.numpy as jnp

from vfa_jax.agents.control import Control
from vfa_jax.agents.incremental.traced import Step, Traced, TraceMethod
from vfa_jax.agents.prediction import Prediction
from vfa_jax.agents.protocol import TaskSpec
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import PyTree
from vfa_jax.updates.semi_gradient import true_online_step


class TrueOnline(TraceMethod):
    """Remembers a Dutch trace, and the next value as it was before the update."""

    linear_only = True

    def bind(self, task: TaskSpec) -> Self:
        if not self.optimizer.is_sgd:
            raise ConfigError("agent.optimizer: true online methods are derived for plain SGD only")
        return super().bind(task)

    def init_extra(self, weights: PyTree) -> PyTree:
        return jnp.zeros(self.lanes)

    def traced_step(self, learned: Traced, step: Step) -> Traced:
        choice = step.transition.choice
        weights, trace = true_online_step(
            self.v,
            learned.weights,
            learned.trace,
            choice.x,
            step.target,
            step.alpha,
            decay=step.decay,
            old_value=jnp.where(choice.keeps_trace, learned.extra, 0),
            ratio=choice.ratio,
        )
        return Traced(weights, trace, step.transition.next_value)


class TrueOnlineTD(TrueOnline, Prediction):
    """True online TD(λ), equal to the online λ-return algorithm at every step."""

    side_by_side = True


class TrueOnlineSarsa(TrueOnline, Control):
    """True online Sarsa(λ)."""
