"""Files that appear whole or not at all, and end in a checksum of all that comes before it."""

import contextlib
import os
import uuid
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

_MARK = b"vfa-crc32"
_SEAL_BYTES = len(_MARK) + 4
_BLOCK = 2**20
_HDF5 = b"\x89HDF\r\n\x1a\n"
_HDF5_END_AT = {0: 40, 1: 44, 2: 28, 3: 28}  # by the version of its superblock


class Damaged(Exception):
    """A file does not hold what was written."""


def write(path: Path, fill: Callable[[Path], object]) -> None:
    """Calls `fill` to write a draft, which then takes the path's place."""
    draft = path.with_name(f"{_signed(uuid.uuid4().hex)}.draft")
    try:
        fill(draft)
        with draft.open("rb+") as file:
            file.write(_seal(file, draft.stat().st_size))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def is_draft_name(stem: str) -> bool:
    """A draft may hold anything yet, so its name ends in a checksum that shows it to be ours."""
    return stem == _signed(stem)


def has_mark(file: BinaryIO) -> bool:
    """Whether an open file ends in a checksum, right or wrong."""
    size = file.seek(0, os.SEEK_END) - _SEAL_BYTES
    file.seek(max(size, 0))
    return size >= 0 and file.read().startswith(_MARK)


def is_sealed(file: BinaryIO) -> bool:
    """Whether an open file has a checksum. If that is wrong or in part lost, it is `Damaged`."""
    if sealed := has_mark(file):
        size = file.seek(-_SEAL_BYTES, os.SEEK_END)
        if file.read() != _seal(file, size):
            raise Damaged("its checksum is wrong")
    elif 0 < (bytes_past_hdf5(file) or 0) <= _SEAL_BYTES:
        raise Damaged("its end is missing")
    file.seek(0)
    return sealed


def bytes_past_hdf5(file: BinaryIO) -> int | None:
    """How much longer an HDF5 file is than its header says; None for another kind of file.

    That is where its seal lies. HDF5 cuts it off when it changes the file.
    """
    file.seek(0)
    head = file.read(52)
    if len(head) < 52 or not head.startswith(_HDF5) or head[8] not in _HDF5_END_AT:
        return None
    at = _HDF5_END_AT[head[8]]
    return file.seek(0, os.SEEK_END) - int.from_bytes(head[at : at + 8], "little")


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """Writes named arrays as NumPy's npz."""

    def fill(draft: Path) -> None:
        with draft.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)

    write(path, fill)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """What `write_arrays` wrote."""
    with _checked(path) as file:
        return dict(np.load(file, allow_pickle=False))


def check(path: Path) -> None:
    """Raises `Damaged` unless a file is as it was written."""
    with _checked(path):
        pass


@contextlib.contextmanager
def _checked(path: Path) -> Iterator[BinaryIO]:
    with path.open("rb") as file:
        if not is_sealed(file):
            raise Damaged("its end is missing")
        yield file


def _signed(digits: str) -> str:
    return f"{digits[:24]}{zlib.crc32(digits[:24].encode()):08x}"


def _seal(file: BinaryIO, size: int) -> bytes:
    file.seek(0)
    checksum = 0
    for start in range(0, size, _BLOCK):
        checksum = zlib.crc32(file.read(min(_BLOCK, size - start)), checksum)
    return _MARK + checksum.to_bytes(4)
