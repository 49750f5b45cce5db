"""Roles that follow a fixed policy: prediction, and collecting data for batch control."""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.agents.base import Choice, ValueAgent, first_given
from vfa_jax.agents.protocol import TaskSpec, Tick
from vfa_jax.compiler.identity import is_own
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Matrix, PyTree, as_array, derived, is_concrete
from vfa_jax.updates.policies import checked_probabilities, sample
from vfa_jax.values.features import Table


class FixedBehavior(ValueAgent):
    """Follows `behavior_policy`: a probability for each action, or one such row for each state."""

    behavior_policy: tuple[float, ...] | Matrix | None = None
    states: Table | None = derived()

    setup_keys: ClassVar[tuple[str, ...]] = (*ValueAgent.setup_keys, "behavior_policy")

    def decide(self, observation: PyTree, tick: Tick) -> Choice:
        """The next action, as yet without its x."""
        action = sample(self.in_state(self.behavior_policy, 1, observation), tick.uniform)
        return Choice(action, None, jnp.ones(()), jnp.bool(True))

    def choose(
        self, weights: PyTree, observation: PyTree, encoded: Any, tick: Tick
    ) -> tuple[Choice, jax.Array]:
        choice = self.decide(observation, tick)
        x = self.v.for_action(encoded, choice.action)
        return choice._replace(x=x), self.v.value(weights, x)

    def in_state(self, table: Any, rank: int, observation: PyTree) -> jax.Array:
        """This state's entry of a table. A table with only `rank` axes holds for all states."""
        table = jnp.asarray(table, float)
        return table[self.states.index(observation)] if self.states and table.ndim > rank else table

    def count_states(self, key: str) -> int:
        """How many rows a table by state has."""
        if self.states is None:
            raise ConfigError(f"{key}: an entry for each state needs a task with numbered states")
        return self.states.size

    def bind(self, task: TaskSpec) -> Self:
        states = None if task.space.whole_numbers is None else Table().bind(task.space)
        bound = super().bind(task).replace(states=states)
        return bound.replace(behavior_policy=bound._policy("behavior_policy", task))

    def _policy(self, name: str, task: TaskSpec) -> Any:
        key, uniform = f"agent.{name}", np.full(task.actions, 1 / task.actions)
        policy = as_array(first_given(getattr(self, name), getattr(task, name), uniform))
        rows = (self.count_states(key),) if policy.ndim == 2 else ()
        if policy.shape != (*rows, task.actions):
            raise ConfigError(
                f"{key}: has shape {policy.shape}, but the task has {task.actions} actions"
                + (f" and {rows[0]} states" if rows else "")
            )
        return checked_probabilities(policy, key) if is_concrete(policy) else policy


class Prediction(FixedBehavior):
    """Learns v̂ for `target_policy`, correcting each decision by the ratio ρ = π/b."""

    target_policy: tuple[float, ...] | Matrix | None = None

    setup_keys: ClassVar[tuple[str, ...]] = (*FixedBehavior.setup_keys, "target_policy")

    @property
    def shares_trajectories(self) -> bool:
        is_incremental = self.side_by_side or (is_own(self) and not self.period)
        return is_incremental and self.network is None and self.optimizer.is_elementwise

    def decide(self, observation: PyTree, tick: Tick) -> Choice:
        choice = super().decide(observation, tick)
        behavior, target = (
            self.in_state(policy, 1, observation)[choice.action]
            for policy in (self.behavior_policy, self.target_policy)
        )
        return choice._replace(ratio=target / behavior)

    def bind(self, task: TaskSpec) -> Self:
        bound: Any = super().bind(task)
        if bound.features and bound.features.takes_action:
            raise ConfigError(
                "features.name: a prediction agent learns v(s), so the function must take the "
                "observation alone"
            )
        behavior, target = bound.behavior_policy, bound._policy("target_policy", task)
        if is_concrete(behavior, target) and np.any(uncovered := (target > 0) & (behavior == 0)):
            *state, action = np.argwhere(uncovered)[0]
            raise ConfigError(
                f"agent.behavior_policy: never takes action {action}"
                f"{f' in state {state[0]}' if state else ''}, which the target policy needs"
            )
        return bound.replace(target_policy=target)
