"""Every private name of JAX's that we use. Each is imported when it is first asked for."""

import pkgutil
from typing import Any

NAMES = {
    "compilation_cache": "jax._src.compilation_cache",
    "get_cache": "jax._src.compilation_cache:_get_cache",
    "get_executable": "jax._src.compilation_cache:get_executable_and_time",
    "philox_lowering": "jax._src.random.philox4x32:_philox4x32_lowering",
    "threefry_lowering": "jax._src.random.threefry2x32:_threefry2x32_lowering",
    "triton_dialect": "jax._src.lib.triton:dialect",
    "register_triton_lowering": "jax._src.pallas.triton.lowering:register_lowering",
    "ReadEffect": "jax._src.state.types:ReadEffect",
    "WriteEffect": "jax._src.state.types:WriteEffect",
}


def __getattr__(name: str) -> Any:
    if name not in NAMES:
        raise AttributeError(name)
    return pkgutil.resolve_name(NAMES[name])
