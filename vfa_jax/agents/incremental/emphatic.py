"""Emphatic TD(λ) (Sutton, Mahmood and White, 2016)."""

import functools
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.agents.base import AgentState, Choice
from vfa_jax.agents.incremental.traced import Step, Traced, TraceMethod
from vfa_jax.agents.prediction import Prediction
from vfa_jax.agents.protocol import TaskSpec, Tick
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import NonNegative, Positive, PyTree, as_array
from vfa_jax.updates.traces import accumulating_trace


class EmphaticTD(TraceMethod, Prediction):
    """TD(λ) with emphasis M = λi + (1 − λ)F, where F ← γρ₋₁F + i. It is stable off-policy."""

    interest: Positive | tuple[NonNegative, ...] = 1.0

    side_by_side = True
    linear_only = True
    setup_keys: ClassVar[tuple[str, ...]] = (*Prediction.setup_keys, "interest")

    def decide(self, observation: PyTree, tick: Tick) -> Choice:
        interest = self.in_state(self.interest, 0, observation)
        return super().decide(observation, tick)._replace(interest=interest)

    def init_extra(self, weights: PyTree) -> PyTree:
        """The previous step's F and ρ."""
        return jnp.zeros(()), jnp.zeros(())

    def one_step(self, learned: Traced, step: Step) -> Traced:
        learned, emphasis = self._emphasis(learned, step)
        choice = step.transition.choice
        weighted = step.transition._replace(choice=choice._replace(ratio=choice.ratio * emphasis))
        return super().one_step(learned, step._replace(transition=weighted))

    def traced_step(self, learned: Traced, step: Step) -> Traced:
        learned, emphasis = self._emphasis(learned, step)
        emphatic_trace = functools.partial(accumulating_trace, emphasis=emphasis)
        return self.td_step(learned, step, update_trace=emphatic_trace)

    def probes(self, state: AgentState) -> dict[str, jax.Array]:
        return {"follow_on": state.memory[1][0]}

    def _emphasis(self, learned: Traced, step: Step) -> tuple[Traced, jax.Array]:
        (follow_on, last_ratio), choice = learned.extra, step.transition.choice
        follow_on = jnp.where(choice.keeps_trace, self.discount * last_ratio * follow_on, 0)
        follow_on += choice.interest
        emphasis = self.trace_decay * choice.interest + (1 - self.trace_decay) * follow_on
        return learned._replace(extra=(follow_on, choice.ratio)), emphasis

    def bind(self, task: TaskSpec) -> Self:
        bound, interest = super().bind(task), as_array(self.interest)
        if np.ndim(interest) and len(interest) != bound.count_states("agent.interest"):
            raise ConfigError(
                f"agent.interest: has {len(interest)} numbers, but the task has "
                f"{bound.count_states('agent.interest')} states"
            )
        return bound.replace(interest=interest)
