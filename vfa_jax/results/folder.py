"""Reading a results folder, while any number of processes add to it with no locks.

`results.nc` holds the runs as of the last sweep that finished. `parts/` holds a layout for each
sweep that was begun (ID.sweep), runs that are not in `results.nc` yet (ID-*.runs), and runs in
progress (*.state). Any other file there is a user's.
"""

import contextlib
import dataclasses
import functools
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import xarray as xr

from vfa_jax.results import atomic_files, contents, migration, netcdf, ownership, records, resaved
from vfa_jax.results.annotations import annotated
from vfa_jax.results.arrays import Piece, Results, count_missing
from vfa_jax.results.layout import Layout
from vfa_jax.results.union import union
from vfa_jax.schema.errors import ConfigError, StorageWarning

RESULTS = "results.nc"
PARTS = "parts"

Identity = tuple[int, int, int]


class Reader:
    """What one process knows of a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.parts, self._results = folder, folder / PARTS, folder / RESULTS
        self.sweeps: dict[str, Layout] = {}
        self.damaged: dict[Path, str] = {}
        self._reported: set[Path] = set()
        self._merged: dict[Identity, Layout] = {}
        """Of each NetCDF file seen: `results.nc`, or one on its way there or that has made room."""
        self._datasets: dict[Identity, xr.Dataset] = {}
        """Those of them that are open."""
        self._saved_by_user: set[Identity] = set()
        self._files = contextlib.ExitStack()
        self._published: Identity | None = None
        self._spare: dict[Path, Identity | None] = {}
        """The files with runs in `parts/`, as last listed."""
        self._gathered: set[Path | Identity] = set()

    def __enter__(self) -> Self:
        self._look()
        for path in ownership.listed(self.parts, "state"):
            with contextlib.suppress(FileNotFoundError), self.noting_damage(path):
                atomic_files.check(path)
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()

    @property
    def layouts(self) -> list[Layout]:
        """Those of all that is stored or has been asked for, the oldest first."""
        return [*self._merged.values(), *self.sweeps.values()]

    def check_holds_results(self) -> None:
        """Refuses a folder from which nothing, or not all that was finished, can be read."""
        if self._results in self.damaged or (self.damaged and not self.layouts):
            path = self._results if self._results in self.damaged else next(iter(self.damaged))
            raise ConfigError(f"{path}: is damaged ({self.damaged[path]}); run the sweep again")
        if not self.layouts:
            raise ConfigError(f"{self.folder}: holds no results ({RESULTS} is missing)")

    def gather(self, results: Results) -> Results:
        """The results, with all stored runs that belong in them added."""
        while True:
            with contextlib.suppress(FileNotFoundError):  # its writer has put it in a larger one
                self._gather_listed(results)
                break
            self._look()
        if results.layout.variables and any(each.stored_format == 1 for each in self.layouts):
            migration.mark_failures(results.dataset({}, 0))
        return results

    def refresh(self, results: Results) -> None:
        """Adds what others have stored meanwhile."""
        self._look()
        self.gather(results)

    def ran(self) -> Results:
        """Which runs are stored, without their values."""
        return self.gather(Results(dataclasses.replace(union(self.layouts), variables={})))

    def dataset(self, results: Results) -> xr.Dataset:
        """All the folder's results, with how many runs are missing and what a user has added."""
        missing = count_missing(results.layout, results.ran, list(self.sweeps.values()))
        dataset = results.dataset(self.origins(results.layout), missing)
        return functools.reduce(annotated, self._datasets.values(), dataset)

    def origins(self, layout: Layout) -> dict[str, str]:
        """The versions and hardware that the folder's runs were computed with."""
        return records.origins([each.attributes for each in self.layouts or [layout]])

    def only_dataset(self) -> xr.Dataset | None:
        """`results.nc` as it is, if it holds all that was asked for and there is nothing else."""
        if self._published is None or self._spare:
            return None
        dataset, layout = self._datasets[self._published], self._merged[self._published]
        asked = list(self.sweeps.values())
        if all(map(layout.covers, asked)):
            missing = count_missing(layout, netcdf.runs_in(dataset, layout), asked)
            return None if missing else migration.upgraded(dataset.compute())
        return None

    @contextlib.contextmanager
    def noting_damage(self, path: Path) -> Iterator[None]:
        """Reports a file that turns out to be damaged, and goes on without it."""
        self.damaged.pop(path, None)
        try:
            yield
        except atomic_files.Damaged as error:
            self._note_damage(path, str(error))

    def _note_damage(self, path: Path, cause: str) -> None:
        self.damaged[path] = cause
        if path != self._results and path not in self._reported:  # that one is refused or redone
            self._reported.add(path)
            message = f"{path}: is damaged or not ours, and is not used ({cause})"
            warnings.warn(message, StorageWarning, stacklevel=2)

    def _close(self) -> None:
        self._datasets.clear()
        self._files.close()

    def _look(self) -> None:
        """Lists the folder, and reads the layouts that are new."""
        while True:
            with contextlib.suppress(FileNotFoundError):
                return self._look_once()

    def _look_once(self) -> None:
        # In this order, whatever has left one place is found in the next.
        self._spare = dict.fromkeys(ownership.listed(self.parts, "runs"))
        self._spare |= {path: self._open(path) for path in ownership.listed(self.parts, "nc")}
        self._published = self._open(self._results) if self._results.exists() else None
        begun = sorted(ownership.listed(self.parts, "sweep"), key=os.path.getmtime)
        for path in begun:
            if path.stem not in self.sweeps:
                with self.noting_damage(path), _naming(path):
                    self.sweeps[path.stem] = Layout.from_arrays(atomic_files.read_arrays(path))
        for path in [p for p, x in self._spare.items() if not (x or _sweep_of(p) in self.sweeps)]:
            del self._spare[path]
            self._note_damage(path, f"it needs {_sweep_of(path)}.sweep")
        if self._results in self.damaged and not (begun and ownership.is_ours(self._results)):
            raise ConfigError(
                f"{self._results}: is damaged, or is not a results file "
                f"({self.damaged[self._results]}); move it away, or choose another folder"
            )

    def _open(self, path: Path) -> Identity:
        if path.is_dir():
            raise ConfigError(f"{path}: is a folder, not a results file")
        with contextlib.ExitStack() as closing:
            file = closing.enter_context(path.open("rb"))
            if (identity := identity_of(os.fstat(file.fileno()))) not in self._datasets:
                with self.noting_damage(path), _naming(path):
                    if path != self._results and not atomic_files.has_mark(file):
                        raise atomic_files.Damaged("its end is missing")
                    dataset, is_sealed = netcdf.open_checked(file)
                    closing.enter_context(dataset)
                    if not is_sealed:
                        resaved.check_is_whole(dataset)
                        self._saved_by_user.add(identity)
                    self._merged[identity], self._datasets[identity] = Layout.of(dataset), dataset
                    self._files.push(closing.pop_all())
        return identity

    def _gather_listed(self, results: Results) -> None:
        names = list(results.layout.variables)
        for identity, dataset in self._datasets.items():
            if identity not in self._gathered:
                layout = self._merged[identity]
                if identity in self._saved_by_user and contents.CONTENTS not in dataset.attrs:
                    with _naming(self._results):
                        resaved.check_has_variables(layout, results.layout)
                results.add_from(layout, netcdf.pieces(dataset, layout, names))
                self._gathered.add(identity)
        for name, layout in self.sweeps.items():
            if paths := [p for p in self._spare.keys() - self._gathered if _sweep_of(p) == name]:
                results.add_from(layout, self._read_pieces(paths))

    def _read_pieces(self, paths: list[Path]) -> Iterator[Piece]:
        for path in paths:
            with self.noting_damage(path):
                arrays = atomic_files.read_arrays(path)
                cells, seeds = arrays.pop("cells"), arrays.pop("seeds")
                yield Piece(cells, seeds, {k.removeprefix("values_"): x for k, x in arrays.items()})
            self._gathered.add(path)


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def _sweep_of(path: Path) -> str:
    return path.name.partition("-")[0]


def identity_of(status: os.stat_result) -> Identity:
    """What stays the same when a file is renamed."""
    return status.st_ino, status.st_size, status.st_mtime_ns
