"""A random order without a sort, which costs as much as two of a small network's updates."""

import jax
import jax.numpy as jnp

_SPARE_ROUNDS = 16


def shuffled(key: jax.Array, count: int) -> jax.Array:
    """0 to `count` − 1 in random order, by swap-or-not (Hoang, Morris and Rogaway, 2012).

    Each round pairs x with a pivot less x, and swaps each pair on the toss of a coin.
    """
    rounds = 2 * count.bit_length() + _SPARE_ROUNDS
    pivots, salts = jax.random.bits(key, (2, rounds), jnp.uint32)

    def swap_or_not(x: jax.Array, drawn: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        pivot, salt = drawn
        partner = jnp.where(pivot < x, pivot + count, pivot) - x
        return jnp.where(_coin(jnp.maximum(x, partner) ^ salt), partner, x), None

    return jax.lax.scan(swap_or_not, jnp.arange(count, dtype=jnp.uint32), (pivots % count, salts))[
        0
    ]


def _coin(bits: jax.Array) -> jax.Array:
    """The top bit of MurmurHash3's final mix."""
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    return ((bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)) >> 31 == 1
