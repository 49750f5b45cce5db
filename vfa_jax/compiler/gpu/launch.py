"""Compiling a kernel's source with NVRTC, and calling it from a JAX program."""

import os
from typing import Any

import jax
from cuda.bindings import nvrtc

from vfa_jax.compiler.gpu.layout import Grid

NAME = "each_run"
_TARGET = "__gpu$xla.gpu.ptx"  # XLA's own launcher, whose programs JAX can cache


def count_multiprocessors() -> int:
    """Of the GPU."""
    return jax.local_devices()[0].core_count


def launch(
    source: str, grid: Grid, arguments: list[Any], results: list[Any], aliases: dict[int, int]
) -> Any:
    """The results of a kernel that takes a pointer to each argument, and then to each result."""
    code = compiled(source, jax.local_devices()[0].compute_capability)
    text = "".join(f"\\{byte:02X}" for byte in code)
    config = (
        f'{{name = "{NAME}", kernel_type = "ptx", kernel_data = "{text}", shared_mem_bytes = 0, '
        f"grid_x = {grid.blocks}, grid_y = 1, grid_z = 1, "
        f"block_x = {grid.threads}, block_y = 1, block_z = 1}}"
    )
    return jax.ffi.ffi_call(
        _TARGET,
        results,
        input_output_aliases=aliases,
        custom_call_api_version=2,
        legacy_backend_config=config,
    )(*arguments)


def compiled(source: str, compute_capability: str) -> bytearray:
    """Machine code. Unlike PTX, a driver takes it from an NVRTC that is newer than itself."""
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    options = [f"-arch=sm_{compute_capability.replace('.', '')}".encode(), b"-w"]
    (failed,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    size, read = (
        (nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        if failed
        else (nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
        if os.getenv("CUBIN", "1") == "1"
        else (nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
    )
    read(program, output := bytearray(size(program)[1]))
    nvrtc.nvrtcDestroyProgram(program)
    if failed:
        raise NotImplementedError(f"what NVRTC refuses ({output[:-1].decode()})")
    return output if os.getenv("CUBIN", "1") == "1" else output[:-1]
