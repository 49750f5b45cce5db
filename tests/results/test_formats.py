"""Results that were stored in format 1, where a failed run's curves end in NaN."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import vfa_jax as vfa

STORED = Path(__file__).parents[1] / "stored" / "format_1_failed"
pytestmark = pytest.mark.usefixtures("unoptimized")


def assert_same_curves(found, expected):
    names = [name for name in expected.data_vars if name in found]
    assert "reward_rate" in names
    xr.testing.assert_allclose(found[names], expected[names], rtol=1e-4)


@pytest.mark.parametrize(("folder", "config"), [("finished", "diverging"), ("stalled", "stalling")])
def test_failed_runs_open_as_they_would_be_stored_today(folder, config):
    raw, results = xr.load_dataset(STORED / folder / "results.nc"), vfa.load(STORED / folder)
    assert (raw.format_version, results.format_version) == (1, 2)
    assert np.isinf(results.reward_rate).any()
    xr.testing.assert_equal(results.where(raw.notnull()), raw.where(raw.notnull()))
    assert_same_curves(results, vfa.sweep(STORED / f"{config}.yaml"))
    xr.testing.assert_identical(vfa.load(STORED / folder / "results.nc"), results)


def test_a_plain_mean_no_longer_hides_a_failure():
    results = vfa.load(STORED / "finished").sel(agent="td").isel(step=-1)
    assert np.isinf(results.rmsve.mean("seed")).values.tolist() == [False, True, True]


def test_scores_are_the_same_from_a_file_that_xarray_opened():
    raw = xr.load_dataset(STORED / "finished" / "results.nc")
    scores = vfa.stats.scores(vfa.load(STORED / "finished"), "reward_rate")
    xr.testing.assert_equal(vfa.stats.scores(raw, "reward_rate"), scores)
    assert not np.isinf(raw.reward_rate).any()


@pytest.mark.parametrize("folder", ["finished", "unfinished"])
def test_a_folder_with_failed_runs_resumes_and_grows(folder, tmp_path):
    copy = shutil.copytree(STORED / folder, tmp_path / folder)
    with pytest.warns(UserWarning, match="versions differ"):
        grown = vfa.sweep(STORED / "diverging.yaml", copy, overrides=["seeds=3"])
    assert_same_curves(grown, vfa.sweep(STORED / "diverging.yaml", overrides=["seeds=3"]))
    stored = xr.load_dataset(copy / "results.nc")
    assert stored.format_version == 2
    xr.testing.assert_equal(stored, grown)


def test_a_later_format_is_refused(tmp_path):
    vfa.load(STORED / "stalled").assign_attrs(format_version=3).to_netcdf(tmp_path / "results.nc")
    with pytest.raises(vfa.ConfigError, match="needs a newer vfa-jax"):
        vfa.load(tmp_path)
