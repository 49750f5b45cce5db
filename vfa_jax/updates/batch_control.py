"""Policies from stored experience: LSTDQ, LSPI (Lagoudakis and Parr, 2003) and fitted Q."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from vfa_jax.approximators import Linear
from vfa_jax.fields import Number, PyTree
from vfa_jax.loops import while_loop
from vfa_jax.policies import epsilon_greedy_probabilities, is_greedy
from vfa_jax.precision import Wide
from vfa_jax.updates.experience import (
    Experience,
    checked_arrays,
    count_weights,
    over_blocks,
    rows_of,
    taken_rows,
)
from vfa_jax.updates.normal_equations import NormalEquations, add_targets, apply_inverse
from vfa_jax.updates.targets import one_step_target

_TOLERANCE = 1e-5  # values that differ by less than this share of their size count as equal


class Iterated(NamedTuple):
    """Weights, whether iterating stopped because nothing changed, and after how many rounds."""

    weights: jax.Array
    stable: jax.Array
    iterations: jax.Array


def lstdq(
    q: Linear,
    experience: Experience,
    policy: Callable[[PyTree], jax.Array],
    discount: Number,
    *,
    ridge: Number = 0.0,
    count: Any = None,
) -> jax.Array:
    """q̂ for a policy, from any actions: Σ x(R + γw·x̄′ − w·x) = ridge·w, with x̄′ = Σ π(a)x(S′, a).

    `policy(observation)` gives each action's probability. Only the first `count` rows are used.
    """
    data, size = _checked(q, experience), count_weights(q)

    def add(sums: NormalEquations, block: Experience, valid: jax.Array) -> NormalEquations:
        x = taken_rows(q, block.observations, block.actions).times(valid)
        shares = jax.vmap(policy)(block.next_observations)
        onward = rows_of(q, jax.vmap(q.encode)(block.next_observations), shares)
        onward = onward.times(valid * _discounts(block, discount))
        return sums.plus(x.dense(size), x, onward, valid * block.rewards)

    return over_blocks(add, NormalEquations.zeros(size), data, count).solve(ridge).reshape(q.shape)


def lspi(
    q: Linear,
    experience: Experience,
    discount: Number,
    *,
    iterations: Any = 20,
    ridge: Number = 0.0,
    count: Any = None,
) -> Iterated:
    """LSTDQ for the greedy policy, again and again from w = 0, at most `iterations` times.

    It is stable once every action that was greedy in a stored next state still is.
    """
    data = _checked(q, experience)

    def improve(old: jax.Array) -> tuple[jax.Array, jax.Array]:
        def greedy(observation: PyTree) -> jax.Array:
            return epsilon_greedy_probabilities(q.action_values(old, q.encode(observation)), 0.0)

        def regret(before: jax.Array, now: jax.Array) -> jax.Array:
            return now.max() - jnp.where(is_greedy(before), now, jnp.inf).min()

        new = lstdq(q, data, greedy, discount, ridge=ridge, count=count)
        return new, _is_negligible(regret, q, old, new, data, count)

    return _iterate(improve, q, iterations)


def fitted_q(
    q: Linear,
    experience: Experience,
    discount: Number,
    *,
    iterations: Any = 500,
    ridge: Number = 0.0,
    count: Any = None,
) -> Iterated:
    """Fits q̂ to R + γ max q̂(S′, ·), again and again from w = 0, at most `iterations` times.

    It is stable once the values of the stored next states no longer change. It can diverge.
    """
    data, size = _checked(q, experience), count_weights(q)

    def add_features(sums: NormalEquations, block: Experience, valid: jax.Array) -> NormalEquations:
        x = taken_rows(q, block.observations, block.actions).times(valid)
        return sums.plus(x.dense(size), x, None, 0 * valid)

    inverse = over_blocks(add_features, NormalEquations.zeros(size), data, count).inverse(ridge)

    def refit(old: jax.Array) -> tuple[jax.Array, jax.Array]:
        def add(right: Wide, block: Experience, valid: jax.Array) -> Wide:
            best = _next_values(q, old, block).max(1)
            targets = one_step_target(block.rewards, _discounts(block, discount), best)
            x = taken_rows(q, block.observations, block.actions).times(valid)
            return add_targets(right, x, jnp.where(valid > 0, targets, 0))

        new = apply_inverse(inverse, over_blocks(add, Wide.zeros(size), data, count)).reshape(
            q.shape
        )
        return new, _is_negligible(lambda a, b: jnp.abs(a - b).max(), q, old, new, data, count)

    return _iterate(refit, q, iterations)


def _iterate(update: Callable[..., tuple[jax.Array, jax.Array]], q: Linear, most: Any) -> Iterated:
    def going(state: Iterated) -> jax.Array:
        return ~state.stable & (state.iterations < most) & jnp.isfinite(state.weights).all()

    start = Iterated(jnp.zeros(q.shape), jnp.bool(False), jnp.int32(0))
    return while_loop(going, lambda s: Iterated(*update(s.weights), s.iterations + 1), start)


def _is_negligible(
    change: Callable[[jax.Array, jax.Array], jax.Array],
    q: Linear,
    old: jax.Array,
    new: jax.Array,
    data: Experience,
    count: Any,
) -> jax.Array:
    """Whether `change(old values, new values)` is next to nothing in every stored next state."""

    def add(largest: jax.Array, block: Experience, valid: jax.Array) -> jax.Array:
        before, now = _next_values(q, old, block), _next_values(q, new, block)
        both = jnp.stack([jax.vmap(change)(before, now), jnp.abs(now).max(1)], axis=1)
        counts = (valid > 0) & ~block.terminated.astype(bool)
        return jnp.maximum(largest, jnp.where(counts[:, None], both, 0).max(0))

    difference, size = over_blocks(add, jnp.zeros(2), data, count)
    return (difference <= _TOLERANCE * size) & jnp.isfinite(size)


def _next_values(q: Linear, weights: jax.Array, block: Experience) -> jax.Array:
    return jax.vmap(lambda s: q.action_values(weights, q.encode(s)))(block.next_observations)


def _discounts(block: Experience, discount: Number) -> jax.Array:
    return jnp.where(block.terminated, 0.0, discount)


def _checked(q: Linear, experience: Experience) -> Experience:
    return Experience(**checked_arrays(experience._asdict(), q.actions))
