"""A results folder: what is in it, and what happens when that is damaged."""

import errno
import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest
import xarray as xr
from interruptions import WALK, contents, counting_steps

import vfa_jax as vfa
from vfa_jax.results import netcdf, store
from vfa_jax.results.status import status
from vfa_jax.sweeps.running import journal

STORED = Path(__file__).parents[1] / "stored" / "format_1"


def test_results_load_as_they_were_and_open_in_xarray_alone(tmp_path):
    folder = tmp_path / "new" / "földer [1]"
    results = vfa.sweep(WALK, out=folder)
    xr.testing.assert_identical(results, vfa.sweep(WALK))
    xr.testing.assert_identical(vfa.load(folder), results)
    xr.testing.assert_identical(vfa.load(folder / "results.nc"), results)
    xr.testing.assert_equal(xr.load_dataset(folder / "results.nc"), results)
    assert vfa.load(folder).diverged.dtype == bool
    assert "jax" in json.loads(results.attrs["versions"])
    assert "device" in json.loads(results.attrs["hardware"])


def test_the_same_sweep_again_computes_and_changes_nothing(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    first, before = vfa.sweep(WALK, out=tmp_path), contents(tmp_path)
    with counting_steps() as steps:
        xr.testing.assert_identical(vfa.sweep(WALK, out=tmp_path), first)
    assert (steps, contents(tmp_path)) == ([], before)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: data[:-900] + bytes(900),
        lambda data: data[:700] + bytes([data[700] ^ 1]) + data[701:],
    ],
    ids=["torn", "empty", "zeroed", "flipped"],
)
@pytest.mark.parametrize("kind", ["runs", "state", "sweep", "nc"])
def test_a_damaged_file_is_never_read_and_its_runs_are_redone(kind, damage, tmp_path):
    plain = vfa.sweep(WALK)
    with counting_steps(100, stop_after=None if kind == "nc" else 2350):
        vfa.sweep(WALK, out=tmp_path)
    paths = list(tmp_path.rglob(f"*.{kind}"))
    assert paths
    for path in paths:
        path.write_bytes(damage(path.read_bytes()))
    if kind in ("nc", "sweep"):
        with pytest.raises(vfa.ConfigError, match="is damaged"):
            vfa.load(tmp_path)
    elif kind == "runs":
        assert not vfa.load(tmp_path).ran.any()
        assert "Damaged" in "".join(status(tmp_path))
    xr.testing.assert_identical(vfa.sweep(WALK, out=tmp_path), plain)
    xr.testing.assert_identical(vfa.load(tmp_path), plain)
    assert {path.suffix for path in contents(tmp_path)} <= {".nc", ".sweep", ".damaged"}


@pytest.mark.parametrize("writes", [0, 1, 4, 9])
def test_a_full_disk_loses_nothing_that_was_stored(writes, tmp_path):
    full = OSError(errno.ENOSPC, "No space left on device")
    with (
        counting_steps(100),
        mock.patch.object(journal.Journal, "patience", 0),
        mock.patch.object(os, "fsync", side_effect=[None] * writes + [full] * 99),
        pytest.raises(OSError, match="No space"),
    ):
        vfa.sweep(WALK, out=tmp_path)
    assert not list(tmp_path.rglob("*.draft"))
    xr.testing.assert_identical(vfa.sweep(WALK, out=tmp_path), vfa.sweep(WALK))


