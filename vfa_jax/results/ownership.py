"""Which files in a results folder are ours. No other is read, moved or removed."""

import contextlib
import os
import re
import time
from pathlib import Path

from vfa_jax.results import atomic_files

_SWEEP, _UNIQUE = "[0-9a-f]{16}", "[0-9a-f]{32,}"
_NAMES = {
    "sweep": _SWEEP,
    "runs": f"{_SWEEP}-{_UNIQUE}",
    "state": f"{_SWEEP}-{_UNIQUE}",
    "nc": _UNIQUE,
    "draft": _UNIQUE,
}
_ZIP, _FIRST_ARRAYS, _FIRST_NAME_AT = b"PK\x03\x04", (b"cells.npy", b"about.npy"), 30
_HEAD_BYTES = 2**16
_ABANDONED_SECONDS = 3600


def listed(parts: Path, kind: str) -> list[Path]:
    """The files with a name such as ours of one kind have. One may be gone by now."""
    named = [path for path in parts.glob(f"*.{kind}") if re.fullmatch(_NAMES[kind], path.stem)]
    return [path for path in named if path.is_file() or not os.path.lexists(path)]


def is_ours(path: Path) -> bool:
    """Whether we wrote a file that has one of our names, even if it has been damaged since."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if not head or atomic_files.has_mark(file):  # a crash can leave a file empty
            return True
        if head.startswith(_ZIP):
            return head[_FIRST_NAME_AT:].startswith(_FIRST_ARRAYS)
        # A whole NetCDF file without a seal is one that a user has saved.
        return b"varying_defaults" in head and atomic_files.bytes_past_hdf5(file) not in (0, None)


def remove(path: Path) -> None:
    """Removes a file if it is ours."""
    with contextlib.suppress(FileNotFoundError):
        if is_ours(path):
            path.unlink()


def remove_abandoned_drafts(parts: Path) -> None:
    """Removes what killed writers left. A recent draft may be another writer's."""
    for draft in listed(parts, "draft"):
        with contextlib.suppress(FileNotFoundError):
            is_old = time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS
            if is_old and (atomic_files.is_draft_name(draft.stem) or is_ours(draft)):
                draft.unlink()
