"""Choosing settings, for one task and across several."""

import made_up
import numpy as np
import pytest
import simulations

import vfa_jax as vfa

NOISE = np.random.default_rng(0).normal(size=(4, 4, 10))


def peaked_at(place, size):
    return -np.abs(np.arange(size) - place)[:, None] * np.ones(2)


@pytest.mark.parametrize("seeds", [2, 5])
def test_the_tuned_score_of_identical_settings_is_not_inflated(seeds):
    naive, tuned, covered = simulations.tuning(40, 0, seeds, 200)
    assert naive.mean() > 2  # the greatest of 40 normal draws is 2.16 on average
    assert abs(tuned.mean()) < 3 * tuned.sem()
    assert covered > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 200)


def test_two_seeds_score_each_others_choice():
    best = vfa.stats.best(made_up.scoring([[9, 1], [3, 5]], step_size=[1, 2])).iloc[0]
    assert (best.step_size, best.naive, best.score) == (1, 5, 2)


@pytest.mark.parametrize(("metric", "row"), [("episode_return", 3), ("rmsve", 0)])
def test_a_clear_winner_keeps_its_own_mean_and_interval(metric, row):
    results = made_up.scoring(NOISE[0] + 100 * np.arange(4)[:, None], metric, n=[1, 2, 3, 4])
    best, own = vfa.stats.best(results).iloc[0], vfa.stats.interval(vfa.stats.scores(results)[row])
    assert best.n == row + 1
    assert [best.score, best.lower, best.upper] == pytest.approx(own.to_dataarray().values[:3])


def test_one_seed_has_no_fair_score():
    best = vfa.stats.best(made_up.scoring([[1], [2]], step_size=[1, 2])).iloc[0]
    assert (best.naive, np.isnan(best.score)) == (2, True)


def test_a_setting_with_a_failed_run_is_never_picked_over_one_without():
    diverged = np.arange(10) < np.array([[1], [0]])
    results = made_up.scoring(NOISE[0, :2] + np.array([[100], [0]]), diverged=diverged, n=[1, 2])
    best = vfa.stats.best(results).iloc[0]
    assert (best.n, best.score) == (2, pytest.approx(NOISE[0, 1].mean()))
    assert np.isnan(vfa.stats.best(results.sel(n=[1])).score.item())


def test_missing_seeds_neither_score_nor_pick():
    whole = made_up.scoring(np.repeat([[-5], [-1], [-3]], 8, 1), step_size=[1, 2, 3])
    best = vfa.stats.best(made_up.only(whole, np.arange(8) < np.array([[5], [6], [8]]))).iloc[0]
    assert (best.step_size, best.seeds, best.score) == (2, 6, pytest.approx(-1))


@pytest.mark.parametrize(
    ("key", "values", "place", "is_edge"),
    [
        ("step_size", [0.1, 0.2, 0.4], 0, True),
        ("step_size", [0.1, 0.2, 0.4], 1, False),
        ("step_size", [0.1, 0.4, 0.2], 1, True),
        ("step_size", [0.1, 0.4, 0.2], 2, False),
        ("step_size", [0.1, 0.2, 0.4], 0.5, False),
        ("step_size", [0.1], 0, False),
        ("trace_decay", [0, 0.5, 0.9], 0, False),
        ("trace_decay", [0, 0.5, 0.9], 2, True),
        ("trace", ["a", "b", "c"], 0, False),
        ("double", [False, True], 1, False),
    ],
)
def test_the_edge_of_a_grid(key, values, place, is_edge):
    results = made_up.scoring(peaked_at(place, len(values)), **{key: values})
    assert vfa.stats.best(results).edge.item() == key * is_edge


def test_each_agent_has_its_own_edges():
    whole = made_up.scoring([peaked_at(1, 4)] * 2, agent=["a", "b"], step_size=[1, 2, 3, 4])
    results = made_up.only(whole, np.array([[1, 1, 1, 1], [0, 1, 1, 1]], bool)[..., None])
    assert vfa.stats.best(results).set_index("agent").edge.to_dict() == {"a": "", "b": "step_size"}


@pytest.mark.parametrize(("place", "edge"), [(3, "step_size"), (10, ""), (38, "step_size")])
def test_the_edge_of_a_search_is_near_an_end_on_its_scale(place, edge):
    results = made_up.scoring(peaked_at(place, 41), trial=range(41))
    results = made_up.searched(results, step_size=("log", np.geomspace(1e-4, 1, 41)))
    assert vfa.stats.best(results).edge.item() == edge


def test_agents_are_tuned_apart_and_compared_on_paired_seeds():
    scores = 100 * NOISE[0, 0] + np.array([[0, -50], [-50, 2]])[..., None]
    results = made_up.scoring(scores, agent=["a", "b"], step_size=[1, 2])
    assert vfa.stats.best(results)[["agent", "step_size"]].values.tolist() == [["b", 2], ["a", 1]]
    assert len(vfa.stats.best(results, by=[])) == 1
    ((a, b, *numbers),) = vfa.stats.compare(results).values
    assert (a, b, numbers) == ("b", "a", pytest.approx([2, 2, 2], abs=1e-3))


def test_across_tasks_no_scale_outweighs_the_others():
    scores = np.array([[1, 3, 2], [1, 3, 2], [9000, 2000, 1000]])[..., None]
    results = made_up.scoring(scores, env=["x", "y", "z"], step_size=[1, 2, 3])
    pooled = vfa.stats.across_tasks(results)
    assert pooled.values.ravel() == pytest.approx(100 * np.array([7, 13, 7]) / 18)
    assert vfa.stats.best(pooled).step_size.item() == 2


def test_across_tasks_failures_count_and_a_seed_needs_every_task():
    scores = np.broadcast_to(np.arange(3.0)[:, None], (3, 3, 4))
    diverged = np.zeros((3, 3, 4), bool)
    diverged[0] = diverged[1, 2, 0] = True
    results = made_up.scoring(scores, diverged=diverged, env=["x", "y", "z"], step_size=[1, 2, 3])
    ran = np.ones((3, 3, 4), bool)
    ran[0, 0, 0] = False
    table = vfa.stats.rank(vfa.stats.across_tasks(made_up.only(results, ran)))[0].table
    assert table[["step_size", "failed", "seeds"]].values.tolist() == [
        [2, 4, 4],
        [1, 3, 3],
        [3, 5, 4],
    ]
