"""Results on disk: one NetCDF-4 file, which appears whole or not at all and replaces nothing."""

import json
import os
import tempfile
import uuid
from pathlib import Path

import xarray as xr

from vfa_jax.errors import ConfigError
from vfa_jax.sweeps import paths

FORMAT_VERSION = 1
RESULTS = "results.nc"

Folder = str | os.PathLike[str]


def load(folder: Folder) -> xr.Dataset:
    """The results that a sweep stored in a folder."""
    path = Path(folder).expanduser()
    path = path if path.is_file() else path / RESULTS
    if not path.exists():
        raise ConfigError(f"{folder}: holds no results ({RESULTS} is missing)")
    try:
        results = xr.load_dataset(path, engine="h5netcdf")
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise ConfigError(f"{path}: is damaged, or is not a results file: {error}") from None
    version = results.attrs.get("format_version")
    if version is None:
        raise ConfigError(f"{path}: was not written by vfa-jax")
    if version != FORMAT_VERSION:
        raise ConfigError(f"{path}: has format {version}, which needs a newer vfa-jax")
    return results


def stored_results(folder: Path, attributes: dict[str, str]) -> xr.Dataset | None:
    """The folder's results of this same sweep, or None if it has none. Others are refused."""
    if not (folder / RESULTS).exists():
        return None
    results = load(folder)
    old, new = (_settings(each) for each in (results.attrs, attributes))
    for key in new | old:
        if old.get(key) != new.get(key):
            before, now = (json.dumps(each.get(key, "not set"))[:200] for each in (old, new))
            raise ConfigError(
                f"{key}: is {now}, but {folder} holds results where it is {before}; they are "
                "never overwritten, so choose another folder"
            )
    return results


def _settings(attributes: dict[str, str]) -> dict[str, object]:
    config = dict(paths.leaves(json.loads(attributes["config"])))
    return config | {"defaults": json.loads(attributes["varying_defaults"])}


def prepare(folder: Path) -> None:
    """Creates the folder, so that one that cannot be written to fails before the work."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        cause = "it is a file" if folder.is_file() else error.strerror
        raise ConfigError(f"{folder}: cannot hold results: {cause}") from None


def save(results: xr.Dataset, folder: Path) -> None:
    """Stores the results. If another sweep got there first, they are kept under another name."""
    unique = f"results-{uuid.uuid4().hex[:8]}.nc"
    partial = folder / f".{unique}.partial"
    try:
        results.to_netcdf(partial, engine="h5netcdf")
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        if _publish(partial, folder / RESULTS):
            return
        try:
            stored_results(folder, results.attrs)
        except ConfigError as error:
            partial.rename(folder / unique)
            raise ConfigError(f"{error} (these results are in {folder / unique})") from None
    finally:
        partial.unlink(missing_ok=True)


def _publish(partial: Path, path: Path) -> bool:
    try:
        os.link(partial, path)  # unlike a rename, this fails if the name is taken
    except OSError:
        if os.path.lexists(path):
            return False
        partial.rename(path)  # a file system without hard links
    return True
