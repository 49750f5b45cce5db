"""Arithmetic on single numbers, with XLA's meaning where C++ has another or none.

A scalar is a variable, a NumPy constant, or, for a PRNG key, a tuple of its words.
"""

import functools
from typing import Any

import jax
import numpy as np
from jax import lax

from vfa_jax.compiler.gpu import source
from vfa_jax.compiler.gpu.source import TYPES, define, spelled

type Scalar = Any


def identity(x: Any) -> Any:
    """Something hashable that two scalars share only if they are surely equal."""
    return (x.dtype, x.tobytes()) if isinstance(x, np.generic) else x


def is_constant(x: Scalar) -> bool:
    """Whether the value is known while tracing."""
    return isinstance(x, np.generic | int)


class Carried:
    """Variables for a pytree of scalars that a loop or a branch changes."""

    def __init__(self, first: Any) -> None:
        self._variables = _copies(first)

    def get(self) -> Any:
        """Their values at this point, which later changes leave alone."""
        return _copies(self._variables)

    def set(self, values: Any) -> None:
        for variable, x in zip(*map(jax.tree.leaves, (self._variables, values)), strict=True):
            source.write(f"{variable.name} = {spelled(x)};")


def _copies(tree: Any) -> Any:
    return jax.tree.map(lambda x: source.declare(x.dtype, spelled(x)), tree)


def arithmetic(operator: str, a: Scalar, b: Scalar) -> Scalar:
    """+, − or ·. Integers wrap around, as in C++ only unsigned ones do."""
    cast = "" if a.dtype.kind == "f" else f"({_unsigned(a.dtype)})"
    return define(a.dtype, f"{cast}{{}} {operator} {cast}{{}}", a, b)


def bitwise(operator: str, a: Scalar, b: Scalar) -> Scalar:
    """&, | or ^."""
    return define(a.dtype, f"{{}} {operator} {{}}", a, b)


def compare(operator: str, a: Scalar, b: Scalar) -> Scalar:
    """A boolean."""
    return define(bool, f"{{}} {operator} {{}}", a, b)


add, subtract, multiply = (functools.partial(arithmetic, x) for x in "+-*")
equal, less, at_most = (functools.partial(compare, x) for x in ("==", "<", "<="))
either = functools.partial(bitwise, "|")


def library(name: str, *operands: Scalar) -> Scalar:
    """A function of CUDA's math library, on floats."""
    dtype, arguments = operands[0].dtype, ", ".join(["{}"] * len(operands))
    return define(dtype, f"{name}{'f' * (dtype == np.float32)}({arguments})", *operands)


def both(a: Scalar, b: Scalar) -> Scalar:
    """a and b, for booleans."""
    if is_constant(a):
        return b if a else a
    return both(b, a) if is_constant(b) else bitwise("&", a, b)


def select(condition: Scalar, a: Scalar, b: Scalar) -> Scalar:
    """a where the condition holds, else b."""
    if isinstance(a, tuple):
        return tuple(select(condition, *words) for words in zip(a, b, strict=True))
    if identity(a) == identity(b):
        return a
    if is_constant(condition):
        return a if condition else b
    return define(a.dtype, "{} ? {} : {}", condition, a, b)


def pick(position: Scalar, options: list[Scalar]) -> Scalar:
    """`options[position]`, for a position that is in range."""
    if is_constant(position):
        return options[int(position)]
    position, picked = convert(position, np.int32), options[0]
    for i, option in enumerate(options[1:], 1):
        picked = select(equal(position, np.int32(i)), option, picked)
    return picked


def convert(x: Scalar, dtype: Any) -> Scalar:
    """x in another dtype. A float becomes the nearest integer in range toward 0, and NaN 0."""
    dtype = np.dtype(dtype)
    if x.dtype == dtype:
        return x
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.astype(dtype) if is_constant(x) else define(dtype, f"({TYPES[dtype]}){{}}", x)
    if (x.dtype, dtype) == (np.float32, np.int32):
        return define(dtype, "__float2int_rz({})", x)
    low, high = dtype.type(np.iinfo(dtype).min), dtype.type(np.iinfo(dtype).max)
    cases = "{0} != {0} ? 0 : {0} <= {1} ? {1} : {0} >= {2} ? {2} : " + f"({TYPES[dtype]}){{0}}"
    return define(dtype, cases, x, low, high)


