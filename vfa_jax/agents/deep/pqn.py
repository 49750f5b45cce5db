"""PQN (Gallici et al., 2025): Q(λ) on rollouts from parallel environments, with LayerNorm."""

from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp

from vfa_jax.agents.deep.base import BatchedControl, Tally, gradient_of
from vfa_jax.agents.protocol import TaskSpec, Tick
from vfa_jax.compiler.loops import Scratch, batch_max
from vfa_jax.compiler.rows import blank_rows, write_row
from vfa_jax.replay.shuffling import shuffled
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Count, Fraction, NonNegative, PyTree, static
from vfa_jax.updates.deep_q import q_loss
from vfa_jax.updates.experience import Experience
from vfa_jax.updates.schedules import LinearSchedule, Schedule
from vfa_jax.updates.targets import lambda_returns


class Step(NamedTuple):
    """A transition, with the value of its next state in place of that state."""

    observation: PyTree
    action: jax.Array
    reward: jax.Array
    discount: jax.Array
    next_value: jax.Array
    decay: jax.Array


class PQNState(NamedTuple):
    """The weights, and the present rollout as (time, environment) with its length so far."""

    weights: PyTree
    rollout: Scratch
    length: jax.Array
    ahead: jax.Array
    """The action values of the latest next states."""
    is_current: jax.Array
    """Whether those can be acted on: no episode has ended, and the weights are the same."""
    tally: Tally


class PQN(BatchedControl):
    """After each rollout, `epochs` of `minibatches` toward λ-returns. It has no replay."""

    step_size: NonNegative | Schedule = 1e-3
    epsilon: Fraction | Schedule = LinearSchedule(start=1.0, end=0.02, steps=100_000.0)
    environments: Count = static(32)
    rollout: Count = static(32)
    minibatches: Count = static(8)
    epochs: Count = static(2)
    trace_decay: Fraction = 0.9

    network_defaults: ClassVar[dict[str, Any]] = {"layer_norm": "learned"}

    @property
    def period(self) -> int:
        return self.environments * self.rollout

    def init(self, key: jax.Array, task: TaskSpec) -> Any:
        zero, count = jnp.zeros(()), self.environments
        step = blank_rows(Step(task.space.example, jnp.int32(0), *[zero] * 4), count)
        rollout = Scratch(blank_rows(step, self.rollout + 1))  # the last row is for an idle run
        weights, ahead = self.first_weights(key), jnp.zeros((count, task.actions))
        return PQNState(weights, rollout, jnp.int32(0), ahead, jnp.bool(False), Tally.zero())

    def values(self, state: PQNState, observations: PyTree) -> jax.Array:
        values = super().values

        def afresh() -> jax.Array:
            return jnp.where(state.is_current, state.ahead, values(state, observations))

        # Not `rarely`, since XLA would lift work that does not depend on the state out of it.
        return jax.lax.cond(batch_max(~state.is_current), afresh, lambda: state.ahead)

    def observe(self, state: PQNState, experience: Experience, tick: Tick) -> PQNState:
        ahead = super().values(state, experience.next_observations)
        over = experience.terminated | experience.truncated
        step = Step(
            experience.observations,
            experience.actions,
            experience.rewards,
            jnp.where(experience.terminated, 0, jnp.asarray(self.discount)),
            ahead.max(1),
            jnp.where(over, 0, self.trace_decay),
        )
        rollout = Scratch(write_row(state.rollout.rows, state.length, step))
        return PQNState(state.weights, rollout, state.length + 1, ahead, ~over.any(), state.tally)

    def digest(self, state: PQNState, tick: Tick) -> PQNState:
        observations, actions, *rest = jax.tree.map(lambda x: x[:-1], state.rollout.rows)
        # Peng's λ-returns, on max q̂. Each stops at its episode's end and the rollout's.
        targets, q = jax.vmap(lambda_returns, 1, 1)(*rest), self.value_function.action_values
        samples = jax.tree.map(_merged, (observations, actions, targets))

        def update(learned: tuple[PyTree, Tally], rows: jax.Array) -> tuple[Any, None]:
            (weights, tally), batch = learned, jax.tree.map(lambda x: x[rows], samples)
            parameters = self.v.parameters(weights)
            (loss, fit), gradient = gradient_of(q_loss, parameters, q, *batch, through_targets=True)
            return (
                self.descend(weights, gradient, self.alpha(tick)),
                tally.plus(loss, fit.values),
            ), None

        keys = jax.random.split(tick.key, self.epochs)
        orders = jax.vmap(lambda key: shuffled(key, self.period))(keys)
        orders = orders.reshape(self.epochs * self.minibatches, -1)
        (weights, tally), _ = jax.lax.scan(update, (state.weights, state.tally), orders)
        return PQNState(weights, state.rollout, jnp.int32(0), state.ahead, jnp.bool(False), tally)

    def bind(self, task: TaskSpec) -> Self:
        if self.period % self.minibatches:
            raise ConfigError(
                f"agent.minibatches: must divide environments × rollout, which is {self.period:,}"
            )
        return super().bind(task)


def _merged(x: jax.Array) -> jax.Array:
    return x.reshape(-1, *x.shape[2:])
