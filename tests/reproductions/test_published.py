"""`vfa reproduce`, and the cheapest of its figures at tighter tolerances than it applies."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from PIL import Image
from typer.testing import CliRunner

import vfa_jax as vfa
from vfa_jax.cli import app
from vfa_jax.config.parsing import parse_config
from vfa_jax.config.reading import bundled_configs, read_config
from vfa_jax.reproductions import DEFAULT, LONG, REPRODUCTIONS, gallery, mountain_car, small_walk
from vfa_jax.reproductions import lab as lab_module
from vfa_jax.reproductions.checks import RULE, Check, Published, lower
from vfa_jax.reproductions.common import by_seed, learned_values, tuned
from vfa_jax.sweeps.planning.plan import make_plan

ROOT = Path(__file__).parents[2]
GALLERY = (ROOT / "docs" / gallery.PAGE).read_text("utf-8")


def reproduce(*arguments):
    return CliRunner().invoke(app, ["reproduce", *map(str, arguments)])


@pytest.mark.slow
def test_the_command_twice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("fig_12_6").write_text("a user's file that is no config")
    first = reproduce("fig_12_6", "FIG_11_6", "fig_12_6", "--out", "out")
    assert first.exit_code == 0
    assert re.search(r"least error, λ = 0.8 +0\.26\d\d +0\.266 ± 0\.03\d\d +agrees", first.stdout)
    assert "13 of 13 checks agree." in first.stdout
    page = Path("out", gallery.PAGE).read_text("utf-8")
    images = re.findall(r"!\[.*\]\((.*)\)", page)
    assert len(images) == 2
    for image in images:
        assert Image.open(Path("out", image)).width > 500
        assert Path("out", image).with_suffix(".pdf").read_bytes().startswith(b"%PDF")

    stored = {path: path.stat().st_mtime_ns for path in Path("out").rglob("*.nc")}
    assert stored
    assert reproduce("fig_12_6", "fig_11_6", "--out", "out").exit_code == 0
    assert stored == {path: path.stat().st_mtime_ns for path in Path("out").rglob("*.nc")}
    assert Path("out", gallery.PAGE).read_text("utf-8") == page


@pytest.mark.slow
def test_a_wrong_update_rule_exits_with_1(tmp_path, monkeypatch):
    sweep = lab_module.Lab.sweep

    def with_traces_that_decay_twice(lab, config):
        decays = read_config(config)["sweep"]["agent.trace_decay"]
        squares = f"sweep.agent.trace_decay={[x**2 for x in decays]}"
        return sweep(lab, config, squares).assign_coords(trace_decay=decays)

    monkeypatch.setattr(lab_module.Lab, "sweep", with_traces_that_decay_twice)
    result = reproduce("fig_12_6", "--out", tmp_path)
    assert result.exit_code == 1
    assert "the misses are in fig_12_6." in result.stdout
    verdicts = re.findall(r"least error, λ = ([\d.]+) \|.*\| (\w+) \|", page_of(tmp_path))
    assert {("0", "agrees"), ("1", "agrees"), ("0.975", "MISSES")} < set(verdicts)


def page_of(folder):
    return (folder / gallery.PAGE).read_text("utf-8")


def test_results_of_other_code_are_not_reused(tmp_path, monkeypatch):
    monkeypatch.setattr(vfa, "sweep", lambda config, out, overrides: out, raising=False)
    lab = lab_module.Lab(tmp_path)
    before = lab.sweep("w_to_2w")
    assert before == lab.sweep("w_to_2w") != lab.sweep("w_to_2w", "steps=2")
    monkeypatch.setattr(lab_module, "_source_digest", lambda: b"edited")
    assert lab.sweep("w_to_2w") != before


def test_diverged_runs_are_a_miss_and_no_crash(tmp_path):
    def blown_up(lab):
        """A title"""
        yield Check("first", "1", "1", True)
        learned_values(xr.Dataset({"diverged": ("seed", [False, True])}), [0])

    outcome = gallery.run(blown_up, tmp_path)
    assert outcome.checks[1] == Check("diverged runs", "1 of 2", "none", False)
    assert "1 of 2 checks agree" in gallery.write_page([outcome], tmp_path).read_text("utf-8")


def test_bad_input_is_one_message_before_any_work(tmp_path):
    unknown = reproduce("fig_12_6", "fig_12_66", "--out", tmp_path / "out")
    assert unknown.exit_code == 2
    assert "the nearest is 'fig_12_6'" in unknown.stderr
    assert not (tmp_path / "out").exists()
    (tmp_path / "file").write_text("mine")
    a_file = reproduce("fig_11_6", "--out", tmp_path / "file")
    assert a_file.exit_code == 2
    assert unknown.stderr.count("\n") == a_file.stderr.count("\n") == 1


def test_the_long_ones_run_only_by_name():
    assert gallery.chosen([]) == list(DEFAULT)
    assert gallery.chosen([each.__name__ for each in LONG]) == list(LONG)
    assert gallery.chosen(["ALL"]) == [*DEFAULT, *LONG]
    listed = CliRunner().invoke(app, ["list"]).stdout.partition("Reproductions")[2]
    assert all(f"  {name}  " in listed for name in REPRODUCTIONS)


def test_the_tolerance():
    runs = by_seed([9.0, 11.0] * 50)  # s = 1.005; Student's quantile for 99 degrees is 3.392
    book = Published(runs=25, decimals=2, reading=0.1)
    tolerance = 3.392 * 1.005 * math.sqrt(1 / 100 + 1 / 25) + 0.1 + 0.005
    assert book.compare("x", runs, 10.86) == Check("x", "10.000", f"10.86 ± {tolerance:.3f}", True)
    assert not book.compare("x", runs, 10.87).agrees
    assert not book.compare("x", runs, 9.13).agrees
    assert not book.compare("exact", xr.DataArray(10.0), 10.11).agrees


@pytest.mark.parametrize("outlier", [1e3, 1e30, np.inf, np.nan])
def test_a_run_that_blows_up_cannot_pass_by_its_spread(outlier):
    runs = by_seed([1.0] * 99 + [outlier])
    assert not Published(runs=100, decimals=1).compare("x", runs, 1.0).agrees
    scores = xr.Dataset({"wild": runs, "calm": by_seed([2.0] * 100)}).to_dataarray("agent")
    assert not lower("x", scores, "wild", "calm").agrees
    assert tuned(scores, "agent").agent == "calm"


def test_lower_is_paired_by_seed():
    luck, wobble = np.arange(20.0), np.tile([-0.1, 0.1], 10)
    runs = {"a": luck, "b": luck + 0.1 + wobble, "c": luck + 0.08 + wobble}
    scores = xr.Dataset({name: by_seed(x) for name, x in runs.items()}).to_dataarray("agent")
    verdicts = [lower("x", scores, *pair).agrees for pair in ("ab", "ba", "ac")]
    assert verdicts == [True, False, False]  # the margin is 3.883 × 0.1026 / √20 = 0.089


@pytest.mark.parametrize("name", REPRODUCTIONS)
def test_the_gallery_is_current_and_its_configs_are_valid(name):
    section = GALLERY.partition(f"\n## {name}\n")[2].partition("\n## ")[0]
    title, caveats = gallery.described(REPRODUCTIONS[name])
    assert all(text in section for text in (title, caveats, "| agrees |"))
    assert "MISSES" not in section
    assert (ROOT / "docs" / gallery.FIGURES / f"{name}.png").stat().st_size < 110_000
    for config in re.findall(r"`(\w+)`", section.partition(" uses ")[2].partition("\n")[0]):
        assert make_plan(parse_config(read_config(config))).runs


def test_the_gallerys_verdicts_follow_from_its_numbers():
    rows = re.findall(r"\| ([-\d.e]+) \| ([-\d.e]+) ± ([\d.e-]+) \| agrees \|", GALLERY)
    ours, published, tolerance = np.array(rows, float).T
    assert len(rows) > 50
    assert (abs(ours - published) <= tolerance).all()
    count = GALLERY.count("| agrees |")
    assert f"{count} of {count} checks agree" in GALLERY


def test_the_gallery_has_the_rule_and_every_config():
    assert RULE in GALLERY
    paths = list((ROOT / "configs").rglob("*.yaml"))
    assert len(paths) == len(bundled_configs())  # no name hides another
    assert all(f"`{path.stem}`" in GALLERY for path in paths if path.parent.name != "configs")


@pytest.mark.slow
@pytest.mark.parametrize("name", small_walk.LEAST)
def test_the_19_state_walk_with_ten_times_the_runs(name):
    finer = ["seeds=1000", "sweep.agent.step_size={log: [0.01, 1], num: 48}"]
    errors = vfa.sweep(name, overrides=finer).rmse.mean(["seed", "episode"], skipna=False)
    np.testing.assert_allclose(errors.min("step_size"), small_walk.LEAST[name], atol=0.012)


@pytest.mark.slow
def test_two_rows_of_figure_12_10():
    step_sizes = [scaled / mountain_car.TILINGS for scaled in mountain_car.STEPS_AT]
    results = vfa.sweep("fig_12_10", overrides=[f"sweep.agent.step_size={step_sizes}"])
    steps = results.episode_length.mean(["seed", "episode"], skipna=False)
    np.testing.assert_allclose(steps.T, list(mountain_car.STEPS_AT.values()), rtol=0.05)
