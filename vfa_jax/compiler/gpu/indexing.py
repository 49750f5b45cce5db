"""Rules for the primitives that move elements about. Each says where an element comes from."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import lax

from vfa_jax.compiler.gpu import scalars
from vfa_jax.compiler.gpu.arrays import (
    Array,
    Index,
    Position,
    as_scalar,
    clamped,
    computed,
    flat,
    indices,
    is_small,
    is_within,
    plus,
    times,
    unflat,
)
from vfa_jax.compiler.gpu.buffers import Stored
from vfa_jax.compiler.gpu.scalars import Scalar


def _moved(like: Any, x: Array, source: Callable[[Index], Any]) -> Array:
    return computed(like, lambda index: x.at(source(index)), x)


def _broadcast_in_dim(like: Any, x: Array, *, broadcast_dimensions: Any, **_: Any) -> Array:
    return _moved(like, x, lambda index: [index[axis] for axis in broadcast_dimensions])


def _transpose(like: Any, x: Array, *, permutation: Any) -> Array:
    return _moved(like, x, lambda index: [index[axis] for axis in np.argsort(permutation)])


def _reshape(like: Any, x: Array, **_: Any) -> Array:
    def source(index: Index) -> Any:
        if [size for size in x.shape if size > 1] != [size for size in like.shape if size > 1]:
            return unflat(flat(index, like.shape), x.shape)
        moving = (i for i, size in zip(index, like.shape, strict=True) if size > 1)
        return [next(moving) if size > 1 else 0 for size in x.shape]

    return x if x.shape == like.shape else _moved(like, x, source)


def _reshape_in_order(like: Any, x: Array, *, dimensions: Any, **_: Any) -> Array:
    if dimensions is not None:
        turned = Array(tuple(x.shape[axis] for axis in dimensions), x.dtype, x.element)
        x = _transpose(turned, x, permutation=dimensions)
    return _reshape(like, x)


def _rev(like: Any, x: Array, *, dimensions: Any) -> Array:
    def source(index: Index) -> Any:
        return [
            plus(times(i, -1), x.shape[axis] - 1) if axis in dimensions else i
            for axis, i in enumerate(index)
        ]

    return _moved(like, x, source)


def _slice(like: Any, x: Array, *, start_indices: Any, strides: Any = None, **_: Any) -> Array:
    starts, strides = list(map(int, start_indices)), list(map(int, strides or [1] * len(x.shape)))
    return _moved(like, x, lambda index: map(plus, starts, map(times, index, strides)))


def _split(likes: list[Any], x: Array, *, sizes: Any, axis: int) -> list[Array]:
    return [
        _slice(like, x, start_indices=_with((0,) * len(x.shape), axis, start))
        for like, start in zip(likes, itertools.accumulate(sizes, initial=0), strict=False)
    ]


def _unstack(likes: list[Any], x: Array, *, axis: int) -> list[Array]:
    def part(i: int) -> Array:
        return _moved(likes[i], x, lambda index: (*index[:axis], i, *index[axis:]))

    return [part(i) for i in range(len(likes))]


def _stack(like: Any, *parts: Array, axis: int) -> Array:
    def element(index: Index) -> Scalar:
        rest = (*index[:axis], *index[axis + 1 :])
        if isinstance(index[axis], int):
            return parts[index[axis]].at(rest)
        return scalars.pick(index[axis], [part.at(rest) for part in parts])

    return computed(like, element, *parts)


def _concatenate(like: Any, *parts: Array, dimension: int) -> Array:
    def element(index: Index) -> Scalar:
        value, start = None, 0
        for part in parts:
            corner = _with((0,) * len(index), dimension, start)
            value, start = _overlaid(value, part, corner, index), start + part.shape[dimension]
        return value

    return computed(like, element, *parts)


def _pad(like: Any, x: Array, filler: Array, *, padding_config: Any) -> Array:
    if any(interior for _, _, interior in padding_config):
        raise NotImplementedError("interior padding")
    corner = tuple(int(low) for low, _, _ in padding_config)
    return computed(like, lambda index: _overlaid(filler.at(()), x, corner, index), x)


def _dynamic_slice(like: Any, x: Array, *starts: Array, **_: Any) -> Array:
    corner = _corner(x, like, starts)
    return x if x.shape == like.shape else _moved(like, x, lambda index: map(plus, corner, index))


def _dynamic_update_slice(like: Any, x: Array, update: Array, *starts: Array) -> Array:
    corner = _corner(x, update, starts)
    if update.shape == x.shape:
        return update
    if isinstance(x, Stored) and is_small(update.shape):
        return x.patched((tuple(map(plus, corner, i)), update.at(i)) for i in indices(update.shape))
    return computed(like, lambda index: _overlaid(x.at(index), update, corner, index), x, update)


def _gather(
    like: Any,
    x: Array,
    starts: Array,
    *,
    dimension_numbers: lax.GatherDimensionNumbers,
    slice_sizes: Any,
    mode: lax.GatherScatterMode,
    fill_value: Any,
    **_: Any,
) -> Array:
    dims = dimension_numbers
    dropped = (*dims.collapsed_slice_dims, *dims.operand_batching_dims)
    window = [axis for axis in range(len(x.shape)) if axis not in dropped]

    def element(index: Index) -> Scalar:
        batch = [i for axis, i in enumerate(index) if axis not in dims.offset_dims]
        source: list[Position] = [0] * len(x.shape)
        inside = np.True_
        for column, axis in enumerate(dims.start_index_map):
            start, last = starts.at((*batch, column)), x.shape[axis] - int(slice_sizes[axis])
            source[axis] = clamped(start, last)
            if mode == lax.GatherScatterMode.FILL_OR_DROP:
                inside = scalars.both(inside, is_within(start, last))
        for axis, own in zip(
            dims.operand_batching_dims, dims.start_indices_batching_dims, strict=True
        ):
            source[axis] = batch[own]
        for axis, own in zip(window, dims.offset_dims, strict=True):
            source[axis] = plus(source[axis], index[own])
        if inside is np.True_:
            return x.at(source)
        if x.dtype not in scalars.DTYPES:
            raise NotImplementedError(f"filling an array of {x.dtype}")
        return scalars.select(inside, x.at(source), x.dtype.type(fill_value))

    return computed(like, element, x, starts)


def _iota(like: Any, *, dimension: int, **_: Any) -> Array:
    return computed(like, lambda index: scalars.convert(as_scalar(index[dimension]), like.dtype))


def _corner(x: Array, window: Any, starts: tuple[Array, ...]) -> Index:
    return tuple(
        clamped(start.at(()), size - width)
        for start, size, width in zip(starts, x.shape, window.shape, strict=True)
    )


def _overlaid(below: Scalar | None, x: Array, corner: Index, index: Index) -> Scalar:
    """The element at `index` when x lies on top of something, starting at `corner`."""
    if 0 in x.shape:
        return below
    inside, source = np.True_, []
    for i, start, size in zip(index, corner, x.shape, strict=True):
        if size == 1 and not (isinstance(i, int) and isinstance(start, int)):
            inside = scalars.both(inside, scalars.equal(as_scalar(i), as_scalar(start)))
            source.append(0)
        else:
            offset = plus(i, times(start, -1))
            inside = scalars.both(inside, is_within(offset, size - 1))
            source.append(clamped(offset, size - 1))
    if inside is np.False_:
        return below
    return x.at(source) if below is None else scalars.select(inside, x.at(source), below)


def _with(index: Index, axis: int, position: Position) -> Index:
    return (*index[:axis], position, *index[axis + 1 :])


RULES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast_in_dim,
    "concatenate": _concatenate,
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": _gather,
    "iota": _iota,
    "pad": _pad,
    "reshape": _reshape_in_order,
    "rev": _rev,
    "slice": _slice,
    "split": _split,
    "squeeze": _reshape,
    "stack": _stack,
    "transpose": _transpose,
    "unstack": _unstack,
}
"""Each takes the type of the result, or a list of them, then the operands and parameters."""