def reinterpret(x: Scalar, new_dtype: Any) -> Scalar:
    """The same bits in another dtype."""
    if np.dtype(new_dtype).itemsize != x.dtype.itemsize:
        raise NotImplementedError("a bit cast to another width")
    return define(new_dtype, f"bits_as<{TYPES[np.dtype(new_dtype)]}>({{}})", x)


def is_nan(x: Scalar) -> Scalar:
    """Whether x is NaN."""
    return compare("!=", x, x)


def _extreme(operator: str, a: Scalar, b: Scalar) -> Scalar:
    wins = compare(operator, a, b)
    # CUDA's own drops a NaN, which would hide that a run has diverged.
    return select(either(wins, is_nan(a)) if a.dtype.kind == "f" else wins, a, b)


maximum, minimum = (functools.partial(_extreme, x) for x in "><")


def negative(x: Scalar) -> Scalar:
    """−x."""
    return define(x.dtype, "-{}", x) if x.dtype.kind == "f" else subtract(x.dtype.type(0), x)


def absolute(x: Scalar) -> Scalar:
    """|x|."""
    return library("fabs", x) if x.dtype.kind == "f" else maximum(x, negative(x))


def power(x: Scalar, y: int) -> Scalar:
    """x to a whole power, by squaring."""
    if y < 0:
        return divide("/", x.dtype.type(1), power(x, -y))
    if y < 2:
        return x if y else x.dtype.type(1)
    half = power(multiply(x, x), y // 2)
    return multiply(x, half) if y % 2 else half


def shift(operator: str, kind: str, x: Scalar, bits: Scalar) -> Scalar:
    """A shift of x as a signed ("i") or unsigned ("u") number, also by its width or more."""
    unsigned, width = np.dtype(f"u{x.dtype.itemsize}"), 8 * x.dtype.itemsize
    bits, moved = convert(bits, unsigned), convert(x, f"{kind}{x.dtype.itemsize}")
    fits = bits < width if is_constant(bits) else less(bits, unsigned.type(width))
    result = define(
        x.dtype, f"{{}} {operator} {{}}", moved, select(fits, bits, unsigned.type(width - 1))
    )
    return result if kind == "i" else select(fits, result, x.dtype.type(0))


def divide(operator: str, x: Scalar, y: Scalar) -> Scalar:
    """A quotient ("/") or remainder ("%"), also where integers have none."""
    if x.dtype.kind == "f":
        return arithmetic("/", x, y) if operator == "/" else library("fmod", x, y)
    zero, is_signed = x.dtype.type(0), x.dtype.kind == "i"
    by_zero, by_minus_one = (~zero, negative(x)) if operator == "/" else (x, zero)
    cases = "{1} == 0 ? {2} : " + "{1} == -1 ? {3} : " * is_signed + f"{{0}} {operator} {{1}}"
    return define(x.dtype, cases, x, y, by_zero, by_minus_one)


def rounded(x: Scalar, rounding_method: lax.RoundingMethod) -> Scalar:
    """The nearest whole number."""
    return library("round" if rounding_method == lax.RoundingMethod.AWAY_FROM_ZERO else "rint", x)


def multiply_high(a: Scalar, b: Scalar) -> Scalar:
    """The upper word of a product, as in Philox."""
    if a.dtype.itemsize != 4:
        raise NotImplementedError(f"the upper word of a product of {a.dtype}")
    wide = TYPES[np.dtype(f"{a.dtype.kind}8")]
    return define(a.dtype, f"({wide}){{}} * {{}} >> 32", a, b)


def _unsigned(dtype: np.dtype) -> str:
    return TYPES[np.dtype(f"u{max(dtype.itemsize, 4)}")]
