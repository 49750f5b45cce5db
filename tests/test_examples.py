"""The scripts in examples/ run in an empty folder, and do what they say."""

import runpy
from pathlib import Path

import jax.numpy as jnp
import pytest
import xarray as xr

import vfa_jax as vfa

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


def test_every_example_is_run_here():
    assert all(f"test_{script.stem}" in globals() for script in EXAMPLES.glob("*.py"))


@pytest.mark.slow
def test_own_loop(run):
    found = run("own_loop")
    tuned, objective = found["log_step_size"], found["objective"]
    on_a_grid = [objective(x)[0] for x in jnp.log(jnp.geomspace(1e-3, 0.2, 9))]
    assert objective(tuned)[0] < min(on_a_grid) + 0.01


@pytest.mark.slow
def test_own_agent(run, unoptimized):
    """Sarsa's path keeps away from the cliff, so it earns more while it explores."""
    results = run("own_agent")["results"].sel(step_size=0.5, omega=10)
    late = vfa.stats.scores(results, last=0.5)
    for greedy in "Q-learning", "Mellowmax":
        assert vfa.stats.difference(late.sel(agent="Sarsa"), late.sel(agent=greedy)).lower > 0
    assert "Mellowmax" in Path("runs/cliff/report.html").read_text("utf-8")


@pytest.mark.slow
def test_tune_three_tasks(run):
    found = run("tune_three_tasks")
    assert 0 < found["done"].mean() < 1
    in_one_go = vfa.sweep(found["config"](found["step_sizes"]) | {"seeds": 2})
    resumed = found["results"].sel(step_size=found["step_sizes"], seed=[0, 1])
    xr.testing.assert_equal(resumed, in_one_go)
    car = found["best"].set_index("env").loc["MountainCar-v0"]
    assert car.step_size > max(found["step_sizes"])  # widening was worth it
    assert Path("paper/sensitivity.pdf").read_bytes().startswith(b"%PDF")
    assert all(task in Path("paper/best.tex").read_text("utf-8") for task in found["TASKS"])
    xr.testing.assert_equal(run("tune_three_tasks")["results"], found["results"])
