"""Arithmetic on single numbers, each of which a block of runs holds as one vector.

A scalar is such a vector, a NumPy constant, or, for a PRNG key, a tuple of its words.
"""

import contextlib
import functools
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.experimental.pallas import triton
from jax.extend.core import Primitive

type Scalar = Any

RUNS = 32
"""The runs in a block. As one warp, they need no barriers and wait for no others in a loop."""

DTYPES = frozenset(map(np.dtype, ["bool", "int32", "uint32", "float32"]))

_known: ContextVar[ChainMap[Any, Any] | None] = ContextVar("known", default=None)


@contextlib.contextmanager
def scope() -> Iterator[None]:
    """The body of a kernel or of a loop. What is computed in it is forgotten at its end."""
    outer = _known.get()
    token = _known.set(ChainMap() if outer is None else outer.new_child())
    try:
        yield
    finally:
        _known.reset(token)


def remembered[T](compute: Callable[[], T], *inputs: Any) -> T:
    """`compute()`, or the very result that it last gave for these inputs."""
    known, key = _known.get(), tuple(map(identity, inputs))
    assert known is not None
    if key not in known:
        known[key] = compute(), inputs  # the inputs are kept, so that their ids stay theirs
    return known[key][0]


def identity(x: Any) -> Any:
    """Something hashable that two scalars share only if they are surely equal."""
    if isinstance(x, np.generic):
        return x.dtype, x.tobytes()
    return ("traced", id(x)) if isinstance(x, jax.Array) else x


def is_constant(x: Scalar) -> bool:
    """Whether the value is known while tracing."""
    return isinstance(x, np.generic | int)


def vector(x: Scalar) -> Any:
    """A scalar with an entry for each run."""
    if isinstance(x, tuple):
        return tuple(map(vector, x))
    return remembered(lambda: lax.broadcast(x, (RUNS,)), vector, x) if is_constant(x) else x


def apply(primitive: Primitive, *operands: Scalar, **params: Any) -> Scalar:
    """A primitive that Triton computes as XLA does."""
    operands = tuple(map(vector, operands))
    return remembered(
        lambda: primitive.bind(*operands, **params), primitive, *operands, *params.items()
    )


def _operation(function: Any) -> Callable[..., Scalar]:
    def operation(*operands: Scalar) -> Scalar:
        return remembered(lambda: function(*map(vector, operands)), function, *operands)

    return operation


add, multiply = map(_operation, (lax.add, lax.mul))
equal, less, at_most = map(_operation, (lax.eq, lax.lt, lax.le))
either = _operation(lax.bitwise_or)
_and, _max, _min, _differ = map(_operation, (lax.bitwise_and, lax.max, lax.min, lax.ne))


def both(a: Scalar, b: Scalar) -> Scalar:
    """a and b, for booleans."""
    if is_constant(a):
        return b if a else a
    return both(b, a) if is_constant(b) else _and(a, b)


def select(condition: Scalar, a: Scalar, b: Scalar) -> Scalar:
    """a where the condition holds, else b."""
    if isinstance(a, tuple):
        return tuple(select(condition, *words) for words in zip(a, b, strict=True))
    if identity(a) == identity(b):
        return a
    if is_constant(condition):
        return a if condition else b
    return remembered(lambda: lax.select(condition, vector(a), vector(b)), select, condition, a, b)


def pick(position: Scalar, options: list[Scalar]) -> Scalar:
    """`options[position]`, for a position that is in range."""
    if is_constant(position):
        return options[int(position)]
    position, picked = convert(position, np.int32), options[0]
    for i, option in enumerate(options[1:], 1):
        picked = select(equal(position, np.int32(i)), option, picked)
    return picked


