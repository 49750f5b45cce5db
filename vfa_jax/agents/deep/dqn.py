"""DQN with its usual options, and QRC, which corrects the gradient in place of a target network."""

from typing import Any, ClassVar, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp

from vfa_jax.agents.deep.base import BatchedControl, Tally, gradient_of
from vfa_jax.agents.protocol import TaskSpec, Tick
from vfa_jax.compiler.loops import rarely
from vfa_jax.replay.buffer import Replay, Ring
from vfa_jax.replay.priorities import Priorities
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import (
    Count,
    Fraction,
    NonNegative,
    PyTree,
    Steps,
    derived,
    same_as,
    static,
)
from vfa_jax.updates.deep_q import Batch, Fit, dqn_targets, error_losses, q_loss, qrc_loss
from vfa_jax.updates.experience import Experience
from vfa_jax.updates.schedules import LinearSchedule, Schedule, value_at
from vfa_jax.values.features import Space

_LEAST_ERROR = 1e-6  # added to a priority, so that every transition can be drawn again


class ReplayState(NamedTuple):
    """The weights, a method's second set of them, and the buffer."""

    weights: PyTree
    second: PyTree
    ring: Ring
    priorities: Priorities | None
    tally: Tally


class Replaying(BatchedControl):
    """Every `train_every` steps, one update from a batch of stored transitions."""

    step_size: NonNegative | Schedule = 1e-3
    epsilon: Fraction | Schedule = LinearSchedule(start=1.0, end=0.02, steps=10_000.0)
    batch_size: Count = static(64)
    buffer_size: Count = static(100_000)
    learning_starts: Steps = 1000
    train_every: Count = static(1)
    replay: bool = static(True)
    n: Count = static(1)
    dueling: bool = static(False)
    prioritized: bool = static(False)
    priority_exponent: NonNegative = 0.6
    importance_exponent: Fraction | Schedule = 0.4
    space: Space | None = derived()

    def init_second(self, parameters: PyTree) -> PyTree:
        """The method's second set of weights."""
        raise NotImplementedError

    def update(
        self, state: ReplayState, batch: Batch, importance: Any, tick: Tick
    ) -> tuple[ReplayState, jax.Array, Fit]:
        """The state after one update, the loss to report, and what the loss saw."""
        raise NotImplementedError

    @property
    def period(self) -> int:
        return self.train_every

    @property
    def buffer(self) -> Replay:
        """Without replay, it holds only what the next update learns from."""
        assert self.space is not None, "bind the agent to a task first"
        least = self._fresh + self._lag
        return Replay(self.space, self.buffer_size if self.replay else least, self.environments)

    def init(self, key: jax.Array, task: TaskSpec) -> Any:
        weights = self.first_weights(key)
        priorities = Priorities.zeros(self.buffer.length) if self.prioritized else None
        second = self.init_second(self.v.parameters(weights))
        return ReplayState(weights, second, self.buffer.init(), priorities, Tally.zero())

    def observe(self, state: ReplayState, experience: Experience, tick: Tick) -> ReplayState:
        ring, priorities = self.buffer.add(state.ring, experience), state.priorities
        if priorities is not None:
            new = jnp.arange(self.environments, dtype=jnp.int32)
            rows = self.buffer.row_or_age(ring, jnp.concatenate([new, new + self.buffer.capacity]))
            values = jnp.repeat(jnp.array([priorities.largest, 0]), self.environments)
            priorities = priorities.set(rows, values)  # the second half have just left the buffer
        return state._replace(ring=ring, priorities=priorities)

    def digest(self, state: ReplayState, tick: Tick) -> ReplayState:
        needed = 1 if self.replay else self.buffer.capacity
        ready = (tick.step >= self.learning_starts) & (state.ring.added >= needed)
        return rarely(ready, lambda state: self._train(state, tick), state)

    def _train(self, state: ReplayState, tick: Tick) -> ReplayState:
        buffer, ring, priorities, importance = self.buffer, state.ring, state.priorities, 1.0
        if not self.replay:
            ages = self._lag + jnp.arange(self._fresh, dtype=jnp.int32)
        elif priorities is None:
            ages = buffer.draw(ring, tick.key, self.batch_size)
        else:
            rows, drawn = priorities.draw(tick.key, self.batch_size)
            exponent = value_at(self.importance_exponent, tick.step, tick.episode)
            ages, importance = buffer.row_or_age(ring, rows), (drawn.min() / drawn) ** exponent  # type: ignore[assignment]
        batch = buffer.batch(ring, ages, jnp.asarray(self.discount), self.n)
        state, loss, fit = self.update(state, batch, importance, tick)
        if priorities is not None:
            sizes = jax.lax.stop_gradient(jnp.abs(fit.errors)) + _LEAST_ERROR
            priorities = priorities.set(rows, sizes**self.priority_exponent)
        return state._replace(priorities=priorities, tally=state.tally.plus(loss, fit.values))

    @property
    def _fresh(self) -> int:
        """How many transitions are new at each update."""
        return -(-self.train_every // self.environments) * self.environments

    @property
    def _lag(self) -> int:
        """The age at which a transition has its n steps."""
        return (self.n - 1) * self.environments

    def bind(self, task: TaskSpec) -> Self:
        for key in ("batch_size", "environments") if self.replay else ():
            if getattr(self, key) > self.buffer_size:
                raise ConfigError(
                    f"agent.{key}: is {getattr(self, key):,}, more than the {self.buffer_size:,} "
                    "of agent.buffer_size"
                )
        if self.prioritized and not self.replay:
            raise ConfigError("agent.prioritized: needs agent.replay")
        return super().bind(task).replace(space=task.space.replace(low=None, high=None))


class DQN(Replaying):
    """Deep Q-learning with replay and a target network, each of which can be switched off."""

    target_network: bool = static(True)
    target_update_every: Count = 200
    target_step_size: Fraction = 1.0
    double: bool = static(False)
    loss: Literal["huber", "squared"] = static("squared")

    def init_second(self, parameters: PyTree) -> PyTree:
        return parameters if self.target_network else None

    def targets(self, parameters: PyTree, target_parameters: PyTree, batch: Batch) -> jax.Array:
        """U for each transition. The update takes no gradient through it."""
        q = self.value_function.action_values
        return dqn_targets(q, parameters, target_parameters, batch, double=self.double)

    def losses(self, errors: jax.Array, action_values: jax.Array) -> jax.Array:
        """Each transition's loss, from its U − q̂(S, A) and its row of q̂(S, ·)."""
        return error_losses(errors, self.loss)

    def update(
        self, state: ReplayState, batch: Batch, importance: Any, tick: Tick
    ) -> tuple[ReplayState, jax.Array, Fit]:
        parameters, q = self.v.parameters(state.weights), self.value_function.action_values
        frozen = state.second if self.target_network else parameters
        samples = batch.observations, batch.actions, self.targets(parameters, frozen, batch)
        (loss, fit), gradient = gradient_of(
            q_loss,
            parameters,
            q,
            *samples,
            loss=self.losses,
            weights=importance,
            through_targets=True,
        )
        weights = self.descend(state.weights, gradient, self.alpha(tick))
        return state._replace(weights=weights), loss, fit

    def digest(self, state: ReplayState, tick: Tick) -> ReplayState:
        state = super().digest(state, tick)
        if not self.target_network:
            return state
        every = self.target_update_every
        due = tick.step // every - (tick.step - self.train_every) // every
        kept = (1 - self.target_step_size) ** due

        def follow(target: PyTree) -> PyTree:
            online = self.v.parameters(state.weights)
            return jax.tree.map(lambda old, new: new + kept * (old - new), target, online)

        return state._replace(second=rarely(due > 0, follow, state.second))


class QRC(Replaying):
    """Q-learning with a regularized gradient correction, and no target network."""

    secondary_step_size: NonNegative | Schedule | None = same_as("step_size")
    regularization: NonNegative = 1.0
    batch_size: Count = static(32)

    # κ is weighed against the hidden layer's size, which tanh bounds. With relu many runs stall.
    network_defaults: ClassVar[dict[str, Any]] = {"activation": "tanh"}

    def init_second(self, parameters: PyTree) -> PyTree:
        assert self.space is not None
        q, hidden = jax.eval_shape(
            self.value_function.with_last_hidden, parameters, self.space.example
        )
        return self.as_weights(jnp.zeros((len(q), len(hidden))))

    def update(
        self, state: ReplayState, batch: Batch, importance: Any, tick: Tick
    ) -> tuple[ReplayState, jax.Array, Fit]:
        both = self.v.parameters(state.weights), self.v.parameters(state.second)
        (_, fit), (main, secondary) = gradient_of(
            lambda both, *rest: qrc_loss(*both, *rest),
            both,
            self.value_function.with_last_hidden,
            batch,
            self.regularization,
            importance,
            both,
        )
        alpha, beta = self.alpha(tick), self.secondary_step_size
        beta = alpha if beta is None else value_at(beta, tick.step, tick.episode)  # type: ignore[assignment]
        weights = self.descend(state.weights, main, alpha)
        second = self.descend(state.second, secondary, beta)
        return state._replace(weights=weights, second=second), (fit.errors**2).mean() / 2, fit
