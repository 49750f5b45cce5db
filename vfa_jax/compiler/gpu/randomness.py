"""Rules for PRNG keys. They run JAX's own generators, so the streams are the same as anywhere."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from vfa_jax.compiler.gpu import scalars
from vfa_jax.compiler.gpu.arrays import Array, Index, as_scalar, computed, flat
from vfa_jax.compiler.gpu.scalars import Scalar
from vfa_jax.compiler.private import philox_lowering, threefry_lowering


def _wrap(like: Any, words: Array, **_: Any) -> Array:
    count = words.shape[-1]
    return computed(like, lambda index: tuple(words.at((*index, i)) for i in range(count)), words)


def _unwrap(like: Any, keys: Array) -> Array:
    return computed(like, lambda index: scalars.pick(index[-1], list(keys.at(index[:-1]))), keys)


def _counters(likes: list[Any], *, shape: Any) -> list[Array]:
    def low(index: Index) -> Scalar:
        return scalars.convert(as_scalar(flat(index, shape)), np.uint32)

    return [computed(likes[0], lambda _: np.uint32(0)), computed(likes[1], low)]


RULES: dict[str, Callable[..., Any]] = {
    "iota_2x32_shape": _counters,
    "random_unwrap": _unwrap,
    "random_wrap": _wrap,
}


def _words(key: jax.Array) -> tuple[Any, jax.Array]:
    """A key's generator, and its words."""
    if key.ndim:
        raise NotImplementedError("drawing from several keys at once")
    return key.dtype._impl, jax.random.key_data(key)  # type: ignore[attr-defined]


def _bits(key: jax.Array, *, bit_width: int, shape: Any) -> jax.Array:
    generator, words = _words(key)
    return generator.random_bits(words, bit_width, shape)


def _fold_in(key: jax.Array, data: jax.Array) -> jax.Array:
    generator, words = _words(key)
    if data.ndim:
        raise NotImplementedError("folding in several numbers at once")
    return jax.random.wrap_key_data(generator.fold_in(words, data), impl=generator)


def _split(key: jax.Array, *, shape: Any) -> jax.Array:
    generator, words = _words(key)
    return jax.random.wrap_key_data(generator.split(words, shape), impl=generator)


EXPANSIONS: dict[str, Callable[..., Any]] = {
    "philox4x32": philox_lowering,
    "random_bits": _bits,
    "random_fold_in": _fold_in,
    "random_split": _split,
    "threefry2x32": functools.partial(threefry_lowering, use_rolled_loops=False),
}
"""Primitives, as JAX functions that use simpler ones."""
