"""What the plots draw, read back from their axes."""

import xml.etree.ElementTree

import made_up
import matplotlib as mpl
import numpy as np
import pytest
import xarray as xr
from numpy import nan

import vfa_jax as vfa

SCORES = np.array([[1.0, 5, 2], [4, 3, 9]])[..., None] + np.array([-0.5, 0, 0.5])
GRID = {"trace_decay": [0, 0.9], "step_size": [0.01, 0.1, 1]}
ONE_DIVERGED = SCORES == 9.5


@pytest.fixture
def ax():
    return vfa.plot.subplots()[1]


def named(ax):
    return {line.get_label(): line for line in ax.lines if not line.get_label().startswith("_")}


def crosses(ax):
    return [x for line in ax.lines if line.get_marker() == "x" for x in line.get_xydata().tolist()]


def test_a_curve_is_the_mean_with_its_interval(ax):
    results = made_up.learning()
    assert vfa.plot.learning_curves(results, ax=ax) is ax
    expected = vfa.stats.interval(vfa.stats.curves(results))
    np.testing.assert_allclose(ax.lines[0].get_xydata().T, [results.step, expected.estimate])
    outline = ax.collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose(np.unique(outline), np.unique([expected.lower, expected.upper]))


def test_one_seed_has_no_band(ax):
    vfa.plot.learning_curves(made_up.learning(seeds=1), ax=ax)
    assert (len(ax.lines), len(ax.collections)) == (1, 0)


def test_a_mean_curve_ends_where_a_run_diverges_and_a_median_goes_on(ax):
    results = made_up.results(np.ones((3, 3)), "rmsve", [True, False, False])
    vfa.plot.learning_curves(results, label="mean", ax=ax)
    vfa.plot.learning_curves(results, statistic="median", label="median", ax=ax)
    mean, median = named(ax).values()
    np.testing.assert_equal([mean.get_ydata(), median.get_ydata()], [[1, nan, nan], [1, 1, 1]])
    assert crosses(ax) == [[100, 1]]
    assert mean.get_color() != median.get_color()


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"by": "trace_decay"}, {"0": 5, "0.9": 4}), ({"top": 2}, {"0, 0.1": 5, "0.9, 0.01": 4})],
)
def test_curves_are_of_the_best_settings(ax, options, expected):
    vfa.plot.learning_curves(
        made_up.scoring(SCORES, diverged=ONE_DIVERGED, **GRID), ax=ax, **options
    )
    assert {label: line.get_ydata()[0] for label, line in named(ax).items()} == expected


def test_own_curves(ax):
    curves = xr.DataArray([[1.0, 2], [3, 4]], {"seed": [0, 1], "episode": [1, 2]})
    assert vfa.plot.learning_curves(curves, ax=ax).lines[0].get_ydata().tolist() == [2, 3]
    with pytest.raises(vfa.ConfigError, match="NaN"):
        vfa.plot.learning_curves(curves.where(curves < 4), ax=ax)


def test_sensitivity(ax):
    results = made_up.scoring(SCORES, diverged=ONE_DIVERGED, **GRID)
    vfa.plot.sensitivity(results, ax=ax)
    np.testing.assert_equal([x.get_ydata() for x in named(ax).values()], [[1, 5, 2], [4, 3, nan]])
    assert (ax.get_xscale(), [x for x, _ in crosses(ax)]) == ("log", [1])
    best = vfa.plot.sensitivity(results, "step_size", by=[], ax=vfa.plot.subplots()[1])
    assert best.lines[0].get_ydata().tolist() == [4, 5, 2]


def test_a_near_divergence_does_not_flatten_the_other_errors(ax):
    errors = [[0.5], [0.2], [0.3], [0.4], [1e30]]
    vfa.plot.sensitivity(made_up.scoring(errors, "rmsve", n=[1, 2, 3, 4, 5]), ax=ax)
    assert 0.5 < ax.get_ylim()[1] < 1


def test_a_search_is_a_scatter_of_each_agents_own_values(ax):
    results = made_up.scoring(SCORES, agent=["a", "b"], trial=range(3))
    results = made_up.searched(results, step_size=("log", [[0.3, 0.1, 0.2], [nan] * 3]))
    a, b = named(vfa.plot.sensitivity(results, "step_size", ax=ax)).values()
    assert (a.get_linestyle(), a.get_xydata().tolist()) == ("None", [[0.1, 5], [0.2, 2], [0.3, 1]])
    assert (ax.get_xscale(), list(b.get_ydata())) == ("log", [9, 9])


