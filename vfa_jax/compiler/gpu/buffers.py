"""A block's device memory: its buffers, and the only code that writes to them."""

import dataclasses
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.experimental import pallas

from vfa_jax.compiler.gpu import access, scalars
from vfa_jax.compiler.gpu.arrays import (
    Array,
    Index,
    Position,
    Shape,
    as_scalar,
    computed,
    flat,
    indices,
    is_small,
    plus,
    times,
)
from vfa_jax.compiler.gpu.scalars import RUNS, Scalar

_AT_A_TIME = 16  # elements in one turn of a sweep, whose loads are all under way together
_LARGEST = 2**31 // (RUNS * access.WORD_BYTES)  # so that a block's offsets fit int32


def stored_dtype(dtype: Any) -> np.dtype:
    """The dtype that memory holds such values in."""
    if dtype not in scalars.DTYPES:
        raise NotImplementedError(f"arrays of {dtype}")
    return np.dtype(np.int32 if dtype == np.bool else dtype)


@dataclasses.dataclass(eq=False)
class Buffer:
    """Room for one array of each run, interleaved so that a warp sweeps through them together."""

    ref: Any
    shape: Shape
    dtype: Any
    row: Position
    first: Position
    """Where in that row of the ref this run's first element is."""
    stride: int = RUNS
    version: int = 0
    watch: Callable[["Buffer", Position], None] | None = None

    def __post_init__(self) -> None:
        if not 0 < math.prod(self.shape) < _LARGEST:
            raise NotImplementedError(f"an array of shape {self.shape}")

    def contents(self) -> Array:
        """The array that the buffer now holds."""
        version = self.version

        def load(index: Index) -> Scalar:
            assert version == self.version, "an array was overwritten while it was still needed"
            position = flat(index, self.shape)
            if self.watch:
                self.watch(self, position)
            return scalars.convert(access.load(self.ref, self._place(position)), self.dtype)

        if is_small(self.shape):
            return computed(self, load)
        whole = Array(self.shape, self.dtype, load)
        return Stored(self.shape, self.dtype, whole.at, (self,))

    def store(self, position: Position, value: Scalar, mask: Scalar) -> None:
        """Writes one element for the runs in the mask."""
        value = scalars.vector(scalars.convert(value, self.ref.dtype))
        access.store(self.ref, self._place(position), value, scalars.vector(mask))

    def _place(self, position: Position) -> access.Place:
        row, first, position = scalars.vector(
            tuple(map(as_scalar, (self.row, self.first, position)))
        )
        return access.Place(row, first, position, self.stride)


@dataclasses.dataclass(frozen=True, eq=False)
class Stored(Array):
    """The contents of one buffer, but for a few elements that are yet to be written."""

    patches: tuple[tuple[Position, Scalar], ...] = ()

    def at(self, index: Iterable[Position]) -> Scalar:
        index = tuple(index)
        position, value, later = flat(index, self.shape), None, self.patches
        for i, (where, patch) in enumerate(self.patches):
            if scalars.identity(where) == scalars.identity(position):
                value, later = patch, self.patches[i + 1 :]
        value = self.element(index) if value is None else value
        for where, patch in later:
            if not isinstance(where, int) or not isinstance(position, int):
                hit = scalars.equal(as_scalar(where), as_scalar(position))
                value = scalars.select(hit, patch, value)
        return value

    def patched(self, changes: Iterable[tuple[Index, Scalar]]) -> "Stored":
        """The array with these elements changed."""
        patches = self.patches
        for index, value in changes:
            position = flat(index, self.shape)
            others = [p for p in patches if scalars.identity(p[0]) != scalars.identity(position)]
            patches = (*others, (position, value))
        return dataclasses.replace(self, patches=patches)


class Needs(NamedTuple):
    """The memory that a kernel needs besides its arguments. It is found by tracing the kernel."""

    scratch: tuple[jax.ShapeDtypeStruct, ...] = ()
    tables: tuple[np.ndarray, ...] = ()


class Memory:
    """Hands out buffers, and writes arrays to them for the runs that are in `mask`."""

    def __init__(self, scratch: list[Any], tables: list[Any], placeholders: dict[Any, Any]) -> None:
        self._scratch, self._tables, self._placeholders = scratch, tables, placeholders
        self._block = lax.broadcast(pallas.program_id(0), (RUNS,))
        self.run = lax.iota(np.int32, RUNS)
        self.mask: Scalar = np.True_
        self.needs = Needs()
        self.swept = 0
        """The elements of the sweeps so far in the innermost loop."""
        self.work = 0.0
        """Roughly how many elements one run sweeps through in a step, in all loops so far."""

    def own(self, ref: Any, like: Any) -> Buffer:
        """A buffer that holds an array for each run."""
        return Buffer(ref, like.shape, like.dtype, self._block, self.run)

    def common(self, ref: Any, like: Any) -> Array:
        """An array that all runs read and none writes."""
        contents = Buffer(ref, like.shape, like.dtype, row=0, first=0, stride=1).contents()
        return Array(like.shape, like.dtype, contents.at)

    def table(self, values: np.ndarray) -> Array:
        """A large constant."""
        self.needs = self.needs._replace(tables=(*self.needs.tables, values))
        return self.common(self._next(self._tables, values.dtype), values)

    def fresh(self, like: Any) -> Buffer:
        """A buffer that nothing else uses."""
        shape = jax.ShapeDtypeStruct(like.shape, like.dtype)
        self.needs = self.needs._replace(scratch=(*self.needs.scratch, shape))
        return self.own(self._next(self._scratch, like.dtype), like)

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
            for position, value in changes:
                buffer.store(position, value, self.mask)
        for buffer in arrays:
            buffer.version += 1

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

    def _next(self, refs: list[Any], dtype: Any) -> Any:
        placeholder = self._placeholders[stored_dtype(dtype)]
        return refs.pop(0) if refs else placeholder

    def _is_safe(self, group: dict[Buffer, Array], pending: dict[Buffer, Array]) -> bool:
        """Whether one sweep can write the group without changing what is still to be read."""
        if any(group.keys() & a.reads for b, a in pending.items() if b not in group):
            return False
        if not any(group.keys() & array.reads for array in group.values()):
            return True
        shape, elsewhere = next(iter(group)).shape, []

        def probe(*index: Position) -> None:
            with scalars.scope():
                own = scalars.identity(flat(index, shape))
                for buffer in group:
                    buffer.watch = lambda _, at: elsewhere.append(scalars.identity(at) != own)
                for array in group.values():
                    array.at(index)
                for buffer in group:
                    buffer.watch = None

        jax.make_jaxpr(probe)(*[self.run] * len(shape))
        return not any(elsewhere)

    def _write(self, group: dict[Buffer, Array]) -> None:
        shape = next(iter(group)).shape

        def visit(some: list[Index], _: None) -> None:
            values = [(b, flat(i, shape), a.at(i)) for i in some for b, a in group.items()]
            for buffer, position, value in values:
                buffer.store(position, value, self.mask)

        self.sweep(shape, visit, None)


def _count[T](turns: int, body: Callable[[Position, T], T], state: T) -> T:
    if turns <= 1:
        return body(0, state) if turns else state

    def turn(i: jax.Array, state: T) -> T:
        with scalars.scope():
            return jax.tree.map(scalars.vector, body(lax.broadcast(i, (RUNS,)), state))

    return lax.fori_loop(np.int32(0), np.int32(turns), turn, jax.tree.map(scalars.vector, state))
