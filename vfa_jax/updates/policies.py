"""Action probabilities, and actions drawn from them with one uniform number."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Number

_UNROLLED = 8  # up to this many actions, scalar code beats a reduction


def is_greedy(values: jax.Array) -> jax.Array:
    """Which actions have the largest value: all that tie. There is always one, even with NaN."""
    if len(values) > _UNROLLED:
        return ~(values < values.max())
    return ~functools.reduce(jnp.logical_or, [values < other for other in values])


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
    *earlier, count = _running_sums(candidates.astype(jnp.int32))
    shift = 31 - len(values).bit_length()  # integers, since this is on a step's critical path
    fraction = jnp.minimum((rest * 2**shift).astype(jnp.int32), 2**shift - 1)
    return _count_up_to(earlier, (fraction * count) >> shift)


def sample(probabilities: jax.Array, uniform: jax.Array) -> jax.Array:
    """An action drawn from its probabilities, given `uniform` in [0, 1)."""
    *earlier, total = _running_sums(probabilities)
    return _count_up_to(earlier, uniform * total)


def _running_sums(x: jax.Array) -> list[jax.Array]:
    if len(x) <= _UNROLLED:
        return list(itertools.accumulate(x))
    sums = jnp.cumsum(x)
    return [sums[:-1], sums[-1]]


def _count_up_to(parts: list[jax.Array], limit: jax.Array) -> jax.Array:
    return sum(((part <= limit).sum(dtype=jnp.int32) for part in parts), jnp.int32(0))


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
