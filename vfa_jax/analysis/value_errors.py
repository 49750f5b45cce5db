"""The exact error of a prediction agent's values, measured inside the compiled loop."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vfa_jax.agents.prediction import Prediction
from vfa_jax.analysis.chain import Chain
from vfa_jax.envs.task import Task


class ValueErrors(struct.PyTreeNode):
    """`rmsve`, weighted by the behavior policy's state distribution, and `rmse`, unweighted."""

    observations: np.ndarray
    true_values: np.ndarray
    distribution: np.ndarray

    @classmethod
    def of(cls, agent: Prediction, task: Task) -> "ValueErrors":
        """Solves the task's model in float64, so call this outside `jit`."""
        bound: Any = agent.bind(task.spec)
        model = task.model()
        values = Chain.of(model, bound.target_policy).values(float(bound.discount))
        shares = Chain.of(model, bound.behavior_policy).distribution(task.spec.time_limit)
        return cls(model.observations, values, shares)

    def __call__(self, agent: Prediction, state: Any) -> dict[str, jax.Array]:
        v, weights = agent.value_function, agent.weights(state)
        values = jax.vmap(lambda s: v.value(weights, v.input(s)))(self.observations)
        errors = values - _beside(self.true_values, values)
        return {
            "rmsve": root_sum_of_squares(errors * _beside(jnp.sqrt(self.distribution), errors)),
            "rmse": root_sum_of_squares(errors) / len(errors) ** 0.5,
        }


def root_sum_of_squares(x: jax.Array) -> jax.Array:
    """The norm along the first axis, finite for as long as `x` is."""
    scale = jax.lax.stop_gradient(jnp.abs(x).max(0, keepdims=True)).clip(1, 2.0**100)
    return scale[0] * jnp.sqrt(((x / scale) ** 2).sum(0))


def _beside(per_state: Any, like: jax.Array) -> jax.Array:
    return jnp.expand_dims(per_state, range(1, like.ndim))
