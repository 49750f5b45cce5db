"""Action probabilities, and actions drawn from them with one uniform number."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.errors import ConfigError
from vfa_jax.fields import Number

_UNROLLED = 8  # up to this many actions, scalar code beats a reduction
_BELOW_ONE = 1 - 2.0**-24


def is_greedy(values: jax.Array) -> jax.Array:
    """Which actions have the largest value: all that tie, and all if a value is NaN."""
    few = len(values) <= _UNROLLED
    return ~(values < (functools.reduce(jnp.maximum, values) if few else values.max()))


def epsilon_greedy_probabilities(values: jax.Array, epsilon: Number) -> jax.Array:
    """ε spread over all actions, and 1 − ε over the greedy ones.

    >>> epsilon_greedy_probabilities(jnp.array([1.0, 0, 1, 0]), 0.5).tolist()
    [0.375, 0.125, 0.375, 0.125]
    """
    greedy = is_greedy(values).astype(values.dtype)
    return epsilon / len(values) + (1 - epsilon) * greedy / greedy.sum()


def epsilon_greedy(values: jax.Array, epsilon: Number, uniform: jax.Array) -> jax.Array:
    """An action drawn from `epsilon_greedy_probabilities`, given `uniform` in [0, 1)."""
    explore = uniform < epsilon
    # Stretched back to [0, 1), the same number also picks among the candidates.
    rest = jnp.where(explore, uniform / epsilon, (uniform - epsilon) / (1 - epsilon))
    candidates = is_greedy(values) | explore
    return sample(candidates.astype(rest.dtype), jnp.minimum(rest, _BELOW_ONE))


def sample(odds: jax.Array, uniform: jax.Array) -> jax.Array:
    """An action drawn in proportion to `odds`, given `uniform` in [0, 1)."""
    if len(odds) > _UNROLLED:
        totals = jnp.cumsum(odds)
        return jnp.sum(totals[:-1] <= uniform * totals[-1], dtype=jnp.int32)
    *partial, total = itertools.accumulate(odds)
    return sum(((part <= uniform * total).astype(jnp.int32) for part in partial), jnp.int32(0))


def checked_probabilities(rows: np.ndarray, key: str) -> np.ndarray:
    """Rows of probabilities that sum to 1 exactly; a ConfigError unless they do to 3 decimals."""
    rows = np.asarray(rows, float)
    if not np.all(rows >= 0):
        raise ConfigError(f"{key}: probabilities must be numbers from 0 to 1, not {rows.min()}")
    sums = rows.sum(-1, keepdims=True)
    if np.any(wrong := np.abs(sums - 1) > 1.001e-3):
        where = np.argwhere(wrong)[0][:-1].tolist()
        raise ConfigError(
            f"{key}: {f'row {where}' if where else 'the list'} sums to {sums[wrong][0]:.6g}, not 1"
        )
    return rows / sums
