"""Losses on a batch of transitions, for any `q(parameters, observation)` of action values."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient

from vfa_jax.compiler.sums import sum_of_squares
from vfa_jax.schema.errors import match_name
from vfa_jax.schema.fields import Number, PyTree
from vfa_jax.updates.array_checks import check_actions, check_one_each
from vfa_jax.updates.targets import best_value, one_step_target

Q = Callable[[PyTree, PyTree], jax.Array]
Loss = Literal["huber", "squared"]


class Batch(NamedTuple):
    """Transitions of one or more steps, along the first axis of each array."""

    observations: PyTree
    actions: Any
    rewards: Any
    """Summed with their discounts, if over several steps."""
    discounts: Any
    """On the next state's value: γⁿ, or 0 after termination."""
    next_observations: PyTree


class Fit(NamedTuple):
    """What a loss saw: each transition's error U − q̂, and its q̂."""

    errors: jax.Array
    values: jax.Array


def q_loss(
    parameters: PyTree,
    q: Q,
    observations: PyTree,
    actions: jax.Array,
    targets: jax.Array,
    *,
    loss: Loss | Callable[[jax.Array, jax.Array], jax.Array] = "squared",
    weights: Number = 1.0,
    through_targets: bool = False,
) -> tuple[jax.Array, Fit]:
    """The weighted mean of ½δ², of Huber's loss, or of `loss(errors, action_values)`.

    No gradient flows `through_targets` by default. An outer gradient through a whole run needs it.
    """
    each = _each(q, parameters, observations)
    check_one_each(len(each), actions=actions, targets=targets, weights=weights)
    values = _at(each, actions)
    errors = (targets if through_targets else stop_gradient(targets)) - values
    losses = loss(errors, each) if callable(loss) else error_losses(errors, loss)
    check_one_each(len(each), losses=losses)
    return (weights * losses).mean(), Fit(errors, values)


def error_losses(errors: jax.Array, loss: Loss) -> jax.Array:
    """½δ² or, for Huber's loss beyond 1, |δ| − ½."""
    halves = errors**2 / 2
    if match_name(loss, ["huber", "squared"], "loss", "loss") == "squared":
        return halves
    return jnp.where(jnp.abs(errors) <= 1, halves, jnp.abs(errors) - 0.5)


def dqn_targets(
    q: Q, parameters: PyTree, target_parameters: PyTree, batch: Batch, *, double: bool = False
) -> jax.Array:
    """R + γ q̂(S′, A′, w⁻), where A′ is greedy under w⁻ or, if `double`, under w."""
    values = _each(q, target_parameters, batch.next_observations)
    check_one_each(len(values), rewards=batch.rewards, discounts=batch.discounts)
    if double:
        best = _at(values, _each(q, parameters, batch.next_observations).argmax(1))
    else:
        best = best_value(values)
    return one_step_target(batch.rewards, batch.discounts, best)


def dqn_loss(
    parameters: PyTree,
    target_parameters: PyTree,
    q: Q,
    batch: Batch,
    *,
    double: bool = False,
    loss: Loss = "squared",
    weights: Number = 1.0,
) -> tuple[jax.Array, Fit]:
    """DQN's loss (Mnih et al., 2015), or that of double DQN (van Hasselt et al., 2016)."""
    targets = dqn_targets(q, parameters, target_parameters, batch, double=double)
    return q_loss(
        parameters, q, batch.observations, batch.actions, targets, loss=loss, weights=weights
    )


def qrc_loss(
    parameters: PyTree,
    heads: jax.Array,
    q_and_hidden: Callable[[PyTree, PyTree], tuple[jax.Array, jax.Array]],
    batch: Batch,
    regularization: Number = 1.0,
    weights: Number = 1.0,
    held: tuple[PyTree, jax.Array] | None = None,
) -> tuple[jax.Array, Fit]:
    """A loss whose gradients are QRC's updates (Ghiassian et al., 2020), averaged over the batch.

        Δw = δ∇q̂(S, A) − γd∇max q̂(S′, ·)        Δh[A] = (δ − d)x − κh[A]

    x is the last hidden layer and d = h[A]·x. `heads` is h, as (actions, hidden). δ, d and x are
    taken from the `held` parameters and heads: by default the same ones, with no gradient.
    """
    size = len(batch.actions)
    check_one_each(
        size,
        actions=batch.actions,
        rewards=batch.rewards,
        discounts=batch.discounts,
        weights=weights,
    )
    following = _next_observations(batch)
    both = jax.tree.map(lambda *x: jnp.concatenate(x), batch.observations, following)

    def forward(parameters: PyTree) -> tuple[jax.Array, ...]:
        values, hidden = jax.vmap(q_and_hidden, (None, 0))(parameters, both)
        return _at(values[:size], batch.actions), best_value(values[size:]), hidden[:size]

    held_parameters, held_heads = held or stop_gradient((parameters, heads))
    held_values, held_best, x = forward(held_parameters)
    errors = one_step_target(batch.rewards, batch.discounts, held_best) - held_values
    values, best, _ = forward(parameters)
    held_expected, expected = (_at(x @ h.T, batch.actions) for h in (held_heads, heads))
    main = batch.discounts * held_expected * best - errors * values
    norms = _at((heads**2).sum(1)[None], batch.actions)
    secondary = ((errors - expected) ** 2 + regularization * norms) / 2
    return (weights * (main + secondary)).mean(), Fit(errors, values)


def clipped(gradient: PyTree, largest_norm: Number | None) -> PyTree:
    """The gradient, scaled down to this norm if it is longer."""
    if largest_norm is None:
        return gradient
    squares = sum(map(sum_of_squares, jax.tree.leaves(gradient)))
    scale = largest_norm * jax.lax.rsqrt(jnp.maximum(squares, largest_norm**2))
    return jax.tree.map(lambda leaf: scale * leaf, gradient)


def bounded_step_size(
    step_size: Number, error: jax.Array, trace: PyTree, caution: Number
) -> jax.Array:
    """`min(α, 1 / (κ·max(|δ|, 1)·‖z‖₁))`, which does not overshoot (Elsayed et al., 2024)."""
    length = sum(jnp.abs(leaf).sum() for leaf in jax.tree.leaves(trace))
    return step_size / jnp.maximum(step_size * caution * jnp.maximum(jnp.abs(error), 1) * length, 1)


def _each(q: Q, parameters: PyTree, observations: PyTree) -> jax.Array:
    return jax.vmap(q, (None, 0))(parameters, observations)


def _at(values: jax.Array, actions: jax.Array) -> jax.Array:
    """Each row's entry. Unlike indexing, its gradient needs no scatter."""
    check_actions(actions, values.shape[1])
    return jnp.where(actions[:, None] == jnp.arange(values.shape[1])[None], values, 0).sum(1)


def _next_observations(batch: Batch) -> PyTree:
    """With the state before in place of a terminal one, which may be anything."""

    def choose(before: jax.Array, after: jax.Array) -> jax.Array:
        return jnp.where(jnp.expand_dims(batch.discounts == 0, range(1, after.ndim)), before, after)

    return jax.tree.map(choose, batch.observations, batch.next_observations)
