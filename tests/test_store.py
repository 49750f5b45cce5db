import json
import os

import pytest
import xarray as xr

import vfa_jax as vfa
from vfa_jax.sweeps import store

CONFIG = {
    "env": "random_walk",
    "agent": "td",
    "episodes": 5,
    "record": ["weights"],
    "sweep": {"agent.step_size": [0.1, 0.2], "agent.trace": ["accumulating", "replacing"]},
}


def test_results_load_as_they_were_and_open_in_xarray_alone(tmp_path):
    results = vfa.sweep(CONFIG, out=tmp_path / "new" / "földer")
    loaded = vfa.load(tmp_path / "new" / "földer")
    xr.testing.assert_identical(loaded, results)
    assert loaded.diverged.dtype == bool
    xr.testing.assert_identical(
        xr.load_dataset(tmp_path / "new" / "földer" / "results.nc"), results
    )
    assert loaded.attrs["format_version"] == 1
    assert "jax" in json.loads(loaded.attrs["versions"])
    assert "device" in json.loads(loaded.attrs["hardware"])


def test_nothing_in_the_folder_is_overwritten(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    first = vfa.sweep(CONFIG, out=tmp_path)
    before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in tmp_path.iterdir()}
    xr.testing.assert_identical(vfa.sweep(CONFIG, out=tmp_path), first)
    with pytest.raises(vfa.ConfigError, match=r"agent\.discount: is 0\.5, but .* it is 1"):
        vfa.sweep(CONFIG, out=tmp_path, overrides=["agent.discount=0.5"])
    assert before == {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in tmp_path.iterdir()
    }


def test_a_failed_write_leaves_nothing(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        vfa.sweep(CONFIG, out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_two_sweeps_that_race_for_a_folder_both_keep_their_results(tmp_path):
    first, second = vfa.sweep(CONFIG, out=tmp_path), vfa.sweep(CONFIG | {"seeds": 2})
    with pytest.raises(vfa.ConfigError, match="these results are in"):
        store.save(second, tmp_path)
    xr.testing.assert_identical(vfa.load(tmp_path), first)
    xr.testing.assert_identical(vfa.load(next(tmp_path.glob("results-*.nc"))), second)


def test_folders_that_cannot_be_used(tmp_path):
    with pytest.raises(vfa.ConfigError, match="holds no results"):
        vfa.load(tmp_path)
    (tmp_path / "results.nc").write_text("torn")
    with pytest.raises(vfa.ConfigError, match="is damaged"):
        vfa.sweep(CONFIG, out=tmp_path)
    with pytest.raises(vfa.ConfigError, match="it is a file"):
        vfa.sweep(CONFIG, out=tmp_path / "results.nc")
    vfa.sweep(CONFIG).assign_attrs(format_version=99).to_netcdf(tmp_path / "results.nc")
    with pytest.raises(vfa.ConfigError, match="newer vfa-jax"):
        vfa.load(tmp_path)