def test_a_heat_map(ax):
    vfa.plot.heat_map(made_up.scoring(SCORES, diverged=ONE_DIVERGED, **GRID), ax=ax)
    assert ax.collections[-1].get_array().tolist() == [[1, 5, 2], [4, 3, None]]
    assert (crosses(ax), ax.lines[-1].get_xydata().tolist()) == ([[2, 1]], [[1, 0]])


def test_a_heat_map_does_not_pick_the_easiest_task(ax):
    with pytest.raises(vfa.ConfigError, match="states"):
        vfa.plot.heat_map(made_up.learning(states=[5, 7], **GRID), *GRID, ax=ax)


def test_the_share_of_failures_is_of_the_runs_that_exist(ax):
    results = made_up.only(made_up.scoring(SCORES, diverged=ONE_DIVERGED, **GRID), SCORES != 1.5)
    vfa.plot.divergence(results, "step_size", ax=ax)
    assert [bar.get_height() for bar in ax.patches] == [0, 0, 20]
    both = vfa.plot.divergence(results, ax=vfa.plot.subplots()[1])
    np.testing.assert_allclose(both.collections[-1].get_array(), [[0, 0, 0], [0, 0, 100 / 3]])


def test_state_values(ax):
    vfa.plot.state_values([[0, 1, nan], [2, 3, 4]], [1, 1, 1], distribution=[0.2, 0.6, 0.2], ax=ax)
    np.testing.assert_equal(named(ax)["Learned"].get_ydata(), [1, 2, nan])
    assert named(ax)["True"].get_xydata().tolist() == [[1, 1], [2, 1], [3, 1]]
    with pytest.raises(vfa.ConfigError, match="true"):
        vfa.plot.state_values([1, 2], [1, 2, 3], ax=ax)


def test_cost_to_go_of_a_restored_run(ax):
    agent = vfa.Sarsa(features=vfa.Identity()).bind(vfa.make_task("MountainCar-v0").spec)
    learned = vfa.Learned(agent, np.array([[1, 0], [0, 10], [0, 0]], np.float32))
    expected = [[0, -0.7], [-0.6, -0.7]]  # −max(position, 10 velocity, 0) at the corners
    for given in learned, learned.values, expected:
        mesh = vfa.plot.cost_to_go(given, points=2, ax=ax).collections[-1]
        np.testing.assert_allclose(mesh.get_array(), expected, atol=1e-6)
    space = vfa.plot.subplots(subplot_kw={"projection": "3d"})[1]
    assert vfa.plot.cost_to_go(expected, ax=space).get_zlabel() == "Cost to go"


def test_weight_paths(ax):
    expected = xr.DataArray([[0, 1], [2, 3]], {"step": [10, 20]}, ("feature", "step"))
    vfa.plot.weight_paths([[[1, 2], [3, 4]], [[3, 4], [5, 6]]], expected, steps=[5, 20], ax=ax)
    found = [(x.get_linestyle(), x.get_xydata().tolist()) for x in ax.lines]
    assert found[1::2] == [("-", [[5, 3], [20, 5]]), ("--", [[10, 2], [20, 3]])]
    assert ax.lines[1].get_color() == ax.lines[3].get_color()


def test_labels_stay_text(ax, tmp_path):
    labels = ["_hidden", r"$\frac{$", r"a\$b $x_1$", "<b>&\x07"]
    vfa.plot.learning_curves(made_up.learning(agent=labels), ax=ax)
    with mpl.rc_context({"svg.fonttype": "none"}):
        image = xml.etree.ElementTree.parse(vfa.plot.save(ax, tmp_path / "plot.svg"))
    texts = {text.strip("\N{ZERO WIDTH SPACE} ") for text in image.getroot().itertext()}
    assert {*labels[:3], "<b>&"} <= texts


def test_formats(ax, tmp_path):
    before = dict(mpl.rcParams)
    vfa.plot.state_values([1, 2], ax=ax)
    assert vfa.plot.save(ax, tmp_path / "new" / "a.PNG").read_bytes().startswith(b"\x89PNG")
    pdf = vfa.plot.save(ax.figure, tmp_path / "a.pdf").read_bytes()
    assert (pdf[:4], b"/Type3" in pdf) == (b"%PDF", False)
    assert dict(mpl.rcParams) == before
    with pytest.raises(vfa.ConfigError, match="svg"):
        vfa.plot.save(ax, tmp_path / "a.gif")


def test_a_title_is_clear_of_the_legend(ax):
    ax.plot([0, 1], label="one\nof\nthree lines")
    vfa.plot.legend(ax, "λ")
    vfa.plot.title(ax, "$x_")
    ax.figure.draw_without_rendering()
    assert ax.title.get_window_extent().y0 >= ax.get_legend().get_window_extent().y1
