"""Rules for the primitives that compute: element by element, or along axes."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import lax
from jax.extend.core import Primitive

from vfa_jax.compiler.gpu import scalars
from vfa_jax.compiler.gpu.arrays import (
    Array,
    Index,
    Shape,
    as_scalar,
    computed,
    in_registers,
    indices,
    is_small,
)
from vfa_jax.compiler.gpu.buffers import Memory
from vfa_jax.compiler.gpu.scalars import Scalar

# Triton's own rules for these mean what XLA's do, up to rounding.
_AS_THEY_ARE = """
    abs acos add add_any and asin atan atan2 ceil cos cosh eq erf_inv exp exp2 expm1 floor ge gt
    integer_pow le log log1p logistic lt mul ne neg not or rsqrt sign sin sinh sqrt square sub tan
    tanh xor
"""
_ELEMENTWISE: dict[str, Callable[..., Scalar]] = {
    "bitcast_convert_type": scalars.reinterpret,
    "clamp": lambda low, x, high: scalars.minimum(scalars.maximum(x, low), high),
    "convert_element_type": lambda x, new_dtype, **_: scalars.convert(x, new_dtype),
    "div": functools.partial(scalars.divide, lax.div_p),
    "is_finite": lambda x: scalars.less(scalars.apply(lax.abs_p, x), x.dtype.type(np.inf)),
    "max": scalars.maximum,
    "min": scalars.minimum,
    "mulhi": scalars.multiply_high,
    "pow": lambda x, y: lax.pow(scalars.vector(x), scalars.vector(scalars.convert(y, x.dtype))),
    "rem": functools.partial(scalars.divide, lax.rem_p),
    "round": scalars.rounded,
    "select_n": lambda which, *cases: choose(which, list(cases)),
    "shift_left": functools.partial(scalars.shift, lax.shift_left_p),
    "shift_right_arithmetic": functools.partial(scalars.shift, lax.shift_right_arithmetic_p),
    "shift_right_logical": functools.partial(scalars.shift, lax.shift_right_logical_p),
}
ELEMENTWISE = frozenset([*_AS_THEY_ARE.split(), *_ELEMENTWISE])


def elementwise(primitive: Primitive, like: Any, *operands: Array, **params: Any) -> Array:
    """Any of the primitives in `ELEMENTWISE`."""
    if primitive is lax.convert_element_type_p and operands[0].dtype == like.dtype:
        return operands[0]
    function = _ELEMENTWISE.get(primitive.name, functools.partial(scalars.apply, primitive))

    def element(index: Index) -> Scalar:
        return function(*(x.at(index if x.shape else ()) for x in operands), **params)

    return computed(like, element, *operands)


def choose(which: Scalar, cases: list[Scalar]) -> Scalar:
    """`lax.select_n`."""
    if which.dtype == np.bool:
        return scalars.select(which, cases[-1], cases[0])
    return scalars.pick(which, cases)


def _folded(
    memory: Memory,
    like: Any,
    extent: Shape,
    term: Callable[[Index, Index], Any],
    combine: Callable[[Any, Any], Any],
    neutral: Any,
    sources: tuple[Array, ...],
    finish: Callable[[Any], Scalar] = lambda total: total,
) -> Array:
    """The array whose element i combines `term(i, j)` for all indices j of `extent`."""

    def element(index: Index) -> Scalar:
        def pairwise(some: list[Index]) -> Any:
            half = len(some) // 2
            if not half:
                return term(index, some[0]) if some else neutral
            return combine(pairwise(some[:half]), pairwise(some[half:]))

        if is_small(extent):
            return finish(pairwise(list(indices(extent))))
        return finish(memory.sweep(extent, lambda some, so: combine(so, pairwise(some)), neutral))

    result = computed(like, element, *sources)
    if is_small(extent) or is_small(like.shape):
        return result
    memory.swept += math.prod(like.shape) * math.prod(extent)
    return memory.spilled(result)  # as a formula, it would repeat a loop at each use


def _merged(kept: Index, axes: Any, along: Index) -> Index:
    """The index that has `along` on these axes, and `kept` on the others."""
    given, others = dict(zip(axes, along, strict=True)), iter(kept)
    rank = len(kept) + len(along)
    return tuple(given[axis] if axis in given else next(others) for axis in range(rank))


def _limit(dtype: np.dtype, highest: bool) -> Scalar:
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).max if highest else np.iinfo(dtype).min)
    return np.bool(highest) if dtype.kind == "b" else dtype.type(np.inf if highest else -np.inf)


def _reduction(combine: Callable[..., Scalar], neutral: Callable[[Any], Scalar]) -> Any:
    def rule(memory: Memory, like: Any, x: Array, *, axes: Any, **_: Any) -> Array:
        def term(kept: Index, along: Index) -> Scalar:
            return x.at(_merged(kept, axes, along))

        extent = tuple(x.shape[axis] for axis in axes)
        return _folded(memory, like, extent, term, combine, neutral(x.dtype), (x,))

    return rule


def _best(largest: bool, memory: Memory, like: Any, x: Array, *, axes: Any, **_: Any) -> Array:
    def term(kept: Index, along: Index) -> tuple[Scalar, Scalar]:
        return x.at(_merged(kept, axes, along)), as_scalar(along[0])

    def combine(first: Any, second: Any) -> Any:
        a, b = first[0], second[0]
        better = scalars.less(a, b) if largest else scalars.less(b, a)
        if x.dtype.kind == "f":  # the first NaN wins
            first_nan = scalars.both(scalars.is_nan(b), scalars.equal(a, a))
            better = scalars.either(better, first_nan)
        return scalars.select(better, second, first)

    def finish(best: Any) -> Scalar:
        return scalars.convert(best[1], like.dtype)

    neutral = _limit(x.dtype, not largest), np.int32(0)
    return _folded(memory, like, (x.shape[axes[0]],), term, combine, neutral, (x,), finish)


def _dot_general(
    memory: Memory, like: Any, a: Array, b: Array, *, dimension_numbers: Any, **_: Any
) -> Array:
    (a_summed, b_summed), (a_batch, b_batch) = dimension_numbers
    if like.dtype == np.bool:
        raise NotImplementedError("products of booleans")
    batches, b_starts = len(a_batch), len(a.shape) - len(a_summed)

    def term(index: Index, along: Index) -> Scalar:
        both = (*index[:batches], *along)
        left = a.at(_merged(index[batches:b_starts], (*a_batch, *a_summed), both))
        right = b.at(_merged(index[b_starts:], (*b_batch, *b_summed), both))
        return scalars.multiply(*(scalars.convert(x, like.dtype) for x in (left, right)))

    extent = tuple(a.shape[axis] for axis in a_summed)
    return _folded(memory, like, extent, term, scalars.add, like.dtype.type(0), (a, b))


def _cumsum(memory: Memory, like: Any, x: Array, *, axis: int, reverse: bool) -> Array:
    if not is_small(x.shape):
        raise NotImplementedError("a long cumulative sum")
    sums: dict[Index, Scalar] = {}
    for index in sorted(indices(x.shape), reverse=reverse):
        before = (*index[:axis], index[axis] + (1 if reverse else -1), *index[axis + 1 :])
        sums[index] = scalars.add(sums[before], x.at(index)) if before in sums else x.at(index)
    return in_registers(x.shape, x.dtype, [sums[index] for index in indices(x.shape)])


REDUCTIONS: dict[str, Callable[..., Array]] = {
    "argmax": functools.partial(_best, True),
    "argmin": functools.partial(_best, False),
    "cumsum": _cumsum,
    "dot_general": _dot_general,
    "reduce_and": _reduction(functools.partial(scalars.apply, lax.and_p), lambda t: ~t.type(0)),
    "reduce_max": _reduction(scalars.maximum, lambda dtype: _limit(dtype, highest=False)),
    "reduce_min": _reduction(scalars.minimum, lambda dtype: _limit(dtype, highest=True)),
    "reduce_or": _reduction(scalars.either, lambda dtype: dtype.type(0)),
    "reduce_prod": _reduction(scalars.multiply, lambda dtype: dtype.type(1)),
    "reduce_sum": _reduction(scalars.add, lambda dtype: dtype.type(0)),
}
"""Each takes the memory, the type of the result, and then the operands and parameters."""
