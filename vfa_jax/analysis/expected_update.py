"""An agent's expected update: where it leads, whether it is stable, and the path that it takes."""

import dataclasses
import functools
from typing import Any

import numpy as np

from vfa_jax.agents import AGENTS
from vfa_jax.agents.batch.least_squares import Solver
from vfa_jax.agents.batch.replay_sgd import ReplaySGD
from vfa_jax.agents.incremental.emphatic import EmphaticTD
from vfa_jax.agents.incremental.episodic import MonteCarloMethod
from vfa_jax.agents.incremental.gradient_td import GradientTD
from vfa_jax.analysis.problem import MAX_ENTRIES, Problem, TooLarge
from vfa_jax.schema.fields import MAX_COUNT
from vfa_jax.updates.schedules import Schedule

_MOST_PIECES = 20_000  # a schedule is followed in this many constant pieces at most
_ZERO = 1e-12  # an eigenvalue below this share of the largest


@dataclasses.dataclass(frozen=True)
class ExpectedUpdate:
    """One step of an agent, averaged over the behavior policy's states: θ ← θ + α(g − Kθ).

    θ is w, followed by h for gradient-TD. K is the key matrix. For an agent that learns at an
    episode's end or from replay, this holds to first order in α.
    """

    problem: Problem
    agent: Any
    """A bound prediction agent."""

    @property
    def has_fixed_point(self) -> bool:
        """Whether the agent's updates are among those whose fixed point is known."""
        replaces = getattr(self.agent, "trace", "") == "replacing" and self.agent.trace_decay > 0
        return type(self.agent) in AGENTS.values() and not replaces

    @property
    def obstacle(self) -> str | None:
        """Why there is no such update to look at, if there is none."""
        if not self.has_fixed_point:
            return "not analyzed (replacing traces, or a user's own agent)"
        if isinstance(self.agent, Solver):
            return "solved directly"
        return None if self.agent.optimizer.is_sgd else "not analyzed (an optimizer other than SGD)"

    @functools.cached_property
    def fixed_point(self) -> np.ndarray:
        """The weights at which the expected update is zero. It may or may not lead there."""
        return self.problem.fixed_point(**self._traces, start=self.agent.initial_weights)

    @functools.cached_property
    def eigenvalues(self) -> np.ndarray:
        """Of K, by rising real part, without those of directions in which nothing ever moves."""
        last = self._step_sizes(MAX_COUNT, MAX_COUNT)
        alpha, beta = last if last[0] else self._step_sizes(0, 0)
        _, matrix = self._system(1.0, beta / alpha if alpha else 1.0)
        span = np.linalg.qr(self.problem.basis[1])[0]
        span = np.kron(np.eye(len(matrix) // len(span)), span)
        values = np.linalg.eigvals(span.T @ matrix @ span).astype(complex)
        return np.sort_complex(values[np.abs(values) > _ZERO * np.abs(values).max(initial=0)])

    @property
    def largest_step_size(self) -> float:
        """The expected update converges for α below this; 0 if for none. β/α stays as it ends."""
        values = self.eigenvalues
        return float(max(np.min(2 * values.real / np.abs(values) ** 2, initial=np.inf), 0))

    @property
    def verdict(self) -> str:
        """Whether the expected update converges at the agent's last step size."""
        if self.obstacle:
            return self.obstacle
        if self.largest_step_size == 0:
            return "unstable at every step size"
        final = self._step_sizes(MAX_COUNT, MAX_COUNT)[0]
        return "stable" if final < self.largest_step_size else "unstable at this step size"

    def path(self, steps: np.ndarray) -> np.ndarray:
        """The weights after each of these rising numbers of expected updates, as (points, d)."""
        start = np.broadcast_to(self.agent.initial_weights, self.problem.features.size)
        size, episode_length = len(self._system(1, 1)[0]), self.problem.visits.sum()
        theta = np.concatenate([start, np.zeros(size - len(start)), [1]])
        ends = np.asarray(steps)
        if any(isinstance(x, Schedule) for x in vars(self.agent).values()):
            ends = np.union1d(ends, np.geomspace(1, max(ends[-1], 1), _MOST_PIECES).astype(int))

        @functools.lru_cache(maxsize=4)
        def updates(count: int, alpha: float, beta: float) -> np.ndarray:
            offset, matrix = self._system(alpha, beta)
            change = np.block([[-matrix, offset[:, None]], [np.zeros(size + 1)]])
            return np.linalg.matrix_power(np.eye(size + 1) + change, count)

        path = {}
        with np.errstate(over="ignore", invalid="ignore"):
            for began, end in zip([0, *ends], ends, strict=False):
                middle = (began + end - 1) / 2
                theta = (
                    updates(end - began, *self._step_sizes(middle, middle // episode_length))
                    @ theta
                )
                path[end] = theta[: len(start)]
        return np.array([path[end] for end in steps])

    @property
    def _traces(self) -> dict[str, Any]:
        agent = self.agent
        whole_returns = isinstance(agent, MonteCarloMethod | ReplaySGD)
        return {
            "trace_decay": 1.0 if whole_returns else float(getattr(agent, "trace_decay", 0)),
            "n": getattr(agent, "n", None),
            "interest": agent.interest if isinstance(agent, EmphaticTD) else None,
        }

    def _step_sizes(self, step: float, episode: float) -> tuple[float, float]:
        alpha, beta = self.agent.step_size, getattr(self.agent, "secondary_step_size", None)
        first, second = (
            float(x(step, episode) if isinstance(x, Schedule) else x)  # type: ignore[arg-type]
            for x in (alpha, alpha if beta is None else beta)
        )
        return first, second

    def _system(self, alpha: float, beta: float) -> tuple[Any, Any]:
        """αg and αK."""
        offset, matrix = self._unscaled
        size, scale = self.problem.features.size, self.problem.features.step_scale
        own = np.ones(size) if scale is None else scale
        steps = np.concatenate([alpha * own, beta * own])[: len(offset)]
        steps = steps * getattr(self.agent, "replays", 1)
        return steps * offset, steps[:, None] * matrix

    @functools.cached_property
    def _unscaled(self) -> tuple[np.ndarray, np.ndarray]:
        problem, size = self.problem, self.problem.features.size
        if size * max(size, len(problem.visits)) > MAX_ENTRIES:
            raise TooLarge(f"features: {size:,} are too many to analyze their expected update")
        x = problem.matrix.toarray()
        traces = problem.expected_traces(x, **self._traces)
        a, b = traces.T @ problem.differences, traces.T @ problem.target.rewards
        if not isinstance(self.agent, GradientTD):
            return b, a
        c = x.T @ (problem.distribution[:, None] * x)
        correction = (1 - self.agent.trace_decay) * (x - problem.differences).T @ traces
        secondary = [a, c + self.agent.regularization * np.eye(size)]
        if self.agent.method == "gtd2":
            return np.concatenate([0 * b, b]), np.block([[0 * a, correction - c], secondary])
        return np.concatenate([b, b]), np.block([[a, correction], secondary])
