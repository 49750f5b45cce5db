"""Where a kernel's arrays lie, which is decided once all that it does with them is known."""

import math
import os
from typing import Any, NamedTuple

import jax

from vfa_jax.compiler.gpu.buffers import Buffer
from vfa_jax.compiler.gpu.source import TYPES

WARP = 32
_SHORT = 8  # so many floats come from memory together anyway
KNOBS = {"block": 0, "mode": "own", "shared": 1, "bounds": 0}


class Grid(NamedTuple):
    """So many runs, in blocks of so many threads."""

    runs: int
    threads: int

    @classmethod
    def of(cls, runs: int, multiprocessors: int) -> "Grid":
        """Threads of a warp wait for each other's branches and loads, so few runs are spread out."""
        share = -(-runs // (4 * multiprocessors))
        return cls(runs, KNOBS["block"] or min(WARP, 2 ** (share - 1).bit_length()))

    @property
    def blocks(self) -> int:
        return -(-self.runs // self.threads)


def as_given(buffer: Buffer, pointer: str, for_each_run: bool) -> str:
    """The declaration of a buffer that is an argument, in row-major order."""
    start = f"run * {math.prod(buffer.shape)}" if for_each_run else "0"
    return _declaration(buffer, pointer, start, _strides(buffer.shape, 1))


def as_scratch(buffer: Buffer, pointer: str, grid: Grid, work: float) -> tuple[str, int]:
    """The declaration of a buffer in a block's memory at `pointer`, and the elements it needs.

    `work` is how many elements a run sweeps through in a step.
    """
    size, (first, *rest) = math.prod(buffer.shape), buffer.shape
    if (
        size <= 2 * work or KNOBS["mode"] == "plain"
    ):  # a warp sweeps through its runs' arrays together
        strides = _strides(buffer.shape, grid.threads)
        return _declaration(buffer, pointer, "threadIdx.x", strides), size * grid.threads
    strides, group = _strides(buffer.shape, 1), 1
    if rest and first <= _SHORT:  # as a feature's weights for all actions, which are read together
        group = 2 ** (first - 1).bit_length()
        strides, size = [1, *_strides(rest, group)], group * math.prod(rest)
    if KNOBS["mode"] == "mixed":
        strides = [s if (group > 1 and i == 0) else s * grid.threads for i, s in enumerate(strides)]
        return _declaration(buffer, pointer, f"threadIdx.x * {group}", strides), size * grid.threads
    return _declaration(buffer, pointer, f"threadIdx.x * {size}", strides), size * grid.threads


def _strides(shape: Any, unit: int) -> list[int]:
    return [unit * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _declaration(buffer: Buffer, pointer: str, start: str, strides: list[int]) -> str:
    constants = [f"constexpr int {buffer.name}_{axis} = {x};" for axis, x in enumerate(strides)]
    return " ".join([f"{TYPES[buffer.dtype]}* {buffer.name} = {pointer} + {start};", *constants])
