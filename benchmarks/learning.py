"""Whether the deep agents learn, on seeds that no default or config was tuned on.

    python benchmarks/learning.py [--figure docs/learning.png]

Exits with 1 if a median misses its mark or a run diverges.
"""

import argparse
import sys
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

import vfa_jax as vfa

SEEDS = list(range(2000, 2016))
POINTS = 20
ACROBOT_STEPS = {"dqn": 100_000, "qrc": 100_000, "stream_q": 200_000, "pqn": 500_000}
COLORS = {"dqn": "#0072B2", "qrc": "#E69F00", "stream_q": "#009E73", "pqn": "#CC79A7"}


class Check(NamedTuple):
    """Curves as (seed, step), and the least that the median of their last points must be."""

    panel: str
    agent: str
    results: xr.Dataset
    metric: str
    last_points: int
    mark: float

    @property
    def scores(self) -> np.ndarray:
        return self.results[self.metric].values[:, -self.last_points :].mean(1)


def run(config: object, *overrides: str, seeds: list[int] = SEEDS) -> xr.Dataset:
    return vfa.sweep(config, overrides=[f"seeds={seeds}", f"points={POINTS}", *overrides])


def checks() -> list[Check]:
    found, tenth = [], POINTS // 10
    for agent, steps in ACROBOT_STEPS.items():
        results = run({"env": "Acrobot-v1", "agent": agent, "steps": steps})
        found.append(Check("Acrobot, defaults", agent, results, "episode_return", tenth, -150))
    for agent in "dqn", "pqn":
        results = run(f"{agent}_cartpole")
        found.append(Check("CartPole, bundled configs", agent, results, "greedy_return", 1, 475))
    random = run("dqn_breakout", "steps=2e4", "agent.epsilon=1", "agent.learning_starts=1e6")
    results = run("dqn_breakout", "steps=1e5", seeds=SEEDS[:8])
    mark = 5 * random.episode_return.mean().item()
    return [
        *found,
        Check("Breakout, bundled config", "dqn", results, "episode_return", tenth, mark),
    ]


def draw(found: list[Check], path: str) -> None:
    figure = Figure(figsize=(11, 3.3), layout="constrained")
    panels = list(dict.fromkeys(check.panel for check in found))
    axes = dict(zip(panels, figure.subplots(1, len(panels)), strict=True))
    for check in found:
        ax, curves, color = axes[check.panel], check.results[check.metric], COLORS[check.agent]
        low, middle, high = np.quantile(curves, [0.25, 0.5, 0.75], axis=0)
        ax.plot(curves.step, middle, color=color, label=check.agent)
        ax.fill_between(curves.step, low, high, color=color, alpha=0.2, linewidth=0)
        ax.axhline(check.mark, color="0.4", linestyle=":", linewidth=1)
        kind = "Greedy" if check.metric == "greedy_return" else "Training"
        ax.set(title=check.panel, xlabel="Steps", ylabel=f"{kind} return")
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=130)


def main(figure: str | None) -> int:
    found, missed = checks(), False
    print(
        "| Task | Agent | Steps | Seeds | Median | Worst | Mark | Diverged |\n" + "|---" * 8 + "|"
    )
    for check in found:
        median, diverged = np.median(check.scores), int(check.results.diverged.sum())
        missed |= not median >= check.mark or diverged > 0
        print(
            f"| {check.panel} | `{check.agent}` | {check.results.step[-1].item():,} "
            f"| {len(check.scores)} | {median:.1f} | {check.scores.min():.1f} "
            f"| {check.mark:.4g} | {diverged} |"
        )
    if figure:
        draw(found, figure)
    return int(missed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", help="where to save the curves")
    sys.exit(main(parser.parse_args().figure))
