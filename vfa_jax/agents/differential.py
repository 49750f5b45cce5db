"""Differential Sarsa, for the average-reward setting (Sutton and Barto, 2018, section 10.3)."""

import jax
import jax.numpy as jnp

from vfa_jax.agents.base import AgentState, Choice, Transition
from vfa_jax.agents.protocol import TaskSpec, Tick
from vfa_jax.agents.td import Sarsa
from vfa_jax.fields import NonNegative, PyTree, derived
from vfa_jax.native import once
from vfa_jax.schedules import Schedule, value_at
from vfa_jax.updates.targets import one_step_target


class DifferentialSarsa(Sarsa):
    """Sarsa(λ) with δ = R − R̄ + q̂(S′, A′) − q̂(S, A), and R̄ ← R̄ + βδ."""

    secondary_step_size: NonNegative | Schedule = 0.01
    discount: float = derived(1.0)

    needs_horizon = False

    def init_memory(self, weights: PyTree, choice: Choice, task: TaskSpec) -> PyTree:
        return super().init_memory(weights, choice, task), jnp.zeros(())

    def learn(self, state: AgentState, transition: Transition, tick: Tick) -> tuple[PyTree, PyTree]:
        trace, average_reward = state.memory

        def reward_and_error() -> tuple[jax.Array, jax.Array]:
            reward = transition.outcome.reward - average_reward
            target = one_step_target(reward, transition.discount, transition.next_value)
            return reward, target - self.v.value(state.weights, transition.choice.x)

        reward, error = once(reward_and_error)
        centered = transition._replace(outcome=transition.outcome._replace(reward=reward))
        weights, trace = super().learn(state._replace(memory=trace), centered, tick)
        beta = value_at(self.secondary_step_size, tick.step, tick.episode)
        return weights, (trace, average_reward + beta * error)

    def probes(self, state: AgentState) -> dict[str, jax.Array]:
        return {"average_reward": state.memory[1]}