def convert(x: Scalar, dtype: Any) -> Scalar:
    """x in another dtype. NaN becomes the integer 0."""
    dtype = np.dtype(dtype)
    if x.dtype == dtype:
        return x
    truncates = x.dtype.kind == "f" and dtype.kind in "iu"
    if is_constant(x) and not truncates:
        return x.astype(dtype)
    converted = remembered(lambda: lax.convert_element_type(vector(x), dtype), convert, x, dtype)
    if not truncates:
        return converted
    limit = np.iinfo(dtype).max  # Triton's own clamp rounds to a float beyond it
    converted = select(at_most(x.dtype.type(limit), x), dtype.type(limit), converted)
    return select(is_nan(x), dtype.type(0), converted)


def reinterpret(x: Scalar, new_dtype: Any) -> Scalar:
    """The same bits in another dtype. Pallas cannot go to an unsigned one directly."""
    signed = np.int32 if np.dtype(new_dtype).kind == "u" else new_dtype
    return convert(lax.bitcast_convert_type(vector(x), signed), new_dtype)


def is_nan(x: Scalar) -> Scalar:
    """Whether x is NaN."""
    return np.isnan(x) if is_constant(x) else _differ(x, x)


def _extreme(of_numbers: Callable[..., Scalar], of_booleans: Any, a: Scalar, b: Scalar) -> Scalar:
    if a.dtype.kind != "f":
        return (of_booleans if a.dtype.kind == "b" else of_numbers)(a, b)
    # Triton's drops a NaN, which would hide that a run has diverged.
    return select(is_nan(a), a, select(is_nan(b), b, of_numbers(a, b)))


maximum = functools.partial(_extreme, _max, either)
minimum = functools.partial(_extreme, _min, both)


def shift(primitive: Primitive, x: Scalar, bits: Scalar) -> Scalar:
    """A shift, which in Triton is undefined from 32 bits on."""
    unsigned = convert(bits, np.uint32)
    if is_constant(bits) and unsigned < 32:
        return apply(primitive, x, bits)
    shifted = apply(primitive, x, convert(minimum(unsigned, np.uint32(31)), bits.dtype))
    if primitive is lax.shift_right_arithmetic_p:
        return shifted
    return select(less(unsigned, np.uint32(32)), shifted, x.dtype.type(0))


def divide(primitive: Primitive, x: Scalar, y: Scalar) -> Scalar:
    """A quotient or remainder, which in Triton is undefined for the integer 0."""
    if x.dtype.kind == "f" or (is_constant(y) and y != 0):
        return apply(primitive, x, y)
    by_zero = equal(y, y.dtype.type(0))
    result = apply(primitive, x, select(by_zero, y.dtype.type(1), y))
    return select(by_zero, x if primitive is lax.rem_p else ~x.dtype.type(0), result)


def rounded(x: Scalar, rounding_method: lax.RoundingMethod) -> Scalar:
    """The nearest whole number."""
    size = lax.abs(vector(x))
    below = lax.floor(size)
    odd = lax.floor(below * 0.5) * 2 != below
    tie_goes_up = odd | (rounding_method == lax.RoundingMethod.AWAY_FROM_ZERO)
    up = (size - below > 0.5) | ((size - below == 0.5) & tie_goes_up)
    return lax.select(up, below + 1, below) * lax.sign(vector(x))


def multiply_high(a: Scalar, b: Scalar) -> Scalar:
    """The upper word of a product, which Philox needs and Pallas has no rule for."""
    a, b = vector(a), vector(b)
    if is_interpreted():
        return lax.mulhi(a, b)
    (word,) = triton.elementwise_inline_asm(
        f"mul.hi.{'u' if a.dtype.kind == 'u' else 's'}32 $0, $1, $2;",
        args=[a, b],
        constraints="=r,r,r",
        pack=1,
        result_shape_dtypes=[jax.ShapeDtypeStruct(a.shape, np.int32)],
    )
    return convert(word, a.dtype)


def is_interpreted() -> bool:
    """Whether there is no GPU, so that Pallas only imitates the kernel, as in the tests."""
    return jax.default_backend() == "cpu"
