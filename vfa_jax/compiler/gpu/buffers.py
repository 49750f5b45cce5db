"""A thread's memory: its buffers, and the only code that reads and writes them."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from vfa_jax.compiler.gpu import scalars, source
from vfa_jax.compiler.gpu.arrays import (
    Array,
    Index,
    Position,
    Shape,
    as_scalar,
    computed,
    indices,
    is_small,
    plus,
    times,
)
from vfa_jax.compiler.gpu.scalars import Carried, Scalar
from vfa_jax.compiler.gpu.source import TYPES, spelled

_AT_A_TIME = 16  # elements in one turn of a sweep, whose loads are all under way together
_LARGEST = 2**25  # so that a block's offsets fit int32


@dataclasses.dataclass(eq=False)
class Buffer:
    """Room for one array. Its place and its strides are left for `layout` to declare."""

    name: str
    shape: Shape
    dtype: Any
    version: object = None
    watch: Callable[[Index], None] | None = None

    def __post_init__(self) -> None:
        if self.dtype not in TYPES or not 0 < math.prod(self.shape) < _LARGEST:
            raise NotImplementedError(f"an array of {self.dtype} with the shape {self.shape}")

    def contents(self) -> Array:
        """The array that the buffer now holds."""
        version = self.version

        def load(index: Index) -> Scalar:
            assert version is self.version, "an array was overwritten while it was still needed"
            if self.watch:
                self.watch(index)
            return source.declare(self.dtype, self._element(index))

        if is_small(self.shape):
            return computed(self, load)
        whole = Array(self.shape, self.dtype, load)
        return Stored(self.shape, self.dtype, whole.at, (self,))

    def store(self, index: Index, value: Scalar) -> None:
        """Writes one element."""
        source.write(f"{self._element(index)} = {spelled(value)};")

    def _element(self, index: Index) -> str:
        terms = [f"{spelled(i)} * {self.name}_{axis}" for axis, i in enumerate(index)]
        return f"{self.name}[{' + '.join(terms) or 0}]"


@dataclasses.dataclass(frozen=True, eq=False)
class Stored(Array):
    """The contents of one buffer, but for a few elements that are yet to be written."""

    patches: tuple[tuple[Index, Scalar], ...] = ()

    def at(self, index: Iterable[Position]) -> Scalar:
        index, value, later = tuple(index), None, self.patches
        for i, (where, patch) in enumerate(self.patches):
            if where == index:
                value, later = patch, self.patches[i + 1 :]
        value = self.element(index) if value is None else value
        for where, patch in later:
            value = scalars.select(_is_same(where, index), patch, value)
        return value

    def patched(self, changes: Iterable[tuple[Index, Scalar]]) -> "Stored":
        """The array with these elements changed."""
        patches = self.patches
        for index, value in changes:
            patches = (*(patch for patch in patches if patch[0] != index), (index, value))
        return dataclasses.replace(self, patches=patches)


class Memory:
    """Hands out buffers, and writes arrays to them."""

    def __init__(self) -> None:
        self._buffers: list[Buffer] = []
        self.scratch: list[Buffer] = []
        self.tables: dict[Buffer, np.ndarray] = {}
        self.swept = 0
        """The elements of the sweeps so far in the innermost loop."""
        self.work = 0.0
        """Roughly how many elements one run sweeps through in a step, in all loops so far."""

    def given(self, like: Any) -> Buffer:
        """A buffer for an argument."""
        self._buffers.append(Buffer(f"b{len(self._buffers)}", like.shape, like.dtype))
        return self._buffers[-1]

    def table(self, values: np.ndarray) -> Array:
        """A large constant, which all runs read and none writes."""
        buffer = self.given(values)
        self.tables[buffer] = values
        return Array(values.shape, values.dtype, buffer.contents().at)

    def fresh(self, like: Any) -> Buffer:
        """A buffer that nothing else uses."""
        self.scratch.append(self.given(like))
        return self.scratch[-1]

    @contextlib.contextmanager
    def branch(self) -> Iterator[None]:
        """What is overwritten in here is still there for the other branches."""
        versions = {buffer: buffer.version for buffer in self._buffers}
        yield
        for buffer, version in versions.items():
            buffer.version = version

    def spilled(self, array: Array) -> Array:
        """The same array, computed once and for all."""
        buffer = self.fresh(array)
        self.assign({buffer: array})
        return buffer.contents()

    def assign(self, arrays: dict[Buffer, Array]) -> None:
        """Writes the arrays as if all at once: any of them may read any of the buffers."""
        patches = {
            buffer: array.patches
            for buffer, array in arrays.items()
            if isinstance(array, Stored) and array.reads == (buffer,)
        }
        pending = {buffer: array for buffer, array in arrays.items() if buffer not in patches}
        while pending:
            shapes = dict.fromkeys(buffer.shape for buffer in pending)
            groups = ({b: a for b, a in pending.items() if b.shape == shape} for shape in shapes)
            if group := next((group for group in groups if self._is_safe(group, pending)), None):
                self._write(group)
                pending = {b: a for b, a in pending.items() if b not in group}
            else:
                buffer = next(b for b, a in pending.items() if pending.keys() & a.reads)
                pending[buffer] = self.spilled(pending[buffer])
        for buffer, changes in patches.items():
            for index, value in changes:
                buffer.store(index, value)
        for buffer in arrays:
            buffer.version = object()

    def sweep[T](self, shape: Shape, visit: Callable[[list[Index], T], T], state: T) -> T:
        """`visit(some indices, state)`, until each index has had its turn, in order."""
        if is_small(shape):
            return visit(list(indices(shape)), state)
        self.swept += math.prod(shape)

        def along(outer: Index, state: T) -> T:
            size, inner = shape[len(outer)], shape[len(outer) + 1 :]
            if math.prod(inner) > _AT_A_TIME:
                return _count(size, lambda i, state: along((*outer, i), state), state)
            stride = _AT_A_TIME // math.prod(inner)

            def rows(first: Position, count: int, state: T) -> T:
                parts = indices((count, *inner))
                return visit([(*outer, plus(first, i), *rest) for i, *rest in parts], state)

            turns, left = divmod(size, stride)
            state = _count(turns, lambda i, state: rows(times(i, stride), stride, state), state)
            return rows(size - left, left, state) if left else state

        return along((), state)

    def _is_safe(self, group: dict[Buffer, Array], pending: dict[Buffer, Array]) -> bool:
        """Whether one sweep can write the group without changing what is still to be read."""
        if any(group.keys() & a.reads for b, a in pending.items() if b not in group):
            return False
        if not any(group.keys() & array.reads for array in group.values()):
            return True
        own = tuple(source.unused(np.int32) if n > 1 else 0 for n in next(iter(group)).shape)
        read: set[Index] = set()
        with source.writing():
            for buffer in group:
                buffer.watch = read.add
            for array in group.values():
                array.at(own)
            for buffer in group:
                buffer.watch = None
        return read <= {own}

    def _write(self, group: dict[Buffer, Array]) -> None:
        def visit(some: list[Index], _: None) -> None:
            for buffer, index, value in [(b, i, a.at(i)) for i in some for b, a in group.items()]:
                buffer.store(index, value)

        self.sweep(next(iter(group)).shape, visit, None)


def _is_same(a: Index, b: Index) -> Scalar:
    same = np.True_
    for i, j in zip(a, b, strict=True):
        known = i == j or (isinstance(i, int) and isinstance(j, int))
        same = scalars.both(
            same, np.bool(i == j) if known else scalars.equal(*map(as_scalar, (i, j)))
        )
    return same


def _count[T](turns: int, body: Callable[[Position, T], T], state: T) -> T:
    if turns <= 1:
        return body(0, state) if turns else state
    carried, i = Carried(state), source.unused(np.int32)
    source.write("#pragma unroll 1")
    with source.block(f"for (int {i.name} = 0; {i.name} < {turns}; {i.name}++)"):
        carried.set(body(i, carried.get()))
    return carried.get()
