"""Writing pages, plots and tables again without overwriting a file that is, or became, a user's."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from vfa_jax.schema.errors import ConfigError

LEDGER = "vfa-checksums"

_HEADER = "# What vfa-jax wrote here. It replaces only files that still have these checksums.\n"
_GENERATOR = b'<meta name="generator" content="vfa-jax">'
_OF_UNSIGNED_PAGES = b'<link rel="icon" href="data:,">', b"<h2>Run it again</h2>"  # version 0.1's


def write_page(path: Path, text: str) -> None:
    """An HTML page ends in its own checksum, so that it needs no ledger beside it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_signed(text.encode(errors="replace")))


def check_page(path: Path) -> None:
    """Refuses the path of a page that we did not write, or that has been edited."""
    if not os.path.lexists(path):
        return
    page = path.read_bytes().replace(b"\r\n", b"\n") if path.is_file() else b""
    is_unsigned = _GENERATOR not in page and all(part in page for part in _OF_UNSIGNED_PAGES)
    if not is_unsigned and page != _signed(page.rpartition(b"\n<!-- ")[0]):
        raise _not_ours(path)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Writes all these files, or none if one would replace a user's."""
    check_files(folder, [name for name, data in files.items() if not _holds(folder / name, data)])
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
        claim(folder, [name])


def check_files(folder: Path, names: Iterable[str]) -> None:
    """Refuses names that a user's files have."""
    written = _read_ledger(folder)
    for name in names:
        if os.path.lexists(path := folder / name) and not (
            path.is_file() and written.get(name) == _digest(path.read_bytes())
        ):
            raise _not_ours(path)


def claim(folder: Path, names: Iterable[str]) -> None:
    """Notes that these files, as they are now, are ours."""
    written = _read_ledger(folder) | {name: _digest((folder / name).read_bytes()) for name in names}
    lines = [f"{digest}  {name}\n" for name, digest in sorted(written.items())]
    (folder / LEDGER).write_text("".join([_HEADER, *lines]), "utf-8")


def _read_ledger(folder: Path) -> dict[str, str]:
    if not os.path.lexists(path := folder / LEDGER):
        return {}
    text = path.read_text("utf-8", errors="replace") if path.is_file() else ""
    if not text.startswith(_HEADER):
        raise _not_ours(path)
    entries = (line.partition("  ") for line in text.removeprefix(_HEADER).splitlines())
    return {name: digest for digest, _, name in entries}


def _holds(path: Path, data: bytes) -> bool:
    return path.is_file() and path.read_bytes() == data


def _signed(page: bytes) -> bytes:
    return page + f"\n<!-- {_digest(page)} -->\n".encode()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _not_ours(path: Path) -> ConfigError:
    return ConfigError(
        f"{path}: was not written by vfa-jax, or has been edited, so it is not replaced; move it "
        "away, or write somewhere else"
    )
