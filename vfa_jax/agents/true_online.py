"""True online TD(λ) and Sarsa(λ): the online λ-return algorithm at the cost of a trace."""

import jax.numpy as jnp

from vfa_jax.agents.base import AgentState, Transition
from vfa_jax.agents.control import Control
from vfa_jax.agents.prediction import Prediction
from vfa_jax.agents.td import TraceMethod
from vfa_jax.fields import Number, PyTree
from vfa_jax.updates.semi_gradient import true_online_step


class TrueOnline(TraceMethod):
    """Remembers a Dutch trace, and the next value as it was before the update."""

    def init_trace(self, weights: PyTree) -> PyTree:
        return jnp.zeros_like(weights), jnp.zeros(self.lanes)

    def traced_step(
        self, state: AgentState, transition: Transition, target: Number, alpha: Number, decay: Number
    ) -> tuple[PyTree, PyTree]:
        (trace, old_value), choice = state.memory, transition.choice
        weights, trace = true_online_step(
            self.v, state.weights, trace, choice.x, target, alpha,
            decay=decay, old_value=jnp.where(choice.keeps_trace, old_value, 0), ratio=choice.ratio,
        )  # fmt: skip
        return weights, (trace, transition.next_value)


class TrueOnlineTD(TrueOnline, Prediction):
    """True online TD(λ), equal to the online λ-return algorithm at every step."""

    side_by_side = True


class TrueOnlineSarsa(TrueOnline, Control):
    """True online Sarsa(λ)."""
