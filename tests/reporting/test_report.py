"""`vfa report`, on every shape of results, and its page in a browser."""

import html
import json
import re
import shutil
import subprocess
import sys

import made_up
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from typer.testing import CliRunner

import vfa_jax as vfa
from vfa_jax.cli import app
from vfa_jax.reporting.report.contents import contents
from vfa_jax.reporting.report.scales import drawn

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

STEPS = {"step_size": [0.01, 0.1, 1]}


def report(*arguments):
    return CliRunner().invoke(app, ["report", *map(str, arguments)], catch_exceptions=False)


def page_of(results, folder, *arguments):
    done = report(made_up.stored(results, folder), *arguments)
    assert done.stderr == ""
    assert (done.exit_code, done.stdout.splitlines()[-1]) == (
        0,
        f"Report: {folder / 'report.html'}",
    )
    return (folder / "report.html").read_text("utf-8")


def finding(page):
    return html.unescape(page[page.index("<h1>") : page.index("<h2>")])


def figures(page):
    return re.findall(r'<img alt="([^"]*)"', page)


CURVES, SENSITIVITY, FAILED = "Learning curves", "Sensitivity to step_size", "Failed runs"
SHAPES = {
    "one run of one point": (made_up.results([[3]]), "3.000 (one seed, so no interval)", [CURVES]),
    "one setting": (made_up.learning(seeds=50), "; 50 seeds)", [CURVES, "Spread of runs"]),
    "one seed": (made_up.scoring([[1], [3], [2]], **STEPS), "too good", [CURVES, SENSITIVITY]),
    "a tie": (
        made_up.scoring(np.zeros((3, 2)), **STEPS),
        "All settings tie",
        [CURVES, SENSITIVITY],
    ),
    "all diverged": (
        made_up.scoring(np.ones((3, 2)), "rmsve", True, **STEPS),
        "All 6 runs failed",
        [CURVES, FAILED],
    ),
    "all unreliable": (
        made_up.scoring(np.ones((3, 3)), diverged=np.tri(3, dtype=bool), **STEPS),
        "Fewest failures: step_size = 0.01",
        [CURVES, FAILED],
    ),
    "partial": (
        made_up.only(made_up.scoring(np.tri(3)[::-1], **STEPS), np.tri(3, k=-1, dtype=bool)),
        "partial: 6 runs are missing",
        [CURVES, SENSITIVITY],
    ),
    "no run yet": (made_up.only(made_up.learning(**STEPS), False), "no run to score", []),
    "search": (
        made_up.search(),
        "Best: step_size = ",
        [
            CURVES,
            SENSITIVITY,
            "Sensitivity to trace_decay",
            "Score by step_size and trace_decay",
            FAILED,
        ],
    ),
    "tasks": (
        made_up.scoring(np.arange(12).reshape(2, 3, 2), states=[5, 9], **STEPS),
        "One setting across 2 tasks",
        ["Score by states", SENSITIVITY, *[CURVES, SENSITIVITY] * 2],
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_finding_comes_first_and_the_plots_suit_the_sweep(shape, tmp_path):
    results, words, titles = SHAPES[shape]
    page = page_of(results, tmp_path)
    assert words in finding(page)
    assert figures(page) == titles
    assert not re.search(r"\b(nan|inf)\b", re.sub(r'src="[^"]*"', "", page))


@pytest.mark.slow
def test_a_real_sweep_is_reported_without_jax_and_its_config_runs_again(tmp_path, unoptimized):
    agents = {"TD: λ": {"name": "td", "sweep": {"agent.trace_decay": [0, 0.5]}}}
    agents["1e3"] = {"name": "td", "step_size": 1e-3}
    config = {"env": "random_walk", "agents": agents, "episodes": 5, "seeds": 4}
    results = vfa.sweep(config, tmp_path)
    command = f"""
import sys, vfa_jax.cli
assert not {{"jax", "matplotlib", "scipy.stats"}} & set(sys.modules)
import vfa_jax.reporting.tables
assert not {{"jax", "matplotlib", "scipy.stats"}} & set(sys.modules)
vfa_jax.cli.app(["report", {str(tmp_path)!r}], standalone_mode=False)
assert not {{"jax", "gymnax", "matplotlib.pyplot"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", command], check=True)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert json.loads(results.attrs["versions"])["jax"] in page
    shown = re.search(r'<pre id="config"[^>]*>(.*)</pre>', page, re.S)[1]
    (tmp_path / "config.yaml").write_text(html.unescape(shown), "utf-8")
    assert vfa.sweep(tmp_path / "config.yaml").equals(results)


def test_another_score_and_files_for_a_paper(tmp_path):
    curves = np.array([[9, 1], [0, 2]])[None, :, None] * np.ones((2, 1, 2, 1))
    results = made_up.results(curves, env=["../../up", "..\\..\\up"], agent=["=a", "b"])
    options = "--last", 0.5, "--export", tmp_path / "paper", "--format", "svg"
    assert "Best: b." in finding(page_of(results, tmp_path / "runs", *options))
    written = {path for path in tmp_path.rglob("*.*") if path.parent.name != "runs"}
    assert {path.parent for path in written} == {tmp_path / "paper"}
    assert sorted(path.suffix for path in written) == [".csv"] * 9 + [".svg"] * 2 + [".tex"] * 9
    table = pd.read_csv(tmp_path / "paper" / "2-env-up-ranking.csv")
    assert table[["agent", "score"]].values.tolist() == [["b", 2], ["'=a", 1]]


def test_from_python(tmp_path):
    results = made_up.learning(**STEPS).sel(step_size=0.1, seed=0)
    assert "one seed" in vfa.report(results, tmp_path / "page.html").read_text("utf-8")
    with pytest.raises(vfa.ConfigError, match="out"):
        vfa.report(results)


@pytest.mark.parametrize(
    "arguments",
    [
        "nowhere",
        ". --metric rmsve",
        ". --last 2",
        ". --better up",
        ". --out results.nc",
        ". --export results.nc",
        ". --format gif",
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(made_up.stored(made_up.learning(), tmp_path))
    done = report(*arguments.split())
    assert (done.exit_code, done.stderr.count("\n")) == (2, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["results.nc"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on the PATH")
def test_in_a_browser(tmp_path):
    labels = [*made_up.HOSTILE[:3], "日本\x07" + "W" * 200]
    results = made_up.learning(agent=labels, **STEPS)
    results.attrs["config"] = json.dumps(
        json.loads(results.config) | {"env": {"name": "</pre></title><script>alert(2)</script>"}}
    )
    count, address = len(figures(page_of(results, tmp_path))), (tmp_path / "report.html").as_uri()
    events = []

    def only_the_page(route):
        if route.request.url == address:
            return route.continue_()
        events.append(route.request.url)
        return route.abort()

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_context(offline=True).new_page()
        page.route("**/*", only_the_page)
        page.on("console", lambda message: events.append(message.text))  # such as a refused load
        page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
        for width in 1280, 360:
            page.set_viewport_size({"width": width, "height": 800})
            page.goto(address)
            page.click("summary")
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            widths = page.evaluate(
                "Promise.all([...document.images].map(x => x.decode().then(() => x.width)))"
            )
            assert len(widths) == count >= 3
            assert 300 < min(widths) <= max(widths) <= width
            assert page.locator(".headline").bounding_box()["y"] < 300
            assert page.locator("script").count() == 0
            assert set(labels[:3]) <= set(page.locator("td").all_inner_texts())
        browser.close()
    assert events == []


def test_plots_of_the_same_thing_have_the_same_scale():
    grid = {"agent": ["a", "b"], "step_size": 2.0 ** np.arange(-8, -4), "trace_decay": [0, 0.5, 1]}
    means = np.reshape([1, 10], (2, 1, 1)) * np.arange(1, 13).reshape(4, 3)
    results = made_up.results(np.broadcast_to(means[..., None, None], (2, 4, 3, 2, 3)), **grid)
    pictures = contents(results).sections[0].pictures
    axes = dict(zip((x.title for x in pictures), drawn(pictures), strict=True))
    by_step, by_trace = axes["Sensitivity to step_size"], axes["Sensitivity to trace_decay"]
    assert by_step.get_ylim() == by_trace.get_ylim()
    maps = [ax for title, ax in axes.items() if title.startswith("Score by")]
    assert [ax.collections[1].get_clim() for ax in maps] == [(1, 120)] * 2
    assert [x.get_text() for x in maps[0].get_xticklabels()] == ["2⁻⁸", "2⁻⁷", "2⁻⁶", "2⁻⁵"]
    assert {"2⁻⁸", "2⁻⁵"} <= {x.get_text() for x in by_step.get_xticklabels()}
