"""The exact errors of a prediction agent's values, measured inside the compiled loop."""

import contextlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from flax import struct

from vfa_jax.agents.prediction import Prediction
from vfa_jax.analysis.problem import Problem, TooLarge
from vfa_jax.compiler.native import is_kernel, is_native, once
from vfa_jax.compiler.rows import read_row
from vfa_jax.compiler.sums import sum_in_order
from vfa_jax.envs.task import Task
from vfa_jax.schema.fields import is_concrete


class Residuals(struct.PyTreeNode):
    """c − Mw, with M given by its entries at `columns`: for each row, or one list for all rows."""

    offsets: np.ndarray
    coefficients: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, offsets: np.ndarray, matrix: Any) -> "Residuals":
        sparse = scipy.sparse.csr_array(matrix)
        used, counts = np.unique(sparse.indices), np.diff(sparse.indptr)
        if not len(used):
            return cls(
                np.append(offsets, 0), np.zeros((len(offsets) + 1, 1)), np.zeros((1, 1), int)
            )
        if 4 * counts.max() > len(used):
            return cls(offsets, sparse[:, used].toarray(), used[None])
        present = np.arange(counts.max()) < counts[:, None]
        coefficients, columns = np.zeros(present.shape), np.zeros(present.shape, int)
        coefficients[present], columns[present] = sparse.data, sparse.indices
        return cls(offsets, coefficients, columns)

    def __call__(self, weights: jax.Array) -> jax.Array:
        picked = once(lambda: weights.at[self.columns].get(mode="clip"))
        if weights.ndim == 1:
            return self.offsets - once(lambda: (picked * self.coefficients).sum(1))

        def subtract(j: jax.Array, rest: jax.Array) -> jax.Array:  # by columns, along the lanes
            return rest - jnp.asarray(self.coefficients)[:, j, None] * picked[:, j]

        offsets = jnp.broadcast_to(self.offsets[:, None], (len(self.offsets), weights.shape[1]))
        return jax.lax.fori_loop(0, self.columns.shape[1], subtract, offsets)


class ValueErrors(struct.PyTreeNode):
    """`rmsve`, `rmse` and, for linear features, `rmspbe`."""

    observations: np.ndarray
    true_values: np.ndarray
    distribution: np.ndarray
    projected: Residuals | None
    conditions: Any = None
    """What these errors hold for."""

    @classmethod
    def of(cls, agent: Prediction, task: Task) -> "ValueErrors":
        """Solves the task's model in float64, so call this outside `jit`."""
        problem, projected = Problem.of(agent, task), None
        by_state = problem.model.observations, problem.true_values, problem.distribution
        with contextlib.suppress(TooLarge):
            if agent.network is None:
                q = problem.projection
                projected = Residuals.of(q @ problem.target.rewards, q @ problem.differences)
        observations, values, shares = (x[problem.counted] for x in by_state)
        return cls(observations, values, shares, projected, conditions(agent.bind(task.spec), task))

    def __call__(self, agent: Prediction, state: Any) -> dict[str, jax.Array]:
        v, weights = agent.value_function, once(lambda: agent.weights(state))

        def value(observation: Any) -> jax.Array:
            return v.value(weights, v.input(observation))

        if is_native() and not is_kernel() and agent.network is None:
            values = jax.lax.map(value, self.observations)  # as fast as in a step
        else:
            values = jax.vmap(value)(self.observations)
        errors = values - _beside(self.true_values, values)
        return {
            "rmsve": root_sum_of_squares(errors * _beside(jnp.sqrt(self.distribution), errors)),
            "rmse": root_sum_of_squares(errors) / len(errors) ** 0.5,
        } | ({"rmspbe": root_sum_of_squares(self.projected(weights))} if self.projected else {})


def conditions(agent: Any, task: Task) -> dict[str, Any]:
    """All that exact errors depend on, by name. None is for what cannot be told while tracing."""
    model = task.model() if task.has_model and is_concrete(task) else None
    return {
        "discount": agent.discount,
        "behavior_policy": getattr(agent, "behavior_policy", None),
        "target_policy": getattr(agent, "target_policy", None),
        "set of features": agent.features,
        "time limit": task.spec.time_limit,
        "task": model and (model.rewards, model.start, [p @ _probe(p) for p in model.transitions]),
        "task's parameters": jax.tree.leaves(task.params),
    }


def _probe(matrix: Any) -> np.ndarray:
    """A vector whose product tells matrices apart."""
    return np.random.RandomState(0).uniform(size=matrix.shape[1])


def root_sum_of_squares(x: jax.Array) -> jax.Array:
    """The norm along the first axis, finite for as long as `x` is."""

    def squares(x: jax.Array) -> jax.Array:
        if is_native() and x.ndim > 1:
            return sum_in_order(lambda i: read_row(x, i) ** 2, len(x))
        return (x**2).sum(0)

    scale = once(lambda: jnp.where(jnp.isinf(squares(jax.lax.stop_gradient(x))), 2.0**-80, 1))
    norm = jnp.sqrt(squares(x * scale[None])) / scale
    return jnp.where(jnp.isnan(norm), jnp.inf, norm)  # finite weights can give ∞ − ∞


def _beside(per_state: Any, like: jax.Array) -> jax.Array:
    return jnp.expand_dims(per_state, range(1, like.ndim))
