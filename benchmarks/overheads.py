"""What some choices cost, as the ratio of two warm sweeps in one process.

python benchmarks/overheads.py
"""

import time
from typing import Any
from unittest import mock

from speed import WALK

import vfa_jax as vfa
from vfa_jax.analysis.value_errors import Residuals

STEP_SIZES = {"agent.step_size": {"log": [0.001, 0.01], "num": 16}}
TILES = {"env": "MountainCar-v0", "features": "tile_coding", "steps": 50_000, "seeds": 16}
TASKS = {
    "19-state walk (P1)": WALK | {"sweep": WALK["sweep"] | STEP_SIZES},
    "19-state walk, λ = 0": WALK | {"sweep": STEP_SIZES, "seeds": 256},
    "Boyan's chain": {"env": "boyan_chain", "steps": 50_000, "seeds": 128, "sweep": STEP_SIZES},
    "Mountain Car, tiles, λ = 0": TILES | {"seeds": 128},
    "Mountain Car, tiles, λ = 0.9": TILES | {"seeds": 128, "agent.trace_decay": 0.9},
}


def seconds(config: dict[str, Any]) -> float:
    """The best of five calls, after one that compiles."""
    times = []
    for _ in range(6):
        began = time.perf_counter()
        results = vfa.sweep(config, progress=False)
        times.append(time.perf_counter() - began)
    if results.diverged.any():
        raise SystemExit("some runs stopped early, so the time would be too short")
    return min(times[1:])


def main() -> None:
    agents = "gtd2", "tdc", "tdrc"
    print(f"| Time relative to `td` | {' | '.join(agents)} |\n" + "|---" * 4 + "|")
    for name, config in TASKS.items():
        td = seconds(config | {"agent": "td"})
        ratios = [f"{seconds(config | {'agent': agent}) / td:.1f}×" for agent in agents]
        print(f"| {name} | {' | '.join(ratios)} |", flush=True)

    print("\n| Added time | |\n|---|---|")
    groups = {"env": {"name": "random_walk", "jump": 100}, "features": "aggregation"}
    for name, config in {"P1": WALK, "the 1000-state walk, 10 groups": WALK | groups}.items():
        with mock.patch.object(Residuals, "of", return_value=None):
            without = seconds(config)
        print(f"| `rmspbe` on {name} | {seconds(config) / without - 1:.0%} |", flush=True)
    sarsa = TILES | {"agent": {"name": "sarsa", "trace_decay": 0.9}, "seeds": 128}
    more = seconds(sarsa | {"points": 1000}) / seconds(sarsa) - 1
    print(f"| 1,000 points for 100, Sarsa(0.9) on Mountain Car | {more:.0%} |")


if __name__ == "__main__":
    main()
