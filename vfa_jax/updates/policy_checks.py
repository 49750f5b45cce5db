"""Checks that a user's policy gives the probabilities of a value function's actions."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.compiler.identity import afresh
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import PyTree
from vfa_jax.schema.validation import describe
from vfa_jax.updates.array_checks import refuse_rows
from vfa_jax.updates.blocks import BLOCK
from vfa_jax.updates.experience import Columns

type Policy = Callable[[PyTree], jax.Array]

_SLACK = 1.001e-3  # probabilities may be typed to three decimals


def probabilities(policy: Policy, observations: PyTree, actions: Any) -> jax.Array:
    """π as (actions, N). It is NaN in a state where the policy gives no probabilities."""
    try:
        with afresh():
            shares = jax.vmap(lambda s: jnp.asarray(policy(s), float), out_axes=-1)(observations)
    except Exception as error:
        raise ConfigError(
            f"policy: must be a JAX function of one observation, but fails: {describe(error)}"
        ) from error
    if shares.shape[:-1] != (actions,):
        raise ConfigError(
            f"policy: must give the probability of each of the {actions} actions, but gives shape "
            f"{shares.shape[:-1]}; for one action, use jax.nn.one_hot(action, {actions})"
        )
    are_fine = (shares.min(0) >= -_SLACK) & (jnp.abs(shares.sum(0) - 1) <= _SLACK)
    return jnp.where(are_fine[None], shares, jnp.nan)


def check_probabilities(policy: Policy, data: Columns, actions: Any, count: Any) -> None:
    """Raises for the first next state that counts and has no probabilities."""

    def has_none(state: PyTree) -> jax.Array:
        block = jax.tree.map(lambda x: x[None], state)
        return jnp.isnan(probabilities(policy, block, actions)).any()

    wrong = np.asarray(jax.lax.map(has_none, data.next_observations, batch_size=BLOCK))
    wrong = (wrong & ~np.asarray(data.terminated, bool))[: None if count is None else int(count)]
    refuse_rows("policy", wrong, "leads to probabilities that are negative or do not sum to 1")
