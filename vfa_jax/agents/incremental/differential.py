"""Differential Sarsa, for the average-reward setting (Sutton and Barto, 2018, section 10.3)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from vfa_jax.agents.base import AgentState
from vfa_jax.agents.incremental.td import Sarsa
from vfa_jax.agents.incremental.traced import Step, Traced
from vfa_jax.compiler.native import after
from vfa_jax.schema.fields import NonNegative, PyTree, derived
from vfa_jax.updates.schedules import Schedule, value_at


class DifferentialSarsa(Sarsa):
    """Sarsa(λ) with δ = R − R̄ + q̂(S′, A′) − q̂(S, A), and R̄ ← R̄ + βδ."""

    secondary_step_size: NonNegative | Schedule = 0.01
    discount: float = derived(1.0)

    needs_horizon = False

    def init_extra(self, weights: PyTree) -> jax.Array:
        return jnp.zeros(())

    def one_step(self, learned: Traced, step: Step) -> Traced:
        return self._centered(super().one_step, learned, step)

    def traced_step(self, learned: Traced, step: Step) -> Traced:
        return self._centered(super().traced_step, learned, step)

    def probes(self, state: AgentState) -> dict[str, jax.Array]:
        return {"average_reward": state.memory[1]}

    def _centered(self, sarsa: Callable[..., Traced], learned: Traced, step: Step) -> Traced:
        average_reward, value = (
            learned.extra,
            self.v.value(learned.weights, step.transition.choice.x),
        )
        target = after(value, step.target - average_reward)
        beta = value_at(self.secondary_step_size, step.tick.step, step.tick.episode)
        learned = sarsa(learned, step._replace(target=target))
        return learned._replace(extra=average_reward + beta * (target - value))
