"""Adding to a results folder. No file is ever changed, or removed before another has its runs."""

import contextlib
import hashlib
import itertools
import json
import os
import tempfile
import uuid
import warnings
from pathlib import Path
from typing import Self

import xarray as xr

from vfa_jax.results import atomic_files, netcdf, ownership, records
from vfa_jax.results.arrays import Piece, Results, count_missing
from vfa_jax.results.folder import Reader, identity_of
from vfa_jax.results.layout import Layout
from vfa_jax.results.union import union
from vfa_jax.schema.errors import ConfigError, StorageWarning

Folder = str | os.PathLike[str]


def load(folder: Folder) -> xr.Dataset:
    """All the runs in a folder. Those that an unfinished sweep still lacks are marked in `ran`."""
    path = Path(folder).expanduser()
    if path.is_file():
        return netcdf.read(path)
    with Reader(path) as reader:
        reader.check_holds_results()
        if (only := reader.only_dataset()) is not None:
            return only
        return reader.dataset(reader.gather(Results(union(reader.layouts))))


class Store(Reader):
    """A folder that this process adds to."""

    def __enter__(self) -> Self:
        super().__enter__()
        if cause := self.damaged.get(self._results):
            self._warn(f"is damaged ({cause}), so this sweep's runs are redone")
        return self

    def check_may_hold(self, layout: Layout) -> None:
        """Refuses a sweep that differs from the folder's by more than seeds and swept values."""
        for stored in self.layouts:
            for key, *values in records.differences(stored.attributes, layout.attributes):
                if values[0] is values[1] is records.EDITED:
                    raise ConfigError(
                        f"{key}: your code now computes something else than it did for the "
                        f"results in {self.folder}; undo the edit, or choose another folder"
                    )
                before, now = (json.dumps(x, ensure_ascii=False)[:200] for x in values)
                raise ConfigError(
                    f"{key}: is {now}, but {self.folder} holds results where it is {before}; only "
                    "seeds, trials and the values of swept keys may change, so choose another "
                    "folder"
                )

    def begin(self, layout: Layout) -> str:
        """Adds a sweep to the folder, and returns the name that its pieces start with."""
        try:
            self.parts.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.parts).close()
        except OSError as error:
            cause = "it is a file" if self.folder.is_file() else error.strerror
            raise ConfigError(f"{self.folder}: cannot hold results: {cause}") from None
        arrays = layout.to_arrays()
        name = hashlib.sha256(b"".join(x.tobytes() for x in arrays.values())).hexdigest()[:16]
        if name not in self.sweeps:
            atomic_files.write_arrays(path := self.parts / f"{name}.sweep", arrays)
            self.sweeps[name] = layout
            self._look()
            try:
                self.check_may_hold(layout)  # another may have begun at the same moment
            except ConfigError:
                path.unlink(missing_ok=True)
                raise
        return name

    def add(self, sweep: str, piece: Piece) -> Path:
        """Stores runs that the caller has gathered already."""
        path = self.parts / f"{sweep}-{uuid.uuid4().hex}.runs"
        values = {f"values_{name}": x for name, x in piece.values.items()}
        atomic_files.write_arrays(path, {"cells": piece.cells, "seeds": piece.seeds, **values})
        self._gathered.add(path)
        return path

    def publish(self, results: Results) -> bool:
        """Merges a finished sweep and all else into `results.nc`. Returns whether none is due."""
        for _ in range(2):
            self._look()
            is_idle = not self._spare and not self._is_news(results)
            if is_idle and not all(map(results.layout.covers, self.layouts)):
                return False
            results = self._with_all_else(results)
            merged = self.dataset(results) if self._is_news(results) else None
            self._close()  # Windows neither renames nor removes a file that is open
            met_another = merged is not None and self._replace(merged)
            for path in self._spare:
                ownership.remove(path)
            if not met_another:
                break
        ownership.remove_abandoned_drafts(self.parts)
        return not count_missing(results.layout, results.ran, list(self.sweeps.values()))

    def _with_all_else(self, results: Results) -> Results:
        """Gathering may find another sweep, whose runs then need a place too."""
        known = -1
        while known < len(self.layouts):
            known = len(self.layouts)
            if (layout := union([results.layout, *self.layouts])) is not results.layout:
                whole, self._gathered = Results(layout), set()
                whole.add_from(results.layout, results.pieces())
                results = whole
            self.gather(results)
        return results

    def _is_news(self, results: Results) -> bool:
        """Whether these results have a run that `results.nc` lacks."""
        if self._published not in self._datasets:
            return True
        dataset, layout = self._datasets[self._published], self._merged[self._published]
        return bool(results.count_not_in(layout, netcdf.runs_in(dataset, layout)))

    def _replace(self, dataset: xr.Dataset) -> bool:
        """Returns whether another process did the same meanwhile. Then both files are kept."""
        new = self.parts / f"{uuid.uuid4().hex}.nc"
        self.parts.mkdir(exist_ok=True)
        netcdf.write(dataset, new)
        met_another = False
        with contextlib.suppress(FileNotFoundError):
            met_another = self._make_room()
        self.damaged.pop(self._results, None)
        return not _move_unless_taken(new, self._results) or met_another

    def _make_room(self) -> bool:
        """Frees the name `results.nc`. Returns whether it had passed to another process's file."""
        old = self.parts / f"{uuid.uuid4().hex}.nc"
        if self._results.is_symlink() or not ownership.is_ours(self._results):
            kept = (self.folder / f"results-before-growing-{i}.nc" for i in itertools.count(1))
            path = next(path for path in kept if not os.path.lexists(path))
            self._results.rename(path)
            self._warn(f"had been changed, and is kept as {path}; the new one has its annotations")
            return False
        self._results.rename(old)
        if identity_of(old.stat()) != self._published:
            return True
        if cause := self.damaged.get(self._results):
            path = old.rename(old.with_suffix(".damaged"))
            self._warn(f"was damaged ({cause}), and is kept as {path}")
        else:
            self._spare[old] = self._published
        return False

    def _warn(self, what: str) -> None:
        warnings.warn(f"{self._results}: {what}", StorageWarning, stacklevel=2)


def _move_unless_taken(path: Path, target: Path) -> bool:
    try:
        os.link(path, target)  # unlike a rename, this fails if the name is taken
    except (FileExistsError, FileNotFoundError):
        return False
    except OSError:  # a file system without hard links
        if target.exists():
            return False
        path.rename(target)
    path.unlink(missing_ok=True)
    return True
