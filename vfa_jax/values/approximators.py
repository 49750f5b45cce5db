"""Value functions: what the update rules need of one, and the linear and neural kinds."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from flax import struct

from vfa_jax.compiler.native import after, once
from vfa_jax.compiler.rows import read_row
from vfa_jax.schema.fields import Number, PyTree, static
from vfa_jax.values.features import Features
from vfa_jax.values.networks import Network
from vfa_jax.values.optimizers import Optimizer
from vfa_jax.values.precision import as_bound
from vfa_jax.values.vectors import Dense, FeatureVector, Full, Vector

Term = tuple[Number, Vector]


class Approximator(Protocol):
    """v̂(x, w), where x stands for a state or for a state and an action."""

    def value(self, weights: PyTree, x: Any) -> jax.Array:
        """v̂(x, w), a scalar."""

    def gradient(self, weights: PyTree, x: Any) -> Vector:
        """∇v̂(x, w). A network wraps its pytree of gradients in `Full`."""

    def step(self, weights: PyTree, step_size: Number, *terms: Term) -> PyTree:
        """w + α Σ scale·vector, over the (scale, vector) terms."""


class Linear(struct.PyTreeNode):
    """v̂(s) = w·x(s) or, given the number of `actions`, q̂(s, a) = w[a]·x(s) or w·x(s, a)."""

    features: Features
    actions: int | None = static(None)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the weights."""
        if self.actions is None or self.features.takes_action:
            return (self.features.size,)
        return self.actions, self.features.size

    def init(self, key: jax.Array, initial: Any, lanes: tuple[int, ...] = ()) -> jax.Array:
        """The first weights, from a number or an array, for so many learners side by side."""
        weights = jnp.broadcast_to(jnp.asarray(initial, float), self.shape)
        return jax.lax.broadcast_in_dim(weights, self.shape + lanes, range(len(self.shape)))

    def parameters(self, weights: jax.Array) -> jax.Array:
        """The part of the weights that values depend on, and that a trace is shaped like."""
        return weights

    def input(self, observation: PyTree, action: jax.Array | None = None) -> FeatureVector:
        """x(s), or x(s, a)."""
        return self.for_action(self.encode(observation), action)

    def encode(self, observation: PyTree) -> FeatureVector:
        """The work on an observation that serves all actions."""

        def encoded(features: Any, observation: PyTree) -> FeatureVector:
            if not features.takes_action:
                return features(observation)
            actions = jnp.arange(self.actions or 0, dtype=jnp.int32)
            return jax.vmap(lambda action: features(observation, action))(actions)

        return once(lambda: as_bound(encoded, self.features, observation))

    def for_action(self, encoded: FeatureVector, action: jax.Array | None) -> FeatureVector:
        """x(s, a) from `encode(s)`. A state-value function ignores the action."""
        if self.features.takes_action:
            return jax.tree.map(lambda each: each[action], encoded)
        return encoded if self.actions is None else encoded._replace(action=action)

    def action_values(self, weights: jax.Array, encoded: FeatureVector) -> jax.Array:
        """q̂(s, a) for every action, from `encode(s)`."""
        if self.features.takes_action:
            return jax.vmap(lambda x: x.dot(weights))(encoded)
        return encoded.dot_each_action(weights)

    def value(self, weights: jax.Array, x: FeatureVector) -> jax.Array:
        return x.dot(weights)

    def gradient(self, weights: jax.Array, x: FeatureVector) -> FeatureVector:
        return x

    def step(self, weights: jax.Array, step_size: Number, *terms: Term) -> jax.Array:
        for scale, vector in terms:
            weights = self.scaled(vector).add_to(weights, step_size * scale)
        return weights

    def scaled(self, vector: Any) -> Any:
        """A direction in weight space, with each feature's own factor on the step size."""
        factors = self.features.step_scale
        if factors is None:
            return vector
        if isinstance(vector, Dense):
            return vector._replace(values=vector.values * factors)
        others = [axis for axis in range(vector.tree.ndim) if axis != len(self.shape) - 1]
        return Full(vector.tree * jnp.expand_dims(factors, others))


