"""One run's arrays, as functions from an index to a scalar.

A small array is computed at once and lives in registers. A large one is only a formula, computed
wherever an element is wanted. So nothing is written to memory until a loop needs its state there.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from jax import lax

from vfa_jax.compiler.gpu import scalars
from vfa_jax.compiler.gpu.scalars import Scalar

SMALL = 32
"""Arrays of up to this many elements live in registers."""

type Shape = tuple[int, ...]
type Position = Any
"""An int, or a scalar of int32. It is always in range, even for a run that idles."""
type Index = tuple[Position, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Array:
    """An immutable array."""

    shape: Shape
    dtype: Any
    element: Callable[[Index], Scalar]
    reads: tuple[Any, ...] = ()
    """The buffers that must keep their contents for as long as this array is needed."""

    def at(self, index: Iterable[Position]) -> Scalar:
        """One element."""
        index = tuple(i if size > 1 else 0 for i, size in zip(index, self.shape, strict=True))
        return scalars.remembered(lambda: self.element(index), self, *index)

    def elements(self) -> list[Scalar]:
        """All elements, in row-major order."""
        return [self.at(index) for index in indices(self.shape)]


def is_small(shape: Shape) -> bool:
    """Whether an array of this shape lives in registers."""
    return math.prod(shape) <= SMALL


def in_registers(shape: Shape, dtype: Any, elements: Sequence[Scalar]) -> Array:
    """An array of these elements, in row-major order."""

    def element(index: Index) -> Scalar:
        # Only the axes whose positions are unknown cost a choice among their elements.
        known = tuple(i if isinstance(i, int) else slice(None) for i in index)
        numbers = np.arange(len(elements)).reshape(shape)[known]
        position = flat([i for i in index if not isinstance(i, int)], numbers.shape)
        return scalars.pick(position, [elements[number] for number in numbers.ravel().tolist()])

    return Array(shape, dtype, element)


def computed(like: Any, element: Callable[[Index], Scalar], *sources: Array) -> Array:
    """An array with the shape and dtype of `like`, whose elements come from these sources."""
    if is_small(like.shape):
        return in_registers(like.shape, like.dtype, [element(i) for i in indices(like.shape)])
    return Array(like.shape, like.dtype, element, buffers_of(sources))


def buffers_of(arrays: Iterable[Array]) -> tuple[Any, ...]:
    """The buffers that any of the arrays reads, each once."""
    return tuple(dict.fromkeys(buffer for array in arrays for buffer in array.reads))


def indices(shape: Shape) -> Iterator[Index]:
    """Every index, in row-major order."""
    return itertools.product(*map(range, shape))


def as_scalar(position: Position) -> Scalar:
    """A position as a scalar of int32."""
    return np.int32(position) if isinstance(position, int) else position


def plus(a: Position, b: Position) -> Position:
    """a + b."""
    if isinstance(a, int):
        return a + b if isinstance(b, int) else plus(b, a)
    return a if isinstance(b, int) and b == 0 else scalars.add(a, as_scalar(b))


def times(a: Position, factor: int) -> Position:
    """a · factor."""
    if isinstance(a, int):
        return a * factor
    return a if factor == 1 else scalars.multiply(a, np.int32(factor))


def clamped(x: Scalar, last: int) -> Position:
    """The position from 0 to `last` that is nearest to an integer."""
    if last == 0 or scalars.is_constant(x):
        return last and min(max(int(x), 0), last)
    x = x if x.dtype.kind == "u" else scalars.maximum(x, x.dtype.type(0))
    return scalars.convert(scalars.minimum(x, x.dtype.type(last)), np.int32)


def is_within(x: Scalar, last: int) -> Scalar:
    """Whether an integer is from 0 to `last`."""
    if scalars.is_constant(x):
        return np.bool(0 <= x <= last)
    return scalars.at_most(scalars.convert(x, np.uint32), np.uint32(last))


def flat(index: Sequence[Position], shape: Shape) -> Position:
    """An index's position in row-major order."""
    position = 0
    for i, size in zip(index, shape, strict=True):
        position = plus(times(position, size), i if size > 1 else 0)
    return position


def unflat(position: Position, shape: Shape) -> Index:
    """The index at a position in row-major order."""
    if isinstance(position, int):
        return tuple(map(int, np.unravel_index(position, shape)))
    index: list[Position] = []
    for size in reversed(shape[1:]):
        index.append(scalars.apply(lax.rem_p, position, np.int32(size)))
        position = scalars.apply(lax.div_p, position, np.int32(size))
    return (position, *reversed(index))
