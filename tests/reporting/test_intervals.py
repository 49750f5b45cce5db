"""Intervals, against SciPy and by simulation."""

import made_up
import numpy as np
import pytest
import scipy.stats
import simulations
import xarray as xr
from numpy import inf, nan

import vfa_jax as vfa
from vfa_jax.reporting import estimators


def seeds(values):
    return xr.DataArray(np.array(values, float), {"seed": range(len(values))})


def three(found):
    return [found[name].item() for name in ("estimate", "lower", "upper")]


SKEWED = np.random.default_rng(0).exponential(size=30)


@pytest.mark.parametrize("trim", [0, 0.25])
def test_the_bootstrap_is_scipys(trim):
    theirs = scipy.stats.bootstrap(
        (SKEWED,), lambda x, axis: scipy.stats.trim_mean(x, trim, axis), random_state=0
    )
    ours = estimators.bca_bounds(np.sort(SKEWED)[None], int(30 * trim), scipy.stats.norm.ppf(0.975))
    # Each bound of 10,000 resamples is uncertain by about 0.04 standard errors.
    assert np.ravel(ours) == pytest.approx(
        theirs.confidence_interval, abs=0.2 * theirs.standard_error
    )


def test_estimates_are_scipys():
    for name, expected in ("mean", SKEWED.mean()), ("iqm", scipy.stats.trim_mean(SKEWED, 0.25)):
        assert vfa.stats.interval(seeds(SKEWED), name).estimate == pytest.approx(expected)
    exact = scipy.stats.quantile_test(SKEWED).confidence_interval(0.9)
    assert three(vfa.stats.interval(seeds(SKEWED), "median", 0.9)) == [np.median(SKEWED), *exact]


@pytest.mark.parametrize("n", [2, 3, 5000])
def test_with_very_few_or_many_seeds_the_interval_is_students(n):
    values = np.random.default_rng(0).normal(size=n)
    expected = scipy.stats.ttest_1samp(values, 0).confidence_interval()
    assert three(vfa.stats.interval(seeds(values)))[1:] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "statistic", "n"),
    [
        *[("normal", "mean", n) for n in (3, 5, 10, 30)],
        ("exponential", "mean", 30),
        ("normal", "iqm", 5),
        ("lognormal", "iqm", 10),
        ("lognormal", "median", 6),
        ("lognormal", "median", 30),
    ],
)
def test_intervals_cover_as_claimed(name, statistic, n):
    error = np.sqrt(0.95 * 0.05 / 2000)
    assert 0.95 - 3 * error < simulations.coverage(name, statistic, n, 2000) < 0.99


@pytest.mark.parametrize("n", [46, 200])
def test_tolerance_intervals_hold_their_share_as_often_as_claimed(n):
    found = vfa.stats.tolerance_interval(simulations.draws("lognormal", n, 10_000))
    cdf = simulations.DISTRIBUTIONS["lognormal"].cdf
    holds = np.mean(cdf(found.upper) - cdf(found.lower) >= 0.9)
    assert 0.95 - 3 * np.sqrt(0.95 * 0.05 / 10_000) < holds < 0.99


def test_too_few_seeds_give_no_bounds():
    np.testing.assert_equal(three(vfa.stats.interval(seeds([2]))), [2, nan, nan])
    np.testing.assert_equal(three(vfa.stats.interval(seeds(range(5)), "median")), [2, nan, nan])
    np.testing.assert_equal(three(vfa.stats.tolerance_interval(seeds(range(45)))), [22, nan, nan])


def test_equal_and_huge_values():
    assert three(vfa.stats.interval(seeds([0.5] * 7))) == [0.5] * 3
    scaled = three(vfa.stats.interval(seeds(1e120 * SKEWED)))
    assert scaled == pytest.approx(1e120 * np.array(three(vfa.stats.interval(seeds(SKEWED)))))


@pytest.mark.parametrize("statistic", ["mean", "median", "iqm"])
def test_missing_runs_are_left_out(statistic):
    rows = xr.DataArray([[nan, *SKEWED], [nan] * 31, [*SKEWED, 1]], dims=("setting", "seed"))
    found = vfa.stats.interval(rows, statistic)
    assert found.seeds.values.tolist() == [30, 0, 31]
    alone = vfa.stats.interval(seeds(SKEWED), statistic)
    assert three(found.isel(setting=0)) == pytest.approx(three(alone))


def test_failed_runs_are_not():
    values = seeds([*SKEWED[:27], inf, inf, inf])
    np.testing.assert_equal(three(vfa.stats.interval(values)), [inf, nan, nan])
    for statistic in "median", "iqm":
        as_huge = vfa.stats.interval(values.clip(max=1e9), statistic)
        assert three(vfa.stats.interval(values, statistic)) == pytest.approx(three(as_huge))
    assert vfa.stats.interval(seeds([*range(6), inf, inf]), "iqm").upper == inf


def test_a_raw_metric_counts_its_failed_runs_and_is_refused_with_gaps():
    results = made_up.results(np.ones((3, 4)), diverged=[True, False, False])
    assert vfa.stats.interval(results.episode_return).estimate.values.tolist() == [1, *[-inf] * 3]
    results.episode_return[1, -1] = np.nan
    for values in results.episode_return, results.episode_return.isel(step=-1):
        with pytest.raises(vfa.ConfigError, match=r"vfa\.stats\."):
            vfa.stats.interval(values)
    assert vfa.stats.interval(vfa.stats.curves(results)).estimate[-1] == -inf


def test_differences_pair_seeds_by_their_numbers():
    a = seeds(100 * SKEWED)
    found = vfa.stats.difference(a + 1, a[:2:-1])
    assert (three(found), found.seeds) == (pytest.approx([1, 1, 1]), 27)
    assert vfa.stats.difference(seeds([inf, 3]), seeds([inf, 1])).estimate == 1
    assert vfa.stats.difference(seeds([1, 1]), seeds([inf, 1])).estimate == -inf


@pytest.mark.parametrize("options", [{"confidence": 95}, {"statistic": "mode"}])
def test_bad_arguments(options):
    with pytest.raises(vfa.ConfigError, match=next(iter(options))):
        vfa.stats.interval(seeds(SKEWED), **options)
