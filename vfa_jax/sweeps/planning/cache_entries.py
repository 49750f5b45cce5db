"""Our entries in JAX's persistent cache: checked, kept apart by Python, and replaced if bad.

JAX neither checks an entry nor writes over one, and offers no hook for that, so two of its
private functions are wrapped while a sweep compiles.
"""

import contextlib
import platform
import re
import sys
import zlib
from typing import Any

from vfa_jax.compiler.private import compilation_cache, get_cache, get_executable

_NAME = re.compile(r".+-[0-9a-f]{64}(-vfa-[\w.+]+)?-cache")  # version 0.1 added nothing to JAX's
_CHECKSUM_BYTES = 4


def is_entry(name: str) -> bool:
    """Whether a file's name is that of a compiled program."""
    return bool(_NAME.fullmatch(name))


def check_entries(is_on: bool) -> None:
    """Puts our entries in the place of JAX's own, or the reverse."""
    compilation_cache._get_cache = _checked_cache if is_on else get_cache
    compilation_cache.get_executable_and_time = _executable_unless_bad if is_on else get_executable


class _Checked:
    """A flipped bit can leave a program that loads, and crashes or computes something else."""

    def __init__(self, cache: Any) -> None:
        self._cache = cache

    def get(self, key: str) -> bytes | None:
        entry = self._cache.get(_own(key))
        if entry is None or entry == _with_checksum(entry[:-_CHECKSUM_BYTES]):
            return entry and entry[:-_CHECKSUM_BYTES]
        self.discard(key)
        return None

    def put(self, key: str, program: bytes) -> None:
        self._cache.put(_own(key), _with_checksum(program))

    def discard(self, key: str) -> None:
        with contextlib.suppress(OSError):
            (self._cache._path / f"{_own(key)}-cache").unlink()


def _checked_cache(backend: Any) -> _Checked | None:
    cache = get_cache(backend)
    return None if cache is None else _Checked(cache)


def _executable_unless_bad(key: str, options: Any, backend: Any, *rest: Any) -> tuple[Any, Any]:
    try:
        return get_executable(key, options, backend, *rest)
    except Exception:  # whatever the cause, compiling again mends it
        if cache := _checked_cache(backend):
            cache.discard(key)
        return None, None


def _own(key: str) -> str:
    """How JAX compresses a program depends on the Python."""
    return f"{key}-vfa-{sys.implementation.name}{platform.python_version()}"


def _with_checksum(program: bytes) -> bytes:
    return program + zlib.crc32(program).to_bytes(_CHECKSUM_BYTES)
