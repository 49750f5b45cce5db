"""Runs in progress as plain bytes, which can be stored or sent, and back."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.sweeps.planning.programs import Signature, unit_shapes
from vfa_jax.training.run import Run

State = tuple[np.ndarray, ...]


def to_bytes(runs: Run, count: int) -> State:
    """A copy of the first runs, with a row of bytes for each in every array."""
    arrays = (np.asarray(_plain(x))[:count].copy() for x in jax.tree.leaves(runs))
    return tuple(x.reshape(count, x.size // count).view(np.uint8) for x in arrays)


def from_bytes(state: State, signature: Signature, width: int) -> Run:
    """`width` runs, of which the last is repeated if there are fewer."""
    likes, structure = jax.tree.flatten(unit_shapes(signature)[0])

    def restored(rows: np.ndarray, like: jax.ShapeDtypeStruct) -> Any:
        plain = jax.eval_shape(_plain, like) if _is_key(like) else like
        array = rows[np.minimum(np.arange(width), len(rows) - 1)].view(plain.dtype)
        array = array.reshape(width, *plain.shape)
        return jax.random.wrap_key_data(array, dtype=like.dtype) if _is_key(like) else array

    return jax.tree.unflatten(structure, map(restored, state, likes))


def fits(state: State, signature: Signature) -> bool:
    """Whether these can be the bytes of such runs."""
    likes = jax.tree.leaves(unit_shapes(signature)[0])
    return [x.shape[1] for x in state] == [math.prod(x.shape) * x.dtype.itemsize for x in likes]


def _is_key(x: Any) -> bool:
    return jnp.issubdtype(x.dtype, jax.dtypes.prng_key)


def _plain(x: jax.Array) -> jax.Array:
    return jax.random.key_data(x) if _is_key(x) else x
