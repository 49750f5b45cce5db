"""Tile coding (Sutton and Barto, 2018, section 9.5.4)."""

import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Count, PyTree, static
from vfa_jax.values.features.base import BoundedFeatures, Space, grid_index, per_dimension
from vfa_jax.values.vectors import Sparse

LARGEST_UNHASHED = 2**20
DEFAULT_HASH_SIZE = 2**16


class TileCoding(BoundedFeatures):
    """Offset grids with one active tile in each, hashed into `hash_size` weights if given.

    A tile is (high − low) / `tiles` wide, so a tiling has `tiles` + 1 a side. Tiling i is shifted
    by i·(1, 3, 5, ...) / `tilings` of a tile, modulo a tile.

    >>> TileCoding(low=0.0, high=1.0, tilings=2, tiles=2)(0.3).indices.tolist()
    [0, 4]
    """

    tilings: Count = static(8)
    tiles: Count | tuple[Count, ...] = static(8)
    hash_size: Count | None = static(None)

    binary = True

    def __call__(self, observation: PyTree) -> Sparse:
        # In steps of 1 / tilings of a tile, every shift is whole and the rest is integer work.
        tiling = np.arange(self.tilings, dtype=np.uint32)
        position = self.quantized(observation, (np.array(self._sides) - 1) * self.tilings)
        cells = [
            (position[i] + np.uint32(2 * i + 1) * tiling % self.tilings) // self.tilings
            for i in range(self.dimensions)
        ]
        if self.hash_size is None:
            return Sparse(grid_index([jnp.asarray(tiling), *cells], [self.tilings, *self._sides]))
        # Each tiling hashes into its own share, so the active features are always distinct.
        share = self.hash_size // self.tilings
        return Sparse(_hash(jnp.stack(cells)) % share + tiling * share)

    @property
    def _sides(self) -> list[int]:
        return (per_dimension(self.tiles, self.dimensions, "tiles") + 1).tolist()

    @property
    def size(self) -> int:
        return self.hash_size or self.tilings * math.prod(self._sides)

    @property
    def squared_norm(self) -> int:
        return self.tilings

    def bind(self, space: Space) -> Self:
        bound = super().bind(space)
        if bound.hash_size is None and bound.size > LARGEST_UNHASHED:
            bound = bound.replace(hash_size=DEFAULT_HASH_SIZE)
        if bound.size < bound.tilings:
            raise ConfigError(
                f"features.hash_size: must be at least features.tilings ({bound.tilings}), "
                f"not {bound.size}"
            )
        return bound


def _hash(cells: jax.Array) -> jax.Array:
    """Random-looking bits for each column of `cells`, which is (dimensions, tilings)."""
    # NumPy keeps this generator's stream fixed, so stored weights keep their meaning.
    salts = np.random.RandomState(0).randint(2**32, size=cells.shape, dtype=np.uint32) | 1
    bits = ((cells + 1) * salts).sum(0, dtype=jnp.uint32)
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35):  # MurmurHash3's finalizer
        bits = (bits ^ (bits >> shift)) * np.uint32(factor)
    return bits ^ (bits >> 16)
