import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import vfa_jax as vfa
from vfa_jax.cli import app
from vfa_jax.config.parsing import parse_config
from vfa_jax.config.reading import bundled_configs, read_config
from vfa_jax.sweeps.planning.plan import make_plan
from vfa_jax.sweeps.running import progress
from vfa_jax.values.features import FEATURES


def vfa_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_run_with_overrides_twice(tmp_path):
    line = "run", "demo", "--out", tmp_path, "seeds=2", "steps=2e3", "agent.trace_decay=0.9"
    first, second = vfa_command(*line), vfa_command(*line)
    assert (first.exit_code, second.exit_code) == (0, 0)
    assert "Best settings by mean episode_return" in first.stdout
    assert re.search(r"Runs by path: (native routine|GPU kernel) 12\n", first.stdout)
    assert "Already complete" in second.stdout
    assert vfa.load(tmp_path).diverged.sizes == {"step_size": 6, "seed": 2}


def test_bad_input_is_one_line_and_exit_2(tmp_path):
    result = vfa_command("run", "demo", "--out", tmp_path / "out", "agent.epsilonn=1")
    assert result.exit_code == 2
    assert re.fullmatch(r"error: agent.epsilonn: .* 'epsilon' .*\n", result.stderr)
    assert not list(tmp_path.iterdir())


def test_labels_stay_text_in_the_table(tmp_path):
    (tmp_path / "c.yaml").write_text("env: random_walk\nagents: {'[/red]:cat:': td}\nsteps: 9\n")
    assert "[/red]:cat:" in vfa_command("run", tmp_path / "c.yaml", "--out", tmp_path).stdout


def test_list_shows_every_name_with_its_keys():
    shown = vfa_command("list").stdout
    for name in *vfa.AGENTS, *FEATURES, *bundled_configs(), "random_walk", "jump=1", "CartPole-v1":
        assert name in shown
    assert "Pendulum-v1" not in shown


@pytest.mark.parametrize("name", bundled_configs())
def test_bundled_configs_are_valid(name):
    plan = make_plan(parse_config(read_config(name)))
    assert len(plan.loops) == len(plan.cases)
    assert plan.runs >= (1000 if name == "demo" else 1)


def test_progress_off_a_terminal_is_plain_lines(capsys, monkeypatch):
    clock = iter([0, 1, 5, 6, 16])
    monkeypatch.setattr(progress, "monotonic", lambda: next(clock))
    with progress.Progress(runs=100, shown=True) as shown:
        for runs in 0, 20, 5, 50:
            shown.advance(runs, max(runs * 2e8, 1))  # past 2³¹ steps in all
    assert capsys.readouterr().err.splitlines() == [
        " 20% of 100 runs, 1,000.0 M steps/s, 0:00:16 left",
        " 75% of 100 runs, 1,000.0 M steps/s, 0:00:05 left",
    ]


def test_importing_changes_nothing():
    check = """
import os, sys
before = dict(os.environ)
import vfa_jax as vfa, vfa_jax.cli
assert "jax" not in sys.modules and before == dict(os.environ)
import jax
before, config = dict(os.environ), dict(jax.config.values)
vfa.Sarsa, vfa.TileCoding, vfa.td_lambda_step, vfa.AGENTS
assert "gymnax" not in sys.modules and not jax._src.xla_bridge.backends_are_initialized()
assert before == dict(os.environ) and config.items() <= jax.config.values.items()
print("clean")
"""
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "clean\n"


def test_analyze():
    shown = vfa_command("analyze", "baird").stdout
    assert "unstable at every step size" in shown
    assert "-2.338" in shown
    assert vfa_command("analyze", "boyan_chain").stdout.count("stable") == 6
    refused = vfa_command("analyze", "demo")
    assert (refused.exit_code, "no finite model" in refused.stderr) == (2, True)
