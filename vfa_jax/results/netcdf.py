"""A dataset of results as a NetCDF-4 file."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import xarray as xr

from vfa_jax.results import atomic_files, checksums, formats, migration, resaved
from vfa_jax.results.arrays import Piece
from vfa_jax.results.layout import Layout
from vfa_jax.schema.errors import ConfigError

_CHECKSUMS = "checksums"
_OF_THE_FILE = (_CHECKSUMS, "sealed")  # attributes that are not the results'; format 1 has the last
_BLOCK_BYTES = 2**26


class Opened(NamedTuple):
    """A file's dataset, in its own format."""

    dataset: xr.Dataset
    is_sealed: bool
    """Whether the file is as we wrote it. Otherwise a user has changed it, or saved it again."""


def write(results: xr.Dataset, path: Path) -> None:
    """Stores a dataset."""
    results = results.assign_attrs({_CHECKSUMS: checksums.checksums(results)})

    def fill(draft: Path) -> None:
        with _Forgiving(draft, "w+") as file:
            try:
                # No lock, since xarray would take it from any Dask client that is open.
                with xr.backends.H5NetCDFStore.open(file, "w", lock=False) as store:
                    results.dump_to_store(store)
            finally:
                if file.failure:
                    raise file.failure

    atomic_files.write(path, fill)


class _Forgiving(io.FileIO):
    """Keeps a full disk from HDF5, which would crash the process, for the caller to report."""

    failure: OSError | None = None

    def write(self, data: Any, /) -> int:
        rest = whole = memoryview(data).cast("B")
        with self._noting_failure():
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        return len(whole)

    def truncate(self, size: int | None = None, /) -> int:
        with self._noting_failure():
            super().truncate(size)
        return size or 0

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = error


def read(path: Path) -> xr.Dataset:
    """The whole dataset in one file, in today's format."""
    try:
        with path.open("rb") as file, open_checked(file).dataset as results:
            return migration.upgraded(results.compute())
    except atomic_files.Damaged as error:
        raise ConfigError(f"{path}: is damaged, or is not a results file: {error}") from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def open_checked(file: BinaryIO) -> Opened:
    """The dataset. If the file is sealed, its variables are only read when they are used."""
    is_sealed = atomic_files.is_sealed(file)
    with _as_damage():
        results = xr.open_dataset(file, engine="h5netcdf", cache=False, decode_timedelta=False)
        sums, *_ = (results.attrs.pop(name, None) for name in _OF_THE_FILE)
        if is_sealed:
            formats.check_format(results.attrs)
            return Opened(results, is_sealed)
        with results:
            formats.check_format(results.attrs)
            loaded = resaved.as_written(results.compute())
        if sums and not migration.is_old(loaded):
            checksums.verify(loaded, sums)
    return Opened(loaded, is_sealed)


def runs_in(results: xr.Dataset, layout: Layout) -> np.ndarray:
    """Which of a dataset's runs exist, as (cells, seeds). Repeats of a setting are left out."""
    ran = np.zeros((len(layout.source), len(layout.seeds)), bool)
    ran[layout.settings] = True
    return ran & results.ran.values.reshape(ran.shape) if "ran" in results else ran


def pieces(results: xr.Dataset, layout: Layout, names: list[str]) -> Iterator[Piece]:
    """These variables of all runs, a block at a time."""
    ran, size = runs_in(results, layout).ravel(), results.diverged.shape[0]
    rows, per_row = max(1, _BLOCK_BYTES * size // results.nbytes), len(ran) // size
    for first in range(0, size, rows):
        kept = np.flatnonzero(ran[first * per_row : (first + rows) * per_row])
        values = {
            name: results[name].variable[first : first + rows].values.reshape(-1, *shape)[kept]
            for name, (shape, _) in layout.variables.items()
            if name in names
        }
        cells, seeds = np.divmod(first * per_row + kept, len(layout.seeds))
        yield Piece(cells, seeds, values)


@contextlib.contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (ConfigError, MemoryError):
        raise
    except Exception as error:  # the readers raise all kinds
        raise atomic_files.Damaged(str(error).partition("\n")[0]) from None
