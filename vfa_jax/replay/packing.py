"""A pytree as one row of 32-bit words, so that storing or fetching it is one operation."""

import itertools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from vfa_jax.schema.fields import PyTree

_BITS = np.arange(32, dtype=np.uint32)


class Packing(NamedTuple):
    """The shapes and dtypes of one row's leaves, and which hold only 0 and 1: a bit each."""

    example: PyTree
    binary: PyTree

    @property
    def words(self) -> int:
        """The length of a row."""
        return sum(self._lengths())

    def pack(self, rows: PyTree) -> jax.Array:
        """From leaves of (N, ...) to (N, words)."""
        parts = []
        for leaf, (like, binary) in zip(jax.tree.leaves(rows), self._leaves(), strict=True):
            flat = lax.stop_gradient(leaf).astype(like.dtype).reshape(len(leaf), -1)
            if binary:
                bits = jnp.pad(flat != 0, [(0, 0), (0, -flat.shape[1] % 32)]).reshape(
                    len(flat), -1, 32
                )
                parts.append(
                    (bits.astype(jnp.uint32) << _BITS[None, None]).sum(2, dtype=jnp.uint32)
                )
            else:
                words = lax.bitcast_convert_type(flat.astype(_stored(like)), jnp.uint32)
                parts.append(words.reshape(len(flat), -1))
        return jnp.concatenate(parts, axis=1)

    def unpack(self, rows: jax.Array) -> PyTree:
        """From (N, words) to leaves of (N, ...)."""
        parts = jnp.split(rows, list(itertools.accumulate(self._lengths()))[:-1], axis=1)
        leaves = []
        for part, (like, binary) in zip(parts, self._leaves(), strict=True):
            if binary:
                bits = (part[:, :, None] >> _BITS[None, None]) & 1
                flat = bits.reshape(len(rows), -1)[:, : math.prod(like.shape)]
            else:
                words = part.reshape(len(rows), -1, 2) if _stored(like).itemsize == 8 else part
                flat = lax.bitcast_convert_type(words, _stored(like))
            leaves.append(flat.astype(like.dtype).reshape(len(rows), *like.shape))
        return jax.tree.unflatten(jax.tree.structure(self.example), leaves)

    def _leaves(self) -> list[tuple[Any, bool]]:
        return list(zip(jax.tree.leaves(self.example), jax.tree.leaves(self.binary), strict=True))

    def _lengths(self) -> list[int]:
        return [
            -(-math.prod(like.shape) // 32)
            if binary
            else math.prod(like.shape) * _stored(like).itemsize // 4
            for like, binary in self._leaves()
        ]


def _stored(like: Any) -> np.dtype:
    if like.dtype.itemsize >= 4:
        return like.dtype
    return np.dtype(np.float32 if jnp.issubdtype(like.dtype, jnp.floating) else np.int32)
