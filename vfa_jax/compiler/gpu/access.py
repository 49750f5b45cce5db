"""Loads and stores as inline PTX.

For each of its own, Triton searches the whole kernel for accesses to merge it with. There are none
when a thread has one element, and the search takes minutes.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental.pallas import triton
from jax.extend.core import Primitive
from jax.extend.mlir import ir

from vfa_jax.compiler.gpu import scalars
from vfa_jax.compiler.gpu.scalars import RUNS
from vfa_jax.compiler.private import (
    ReadEffect,
    WriteEffect,
    register_triton_lowering,
    triton_dialect,
)

WORD_BYTES = 4

_load_p, _store_p = Primitive("load_word"), Primitive("store_word")


class Place(NamedTuple):
    """`[row, first + stride · position]`, in parts so that the assembler can reuse some."""

    row: jax.Array
    first: jax.Array
    position: jax.Array
    stride: int

    def of(self, ref: Any) -> Any:
        return ref.at[self.row, self.first + self.stride * self.position]


def load(ref: Any, place: Place) -> jax.Array:
    """One word for each run."""
    if scalars.is_interpreted():
        return triton.load(place.of(ref))
    return _load_p.bind(ref, *place[:3], stride=place.stride)


def store(ref: Any, place: Place, value: jax.Array, mask: jax.Array) -> None:
    """Writes one word for each run in the mask."""
    if scalars.is_interpreted():
        triton.store(place.of(ref), value, mask=mask)
    else:
        _store_p.bind(ref, *place[:3], value, scalars.convert(mask, np.int32), stride=place.stride)


@_load_p.def_effectful_abstract_eval
def _load_type(ref: Any, row: Any, *_: Any, stride: int) -> Any:
    return jax.core.ShapedArray(row.shape, ref.dtype), {ReadEffect(0)}


@_store_p.def_effectful_abstract_eval
def _store_type(ref: Any, row: Any, *_: Any, stride: int) -> Any:
    return row, {WriteEffect(0)}  # inline assembly must have a result


@register_triton_lowering(_load_p)
def _lower_load(context: Any, ref: Any, *index: Any, stride: int) -> Any:
    is_float = context.avals_out[0].dtype == np.float32
    word = ir.F32Type.get() if is_float else ir.IntegerType.get_signless(32)
    return _at_address(context, stride, "ld.global.b32 $0, [address];", word, ref, *index)


@register_triton_lowering(_store_p)
def _lower_store(context: Any, ref: Any, *operands: Any, stride: int) -> Any:
    code = ".reg .pred on; setp.ne.b32 on, $6, 0; @on st.global.b32 [address], $5; mov.b32 $0, 0;"
    return _at_address(context, stride, code, ir.IntegerType.get_signless(32), ref, *operands)


def _at_address(context: Any, stride: int, code: str, result: Any, ref: Any, *operands: Any) -> Any:
    """Code that may use `address`. It is not marked as pure, so accesses keep their order."""
    row_bytes, wide = context.avals_in[0].shape[1] * WORD_BYTES, ir.IntegerType.get_signless(64)
    address = triton_dialect.ptr_to_int(wide, ref)
    base = triton_dialect.splat(ir.RankedTensorType.get([RUNS], wide), address)
    return triton_dialect.ElementwiseInlineAsmOp(
        [ir.RankedTensorType.get([RUNS], result)],
        f"{{ .reg .u64 address; mad.wide.u32 address, $2, {row_bytes}, $1; "
        f"mad.wide.u32 address, $3, {WORD_BYTES}, address; "
        f"mad.wide.s32 address, $4, {stride * WORD_BYTES}, address; {code} }}",
        constraints="=r,l" + ",r" * len(operands),
        pure=False,
        packed_element=1,
        args=[base, *operands],
    ).results[0]
