"""Running a GPU kernel's source on the CPU, thread after thread, so that it is tested anywhere."""

import ctypes
import subprocess
import tempfile

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.compiler.gpu import launch

CUDA = """
#include <math.h>
#include <string.h>
#include <utility>
#define __device__
#define __global__
#define __shared__ static
#define __align__(bytes)
#define __launch_bounds__(...)
#define __builtin_assume_aligned(pointer, bytes) (pointer)
static struct { unsigned x; } blockIdx, threadIdx;
static int __float2int_rz(float x) {
    return x != x ? 0 : x >= 0x1p31f ? 0x7fffffff : x <= -0x1p31f ? -0x7fffffff - 1 : (int)x;
}
static double rsqrt(double x) { return 1 / sqrt(x); }
static double erfinv(double y) {
    double low = -6, high = 6;
    for (int i = 0; i < 64; i++) (erf((low + high) / 2) < y ? low : high) = (low + high) / 2;
    return fabs(y) < 1 ? low : fabs(y) == 1 ? y * INFINITY : NAN;
}
#define rsqrtf rsqrt
#define erfinvf erfinv
"""
MAIN = """
template <class... T, size_t... I> void call(void (*f)(T...), void** p, std::index_sequence<I...>) {
    f((T)p[I]...);
}
template <class... T> void call(void (*f)(T...), void** p) {
    call(f, p, std::index_sequence_for<T...>());
}
extern "C" void launch(unsigned blocks, unsigned threads, void** pointers) {
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) call(each_run, pointers);
}
"""


def on_host(source, grid, arguments, results, aliases):
    """Stands in for `launch.launch`."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["g++", "-w", "-shared", "-fPIC", "-xc++", "-", "-o", f"{folder}/kernel.so"]
        subprocess.run(command, input=CUDA + source + MAIN, text=True, check=True)
        library = ctypes.CDLL(f"{folder}/kernel.so")

    def run(*inputs):
        inputs = [np.array(x, order="C") for x in inputs]
        outputs = [np.full(x.shape, 0xCD, np.uint8) for x in sizes]  # as if never written
        for argument, result in aliases.items():
            outputs[result] = inputs[argument]
        pointers = np.array([x.ctypes.data for x in inputs + outputs], np.uintp)
        library.launch(grid.blocks, grid.threads, pointers.ctypes)
        return outputs

    # As bytes, since a callback's thread would narrow 64-bit numbers.
    sizes = jax.eval_shape(as_bytes, results)
    outputs = jax.pure_callback(run, sizes, *as_bytes(arguments))
    return [
        x.view(like.dtype).reshape(like.shape) for x, like in zip(outputs, results, strict=True)
    ]


def as_bytes(arrays):
    return [jnp.ravel(x).view(np.uint8) for x in arrays]


def stand_in_for_a_gpu(monkeypatch, multiprocessors=1):
    """Kernels run on the CPU from now on. Returns a list that grows with their sources."""
    sources = []
    monkeypatch.setattr(launch, "count_multiprocessors", lambda: multiprocessors)
    monkeypatch.setattr(launch, "launch", lambda *x: sources.append(x[0]) or on_host(*x))
    return sources
