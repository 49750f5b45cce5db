"""The prediction role: follow one fixed policy, and learn the state values of another."""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.agents.base import Choice, ValueAgent, as_array, first_given
from vfa_jax.agents.protocol import TaskSpec, Tick
from vfa_jax.errors import ConfigError
from vfa_jax.features import Table
from vfa_jax.fields import Matrix, PyTree, derived, is_concrete
from vfa_jax.policies import checked_probabilities, sample


class Prediction(ValueAgent):
    """Learns v̂ for `target_policy` while following `behavior_policy`.

    A policy is a probability for each action, or one such row for each state.
    """

    behavior_policy: tuple[float, ...] | Matrix | None = None
    target_policy: tuple[float, ...] | Matrix | None = None
    states: Table | None = derived()

    setup_keys: ClassVar[tuple[str, ...]] = (
        *ValueAgent.setup_keys,
        "behavior_policy",
        "target_policy",
    )

    def choose(
        self, weights: PyTree, observation: PyTree, encoded: Any, tick: Tick
    ) -> tuple[Choice, jax.Array]:
        behavior, target = self.probabilities(observation)
        action = sample(behavior, tick.uniform)
        choice = Choice(action, encoded, target[action] / behavior[action], jnp.bool(True))
        return choice, self.v.value(weights, encoded)

    def probabilities(self, observation: PyTree) -> tuple[jax.Array, jax.Array]:
        """b(·|s) and π(·|s)."""
        behavior, target = (
            policy[self.states.index(observation)] if self.states and policy.ndim == 2 else policy
            for policy in map(jnp.asarray, (self.behavior_policy, self.target_policy))
        )
        return behavior, target

    def bind(self, task: TaskSpec) -> Self:
        bound = super().bind(task)
        if bound.v.features.takes_action:
            raise ConfigError(
                "features.name: a prediction agent learns v(s), so the function must take the "
                "observation alone"
            )
        behavior = _policy(self.behavior_policy, task.behavior_policy, task, "behavior_policy")
        target = _policy(self.target_policy, task.target_policy, task, "target_policy")
        if is_concrete(behavior, target) and np.any(uncovered := (target > 0) & (behavior == 0)):
            *state, action = np.argwhere(uncovered)[0]
            raise ConfigError(
                f"agent.behavior_policy: never takes action {action}"
                f"{f' in state {state[0]}' if state else ''}, which the target policy needs"
            )
        by_state = max(behavior.ndim, target.ndim) == 2
        states = Table().bind(task.space) if by_state else None
        return bound.replace(behavior_policy=behavior, target_policy=target, states=states)


def _policy(given: Any, own: Any, task: TaskSpec, name: str) -> Any:
    key = f"agent.{name}"
    policy = as_array(first_given(given, own, np.full(task.actions, 1 / task.actions)))
    if policy.ndim == 2 and task.space.whole_numbers is None:
        raise ConfigError(f"{key}: a row for each state needs a task with numbered states")
    rows = (Table().bind(task.space).size,) if policy.ndim == 2 else ()
    if policy.shape != (*rows, task.actions):
        raise ConfigError(
            f"{key}: has shape {policy.shape}, but the task has {task.actions} actions"
            + (f" and {rows[0]} states" if rows else "")
        )
    return checked_probabilities(policy, key) if is_concrete(policy) else policy