def test_runs_are_kept_if_only_merging_them_fails(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    write = netcdf.write

    def past_a_quota(*arguments):
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
        try:
            write(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with mock.patch.object(netcdf, "write", past_a_quota), pytest.raises(OSError, match="large"):
        vfa.sweep(WALK, out=tmp_path)
    xr.testing.assert_identical(vfa.load(tmp_path), vfa.sweep(WALK))


def test_two_sweeps_that_finish_at_the_same_moment_both_keep_their_runs(tmp_path, monkeypatch):
    def after_the_other(dataset, path):
        monkeypatch.undo()
        vfa.sweep(WALK | {"seeds": [2, 3]}, out=tmp_path)
        netcdf.write(dataset, path)

    monkeypatch.setattr(netcdf, "write", after_the_other)
    vfa.sweep(WALK | {"seeds": [0, 1]}, out=tmp_path)
    xr.testing.assert_identical(vfa.load(tmp_path / "results.nc"), vfa.sweep(WALK))
    assert {path.suffix for path in contents(tmp_path / "parts")} == {".sweep"}


def test_a_sweep_that_begins_while_another_merges_keeps_its_runs(tmp_path, monkeypatch):
    vfa.sweep(WALK | {"seeds": [9]}, out=tmp_path, shard="0/2")
    (piece,) = tmp_path.rglob("*.runs")
    gather = store.Store.gather

    def after_the_other(self, results):
        if len(results.layout.seeds) == 2:  # it has listed the folder, and is about to merge
            monkeypatch.undo()
            vfa.sweep(WALK | {"seeds": [3]}, out=tmp_path, shard="0/2")
            piece.rename(piece.with_stem(f"{piece.stem}0"))  # as when its writer enlarges it
        return gather(self, results)

    monkeypatch.setattr(store.Store, "gather", after_the_other)
    vfa.sweep(WALK | {"seeds": [0]}, out=tmp_path)
    assert vfa.load(tmp_path).ran.sum("step_size").values.tolist() == [3, 2, 2]


def test_growing_moves_no_file_that_is_open_which_windows_would_refuse(tmp_path, monkeypatch):
    def unless_open(method):
        def checked(path, *arguments, **options):
            assert str(path.resolve()) not in [file.path for file in psutil.Process().open_files()]
            return method(path, *arguments, **options)

        return checked

    vfa.sweep(WALK | {"seeds": 1}, out=tmp_path)
    for name in "rename", "replace", "unlink":
        monkeypatch.setattr(Path, name, unless_open(getattr(Path, name)))
    grown = vfa.sweep(WALK, out=tmp_path)
    xr.testing.assert_identical(vfa.load(tmp_path / "results.nc"), grown)


def test_of_two_different_sweeps_that_begin_at_the_same_moment_one_is_refused(tmp_path):
    begin = store.Store.begin

    def after_the_other(self, layout):
        with mock.patch.object(store.Store, "begin", begin):
            vfa.sweep(WALK | {"steps": 8}, out=tmp_path)
        return begin(self, layout)

    with (
        mock.patch.object(store.Store, "begin", after_the_other),
        pytest.raises(vfa.ConfigError, match="steps: is 400"),
    ):
        vfa.sweep(WALK, out=tmp_path)
    xr.testing.assert_identical(vfa.load(tmp_path), vfa.sweep(WALK | {"steps": 8}))


def test_folders_that_cannot_be_used(tmp_path):
    with pytest.raises(vfa.ConfigError, match="holds no results"):
        vfa.load(tmp_path)
    (tmp_path / "results.nc").write_text("somebody else's")
    with pytest.raises(vfa.ConfigError, match="is not a results file"):
        vfa.sweep(WALK, out=tmp_path)
    with pytest.raises(vfa.ConfigError, match="it is a file"):
        vfa.sweep(WALK, out=tmp_path / "results.nc")
    vfa.sweep(WALK).assign_attrs(format_version=99).to_netcdf(tmp_path / "results.nc")
    with pytest.raises(vfa.ConfigError, match="newer vfa-jax"):
        vfa.load(tmp_path)


@pytest.mark.slow
def test_opening_a_folder_imports_nothing_that_it_names_nor_jax(tmp_path):
    vfa.sweep(WALK | {"env": "toy_tasks:Loop", "steps": 4}, out=tmp_path, shard="0/2")
    check = "import sys, vfa_jax, vfa_jax.results.status as s; from pathlib import Path; "
    check += "print(vfa_jax.load(sys.argv[1]).missing_runs, next(s.status(Path(sys.argv[1]))), "
    check += "{'jax', 'toy_tasks'} & set(sys.modules))"
    shown = subprocess.check_output([sys.executable, "-c", check, tmp_path], text=True)
    assert shown == "6 Unfinished: 6 of 12 runs are done (50%). set()\n"


def test_a_finished_folder_in_the_first_format_opens_whole():
    results = vfa.load(STORED / "finished")
    raw = xr.load_dataset(STORED / "finished" / "results.nc")
    xr.testing.assert_identical(results, raw.assign_attrs(format_version=2))
    assert dict(results.weights.sizes) == {
        "agent": 2,
        "step_size": 3,
        "trace_decay": 2,
        "seed": 2,
        "feature": 5,
    }
    best = results.sel(agent="TD(λ)", step_size=0.2, trace_decay=0.5)
    assert best.rmsve.mean() == pytest.approx(0.2407, abs=5e-5)
    learned = vfa.restore(results, agent="TD(λ)", step_size=0.2, trace_decay=0.5, seed=1)
    np.testing.assert_array_equal(learned.weights, best.weights.sel(seed=1))


def test_an_unfinished_folder_in_the_first_format_opens_whole():
    """It has the finished one's seeds in `results.nc`, and one more of two in pieces."""
    results = vfa.load(STORED / "unfinished")
    xr.testing.assert_equal(results.sel(seed=[0, 1]), vfa.load(STORED / "finished"))
    assert results.missing_runs == 5
    assert (results.rmsve.notnull().all("episode") == results.ran).all()
    assert results.ran.sel(agent="TD(λ)", step_size=0.1, trace_decay=0).values.tolist() == [
        1,
        1,
        1,
        0,
    ]


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["finished", "unfinished"])
def test_a_folder_in_the_first_format_grows(folder, tmp_path, unoptimized):
    before = vfa.load(shutil.copytree(STORED / folder, tmp_path / folder))
    grown = vfa.sweep(STORED / "config.yaml", tmp_path / folder, overrides=["seeds=4"])
    assert "missing_runs" not in grown.attrs
    xr.testing.assert_equal(grown.sel(seed=[0, 1]), before.sel(seed=[0, 1]))
