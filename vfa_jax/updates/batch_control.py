"""Policies from stored experience: LSTDQ, LSPI (Lagoudakis and Parr, 2003) and fitted Q."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.compiler.loops import while_loop
from vfa_jax.schema.fields import Number, Numbers, PyTree, is_concrete
from vfa_jax.updates.array_checks import check_not_negative, checked_columns, checked_count
from vfa_jax.updates.batch_prediction import sums_of_fit
from vfa_jax.updates.blocks import Blocks
from vfa_jax.updates.experience import Columns, Experience
from vfa_jax.updates.feature_rows import action_rows, action_values, encoded, taken_rows
from vfa_jax.updates.normal_equations import NormalEquations, add_targets
from vfa_jax.updates.policies import epsilon_greedy_probabilities, is_greedy
from vfa_jax.updates.policy_checks import Policy, check_probabilities, probabilities
from vfa_jax.updates.targets import one_step_target
from vfa_jax.updates.value_checks import check_features, require_actions, require_linear
from vfa_jax.values.approximators import Linear
from vfa_jax.values.precision import Wide

_TOLERANCE = 1e-5  # values that differ by less than this share of their size count as equal


class Iterated(NamedTuple):
    """Weights, whether iterating stopped because nothing changed, and after how many rounds."""

    weights: jax.Array
    stable: jax.Array
    iterations: jax.Array


def lstdq(
    q: Linear,
    experience: Experience,
    policy: Policy,
    discount: Numbers,
    *,
    ridge: Number = 0.0,
    count: Any = None,
) -> jax.Array:
    """q̂ for a policy, from any actions: Σ x(R + γw·x̄′ − w·x) = ridge·w, with x̄′ = Σ π(a)x(S′, a).

    `policy(observation)` gives each action's probability. Only the first `count` rows are used.
    Here and in `lspi` and `fitted_q`, γ is one number, or one for each row's next state.
    """
    data = _checked("lstdq", q, experience, discount, ridge, count)

    def shares(block: Columns, _: Any) -> jax.Array:
        return probabilities(policy, block.next_observations, q.actions)

    weights = _lstdq(q, Blocks.by_part(q, data, count), shares, ridge)
    if is_concrete(weights) and not np.isfinite(np.asarray(weights)).all():
        check_probabilities(policy, data, q.actions, count)
    return weights


def _lstdq(q: Linear, blocks: Blocks, shares: Callable[..., jax.Array], ridge: Number) -> jax.Array:
    """`shares(block, encoded next states)` is the policy there, as (actions, N)."""

    def add(sums: NormalEquations, block: Columns, valid: jax.Array, part: Any) -> Any:
        x = taken_rows(q, encoded(q, block.observations), block.actions, valid)
        following = encoded(q, block.next_observations)
        discounts = (valid * _discounts(block))[None]
        onward = jnp.where(discounts == 0, 0, discounts * shares(block, following))
        return sums.plus(x, valid * block.rewards, action_rows(q, following, onward), part=part)

    zeros = NormalEquations.zeros(q.features.size, math.prod(q.shape))
    return blocks.fold_parts(add, zeros).joined().solve(ridge).reshape(q.shape)


def lspi(
    q: Linear,
    experience: Experience,
    discount: Numbers,
    *,
    iterations: Any = 20,
    ridge: Number = 0.0,
    count: Any = None,
) -> Iterated:
    """LSTDQ for the greedy policy, again and again from w = 0, at most `iterations` times.

    It is stable once every action that was greedy in a stored next state still is.
    """
    data = _checked("lspi", q, experience, discount, ridge, count)
    by_action, in_order = Blocks.by_part(q, data, count), Blocks(data, count)

    def regret(before: jax.Array, now: jax.Array) -> jax.Array:
        return now.max() - jnp.where(is_greedy(before), now, jnp.inf).min()

    def improve(old: jax.Array, _: None) -> tuple[jax.Array, jax.Array, None]:
        def greedy(_: Columns, x: Any) -> jax.Array:
            shares = jax.vmap(epsilon_greedy_probabilities, (1, None), 1)
            return shares(action_values(q, old, x), 0.0)

        def compare(largest: jax.Array, block: Columns, valid: jax.Array, _: Any) -> jax.Array:
            before, now = _next_values(q, block, old, new)
            return _widened(largest, jax.vmap(regret, 1)(before, now), now, block, valid)

        new = _lstdq(q, by_action, greedy, ridge)
        return new, in_order.fold(compare, jnp.zeros(2)), None

    return _iterate(improve, q, iterations, None)


def fitted_q(
    q: Linear,
    experience: Experience,
    discount: Numbers,
    *,
    iterations: Any = 500,
    ridge: Number = 0.0,
    count: Any = None,
) -> Iterated:
    """Fits q̂ to R + γ max q̂(S′, ·), again and again from w = 0, at most `iterations` times.

    It is stable once the values of the stored next states no longer change. It can diverge.
    """
    data = _checked("fitted_q", q, experience, discount, ridge, count)
    blocks = Blocks.by_part(q, data, count)
    sums = sums_of_fit(q, blocks)
    factors = jax.vmap(lambda part: part.factors(ridge))(sums)

    def refit(old: jax.Array, right: Wide) -> tuple[jax.Array, jax.Array, Wide]:
        """One pass over the data both judges the new weights and sums the next targets."""

        def add(totals: Any, block: Columns, valid: jax.Array, _: Any) -> Any:
            (right, largest), (before, now) = totals, _next_values(q, block, old, new)
            targets = one_step_target(block.rewards, _discounts(block), now.max(0))
            x = taken_rows(q, encoded(q, block.observations), block.actions, valid)
            right = add_targets(right, x, jnp.where(valid > 0, targets, 0))
            return right, _widened(largest, jnp.abs(before - now).max(0), now, block, valid)

        solve = jax.vmap(lambda part, factors: part.solve(ridge, factors))
        new = solve(sums._replace(right=right), factors).reshape(q.shape)
        right, largest = blocks.fold_parts(add, (Wide.zeros(q.features.size), jnp.zeros(2)))
        return new, largest.max(0), right

    return _iterate(refit, q, iterations, sums.right)


def _iterate(update: Callable[..., Any], q: Linear, most: Any, carried: PyTree) -> Iterated:
    """`update(weights, carried)` gives the next of each, and between them what `_widened` does."""
    most = checked_count("iterations", most)

    def going(state: tuple[Iterated, PyTree]) -> jax.Array:
        weights, stable, iterations = state[0]
        return ~stable & (iterations < most) & jnp.isfinite(weights).all()

    def turn(state: tuple[Iterated, PyTree]) -> tuple[Iterated, PyTree]:
        weights, (change, size), carried = update(state[0].weights, state[1])
        stable = (change <= _TOLERANCE * size) & jnp.isfinite(size)
        return Iterated(weights, stable, state[0].iterations + 1), carried

    start = Iterated(jnp.zeros(q.shape), jnp.bool(False), jnp.int32(0))
    return while_loop(going, turn, (start, carried))[0]


def _widened(
    largest: jax.Array, changes: jax.Array, values: jax.Array, block: Columns, valid: jax.Array
) -> jax.Array:
    """The largest change and the largest value in any next state, with one more block."""
    counts = (valid > 0) & ~block.terminated.astype(bool)
    both = [jnp.where(counts, x, 0).max() for x in (changes, jnp.abs(values).max(0))]
    return jnp.maximum(largest, jnp.stack(both))


def _next_values(q: Linear, block: Columns, *weights: jax.Array) -> jax.Array:
    x = encoded(q, block.next_observations)
    return jax.vmap(lambda each: action_values(q, each, x))(jnp.stack(weights))


def _discounts(block: Columns) -> jax.Array:
    return jnp.where(block.terminated, 0.0, block.discount)


def _checked(
    method: str, q: Linear, experience: Experience, discount: Numbers, ridge: Number, count: Any
) -> Columns:
    require_linear(method, q, "dqn_loss with an optimizer, or the agent dqn")
    require_actions(method, q, True, "learns action values")
    check_not_negative("ridge", ridge)
    data = checked_columns(experience, q.actions, count, discount=discount)
    check_features(q, data, count)
    return data
