"""LSTD(λ) and LSMC as agents, and what all agents that solve for their weights share."""

import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from vfa_jax.agents.base import AgentState, Choice
from vfa_jax.agents.prediction import FixedBehavior, Prediction
from vfa_jax.agents.protocol import Outcome, TaskSpec, Tick
from vfa_jax.compiler.loops import Scratch, when
from vfa_jax.compiler.rows import blank_rows, write_row
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Fraction, NonNegative, PyTree, derived
from vfa_jax.updates.batch_prediction import add_to_lstd
from vfa_jax.updates.blocks import BLOCK
from vfa_jax.updates.experience import Experience
from vfa_jax.updates.normal_equations import NormalEquations
from vfa_jax.values.optimizers import SGD, Optimizer

MAX_UNKNOWNS = 2**14


class Collected(NamedTuple):
    """Stored transitions, the observation that the next will start from, and a method's own."""

    table: Scratch
    length: jax.Array
    last: PyTree
    extra: PyTree


class Solver(FixedBehavior):
    """Only stores what happens, and solves for its weights when they are looked at."""

    ridge: NonNegative = 0.0
    step_size: float = derived(0.0)
    initial_weights: float = derived(0.0)
    optimizer: Optimizer = derived(SGD)

    linear_only = True

    def stored(self, observation: PyTree) -> PyTree:
        """The form in which an observation is kept."""
        return observation

    def collection(self, choice: Choice, task: TaskSpec, rows: int, extra: PyTree) -> Collected:
        """Memory with room for this many transitions, and one more row for an idle run to write."""
        s = jax.eval_shape(self.stored, task.space.example)
        number, flag = jnp.zeros(()), jnp.bool(False)
        table = blank_rows(Experience(s, number, s, flag, flag, choice.action, number), rows + 1)
        return Collected(Scratch(table), jnp.int32(0), jax.tree.map(jnp.zeros_like, s), extra)

    def init(self, key: jax.Array, task: TaskSpec) -> AgentState:
        state = super().init(key, task)
        return state._replace(choice=state.choice._replace(x=None))

    def start(self, state: AgentState, observation: PyTree, tick: Tick) -> tuple[Any, jax.Array]:
        return self._act(state, observation, self.stored(observation), tick)

    def step(self, state: AgentState, outcome: Outcome, tick: Tick) -> tuple[Any, jax.Array]:
        (table,), count, last, extra = state.memory
        kept, (reward, _, *ends) = self.stored(outcome.observation), outcome
        row = Experience(last, reward, kept, *ends, state.choice.action, state.choice.ratio)  # type: ignore[call-arg]
        memory = Collected(Scratch(write_row(table, count, row)), count + 1, last, extra)
        return self._act(state._replace(memory=memory), outcome.observation, kept, tick)

    def _act(
        self, state: AgentState, observation: PyTree, kept: PyTree, tick: Tick
    ) -> tuple[Any, jax.Array]:
        choice = self.decide(observation, tick)
        return AgentState(state.weights, state.memory._replace(last=kept), choice), choice.action

    def bind(self, task: TaskSpec) -> Self:
        bound = super().bind(task)
        if (unknowns := math.prod(bound.v.shape)) > MAX_UNKNOWNS:
            raise ConfigError(
                f"features: give {unknowns:,} weights, and least squares solves for at most "
                f"{MAX_UNKNOWNS:,}; use fewer, or an agent that takes steps"
            )
        return bound


class LSTD(Solver, Prediction):
    """LSTD(λ): the weights at which TD(λ)'s updates over all steps so far would sum to zero."""

    trace_decay: Fraction = 0.0

    @property
    def period(self) -> int:
        return BLOCK

    def stored(self, observation: PyTree) -> PyTree:
        return self.v.encode(observation)  # once, although it is part of two transitions

    def init_memory(self, weights: PyTree, choice: Choice, task: TaskSpec) -> Collected:
        summed = NormalEquations.zeros(len(weights)), jnp.zeros_like(weights)
        return self.collection(choice, task, BLOCK, summed)

    def digest(self, state: AgentState, tick: Tick) -> AgentState:
        memory = state.memory._replace(length=jnp.int32(0), extra=self._summed(state.memory))
        return state._replace(memory=memory)

    def solve(self, state: AgentState) -> AgentState:
        # The memory alone does not change here, so XLA would lift the solve out of its branch.
        memory, _ = jax.lax.optimization_barrier((state.memory, state.weights))
        sums, _ = when(memory.length > 0, lambda _: self._summed(memory), memory.extra)
        return state._replace(weights=sums.solve(self.ridge))

    def watched(self, state: AgentState) -> PyTree:
        return state.weights, state.memory.extra[0].right.high

    def _summed(self, memory: Collected) -> tuple[NormalEquations, jax.Array]:
        assert self.discount is not None
        block = jax.tree.map(lambda rows: rows[:BLOCK], memory.table.rows)
        valid, (sums, carried) = (jnp.arange(BLOCK) < memory.length).astype(float), memory.extra
        return add_to_lstd(sums, carried, block, valid, self.discount, self.trace_decay)


class LSMC(LSTD):
    """Least-squares Monte Carlo: the best fit to every visit's return so far."""

    trace_decay: float = derived(1.0)
