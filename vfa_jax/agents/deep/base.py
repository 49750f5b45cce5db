"""What the agents that are built around a network share: defaults, diagnostics, batches."""

import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from vfa_jax.agents.control import Control
from vfa_jax.agents.protocol import ParallelAgent, TaskSpec, Tick
from vfa_jax.compiler.cpu.products import NARROW
from vfa_jax.compiler.products import with_fast_products
from vfa_jax.compiler.sums import Sum
from vfa_jax.schema.fields import Count, Positive, PyTree, derived, static
from vfa_jax.updates.deep_q import clipped
from vfa_jax.updates.policies import epsilon_greedy
from vfa_jax.values.networks import MLP, MinAtarConv
from vfa_jax.values.networks.built_in import is_image
from vfa_jax.values.optimizers import Optimizer

_MOST_ENTRIES = 2**16  # of a layer over all rows; beyond them, the library's products are faster


class Tally(NamedTuple):
    """The updates since the last point of the curves."""

    updates: jax.Array
    loss: Sum
    value: Sum

    @classmethod
    def zero(cls) -> "Tally":
        return cls(jnp.int32(0), Sum.zero(), Sum.zero())

    def plus(self, loss: jax.Array, values: jax.Array) -> "Tally":
        return Tally(self.updates + 1, self.loss.plus(loss), self.value.plus(values.mean()))


class DeepControl(Control):
    """Its state has a `tally`. Without a `network`, it gets one that suits the observations."""

    features: None = derived()

    def probes(self, state: Any) -> dict[str, jax.Array]:
        updates, loss, value = state.tally
        count = jnp.where(updates > 0, updates, jnp.nan)
        return {"loss": loss.total / count, "mean_q": value.total / count}

    def after_point(self, state: Any) -> Any:
        return state._replace(tally=Tally.zero())

    def bind(self, task: TaskSpec) -> Self:
        network = self.network or (MinAtarConv() if is_image(task.space) else MLP())
        return super(DeepControl, self.replace(network=network)).bind(task)


class BatchedControl(DeepControl, ParallelAgent):
    """Acts in several environments at once, and learns from batches in `digest`."""

    optimizer: Optimizer = Optimizer("adam")
    environments: Count = static(1)
    max_gradient_norm: Positive | None = 10.0

    @property
    def matrix_width(self) -> float:
        assert self.network is not None, "bind the agent to a task first"
        rows = max(self.period or 1, getattr(self, "batch_size", 1))
        width = self.network.width
        return width if rows * max(width, NARROW) <= _MOST_ENTRIES else math.inf

    def act(self, state: Any, observations: PyTree, tick: Tick) -> jax.Array:
        uniforms = jax.random.uniform(tick.key, (self.environments,))
        choose = jax.vmap(epsilon_greedy, (0, None, 0))
        return choose(self.values(state, observations), self.exploration(tick), uniforms)

    def values(self, state: Any, observations: PyTree) -> jax.Array:
        """q̂ as (environments, actions)."""
        return jax.vmap(self.v.action_values, (None, 0))(state.weights, observations)

    def descend(self, weights: PyTree, gradient: PyTree, step_size: Any) -> PyTree:
        """The weights after the optimizer's step down a clipped gradient."""
        gradient = clipped(gradient, self.max_gradient_norm)
        return with_fast_products(lambda: self.v.descend(weights, step_size, gradient))


def gradient_of(loss: Any, /, *arguments: Any, **options: Any) -> tuple[tuple[Any, Any], PyTree]:
    """What a loss returns, and its gradient in its first argument."""
    return with_fast_products(lambda: jax.value_and_grad(loss, has_aux=True)(*arguments, **options))
