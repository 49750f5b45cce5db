"""Checks that a value function is of the kind that a method needs, and that it fits the data."""

from typing import Any

import jax
import numpy as np

from vfa_jax.compiler.identity import afresh, holds_own
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import PyTree, is_concrete
from vfa_jax.schema.validation import describe
from vfa_jax.updates.array_checks import refuse_rows
from vfa_jax.updates.experience import Columns
from vfa_jax.values.approximators import Linear, Optimized
from vfa_jax.values.features import Table
from vfa_jax.values.vectors import Sparse


def without_optimizer(v: Any) -> Any:
    """The value function itself."""
    return v.inner if isinstance(v, Optimized) else v


def require_linear(method: str, v: Any, instead: str) -> None:
    """Raises unless the values are w·x and no optimizer moves w."""
    if not hasattr(inner := without_optimizer(v), "features"):
        raise ConfigError(
            f"{method}: holds only for values that are linear in their weights, so it needs a "
            f"vfa.Linear(features), not {type(inner).__name__}; for a network, use {instead}"
        )
    if inner is not v:
        raise ConfigError(
            f"{method}: sets the weights by its own equation, which an optimizer would break; "
            "pass the Linear itself (`.inner`) in place of the Optimized"
        )


def require_actions(method: str, v: Any, wanted: bool, cause: str) -> None:
    """Raises unless this is q̂ if actions are `wanted`, and v̂ if not."""
    if wanted and v.actions is None:
        raise ConfigError(
            f"{method}: {cause}, but the value function has no actions; give it their number, "
            f"as in {type(v).__name__}(..., actions=2)"
        )
    if not wanted and v.actions is not None:
        raise ConfigError(f"{method}: {cause}, but the value function has {v.actions} actions")


def check_features(v: Linear, data: Columns, count: Any = None) -> None:
    """Raises unless the features take these observations, and are as many as they say."""
    if (found := feature_count(v, data.observations)) != v.features.size:
        raise ConfigError(
            f"observations: give {found} features, but the value function has {v.features.size}; "
            f"use Identity(length={found}) or from_function(...).replace(length={found}), or bind "
            "the features to a task's space"
        )
    if type(v.features) is Table and is_concrete(data, count):
        used = slice(None if count is None else int(count))
        _check_in_table(v.features, "observations", data.observations, used, False)
        if data.next_observations is not None:
            ended = np.asarray(data.terminated, bool)[:, None]
            _check_in_table(v.features, "next_observations", data.next_observations, used, ended)


def feature_count(v: Linear, observations: PyTree) -> int:
    """The length of the vectors that the features really give."""
    if v.features.takes_action and v.actions is None:
        raise ConfigError("features: take an action, so give their number: Linear(..., actions=2)")
    try:
        with afresh(holds_own(v)):
            x = jax.eval_shape(jax.vmap(v.encode), observations)
    except ConfigError:
        raise
    except Exception as error:
        shapes = " and ".join(str(leaf.shape[1:]) for leaf in jax.tree.leaves(observations))
        raise ConfigError(
            f"features: fail on observations of shape {shapes}: {describe(error)}"
        ) from error
    return v.features.size if isinstance(x, Sparse) else x.values.shape[-1]


def _check_in_table(table: Table, name: str, states: PyTree, used: slice, exempt: Any) -> None:
    """A table would merge a state outside it with the nearest inside."""
    flat = np.hstack([np.asarray(x).reshape(len(x), -1) for x in jax.tree.leaves(states)])
    flat, low = flat.round() if flat.dtype.kind == "f" else flat, table.low or 0
    outside = ((flat < np.asarray(low)) | (flat > np.asarray(table.high))) & np.logical_not(exempt)
    refuse_rows(name, outside[used], f"is outside the table, which goes from {low} to {table.high}")
