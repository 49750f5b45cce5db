"""What this machine offers: cores, memory, and the device that JAX computes on."""

import os
import platform
from pathlib import Path
from typing import Any

import jax

from vfa_jax.results import cgroups
from vfa_jax.results.memory import free_memory

COPIES_OF_STATE = 6
"""How many times its state a run may take while it is computed: inputs, outputs, temporaries."""


def is_cpu() -> bool:
    """Whether JAX computes on the CPU."""
    return jax.default_backend() == "cpu"


def runs_kernels() -> bool:
    """Whether JAX computes on a GPU that Triton compiles for: NVIDIA's, from Ampere on."""
    device = jax.local_devices()[0]
    return "cuda" in device.client.platform_version and float(device.compute_capability) >= 8


def count_workers() -> int:
    """Threads that launch work: one for each device, and on a CPU for each core that it may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(
        jax.local_device_count(), min([cores or 1, *cgroups.cores_allowed()]) if is_cpu() else 1
    )


def device_memory(device: Any) -> int:
    """Bytes that are free on a device."""
    counts = device.memory_stats() or {}
    return (
        counts["bytes_limit"] - counts["bytes_in_use"] if "bytes_limit" in counts else free_memory()
    )


def compiler_options() -> dict[str, Any]:
    """XLA's options for a loop of many short steps under `vmap`."""
    if jax.default_backend() != "gpu":
        return {}
    return {  # whole loops become CUDA graphs, which need no launch from the host for each step
        "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUSTOM_CALL,WHILE,CONDITIONAL",
        "xla_gpu_graph_min_graph_size": 1,
    }


def describe() -> dict[str, Any]:
    """The hardware, for the record."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "backend": jax.default_backend(),
        "device": jax.local_devices()[0].device_kind,
        "processor": models[0] if models else platform.processor() or platform.machine(),
        "cores": os.cpu_count(),
        "system": platform.platform(),
        "x64": jax.enable_x64.value,
    }
