"""Targets U for the update w ← w + α(U − v̂)∇v̂.

A step's `discount` is γ, or 0 if the step terminated its episode. A time limit is no termination.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Number, as_array


def one_step_target(reward: Number, discount: Number, next_value: Number) -> jax.Array:
    """R + γ v̂(S′). With a discount of 0 it is R, whatever the next value is.

    >>> float(one_step_target(1.0, 0.0, jnp.inf))
    1.0
    """
    ignored = (discount == 0) & ~jnp.isfinite(next_value)
    return reward + discount * jnp.where(ignored, 0, next_value)


@jax.custom_jvp
def best_value(values: jax.Array) -> jax.Array:
    """max q̂ over the last axis. Use it wherever the maximum may be differentiated."""
    return values.max(-1)


@best_value.defjvp
def _best_value_jvp(at: tuple[jax.Array], along: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
    # JAX divides by the number of values that equal the maximum. XLA may compute them again to
    # count, with a·b + c rounded once and not twice. Then none equals it, so they are stored first.
    return jax.jvp(lambda values: values.max(-1), lax.optimization_barrier(at), along)


class Stretch(NamedTuple):
    """Consecutive steps as one: their discounted reward, and the discount on what follows."""

    reward: Number = 0.0
    discount: Number = 1.0

    def then(self, later: "Stretch") -> "Stretch":
        """This stretch followed by a later one."""
        return Stretch(self.reward + self.discount * later.reward, self.discount * later.discount)

    def target(self, next_value: Number) -> jax.Array:
        """The return, given the value of the state that the stretch ends in."""
        return one_step_target(self.reward, self.discount, next_value)


def lambda_returns(
    rewards: jax.Array, discounts: jax.Array, next_values: jax.Array, trace_decay: Number
) -> jax.Array:
    """Gₜ = Rₜ₊₁ + γₜ₊₁((1 − λ) v̂(Sₜ₊₁) + λ Gₜ₊₁) for each of T steps. All arrays are (T,).

    The last step bootstraps in full from its next value. λ may be (T,) too: 0 at an episode's end.
    """

    def earlier(later: jax.Array, step: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        reward, discount, next_value, decay = step
        mixed = (1 - decay) * next_value + decay * later
        return (target := one_step_target(reward, discount, mixed)), target

    given = {"discounts": discounts, "next_values": next_values, "trace_decay": trace_decay}
    steps = as_array(rewards), *(_per_step(name, x, len(rewards)) for name, x in given.items())
    last = jnp.asarray(steps[2][-1], float)
    return lax.scan(earlier, last, steps, reverse=True)[1]


def _per_step(name: str, given: Any, steps: int) -> jax.Array:
    array = jnp.asarray(as_array(given))
    if array.shape[:1] not in ((), (steps,)):
        raise ConfigError(f"{name}: has {len(array)} entries, but there are {steps} rewards")
    return array if array.ndim else jnp.broadcast_to(array, steps)


def monte_carlo_returns(
    rewards: jax.Array, discounts: jax.Array, last_value: Number = 0.0
) -> jax.Array:
    """Gₜ = Rₜ₊₁ + γₜ₊₁Gₜ₊₁ for each of T steps. `last_value` completes an episode that was cut."""
    next_values = jnp.zeros(len(rewards)).at[-1].set(last_value)
    return lambda_returns(rewards, discounts, next_values, 1.0)


def n_step_target(rewards: jax.Array, discounts: jax.Array, last_value: Number) -> jax.Array:
    """R₁ + γR₂ + ... + γⁿ v̂(Sₙ), from n rewards and n discounts.

    >>> float(n_step_target(jnp.ones(2), jnp.full(2, 0.5), 8.0))
    3.5
    """
    return monte_carlo_returns(rewards, discounts, last_value)[0]
