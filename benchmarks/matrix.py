"""Every agent with every kind of approximator, small and large, through each interface.

    python benchmarks/matrix.py [--agents sarsa td ...] [--kinds sparse ...] [--sizes small]

Prints a row for each, beside its family's plain loop. Exits with 1 if a ratio is below its floor.
"""

import argparse
import contextlib
import dataclasses
import functools
import io
import itertools
import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
from speed import ACCELERATOR_RUNS, last_line, megabytes, rounded

import vfa_jax as vfa
from vfa_jax.agents.deep.base import DeepControl

SECONDS = 0.2
LONG_EPISODE, FEWEST_STEPS = 2000, 128

TASKS = {
    "small": {"name": "CartPole-v1", "params": {}},
    "large": {
        "name": "Acrobot-v1",
        "params": {"max_steps_in_episode": LONG_EPISODE, "available_torque": [-0.01, 0, 0.01]},
    },
    "brief": {"name": "Acrobot-v1", "params": {"max_steps_in_episode": 20}},
}
EXTENTS = {"small": [2.4, 3, 0.21, 3.5], "large": [1, 1, 1, 1, 12.6, 28.3]}
APPROXIMATORS = {
    ("sparse", "small"): {"name": "tile_coding", "tilings": 4, "tiles": 1},
    ("sparse", "large"): {"name": "tile_coding", "tilings": 16, "tiles": 3},
    ("dense", "small"): {"name": "fourier", "order": 1},
    ("dense", "large"): {"name": "fourier", "order": 3},
    ("network", "small"): {"name": "mlp", "hidden": [16]},
    ("network", "large"): {"name": "mlp", "hidden": [128, 128]},
}
FOR_LEAST_SQUARES = {"sparse": {"tilings": 4, "tiles": 1}, "dense": {"order": 1}}
FAMILIES = {
    "gradient": ("gtd2", "tdc", "tdrc", "greedy_gq"),
    "least_squares": ("lsmc", "lstd", "lspi", "fitted_q"),
    "replay": ("replay_sgd", "dqn"),
    "corrected_replay": ("qrc",),
    "rollouts": ("pqn",),
}
PLAIN_NETWORKS = {"qrc": {"activation": nn.tanh}, "pqn": {"normalized": True}}


class Row(NamedTuple):
    """An agent with one approximator on one task."""

    agent: str
    kind: str
    size: str

    @property
    def family(self) -> str:
        return next((name for name, own in FAMILIES.items() if self.agent in own), "traces")

    @property
    def is_control(self) -> bool:
        return not issubclass(vfa.AGENTS[self.agent], vfa.Prediction)

    @property
    def approximator(self) -> dict[str, Any]:
        size = "large" if self.size == "brief" else self.size
        high, own = EXTENTS[size], APPROXIMATORS[self.kind, size]
        if self.kind == "network":
            return own
        smaller = FOR_LEAST_SQUARES[self.kind] if self.family == "least_squares" else {}
        return own | smaller | {"low": [-x for x in high], "high": high}

    @property
    def sections(self) -> dict[str, Any]:
        from baselines import plain_families as plain

        same = {"step_size": plain.ALPHA, "trace_decay": plain.LAMBDA, "iterations": 1}
        same |= {"batch_size": plain.BATCH, "buffer_size": plain.CAPACITY, "learning_starts": 0}
        fields = [f for f in dataclasses.fields(vfa.AGENTS[self.agent]) if f.name in same]
        keys = {f.name: same[f.name] for f in fields if "derived" not in f.metadata}
        return {
            "env": TASKS[self.size],
            "network" if self.kind == "network" else "features": self.approximator,
            "agent": {"name": self.agent} | keys,
        }

    @property
    def recording(self) -> dict[str, Any]:
        """Least squares solves and is tried out at each point, and its plain loop solves once."""
        if self.family != "least_squares":
            return {"points": 10}
        return {"points": 1, "evaluation": {"episodes": 1, "steps": 1}}

    def config(self, steps: int, runs: int) -> dict[str, Any]:
        return self.sections | self.recording | {"steps": steps, "seeds": runs}

    @property
    def fewest_steps(self) -> int:
        """Enough that all the work of an episode, a rollout or a solve is in the time."""
        waits = vfa.AGENTS[self.agent].stores_episodes or self.family == "least_squares"
        return 1024 if self.family == "rollouts" else LONG_EPISODE if waits else FEWEST_STEPS

    @property
    def is_possible(self) -> bool:
        """Brief episodes are tried on a large table, where an episode's end is work."""
        cls = vfa.AGENTS[self.agent]
        if self.size == "brief":
            return self.kind == "sparse" and cls.finish is not vfa.Agent.finish
        return not (cls.linear_only if self.kind == "network" else issubclass(cls, DeepControl))

    @property
    def is_tiled_control(self) -> bool:
        return self.kind == "sparse" and self.is_control and self.family != "least_squares"


def seconds(call: Callable[[], Any]) -> float:
    began = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - began


def steps_for(row: Row, rate: float, runs: int, seconds: float = SECONDS) -> int:
    """A budget for about so long, in whole episodes or rollouts where their ends are work."""
    grain = 1 if row.fewest_steps == FEWEST_STEPS else row.fewest_steps
    return max(row.fewest_steps, grain * round(rate * seconds / runs / grain))


def sweep_seconds(row: Row, steps: int, runs: int) -> float:
    began = time.perf_counter()
    if vfa.sweep(row.config(steps, runs), progress=False).diverged.any():
        raise SystemExit(f"{row}: some runs stopped early, so the rate would be too high")
    return time.perf_counter() - began


class Timed(NamedTuple):
    """A job that says how long it took, its steps in all, and the seconds that compiling took."""

    seconds: Callable[[], float]
    steps: int
    compiling: float = 0.0

    def rate(self) -> float:
        return self.steps / self.seconds()


