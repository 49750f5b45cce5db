"""Scores and rankings, on made-up results whose answers can be worked out by hand."""

import json

import made_up
import numpy as np
import pytest
import xarray as xr
from numpy import inf, nan
from rich.console import Console

import vfa_jax as vfa
from vfa_jax.reporting import scoring
from vfa_jax.reporting.tables import summary


def closing_table(results):
    console = Console(width=200)
    with console.capture() as shown:
        console.print(*summary(results))
    return shown.get()


def order(results, key="step_size", **options):
    (ranking,) = vfa.stats.rank(results, **options)
    return ranking.table[key].tolist()


def test_gaps_take_the_next_value_and_at_the_end_the_last():
    results = made_up.results([[nan, -9, nan, -1, nan]])
    assert vfa.stats.curves(results).values.tolist() == [[-9, -9, -1, -1, -1]]
    assert vfa.stats.scores(results).item() == pytest.approx(-21 / 5)


def test_scores_are_the_same_in_blocks(monkeypatch):
    results = made_up.learning(step_size=[1, 2, 3])
    results.episode_return[..., ::3] = nan
    whole = vfa.stats.scores(results)
    monkeypatch.setattr(scoring, "_BLOCK", 100)
    xr.testing.assert_identical(vfa.stats.scores(results), whole)


@pytest.mark.parametrize(("last", "score"), [(1, 4.2), (0.5, 5.6), (0.2, 8), (1e-30, 8), (0, 8)])
def test_a_score_is_the_area_over_unequal_intervals(last, score):
    results = made_up.results([[1, 4, 8]]).assign_coords(step=[2, 8, 10])
    assert vfa.stats.scores(results, last=last).item() == pytest.approx(score)


def test_selections_score_what_is_left():
    results = made_up.results([[1, 2, 4, 8], [0, 0, 0, 0]])
    assert vfa.stats.scores(results.isel(step=slice(2, None))).values.tolist() == [6, 0]
    assert vfa.stats.scores(results.sel(step=200, seed=0)).item() == 2


@pytest.mark.parametrize(("metric", "worst"), [("episode_return", -inf), ("rmsve", inf)])
def test_a_failed_run_is_the_worst_and_a_missing_one_is_nan(metric, worst):
    results = made_up.results(np.ones((4, 3)), metric, diverged=[True, False, False, False])
    results["stalled"] = results.diverged.copy(data=[False, True, False, False])
    results = made_up.only(results, [True, True, False, True])
    np.testing.assert_equal(vfa.stats.scores(results).values, [worst, worst, nan, 1])
    curves = vfa.stats.curves(results).values
    np.testing.assert_equal(curves[[0, 2]], [[1, worst, worst], [nan] * 3])


def test_a_run_without_an_episode_fails():
    results = made_up.scoring([[-1, nan], [-5, -5]], step_size=[1, 2])
    assert order(results) == [2, 1]
    assert "1 run finished no episode" in closing_table(results)


def test_a_setting_cannot_win_by_losing_its_bad_runs():
    diverged = [[1, 1, 0], [1, 0, 0], [1, 0, 0], [0, 0, 0], [0, 0, 0]]
    errors = np.repeat([[0.1], [0.3], [0.2], [9], [8]], 3, 1)
    results = made_up.scoring(errors, "rmsve", np.array(diverged, bool), step_size=[1, 2, 3, 4, 5])
    (ranking,) = vfa.stats.rank(results)
    assert (ranking.metric, ranking.table.step_size.tolist()) == ("rmsve", [5, 4, 3, 2, 1])
    np.testing.assert_equal(ranking.table.score.values, [8, 9, nan, nan, nan])
    assert ranking.table.failed.tolist() == [0, 0, 1, 1, 2]


@pytest.mark.parametrize(("pay", "best"), [(-1, 1), (1, 2)])
def test_an_episodes_length_has_the_direction_that_its_return_gives_it(pay, best):
    results = made_up.scoring([[100 * pay], [200 * pay]], step_size=[1, 2])
    results["episode_length"] = abs(results.episode_return)
    assert order(results, metric="episode_length")[0] == best
    results["episode_return"] = xr.zeros_like(results.episode_return)
    with pytest.raises(vfa.ConfigError, match="better"):
        order(results, metric="episode_length")
    assert order(results, metric="episode_length", better="lower") == [1, 2]


