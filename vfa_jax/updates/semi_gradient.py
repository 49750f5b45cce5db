"""Semi-gradient updates toward a target, for prediction on x(s) and control on x(s, a) alike."""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax

from vfa_jax.compiler.native import after
from vfa_jax.schema.fields import Number, PyTree
from vfa_jax.updates.traces import accumulating_trace, dutch_trace
from vfa_jax.updates.value_checks import require_linear
from vfa_jax.values.approximators import Approximator, Linear
from vfa_jax.values.vectors import FeatureVector, Full


def value_loss(v: Approximator, weights: PyTree, x: Any, target: Number) -> jax.Array:
    """½(U − v̂)², with no gradient through U: the loss that `semi_gradient_step` descends."""
    return 0.5 * (lax.stop_gradient(target) - v.value(weights, x)) ** 2


def semi_gradient_step(
    v: Approximator, weights: PyTree, x: Any, target: Number, step_size: Number, ratio: Number = 1
) -> PyTree:
    """w ← w + αρ(U − v̂)∇v̂."""
    error = target - v.value(weights, x)
    return v.step(weights, step_size, (ratio * error, v.gradient(weights, x)))


def td_lambda_step(
    v: Approximator,
    weights: PyTree,
    trace: PyTree,
    x: Any,
    target: Number,
    step_size: Number,
    *,
    decay: Number,
    ratio: Number = 1,
    update_trace: Callable[..., PyTree] = accumulating_trace,
) -> tuple[PyTree, PyTree]:
    """The backward view: z ← ρ(γλz + ∇v̂), then w ← w + α(U − v̂)z. Returns (w, z).

    U is a one-step target. `decay` is γλ, or 0 on an episode's first step.
    """
    error = target - v.value(weights, x)
    trace = update_trace(trace, after(error, decay), v.gradient(weights, x), ratio)
    return v.step(weights, step_size, (error, Full(trace))), trace


def true_online_step(
    v: Linear,
    weights: jax.Array,
    trace: jax.Array,
    x: FeatureVector,
    target: Number,
    step_size: Number,
    *,
    decay: Number,
    old_value: Number,
    ratio: Number = 1,
) -> tuple[jax.Array, jax.Array]:
    """w ← w + (U − v_old)z − αρ(v̂ − v_old)x, with a Dutch trace z. Returns (w, z).

    `old_value` is v̂(x) under the weights before the previous update, and anything finite on an
    episode's first step. Van Seijen and Sutton (2014); with ρ, van Hasselt et al. (2014).
    """
    require_linear("true_online_step", v, "td_lambda_step")
    value, direction = v.value(weights, x), v.scaled(x)
    trace = dutch_trace(trace, after((value, target), decay), x, step_size, ratio, direction)
    weights = Full(trace).add_to(weights, target - old_value)
    return direction.add_to(weights, -step_size * ratio * (value - old_value)), trace
