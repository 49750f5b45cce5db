"""Updates from a whole episode, one after another in time order.

Each target is taken from the weights as they then are, and yet time grows only linearly with the
episode's length.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from vfa_jax.compiler.loops import Scratch, for_loop, when
from vfa_jax.compiler.native import is_kernel, is_native, once
from vfa_jax.compiler.rows import blank_rows, read_row, write_row
from vfa_jax.schema.fields import Number, PyTree
from vfa_jax.updates.semi_gradient import semi_gradient_step
from vfa_jax.updates.targets import Stretch
from vfa_jax.values.approximators import Linear
from vfa_jax.values.vectors import Full, Sparse

_SMALL_TABLE = 1024


class Visit(NamedTuple):
    """A state of an episode, the reward on arriving there, and the action then chosen."""

    observation: PyTree
    reward: jax.Array
    action: jax.Array
    ratio: jax.Array


class Episode(NamedTuple):
    """An episode of `length` steps: rows 0 to `length` of `visits`. Later rows are ignored."""

    visits: Visit
    length: jax.Array
    terminated: jax.Array

    @property
    def capacity(self) -> int:
        """The most steps that the rows can hold."""
        return len(self.visits.reward) - 1

    def visit(self, t: jax.Array) -> Visit:
        """Row t. A terminal observation, which may be anything, is never looked at."""
        return read_row(self.visits, jnp.minimum(t, self.length - self.terminated))

    def input(self, v: Any, t: jax.Array) -> Any:
        """x at time t."""
        visit = self.visit(t)
        return v.input(visit.observation, visit.action)

    def step(self, t: jax.Array, discount: Number) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Rₜ₊₁, γₜ₊₁ and ρₜ₊₁; the ratio is 1 after the last step."""
        after, last = read_row(self.visits, t + 1), t + 1 == self.length
        discount = jnp.where(last & self.terminated, 0, discount)
        return after.reward, discount, jnp.where(last, 1, after.ratio)


def keep_returns[T](
    episode: Episode, discount: Number, keep: Callable[[T, jax.Array, Stretch], T], table: T
) -> T:
    """`keep(table, t, rest)` for each step t, with Gₜ = Rₜ₊₁ + γρₜ₊₁Gₜ₊₁ as one stretch."""

    def backward(i: jax.Array, state: tuple[Stretch, T]) -> tuple[Stretch, T]:
        t, (later, table) = episode.length - 1 - i, state
        reward, gamma, ratio = episode.step(t, discount)
        rest = Stretch(reward, gamma * ratio).then(later)
        return rest, keep(table, t, rest)

    start = Stretch(jnp.zeros(()), jnp.ones(())), table
    return for_loop(episode.length, backward, start, episode.capacity)[1]


def monte_carlo_updates(
    v: Any, weights: PyTree, episode: Episode, discount: Number, step_size: Number
) -> PyTree:
    """Every-visit Monte Carlo: w ← w + αρₜ(Gₜ − v̂)∇v̂. The last state completes a cut episode."""
    blank, last = jnp.zeros(episode.capacity), episode.input(v, episode.length)
    rest = keep_returns(episode, discount, write_row, Stretch(blank, blank))

    def target(t: jax.Array, weights: PyTree) -> jax.Array:
        return read_row(rest, t).target(v.value(weights, last))

    return _in_time_order(v, weights, episode, target, step_size)


def _in_time_order(
    v: Any, weights: PyTree, episode: Episode, target: Callable[..., Any], step_size: Number
) -> PyTree:
    """w ← w + αρₜ(target(t, w) − v̂)∇v̂ for each step."""

    def forward(t: jax.Array, weights: PyTree) -> PyTree:
        ratio = jnp.where(t < episode.length, read_row(episode.visits.ratio, t), 0)
        x, goal = episode.input(v, t), target(t, weights)
        return semi_gradient_step(v, weights, x, goal, step_size, ratio)

    if not isinstance(v, Linear):
        return for_loop(episode.length, forward, weights, episode.capacity)
    # An idle run takes a step of zero, which spares it a copy of all its weights.
    in_place = lambda t, held: Scratch(forward(t, held.rows))  # noqa: E731
    return for_loop(episode.length, in_place, Scratch(weights), episode.capacity).rows


class _LambdaReturn(NamedTuple):
    """A λ-return as a function of the weights: reward + w·features."""

    reward: jax.Array
    features: jax.Array

    def shaped(self, shape: tuple[int, ...]) -> "_LambdaReturn":
        """It is stored flat, since a CPU copies short rows an entry at a time."""
        return once(lambda: self._replace(features=jnp.copy(self.features).reshape(shape)))


def lambda_return_updates(
    v: Any,
    weights: PyTree,
    episode: Episode,
    discount: Number,
    trace_decay: Number,
    step_size: Number,
) -> jax.Array:
    """The off-line λ-return algorithm: w ← w + αρₜ(Gₜ − v̂)x.

    Gₜ = Rₜ₊₁ + γ((1 − c) v̂(Sₜ₊₁) + c Gₜ₊₁), where c = λρₜ₊₁, or 0 after the last step. Of two ways
    to find it, each episode of a native routine takes the cheaper.
    """
    rule = episode, discount, trace_decay, step_size
    x, size = jax.eval_shape(lambda: episode.input(v, jnp.int32(0))), math.prod(v.shape)
    if not isinstance(x, Sparse) or size < _SMALL_TABLE or not is_native() or is_kernel():
        return _by_coefficients(v, weights, *rule)
    horizon, length = _horizon(episode, discount, trace_decay), episode.length.astype(float)
    reads = length * jnp.minimum(horizon, length / 2) * (x.indices.size + 6)
    is_near = reads < size * (length / 2 + math.sqrt(episode.capacity) / 4)
    weights = when(is_near, lambda w: _by_looking_ahead(v, w, *rule, horizon), weights)
    return when(~is_near, lambda w: _by_coefficients(v, w, *rule), weights)


