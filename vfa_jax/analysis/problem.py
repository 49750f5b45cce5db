"""A prediction problem with linear features: its exact errors and fixed points, in float64."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
import scipy.sparse

from vfa_jax.agents.prediction import Prediction
from vfa_jax.analysis.chain import Chain, solve_discounted, sum_over_time
from vfa_jax.compiler.identity import afresh, holds_own
from vfa_jax.envs.model import Model
from vfa_jax.envs.task import Task
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import MAX_COUNT
from vfa_jax.values.features import Features
from vfa_jax.values.vectors import Sparse

MAX_ENTRIES = 2**25
"""Of the states × features that are ever active, where a dense matrix is needed."""

_RANK_TOLERANCE = 1e-7  # float32 features that depend on each other differ by less


@dataclasses.dataclass(frozen=True)
class Problem:
    """A task's model with features X, a discount γ, and behavior and target policies.

    >>> import vfa_jax as vfa
    >>> problem = Problem.of(vfa.TD(), vfa.make_task("boyan_chain"))
    >>> (problem.fixed_point(trace_decay=0.4).round(6) + 0).tolist()
    [-24.0, -16.0, -8.0, 0.0]
    """

    model: Model
    features: Features
    discount: float
    behavior: Chain
    target: Chain
    time_limit: int = MAX_COUNT

    @classmethod
    def of(cls, agent: Prediction, task: Task) -> "Problem":
        """The problem that an agent faces in a task. Call this outside `jit`."""
        model, bound = task.model(), agent.bind(task.spec)
        chains = (Chain.of(model, p) for p in (bound.behavior_policy, bound.target_policy))
        settings: Any = bound.features, float(bound.discount), *chains  # type: ignore[arg-type]
        return cls(model, *settings, time_limit=task.spec.time_limit)  # type: ignore[misc]

    @functools.cached_property
    def true_values(self) -> np.ndarray:
        """v of the target policy, (S,)."""
        return self.target.values(self.discount)

    @functools.cached_property
    def visits(self) -> np.ndarray:
        """The expected steps in each state in one episode of the behavior policy."""
        return self.behavior.visits(self.time_limit)

    @property
    def distribution(self) -> np.ndarray:
        """μ: the behavior policy's long-run share of steps in each state."""
        return self.visits / self.visits.sum()

    @property
    def counted(self) -> np.ndarray:
        """Which states are not terminal."""
        terminal = self.model.terminal
        return np.ones(len(self.model.start), bool) if terminal is None else ~terminal

    @functools.cached_property
    def matrix(self) -> scipy.sparse.csr_array:
        """X, with a row for each state."""
        shape = len(self.model.start), self.features.size
        is_own = holds_own(self.features)
        # Under x64, a user's function may draw other random numbers than it does in a run.
        with afresh(is_own), jax.enable_x64(jax.enable_x64.value or not is_own):
            x = jax.eval_shape(_each_state, self.features, self.model.observations)
            if not isinstance(x, Sparse):
                self._check_size(shape[1])
            x = jax.device_get(_each_state(self.features, self.model.observations))
        if not isinstance(x, Sparse):
            return scipy.sparse.csr_array(x.values.astype(float))
        rows = np.repeat(np.arange(shape[0]), x.indices.shape[1])
        return scipy.sparse.csr_array((np.ones(rows.size), (rows, x.indices.ravel())), shape)

    def value_error(self, weights: np.ndarray, *, weighted: bool = True) -> float:
        """√VE = ‖v̂ − v‖, weighted by μ, or else equally over the states that are not terminal."""
        errors = self.matrix @ weights - self.true_values
        return (
            self._norm(errors) if weighted else float(np.sqrt(np.mean(errors[self.counted] ** 2)))
        )

    def bellman_error(self, weights: np.ndarray) -> float:
        """√BE = ‖r + γPv̂ − v̂‖, weighted by μ."""
        return self._norm(self.target.rewards - self.differences @ weights)

    def projected_bellman_error(self, weights: np.ndarray) -> float:
        """√PBE: the same, of the part of that vector that the features can represent."""
        return float(
            np.linalg.norm(self.projection @ (self.target.rewards - self.differences @ weights))
        )

    def best_fit(self) -> np.ndarray:
        """Weights with the least value error."""
        whitened, to_weights = self.basis
        return to_weights @ (whitened.T @ (self.distribution * self.true_values))

    def fixed_point(
        self,
        trace_decay: float = 0.0,
        *,
        n: int | None = None,
        interest: Any = None,
        start: Any = 0.0,
    ) -> np.ndarray:
        """Where the expected update is zero: of TD(λ), LSTD(λ) and gradient-TD alike.

        With `n`, that of n-step TD; with an `interest`, of emphatic TD(λ). Where several weights
        qualify, the ones that updates from `start` can reach.
        """
        start = np.broadcast_to(np.asarray(start, float), self.features.size)
        whitened, to_weights = self.basis
        traces = self.expected_traces(whitened, trace_decay, n=n, interest=interest)
        matrix = traces.T @ (whitened - self.discount * (self.target.transitions @ whitened))
        errors = traces.T @ (self.target.rewards - self.differences @ start)
        return start + to_weights @ np.linalg.lstsq(matrix, errors, rcond=1e-13)[0]

    def expected_traces(
        self, x: np.ndarray, trace_decay: float = 0.0, *, n: int | None = None, interest: Any = None
    ) -> np.ndarray:
        """Z, whose row s is μ(s) times the mean trace in s, so that A = Zᵀ(I − γP)X and b = Zᵀr."""
        onward, limit = (self.discount * self.target.transitions).T.tocsr(), self.time_limit
        if n is not None:
            traces = np.zeros_like(x)
            for age in reversed(range(min(n, limit))):
                visits = self.visits if limit == MAX_COUNT else self.behavior.visits(limit - age)
                traces = onward @ traces + visits[:, None] * x
            return traces / self.visits.sum()

        def emphasis(visits: np.ndarray, follow_on: np.ndarray) -> np.ndarray:
            if interest is None:
                return visits[:, None]
            return (trace_decay * visits * interest + (1 - trace_decay) * follow_on)[:, None]

        own = 1.0 if interest is None else np.asarray(interest)
        if limit == MAX_COUNT:
            follow_on = solve_discounted(onward, self.distribution * own)
            return solve_discounted(
                trace_decay * onward, emphasis(self.distribution, follow_on) * x
            )

        def advance(now: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
            visits = self.behavior.transitions.T @ now[0]
            follow_on = onward @ now[1] + visits * own
            return (
                visits,
                follow_on,
                trace_decay * (onward @ now[2]) + emphasis(visits, follow_on) * x,
            )

        start = self.model.start
        first = start, start * own, emphasis(start, start * own) * x
        return sum_over_time(advance, first, limit)[2] / self.visits.sum()

    @functools.cached_property
    def differences(self) -> scipy.sparse.csr_array:
        """(I − γP)X."""
        return self.matrix - self.discount * (self.target.transitions @ self.matrix)

    @functools.cached_property
    def projection(self) -> Any:
        """A matrix Q for which ‖Qy‖ is the μ-weighted norm of y's projection on the features."""
        weighted = self.matrix * self.distribution[:, None]
        if np.diff(self.matrix.indptr).max() > 1:
            return self.basis[0].T * self.distribution
        # With one feature to a state, the features are orthogonal already.
        squares = (weighted * self.matrix).sum(0)
        used = np.flatnonzero(squares)
        return (weighted.tocsc()[:, used] / np.sqrt(squares[used])).T.tocsr()

    @functools.cached_property
    def basis(self) -> tuple[np.ndarray, np.ndarray]:
        """XT and T: XT is orthonormal under μ, and T spans the ways that updates can move."""
        step_scale, used = self.features.step_scale, np.unique(self.matrix.indices)
        self._check_size(len(used))
        root = np.ones(len(used)) if step_scale is None else np.sqrt(step_scale[used])
        x, visited = self.matrix[:, used].toarray() * root, self.distribution > 0
        # Rank is judged with every feature at the same size, and without μ, which may be tiny.
        sizes = np.maximum(np.abs(x[visited]).max(0), np.finfo(float).tiny)
        _, singular, directions = np.linalg.svd(x[visited] / sizes, full_matrices=False)
        span = np.linalg.qr((directions[singular > _RANK_TOLERANCE * singular[0]] * sizes).T)[0]
        triangle: Any = np.linalg.qr(np.sqrt(self.distribution)[:, None] * (x @ span), mode="r")
        whitening = np.linalg.solve(triangle.T, span.T).T
        to_weights = np.zeros((self.features.size, span.shape[1]))
        to_weights[used] = root[:, None] * whitening
        return x @ whitening, to_weights

    def _norm(self, by_state: np.ndarray) -> float:
        return float(np.sqrt(self.distribution @ by_state**2))

    def _check_size(self, features: int) -> None:
        if len(self.model.start) * features > MAX_ENTRIES:
            raise TooLarge(
                f"features: {len(self.model.start):,} states × {features:,} features are too many "
                f"for exact analysis; the limit is {MAX_ENTRIES:,}"
            )


class TooLarge(ConfigError):
    """A problem whose dense matrices would not fit."""


@jax.jit
def _each_state(features: Features, observations: np.ndarray) -> Any:
    return jax.vmap(features)(observations)