class Neural(struct.PyTreeNode):
    """v̂(s) or, given the number of `actions`, q̂(s, a), as the outputs of a network.

    With `dueling`, q̂ is the first output plus the others, less their mean (Wang et al., 2016).
    """

    network: Network
    actions: int | None = static(None)
    dueling: bool = static(False)

    def init(self, key: jax.Array, initial: Any = None, lanes: tuple[int, ...] = ()) -> PyTree:
        """The module's own first parameters, or `initial`: others like them, or one number."""
        parameters = as_bound(self.network.init, key)
        if initial is None:
            return parameters
        return jax.tree.map(jnp.full_like, parameters, jax.tree.broadcast(initial, parameters))

    def parameters(self, weights: PyTree) -> PyTree:
        return weights

    def input(self, observation: PyTree, action: jax.Array | None = None) -> Any:
        return self.for_action(observation, action)

    def encode(self, observation: PyTree) -> PyTree:
        return observation

    def for_action(self, encoded: PyTree, action: jax.Array | None) -> Any:
        return encoded, None if self.actions is None else action

    def action_values(self, weights: PyTree, encoded: PyTree) -> jax.Array:
        return once(lambda: self._head(self.network(weights, encoded)))

    def with_last_hidden(self, weights: PyTree, observation: PyTree) -> tuple[jax.Array, jax.Array]:
        """The action values, and the layer that they are linear in."""
        outputs, hidden = self.network.with_last_hidden(weights, observation)
        return self._head(outputs), hidden

    def value(self, weights: PyTree, x: Any) -> jax.Array:
        return self._value(weights, x)

    def gradient(self, weights: PyTree, x: Any) -> Full:
        return Full(jax.grad(self._value)(weights, x))

    def step(self, weights: PyTree, step_size: Number, *terms: Term) -> PyTree:
        for scale, vector in terms:
            weights = vector.add_to(weights, after(vector, step_size * scale))
        return weights

    def descend(self, weights: PyTree, step_size: Number, gradient: PyTree) -> PyTree:
        """The weights after a step of SGD down the gradient of a loss."""
        return self.step(weights, step_size, (-1.0, Full(gradient)))

    def _value(self, weights: PyTree, x: Any) -> jax.Array:
        values = self._head(self.network(weights, x[0]))
        return values[0] if x[1] is None else read_row(values, x[1])

    def _head(self, outputs: jax.Array) -> jax.Array:
        return outputs[0] + outputs[1:] - outputs[1:].mean() if self.dueling else outputs


class OptimizedWeights(NamedTuple):
    """An approximator's parameters, and the state of the optimizer that moves them."""

    parameters: PyTree
    moments: PyTree


class Optimized(struct.PyTreeNode):
    """An approximator whose steps go through an optax optimizer. The rules need not know."""

    inner: Any
    optimizer: Optimizer

    def init(self, parameters: PyTree) -> OptimizedWeights:
        """The weights that start from these parameters."""
        return OptimizedWeights(parameters, self.optimizer.init(parameters))

    def parameters(self, weights: OptimizedWeights) -> PyTree:
        return weights.parameters

    def action_values(self, weights: OptimizedWeights, encoded: Any) -> jax.Array:
        return self.inner.action_values(weights.parameters, encoded)

    def value(self, weights: OptimizedWeights, x: Any) -> jax.Array:
        return self.inner.value(weights.parameters, x)

    def gradient(self, weights: OptimizedWeights, x: Any) -> Vector:
        return self.inner.gradient(weights.parameters, x)

    def step(self, weights: OptimizedWeights, step_size: Number, *terms: Term) -> OptimizedWeights:
        descent = once(lambda: jax.tree.map(jnp.zeros_like, weights.parameters))
        descent = self.inner.step(descent, -1.0, *terms)
        return self.descend(weights, step_size, descent)

    def descend(
        self, weights: OptimizedWeights, step_size: Number, gradient: PyTree
    ) -> OptimizedWeights:
        """The weights after the optimizer's step down the gradient of a loss."""
        parameters, moments = weights
        changes, moments = self.optimizer.update(step_size, gradient, moments, parameters)
        return OptimizedWeights(jax.tree.map(jnp.add, parameters, changes), moments)

    def __getattr__(self, name: str) -> Any:
        if name not in ("input", "encode", "for_action", "shape", "features"):
            raise AttributeError(name)
        return getattr(self.inner, name)
