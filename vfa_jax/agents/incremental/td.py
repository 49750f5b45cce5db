"""The backward view: TD(λ), and the control agents that differ from it only in the bootstrap."""

from typing import Literal, Self

import jax

from vfa_jax.agents.control import Control, LookaheadControl
from vfa_jax.agents.incremental.traced import Step, Traced, TraceMethod
from vfa_jax.agents.prediction import Prediction
from vfa_jax.agents.protocol import TaskSpec, Tick
from vfa_jax.compiler.identity import is_own
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import static
from vfa_jax.updates.policies import epsilon_greedy_probabilities, is_greedy
from vfa_jax.updates.traces import TRACES
from vfa_jax.values.vectors import Sparse, Support


class BackwardView(TraceMethod):
    """z ← γλz + ∇v̂, then w ← w + αδz."""

    trace: Literal["accumulating", "replacing"] = static("accumulating")

    def traced_step(self, learned: Traced, step: Step) -> Traced:
        return self.td_step(learned, step, update_trace=TRACES[self.trace])

    def one_step(self, learned: Traced, step: Step) -> Traced:
        choice = step.transition.choice
        if self.trace == "replacing" and is_own(self.features) and isinstance(choice.x, Sparse):
            # The trace would be 1 at indices that collide, where x is more.
            error = choice.ratio * (step.target - self.v.value(learned.weights, choice.x))
            weights = self.v.step(learned.weights, step.alpha, (error, Support(choice.x)))
            return learned._replace(weights=weights)
        return super().one_step(learned, step)

    def bind(self, task: TaskSpec) -> Self:
        bound = super().bind(task)
        if self.trace == "replacing" and not (bound.features and bound.features.binary):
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