def _horizon(episode: Episode, discount: Number, trace_decay: Number) -> jax.Array:
    """The steps after which all that follows weighs less than rounding does."""
    if jnp.ndim(trace_decay):  # learners side by side must not depend on one another
        return episode.length
    taken = jnp.arange(episode.capacity + 1) < episode.length
    decay = discount * trace_decay * jnp.where(taken, episode.visits.ratio, 0).max()
    steps = math.log(jnp.finfo(decay.dtype).eps / 16) / jnp.log(decay) + 1
    return jnp.where(decay < 1, jnp.minimum(steps, episode.length), episode.length).astype(
        jnp.int32
    )


def _by_looking_ahead(
    v: Any,
    weights: PyTree,
    episode: Episode,
    discount: Number,
    trace_decay: Number,
    step_size: Number,
    horizon: jax.Array,
) -> PyTree:
    """Each return from the values up to the horizon, at a cost that follows the active features."""

    def keep_input(t: jax.Array, inputs: PyTree) -> PyTree:
        return write_row(inputs, t, episode.input(v, t + 1))

    blank = blank_rows(episode.input(v, jnp.int32(0)), episode.capacity)
    following = for_loop(episode.length, keep_input, blank, None)

    def target(t: jax.Array, weights: PyTree) -> jax.Array:
        count = jnp.minimum(horizon, episode.length - t)

        def earlier(i: jax.Array, later: jax.Array) -> jax.Array:
            reward, gamma, ratio = episode.step(j := t + count - 1 - i, discount)
            c = jnp.where(i == 0, 0, trace_decay * ratio)
            return reward + gamma * ((1 - c) * v.value(weights, read_row(following, j)) + c * later)

        return for_loop(
            count, earlier, jnp.zeros(v.parameters(weights).shape[len(v.shape) :]), None
        )

    return _in_time_order(v, weights, episode, target, step_size)


def _by_coefficients(
    v: Any,
    weights: PyTree,
    episode: Episode,
    discount: Number,
    trace_decay: Number,
    step_size: Number,
) -> PyTree:
    """The return is linear in w, so a backward pass finds its coefficients once for any weights.

    The pass keeps one in every √capacity of them and redoes the others by blocks, to save memory.
    """
    block = math.isqrt(episode.capacity - 1) + 1
    blocks = -(-episode.length // block)

    def earlier(t: jax.Array, later: _LambdaReturn) -> _LambdaReturn:
        reward, gamma, ratio = episode.step(t, discount)
        c = jnp.where(t + 1 == episode.length, 0, trace_decay * ratio)
        features = Full(later.features).times(gamma * c)
        features = episode.input(v, t + 1).add_to(features, gamma * (1 - c))
        return _LambdaReturn(reward + gamma * c * later.reward, features)

    def steps_in(b: jax.Array) -> jax.Array:
        return jnp.minimum(episode.length - b * block, block)

    def keep_block_end(i: jax.Array, state: Any) -> Any:
        b, (later, ends) = blocks - 1 - i, state
        last = b * block + steps_in(b) - 1
        later = for_loop(steps_in(b), lambda j, later: earlier(last - j, later), later, block)
        return later, write_row(ends, b - 1, later.shaped(flat))

    def learn_block(b: jax.Array, state: Any) -> Any:
        def backward(i: jax.Array, state: Any) -> Any:
            j, (later, returns) = steps_in(b) - 1 - i, state
            now = earlier(b * block + j, later)
            return now, Scratch(
                write_row(returns.rows, jnp.where(j < 0, block, j), now.shaped(flat))
            )

        def forward(j: jax.Array, weights: jax.Array) -> jax.Array:
            t, (reward, features) = b * block + j, read_row(returns.rows, j).shaped(zeros.shape)
            target = reward + Full(features).dot(v.parameters(weights), len(v.shape))
            ratio = read_row(episode.visits.ratio, t)
            return semi_gradient_step(v, weights, episode.input(v, t), target, step_size, ratio)

        weights, returns = state
        _, returns = for_loop(
            steps_in(b), backward, (read_row(ends, b).shaped(zeros.shape), returns), block
        )
        return for_loop(steps_in(b), forward, weights, block), returns

    zeros = jnp.zeros_like(v.parameters(weights))
    flat = zeros.shape if is_kernel() else (zeros.size,)
    nothing = _LambdaReturn(jnp.zeros(zeros.shape[len(v.shape) :]), zeros)
    _, ends = for_loop(
        blocks - 1, keep_block_end, (nothing, blank_rows(nothing.shaped(flat), block)), block
    )
    returns = Scratch(
        blank_rows(nothing.shaped(flat), block + 1)
    )  # the last row is for an idle run to write to
    return for_loop(blocks, learn_block, (weights, returns), block)[0]
