"""What users put into a folder, or change there, is kept."""

import os
import shutil

import numpy as np
import pytest
import xarray as xr
from interruptions import WALK, contents, counting_steps

import vfa_jax as vfa
from vfa_jax.schema.errors import StorageWarning

MORE = WALK | {"seeds": 5}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    vfa.sweep(WALK, out=(folder := tmp_path_factory.mktemp("finished")))
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def save_again(folder, change=lambda results: results, **options):
    change(xr.load_dataset(folder / "results.nc")).to_netcdf(folder / "results.nc", **options)


@pytest.mark.filterwarnings("ignore::vfa_jax.schema.errors.StorageWarning")
def test_no_file_of_a_users_is_touched_whatever_its_name(folder):
    like_ours = ["a" * 32, "b" * 16, f"{'b' * 16}-{'a' * 32}", "notes", ".hidden"]
    for stem in like_ours:
        for suffix in "nc", "runs", "state", "sweep", "draft", "tmp", "damaged":
            (path := folder / "parts" / f"{stem}.{suffix}").write_text("mine")
            os.utime(path, (0, 0))
    mine = {path for path, data in contents(folder).items() if data == b"mine"}
    assert vfa.sweep(MORE, out=folder).diverged.shape == (3, 5)
    assert {path for path, data in contents(folder).items() if data == b"mine"} == mine


def test_a_users_own_results_nc_is_left_where_it_is(folder):
    xr.Dataset({"mine": 1}).to_netcdf(folder / "results.nc")
    before = contents(folder)
    with pytest.raises(vfa.ConfigError, match="not written by vfa-jax"):
        vfa.sweep(WALK, out=folder)
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda x: x, {}),
        (lambda x: x.transpose("step", ...), {}),
        (lambda x: x, {"encoding": {"reward_rate": {"zlib": True}}}),
    ],
    ids=["plainly", "transposed", "compressed"],
)
def test_results_that_were_saved_again_load_and_are_not_redone(change, options, folder, finished):
    save_again(folder, change, **options)
    xr.testing.assert_equal(vfa.load(folder), vfa.load(finished))
    with counting_steps() as steps:
        xr.testing.assert_equal(vfa.sweep(WALK, out=folder), vfa.load(finished))
    assert not steps


def test_annotations_outlast_growing(folder):
    save_again(folder, lambda x: x.assign(grade=("seed", [1, 2, 3, 4])).assign_attrs(note="good"))
    annotated = (folder / "results.nc").read_bytes()
    with pytest.warns(StorageWarning, match="is kept as"):
        vfa.sweep(MORE, out=folder)
    grown = vfa.load(folder)
    np.testing.assert_array_equal(grown.grade, [1, 2, 3, 4, np.nan])
    assert grown.note == "good"
    assert annotated in contents(folder).values()
    xr.testing.assert_equal(grown.drop_vars("grade"), vfa.sweep(MORE))


def test_changed_values_are_not_taken_for_a_sweeps(folder):
    save_again(folder, lambda x: x.assign(reward_rate=x.reward_rate + 1))
    with pytest.raises(vfa.ConfigError, match="checksum of reward_rate"):
        vfa.load(folder)


def test_part_of_each_curve_loads_as_a_file_but_is_no_folder_to_add_to(folder):
    save_again(folder, lambda x: x.isel(step=slice(2)))
    assert vfa.load(folder / "results.nc").sizes["step"] == 2
    with pytest.raises(vfa.ConfigError, match="only part"):
        vfa.sweep(MORE, out=folder)


@pytest.mark.parametrize("kind", ["runs", "state"])
def test_a_damaged_record_is_reported_by_name(kind, tmp_path):
    with counting_steps(100, stop_after=2350):
        vfa.sweep(WALK, out=tmp_path)
    path = next(tmp_path.rglob(f"*.{kind}"))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.warns(StorageWarning, match=path.name):
        vfa.load(tmp_path)


@pytest.mark.slow
def test_a_report_replaces_only_its_own_files(folder):
    page = vfa.report(folder, export=folder / "paper")
    assert vfa.report(folder, last=0.5, export=folder / "paper") == page
    for path in folder / "paper" / "best.tex", page:
        path.write_text(path.read_text() + "my own line")
        before = contents(folder)
        with pytest.raises(vfa.ConfigError, match=rf"{path.name}: .* has been edited"):
            vfa.report(folder, export=folder / "paper")
        assert contents(folder) == before
