"""Keeping a sweep's compiled programs for later processes, in JAX's persistent cache."""

import contextlib
import functools
import hashlib
import os
import threading
from collections.abc import Iterator
from typing import Any

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

from vfa_jax.sweeps import machine
from vfa_jax.sweeps.planning import cache_entries

MOST_KEPT = 2000
_FOLDER, _SECONDS = "jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs"

_lock = threading.Lock()
_before: list[dict[str, Any]] = []
"""JAX's settings as each thread that is compiling found them."""


@contextlib.contextmanager
def keeping_programs() -> Iterator[None]:
    """The user's settings come back afterwards, and a folder that they have chosen is used."""
    if not jax.config.jax_enable_compilation_cache:  # type: ignore[attr-defined]
        yield
        return
    with _lock:
        _before.append({name: getattr(jax.config, name) for name in (_FOLDER, _SECONDS)})
        _change({_FOLDER: _before[0][_FOLDER] or _own_folder(), _SECONDS: 0.1})
        cache_entries.check_entries(True)
    try:
        yield
    finally:
        with _lock:
            _change(_before.pop())
            cache_entries.check_entries(bool(_before))


def _change(settings: dict[str, Any]) -> None:
    moves = settings[_FOLDER] != getattr(jax.config, _FOLDER)
    for name, value in settings.items():
        jax.config.update(name, value)
    if moves:
        compilation_cache.reset_cache()


@functools.cache
def _own_folder() -> str | None:
    """One for each kind of processor, since a cluster's machines may share a home."""
    kind = hashlib.sha256(machine.describe()["processor"].encode()).hexdigest()[:8]
    folder = platformdirs.user_cache_path("vfa-jax") / kind
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        entries = [path for path in folder.iterdir() if cache_entries.is_entry(path.name)]
        for path in sorted(entries, key=os.path.getatime)[:-MOST_KEPT]:
            path.unlink()
    return str(folder) if os.access(folder, os.W_OK) else None
