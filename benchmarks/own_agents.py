"""The time of agents that are written from the manual alone, as a multiple of a built-in one's.

    python benchmarks/own_agents.py [NAME ...]

The two take turns in one process, and each counts at its best of five warm sweeps, planning
included. Exits with 1 if a multiple is above its limit.
"""

import sys
import time
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

import vfa_jax as vfa


def one_step(transition: vfa.Transition, next_value: jax.Array) -> jax.Array:
    return vfa.one_step_target(transition.outcome.reward, transition.discount, next_value)


class TD(vfa.Prediction):
    """w ← w + αρδ∇v̂."""

    def learn(self, state: Any, transition: Any, tick: Any) -> Any:
        x, step_size = transition.choice.x, self.alpha(tick) * transition.choice.ratio
        target = one_step(transition, transition.next_value)
        return vfa.semi_gradient_step(self.v, state.weights, x, target, step_size), None


class SarsaLambda(vfa.Control):
    """z ← γλz + ∇q̂, then w ← w + αδz."""

    trace_decay: float = 0.9

    def init_memory(self, weights: Any, choice: Any, task: Any) -> Any:
        return jnp.zeros_like(weights)

    def start_memory(self, memory: Any, observation: Any, choice: Any) -> Any:
        return jnp.zeros_like(memory)

    def learn(self, state: Any, transition: Any, tick: Any) -> Any:
        x, weights = transition.choice.x, state.weights
        error = one_step(transition, transition.next_value) - self.v.value(weights, x)
        trace = vfa.accumulating_trace(state.memory, self.discount * self.trace_decay, x)
        return weights + self.alpha(tick) * error * trace, trace


class Sorting(vfa.Control):
    """Q-learning that finds the largest action value by sorting."""

    def learn(self, state: Any, transition: Any, tick: Any) -> Any:
        q = self.v.action_values(state.weights, self.v.encode(transition.outcome.observation))
        x, target = transition.choice.x, one_step(transition, jnp.sort(q)[-1])
        return vfa.semi_gradient_step(self.v, state.weights, x, target, self.alpha(tick)), None


class IDBD(vfa.Prediction):
    """Semi-gradient TD(0) with a step size exp(β) for each weight (Sutton, 1992)."""

    meta_step_size: float = 1e-4

    def init_memory(self, weights: Any, choice: Any, task: Any) -> Any:
        return jnp.full_like(weights, jnp.log(self.step_size)), jnp.zeros_like(weights)

    def learn(self, state: Any, transition: Any, tick: Any) -> Any:
        x, arrays = transition.choice.x, (state.weights, *state.memory)
        error = one_step(transition, transition.next_value) - self.v.value(state.weights, x)

        def change(x: Any, w: Any, beta: Any, h: Any) -> Any:
            beta = beta + self.meta_step_size * error * x * h
            alpha = jnp.exp(beta)
            h = h * jnp.maximum(0, 1 - alpha * x * x) + alpha * error * x
            return w + alpha * error * x, beta, h

        weights, *memory = x.update(change, *arrays)
        return weights, tuple(memory)


class LogCosh(vfa.DQN):
    """DQN with the loss log cosh δ."""

    def losses(self, errors: Any, action_values: Any) -> Any:
        return jnp.logaddexp(errors, -errors)


class Pair(NamedTuple):
    own: dict[str, Any]
    built_in: dict[str, Any]
    config: dict[str, Any]
    limit: float


def step_sizes(count: int) -> dict[str, Any]:
    return {"sweep": {"agent.step_size": {"linear": [0.005, 0.02], "num": count}}}


CAR = {"env": "MountainCar-v0", "features": "tile_coding", "steps": 100_000, "seeds": 16}
LARGE = {"features": {"name": "tile_coding", "tilings": 16, "tiles": 16}}  # 13,872 weights
TRACED = {"trace_decay": 0.9}
PAIRS = {
    "td": Pair(
        {"name": TD},
        {"name": "td"},
        {"env": "random_walk", "steps": 500_000, "seeds": 64, "precision": "float32"}
        | step_sizes(128),
        1.25,
    ),
    "sarsa": Pair(
        {"name": SarsaLambda} | TRACED,
        {"name": "sarsa"} | TRACED,
        CAR | LARGE | step_sizes(4),
        1.5,
    ),
    "sort": Pair({"name": Sorting}, {"name": "q_learning"}, CAR | step_sizes(16), 1.5),
    "idbd": Pair({"name": IDBD}, {"name": "td"}, CAR | {"seeds": 64} | step_sizes(8), 2),
    "dqn": Pair(
        {"name": LogCosh}, {"name": "dqn"}, {"env": "CartPole-v1", "steps": 20_000, "seeds": 8}, 1.1
    ),
}


def seconds(config: dict[str, Any]) -> float:
    began = time.perf_counter()
    if vfa.sweep(config, progress=False).diverged.any():
        raise SystemExit("some runs stopped early, so the time would be too short")
    return time.perf_counter() - began


def main(names: list[str]) -> int:
    print("| Agent | Own | Built-in | Multiple | Limit |\n|---|---|---|---|---|")
    misses = 0
    for name in names:
        pair = PAIRS[name]
        turns = [[seconds(pair.config | {"agent": x}) for x in pair[:2]] for _ in range(6)]
        own, built_in = map(min, zip(*turns[1:], strict=True))
        misses += own / built_in > pair.limit
        print(f"| {name} | {own:.2f} s | {built_in:.2f} s | {own / built_in:.2f} | {pair.limit} |")
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(PAIRS)))