def sweep_rate(row: Row, runs: int) -> float:
    """Steps a second, on a budget that grows until it takes long enough."""
    steps, best = row.fewest_steps, 0.0
    while True:
        job = through_sweep(row, runs, steps)
        best = max(best, job.rate(), job.rate())  # the first may compile
        if steps >= (wanted := steps_for(row, best, runs)) * 0.7:
            return best
        steps = wanted


def through_sweep(row: Row, runs: int, steps: int) -> Timed:
    return Timed(lambda: sweep_seconds(row, steps, runs), runs * steps)


def through_command(row: Row, runs: int, steps: int) -> Timed:
    """`vfa run` in this process, from reading its config to having stored its results."""
    from vfa_jax.cli import app

    def once() -> float:
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
            with open(path := f"{folder}/config.yaml", "w") as file:
                json.dump(row.config(steps, runs), file)
            began = time.perf_counter()
            if app(["run", path, "--out", f"{folder}/runs"], standalone_mode=False):
                raise SystemExit(f"{row}: the command failed")
            took = time.perf_counter() - began
        time.sleep(0.2)  # after the summary, NumPy's threads spin for a while
        return took

    return Timed(once, runs * steps)


def jitted(run: Callable[[jax.Array], Any], runs: int, steps: int) -> Timed:
    keys, began = jax.random.split(jax.random.key(0), runs), time.perf_counter()
    function, given = (run, keys[0]) if runs == 1 else (jax.vmap(run), keys)
    compiled = jax.jit(function).lower(given).compile()
    compiling = time.perf_counter() - began
    return Timed(lambda: seconds(lambda: compiled(given)), runs * steps, compiling)


def rates_in_turns(plain: Timed, *ours: Timed) -> list[float]:
    """The best of each. Since a machine's speed drifts, they take turns, for longer if close."""
    jobs, best = (plain, *ours), [0.0] * (1 + len(ours))
    for turn in range(12):
        close = [i for i, rate in enumerate(best) if turn < 2 or rate < 2.5 * best[0]]
        for i in close if len(close) > 1 else ():
            best[i] = max(best[i], jobs[i].rate())
    return best


def through_train(row: Row, runs: int, steps: int) -> Timed:
    from vfa_jax.sweeps.planning.cases import build_setting

    agent, task = build_setting(row.sections)
    evaluation = vfa.Evaluation(**row.recording.get("evaluation", {}))
    options = {"steps": steps, "points": row.recording["points"], "evaluation": evaluation}
    return jitted(lambda key: vfa.train(agent, task, key, **options)[:2], runs, steps)


def through_plain(row: Row, runs: int) -> Timed:
    from baselines.plain_families import Plain

    # The floor for tile-coded control is twice Sarsa(λ), which no family's loop is faster than.
    family, network = "traces" if row.is_tiled_control else row.family, PLAIN_NETWORKS
    least = {"rollouts": 1024, "least_squares": 512}.get(family, 128)
    steps = least * (4 if row.size == "small" else 1) * (8 if runs == 1 else 1)
    plain = Plain(TASKS[row.size], row.approximator, row.is_control, **network.get(row.agent, {}))
    return jitted(functools.partial(getattr(plain, family), steps=steps), runs, steps)


def measure(row: Row) -> list[str]:
    """A row's figures. Ratios below their floor are in bold."""
    counts = 1, 32 * (1 if jax.default_backend() == "cpu" else ACCELERATOR_RUNS)
    peak = lambda: f"{megabytes(resource.getrusage(resource.RUSAGE_SELF)):.0f}"  # noqa: E731
    vfa.make_task(TASKS[row.size]["name"])  # so that imports do not count as compiling
    cold, warm = (sweep_seconds(row, row.fewest_steps, 1) for _ in range(2))
    rates, jobs, peaks = {runs: sweep_rate(row, runs) for runs in counts}, [], []
    lengths = {through_sweep: SECONDS, through_command: 2 * SECONDS, through_train: SECONDS / 2}
    for through, length in lengths.items():
        jobs.append([through(row, n, steps_for(row, rates[n], n, length)) for n in counts])
        jobs[-1][-1].seconds()
        peaks.append(peak())
    figures, floor = [], 2 if row.is_tiled_control else 1
    for runs, *ours in zip(counts, *jobs, strict=True):
        plain, *found = rates_in_turns(through_plain(row, runs), *ours)
        ratios = [rate / plain for rate in found]
        figures += [rounded(found[0])]
        figures += [
            f"{x:.{2 if x < 1.2 else 1}f}×" if x >= floor else f"**{x:.2f}×**" for x in ratios
        ]
    return [*figures, f"{cold - warm:.1f}, {jobs[-1][-1].compiling:.1f}", ", ".join(peaks)]


def main(options: argparse.Namespace) -> int:
    ratios = ["sweep", "command", "train"]
    titles = ["Agent", "Kind", "Size", "1 run", *ratios, "Many", *ratios, "Compile, s", "Peak, MB"]
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    missed = False
    rows = itertools.starmap(Row, itertools.product(options.agents, options.kinds, options.sizes))
    for row in filter(lambda row: row.is_possible, rows):
        figures = last_line(sys.executable, __file__, "--measure", *row)
        print(f"| `{row.agent}` | {row.kind} | {row.size} | {figures} |", flush=True)
        missed |= "**" in figures
    return int(missed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", nargs="+", default=list(vfa.AGENTS))
    parser.add_argument("--kinds", nargs="+", default=["sparse", "dense", "network"])
    parser.add_argument("--sizes", nargs="+", default=list(TASKS))
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        print(" | ".join(measure(Row(*given.measure))))
    else:
        sys.exit(main(given))
