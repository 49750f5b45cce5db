"""Stored experience, and going through it in blocks so that memory does not grow with it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.approximators import Linear
from vfa_jax.errors import ConfigError
from vfa_jax.fields import PyTree, is_concrete
from vfa_jax.loops import for_loop
from vfa_jax.updates.normal_equations import BLOCK, Rows
from vfa_jax.vectors import Sparse

T = TypeVar("T")


class Experience(NamedTuple):
    """N transitions in time order, along the first axis of each array.

    A next observation is the true one, from before any reset.
    """

    observations: PyTree
    rewards: Any
    next_observations: PyTree
    terminated: Any
    truncated: Any = None
    """Where a time limit cut an episode. Methods with a trace need it if that ever happens."""
    actions: Any = None
    ratios: Any = None
    """π/b of each action, for off-policy prediction."""


def checked_arrays(arrays: dict[str, PyTree], actions: int | None) -> dict[str, PyTree]:
    """A user's arrays as JAX's; a ConfigError if their lengths differ or a value is unusable."""
    arrays = {name: np.asarray(x) if isinstance(x, list) else x for name, x in arrays.items()}
    lengths = {
        name: np.shape(leaf)[:1] for name, x in arrays.items() for leaf in jax.tree.leaves(x)
    }
    if len(set(lengths.values())) > 1 or lengths["observations"] in ((), (0,)):
        found = ", ".join(f"{name} {(*length, 'none')[0]}" for name, length in lengths.items())
        raise ConfigError(
            f"the arrays need the same number of rows, at least one, but have: {found}"
        )
    if actions is not None and arrays.get("actions") is None:
        raise ConfigError("actions: are needed to learn action values")
    for name, x in arrays.items():
        if x is not None and not name.endswith("observations") and np.ndim(x) != 1:
            raise ConfigError(f"{name}: must have one number in each row, but has shape {x.shape}")
        for leaf in jax.tree.leaves(x) if is_concrete(arrays) else ():
            _check_values(name, np.asarray(leaf), arrays, actions)
    return jax.tree.map(jnp.asarray, arrays)


def _check_values(name: str, values: np.ndarray, arrays: Any, actions: int | None) -> None:
    wrong, cause = ~np.isfinite(values).reshape(len(values), -1).all(1), "is NaN or infinite"
    if name == "next_observations":
        wrong &= ~np.asarray(arrays["terminated"], bool)
    if name == "actions" and actions is not None:
        wrong, cause = ~np.isin(values, range(actions)), f"is not one of the {actions} actions"
    if wrong.any():
        raise ConfigError(f"{name}: row {wrong.argmax()} {cause}")


def over_blocks(
    add: Callable[[T, Any, jax.Array], T], total: T, table: PyTree, count: Any = None
) -> T:
    """`add(total, block, valid)` over the table's first `count` rows, or all. `valid` is 1 or 0."""
    length = len(jax.tree.leaves(table)[0])
    size, count = min(BLOCK, length), length if count is None else count

    def add_block(i: jax.Array, total: T) -> T:
        first = jnp.minimum(i * size, length - size)  # the last block overlaps the one before
        block = jax.tree.map(lambda rows: jax.lax.dynamic_slice_in_dim(rows, first, size), table)
        numbers = first + jnp.arange(size)
        return add(total, block, ((numbers >= i * size) & (numbers < count)).astype(float))

    if is_concrete(count):
        return jax.lax.fori_loop(0, -(-count // size), add_block, total)
    return for_loop(-(-count // size), add_block, total, -(-length // size))


def rows_of(v: Linear, x: Any, shares: jax.Array | None = None) -> Rows:
    """A block of `v.encode`d observations as rows over the flat weights.

    For action values, `shares` (N, actions) weights each action's x(s, a).
    """
    sparse = isinstance(x, Sparse)
    values = jnp.ones(x.indices.shape) if sparse else x.values
    columns = x.indices.astype(jnp.int32) if sparse else None
    if shares is None:
        return Rows(values, columns)
    values = shares[:, :, None] * (values if v.features.takes_action else values[:, None])
    if columns is None:
        return Rows(values.sum(1) if v.features.takes_action else values.reshape(len(values), -1))
    if not v.features.takes_action:
        columns = columns[:, None] + (np.arange(shares.shape[1]) * v.features.size)[None, :, None]
    return Rows(values.reshape(len(values), -1), columns.reshape(len(values), -1))


def taken_rows(v: Linear, observations: PyTree, actions: jax.Array | None) -> Rows:
    """x(s), or x(s, a), for a block."""
    shares = None if v.actions is None or actions is None else jax.nn.one_hot(actions, v.actions)
    x = jax.vmap(v.encode)(observations)
    if not isinstance(x, Sparse) and x.values.shape[-1] != v.features.size:
        raise ConfigError(
            f"observations: give {x.values.shape[-1]} features, but the value function has "
            f"{v.features.size}; for the observations themselves, use Identity(length=...)"
        )
    return rows_of(v, x, shares)


def count_weights(v: Linear) -> int:
    """The length of the flat weights."""
    return math.prod(v.shape)
