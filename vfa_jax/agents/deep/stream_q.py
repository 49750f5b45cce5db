"""Stream Q(λ) (Elsayed et al., 2024): deep Q-learning from each step once, with no replay."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from vfa_jax.agents.deep.base import DeepControl, Tally
from vfa_jax.agents.protocol import Outcome, TaskSpec, Tick
from vfa_jax.compiler.native import after, once
from vfa_jax.schema.fields import Fraction, NonNegative, Positive, PyTree, derived, static
from vfa_jax.updates.deep_q import bounded_step_size
from vfa_jax.updates.policies import epsilon_greedy, is_greedy
from vfa_jax.updates.schedules import LinearSchedule, Schedule
from vfa_jax.updates.targets import one_step_target
from vfa_jax.updates.traces import accumulating_trace
from vfa_jax.values.optimizers import SGD, Optimizer
from vfa_jax.values.vectors import Full


class Moments(NamedTuple):
    """A running mean and variance, by Welford's method."""

    seen: jax.Array
    mean: jax.Array
    variance: jax.Array

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> "Moments":
        return cls(jnp.zeros(()), jnp.zeros(shape), jnp.zeros(shape))

    def plus(self, x: jax.Array) -> "Moments":
        seen = self.seen + 1  # in float32 it stops at 2²⁴, from where these are moving averages
        mean = self.mean + (x - self.mean) / seen
        return Moments(
            seen, mean, self.variance + ((x - self.mean) * (x - mean) - self.variance) / seen
        )

    @property
    def spread(self) -> jax.Array:
        return jnp.sqrt(jnp.where(self.seen < 2, 1, self.variance) + 1e-8)


class StreamWeights(NamedTuple):
    """All that action values depend on: the network's parameters, and how its input is scaled."""

    parameters: PyTree
    observations: Moments | None


class StreamState(NamedTuple):
    """The weights, the trace, the scale of rewards, and the action under way."""

    weights: StreamWeights
    trace: PyTree
    reward_trace: jax.Array
    returns: Moments
    x: Any
    decay: jax.Array
    """For the coming update: γλ, or 0."""
    greedy: jax.Array
    tally: Tally


class StreamQ(DeepControl):
    """Q(λ) with a bounded step, a sparse network with LayerNorm, and scaled inputs and rewards."""

    step_size: NonNegative | Schedule = 1.0
    epsilon: Fraction | Schedule = LinearSchedule(start=1.0, end=0.01, steps=20_000.0)
    trace_decay: Fraction = 0.8
    caution: Positive = 2.0
    normalize: bool = static(True)
    optimizer: Optimizer = derived(SGD)

    network_defaults: ClassVar[dict[str, Any]] = {
        "hidden": (32, 32),
        "activation": "leaky_relu",
        "layer_norm": "fixed",
        "sparsity": 0.9,
    }

    def init(self, key: jax.Array, task: TaskSpec) -> Any:
        parameters, example = self.first_weights(key), task.space.example
        # A numbered state is a label, and has no scale.
        scalable = hasattr(example, "shape") and not (
            task.space.whole_numbers and task.space.size == 1
        )
        weights = StreamWeights(
            parameters, Moments.of(example.shape) if self.normalize and scalable else None
        )
        x = _seen_by(weights, jax.tree.map(jnp.zeros_like, example)), jnp.int32(0)
        trace, zero = jax.tree.map(jnp.zeros_like, parameters), jnp.zeros(())
        return StreamState(
            weights, trace, zero, Moments.of(()), x, zero, jnp.bool(True), Tally.zero()
        )

    def start(self, state: Any, observation: PyTree, tick: Tick) -> tuple[Any, jax.Array]:
        weights = _noting(state.weights, observation)
        fresh = state._replace(weights=weights, decay=jnp.zeros(()), reward_trace=jnp.zeros(()))
        return self._choose(fresh, _seen_by(weights, observation), tick)

    def step(self, state: Any, outcome: Outcome, tick: Tick) -> tuple[Any, jax.Array]:
        q, discount, reward = self.value_function, self.gamma(outcome), outcome.reward
        # A terminal observation may be anything, and no action is chosen from it.
        noted = _noting(state.weights, outcome.observation).observations
        moments = jax.tree.map(
            lambda a, b: jnp.where(outcome.terminated, a, b), state.weights.observations, noted
        )
        weights = state.weights._replace(observations=moments)
        following = once(lambda: _seen_by(weights, outcome.observation))
        reward_trace = discount * state.reward_trace + reward
        returns = state.returns.plus(reward_trace)
        reward = reward / returns.spread if self.normalize else reward

        value = q.value(weights.parameters, state.x)
        best = q.action_values(weights.parameters, following).max()
        error = once(lambda: one_step_target(reward, discount, best) - value)
        trace = accumulating_trace(
            state.trace, state.decay, q.gradient(weights.parameters, state.x)
        )
        alpha = bounded_step_size(self.alpha(tick), error, trace, self.caution)
        parameters = q.step(weights.parameters, after(trace, alpha), (error, Full(trace)))

        decay = jnp.where(state.greedy, jnp.asarray(self.discount) * self.trace_decay, 0)
        tally = state.tally.plus(error**2 / 2, value)
        weights = StreamWeights(parameters, moments)
        state = StreamState(
            weights, trace, reward_trace, returns, state.x, decay, state.greedy, tally
        )
        return self._choose(state, following, tick._replace(step=tick.step + 1))

    def action_values(self, weights: StreamWeights, observation: PyTree) -> jax.Array:
        return self.value_function.action_values(weights.parameters, _seen_by(weights, observation))

    def _choose(self, state: StreamState, seen: PyTree, tick: Tick) -> tuple[Any, jax.Array]:
        q = self.value_function.action_values(state.weights.parameters, seen)
        action = once(lambda: epsilon_greedy(q, self.exploration(tick), tick.uniform))
        return state._replace(x=(seen, action), greedy=is_greedy(q)[action]), action


def _noting(weights: StreamWeights, observation: PyTree) -> StreamWeights:
    moments = weights.observations
    return weights if moments is None else weights._replace(observations=moments.plus(observation))


def _seen_by(weights: StreamWeights, observation: PyTree) -> PyTree:
    moments = weights.observations
    return observation if moments is None else (observation - moments.mean) / moments.spread