def test_a_partial_sweep_is_not_won_on_few_seeds():
    scores = np.repeat([[1.0], [2], [9], [7], [0]], 8, 1)
    diverged = np.arange(8) < np.array([[1], [2], [0], [0], [8]])
    whole = made_up.scoring(scores, diverged=diverged, step_size=[1, 2, 3, 4, 5])
    results = made_up.only(whole, np.arange(8) < np.array([[8], [5], [1], [0], [8]]))
    table = vfa.stats.rank(results)[0].table
    assert table.step_size.tolist() == [1, 2, 3, 5]
    assert (table.seeds.tolist(), table.failed.tolist()) == ([8, 5, 1, 8], [1, 2, 0, 8])
    assert vfa.stats.best(results).step_size.item() == 1
    shown = closing_table(results)
    assert "22 runs; 11 diverged." in shown
    assert "partial: 18 runs are missing" in shown


def test_seeds_of_a_setting_that_only_failed_set_no_standard():
    whole = made_up.scoring(np.ones((2, 8)), diverged=[[True], [False]], step_size=[1, 2])
    assert order(made_up.only(whole, np.arange(8) < np.array([[8], [1]]))) == [2, 1]


def test_no_run_at_all():
    results = made_up.only(made_up.learning(step_size=[1, 2]), False)
    assert vfa.stats.rank(results) == []
    assert vfa.stats.best(results).empty
    assert "partial" in closing_table(results)


def test_copies_of_a_setting_count_once():
    results = made_up.scoring([[[1], [3]], [[2], [2]]], agent=["a", "b"], n=[1, 2])
    results["setting"] = ("agent", "n"), [[0, 1], [2, 2]]
    assert order(results, "n") == [2, "any", 1]
    assert "3 runs;" in closing_table(results)


def test_tasks_are_ranked_apart():
    results = made_up.scoring([[[1], [2]], [[20], [10]]], states=[5, 19], step_size=[1, 2])
    found = [(x.task, x.table.step_size[0]) for x in vfa.stats.rank(results)]
    assert found == [({"states": 5}, 2), ({"states": 19}, 1)]


def test_a_task_that_lacks_a_swept_key_counts_once():
    results = made_up.scoring([[[1], [2]], [[3], [3]]], env=["x", "y"], states=[5, 19])
    results["setting"] = ("env", "states"), [[0, 1], [2, 2]]
    tasks = [{"env": "x", "states": 5}, {"env": "x", "states": 19}, {"env": "y"}]
    assert [each.task for each in vfa.stats.rank(results)] == tasks


def test_agents_with_tasks_of_their_own_are_ranked_apart():
    results = made_up.scoring([[1], [2], [3]], agent=["a", "b", "c"])
    agents = {x: {"env": {"name": env}} for x, env in zip("abc", "xyx", strict=True)}
    results.attrs["config"] = json.dumps({"agents": agents})
    found = [(x.task, x.table.agent.tolist()) for x in vfa.stats.rank(results)]
    assert found == [({"env": "x"}, ["c", "a"]), ({"env": "y"}, ["b"])]


@pytest.mark.parametrize(("metric", "tasks"), [("rmsve", 2), ("episode_return", 1)])
def test_value_errors_at_other_discounts_do_not_compare(metric, tasks):
    assert len(vfa.stats.rank(made_up.scoring([[1], [2]], metric, discount=[0, 0.9]))) == tasks


def test_a_search_shows_its_keys():
    results = made_up.searched(
        made_up.scoring([[[1], [4]], [[3], [2]]], agent=["a", "b"], trial=[0, 1]),
        step_size=("log", [0.1, 0.2]),
        trace_decay=("linear", [[0.5, 0.7], [nan, nan]]),
    )
    assert order(results) == [0.2, 0.1, 0.2, 0.1]
    np.testing.assert_equal(order(results, "trace_decay"), [0.7, nan, nan, 0.5])


def test_a_key_may_have_the_name_of_a_column():
    assert order(made_up.scoring([[1], [2]], score=[10, 20]), "score (key)") == [20, 10]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "episode_retrun"}, "nearest is 'episode_return'"),
        ({"metric": "diverged"}, "unknown metric"),
        ({"last": 10}, "share"),
        ({"better": "up"}, "higher"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(vfa.ConfigError, match=message):
        vfa.stats.rank(made_up.learning(), **options)
