"""n-step TD and Sarsa (Sutton and Barto, 2018, sections 9.4 and 10.2)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from vfa_jax.agents.base import AgentState, Choice, Transition, ValueAgent
from vfa_jax.agents.control import Control
from vfa_jax.agents.prediction import Prediction
from vfa_jax.agents.protocol import TaskSpec, Tick
from vfa_jax.compiler.loops import for_loop, when
from vfa_jax.compiler.native import once
from vfa_jax.compiler.rows import blank_rows, read_row, write_row
from vfa_jax.schema.fields import Count, PyTree, static
from vfa_jax.updates.semi_gradient import semi_gradient_step
from vfa_jax.updates.targets import Stretch


class Window(NamedTuple):
    """The episode's last n steps, step t in row t mod n, each with its return so far."""

    choices: Choice
    returns: Stretch
    length: jax.Array


class NStep(ValueAgent):
    """w ← w + α(G − v̂)∇v̂ for the step n steps ago, with G = R₁ + γR₂ + ... + γⁿv̂(Sₙ)."""

    n: Count = static(4)

    def init_memory(self, weights: PyTree, choice: Choice, task: TaskSpec) -> Window:
        return self._empty(blank_rows(choice, self.n))

    def start_memory(self, memory: Window, observation: PyTree, choice: Choice) -> Window:
        return self._empty(memory.choices)

    def learn(self, state: AgentState, transition: Transition, tick: Tick) -> tuple[PyTree, Window]:
        (choices, returns, length), choice = state.memory, transition.choice
        latest = Stretch(transition.outcome.reward, transition.discount)
        returns = once(lambda: returns.then(Stretch(0.0, choice.ratio).then(latest)))
        window = Window(
            write_row(choices, self._row(length), choice),
            write_row(returns, self._row(length), latest),
            length + 1,
        )
        oldest, due = window.length, window.length >= self.n  # the row that is written next

        def update(weights: PyTree, due: Any = True) -> PyTree:
            return self._update(weights, window, oldest, transition.next_value, tick, due)

        if (
            self.optimizer.is_sgd and self.network is None
        ):  # for which a step of zero is no step, and needs no branch
            return update(state.weights, due), window
        return when(due, update, state.weights), window

    def finish(self, state: AgentState, tick: Tick) -> AgentState:
        window = state.memory
        waiting = jnp.minimum(window.length, self.n - 1)

        def update(i: jax.Array, weights: PyTree) -> PyTree:
            last_value = self.v.value(weights, state.choice.x)
            return self._update(weights, window, window.length - waiting + i, last_value, tick)

        return state._replace(weights=for_loop(waiting, update, state.weights, self.n - 1))

    def _update(
        self, weights: PyTree, window: Window, t: Any, value: Any, tick: Tick, due: Any = True
    ) -> PyTree:
        choice, so_far = once(lambda: read_row((window.choices, window.returns), self._row(t)))
        target, ratio = so_far.target(value), jnp.where(due, choice.ratio, 0)
        return semi_gradient_step(self.v, weights, choice.x, target, self.alpha(tick), ratio)

    def _empty(self, choices: Choice) -> Window:
        return Window(choices, Stretch(jnp.zeros(self.n), jnp.zeros(self.n)), jnp.int32(0))

    def _row(self, t: jax.Array) -> jax.Array:
        return jax.lax.rem(t, jnp.int32(self.n))


class NStepTD(NStep, Prediction):
    """n-step semi-gradient TD."""

    side_by_side = True


class NStepSarsa(NStep, Control):
    """n-step semi-gradient Sarsa."""
