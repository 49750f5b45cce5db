"""LSPI and fitted Q iteration as agents: they collect with a fixed policy, and solve afresh."""

from typing import Any, Self

import jax
import jax.numpy as jnp

from vfa_jax.agents.base import AgentState, Choice
from vfa_jax.agents.batch.least_squares import Collected, Solver
from vfa_jax.agents.incremental.episodic import spoiled_unless
from vfa_jax.agents.protocol import TaskSpec
from vfa_jax.schema.fields import MAX_COUNT, Count, PyTree
from vfa_jax.updates.batch_control import Iterated, fitted_q, lspi


class BatchControl(Solver):
    """Keeps every transition. Its curves are those of the greedy policy for the data so far."""

    iterations: Count = 20

    stores_run = True
    judged_greedily = True
    default_probes = ("stable", "iterations_used")

    def iterate(self, *arguments: Any, **options: Any) -> Iterated:
        """The pure function."""
        raise NotImplementedError

    @property
    def period(self) -> int:
        return MAX_COUNT  # all its matrix work is in `solve`

    def init_memory(self, weights: PyTree, choice: Choice, task: TaskSpec) -> Collected:
        return self.collection(choice, task, task.room, (jnp.bool(False), jnp.int32(0)))

    def solve(self, state: AgentState) -> AgentState:
        (table,), count, *_ = state.memory
        fits = count < len(table.rewards)
        options = {"iterations": self.iterations, "ridge": self.ridge, "count": fits * count}
        weights, *outcome = self.iterate(self.v, table, self.discount, **options)
        memory = state.memory._replace(extra=tuple(outcome))
        return AgentState(spoiled_unless(fits, weights), memory, state.choice)

    def probes(self, state: AgentState) -> dict[str, jax.Array]:
        return dict(zip(self.default_probes, state.memory.extra, strict=True))

    def bind(self, task: TaskSpec) -> Self:
        return super(BatchControl, self.replace(actions=task.actions)).bind(task)


class LSPI(BatchControl):
    """Least-squares policy iteration, until the policy is stable or for `iterations` rounds."""

    def iterate(self, *arguments: Any, **options: Any) -> Iterated:
        return lspi(*arguments, **options)


class FittedQ(BatchControl):
    """Fitted Q iteration, until the values are stable or for `iterations` rounds."""

    iterations: Count = 500

    def iterate(self, *arguments: Any, **options: Any) -> Iterated:
        return fitted_q(*arguments, **options)
