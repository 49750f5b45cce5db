"""What all networks share: a Flax module for one observation, checked against the task."""

import functools
from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax import struct
from flax.traverse_util import flatten_dict, unflatten_dict

from vfa_jax.compiler.identity import holds_own
from vfa_jax.schema.errors import ConfigError, own_spelling
from vfa_jax.schema.fields import PyTree, as_array, derived
from vfa_jax.schema.validation import describe
from vfa_jax.values.features import Space


class Network(struct.PyTreeNode):
    """A recipe for a Flax module with `outputs` values. Subclasses give `module`."""

    outputs: int = derived(0)
    space: Any = derived()
    """The task's `Space`, without its bounds."""

    def module(self) -> nn.Module:
        """The module. It is called on a batch of one observation, under `vmap`."""
        raise NotImplementedError

    def prepare(self, observation: PyTree) -> PyTree:
        """The module's input for one observation."""
        return observation

    def init(self, key: jax.Array) -> PyTree:
        """Fresh parameters, as precise as the updates. Flax's own default is always float32."""
        return jax.tree.map(lambda x: jnp.asarray(x, float), self._variables(key)["params"])

    def __call__(self, parameters: PyTree, observation: PyTree) -> jax.Array:
        """The outputs for one observation, (outputs,)."""
        return self.module().apply({"params": parameters}, self._batch(observation)).ravel()  # type: ignore[union-attr]

    def with_last_hidden(
        self, parameters: PyTree, observation: PyTree
    ) -> tuple[jax.Array, jax.Array]:
        """The outputs, and the input of the last `nn.Dense` that was called."""
        inputs = []

        def watch(call: Any, arguments: Any, options: Any, context: Any) -> Any:
            if isinstance(context.module, nn.Dense) and context.method_name == "__call__":
                inputs.append(arguments[0])
            return call(*arguments, **options)

        with nn.intercept_methods(watch):
            outputs = self(parameters, observation)
        if not inputs:
            raise ConfigError("network.name: this agent needs a module that ends in an nn.Dense")
        return outputs, inputs[-1].ravel()

    @property
    def width(self) -> int:
        """The longest side of any of its parameters."""
        return max((n for x in jax.tree.leaves(self._shapes()) for n in x.shape), default=0)

    def checked_parameters(self, given: Any) -> Any:
        """First weights as `Neural.init` takes them: none, one number, or all the parameters."""
        if not isinstance(given, Mapping):
            if np.ndim(as_array(given)):
                raise ConfigError(
                    "agent.initial_weights: for a network, must be its parameters, or one number"
                )
            return given
        wanted = flatten_dict(self._shapes(), sep=".")
        found = flatten_dict(dict(given.get("params", given)), sep=".")
        # A config's keys are in lower case.
        found = {own_spelling(name, wanted): as_array(x) for name, x in found.items()}
        for name in wanted | found:
            shapes = [np.shape(x[name]) if name in x else "absent" for x in (found, wanted)]
            if shapes[0] != shapes[1]:
                raise ConfigError(
                    f"agent.initial_weights.{name}: is {shapes[0]}, but in the network {shapes[1]}"
                )
        return unflatten_dict(found, sep=".")

    def bind(self, space: Space, outputs: int, defaults: dict[str, Any] | None = None) -> Self:
        """The network for a task. `defaults` are an agent's, for keys that were left out."""
        unset = {k: v for k, v in (defaults or {}).items() if getattr(self, k, 0) is None}
        bound = self.replace(outputs=outputs, space=space.replace(low=None, high=None), **unset)
        bound.check()
        return bound

    def check(self) -> None:
        """Raises ConfigError unless the module fits the task."""
        self._shapes()

    def _shapes(self) -> PyTree:
        """Of the parameters. A user's module may have been edited, so it is looked at anew."""
        if not holds_own(self):
            return _remembered_shapes(self, jax.enable_x64.value)
        return self._checked_shapes()

    def _checked_shapes(self) -> PyTree:
        def first(key: jax.Array, observation: PyTree) -> tuple[PyTree, jax.Array]:
            parameters = self._variables(key).get("params", {})
            return parameters, self(parameters, observation)

        try:
            parameters, found = jax.eval_shape(first, jax.random.key(0), self.space.example)
        except Exception as error:
            shapes = " and ".join(str(leaf.shape) for leaf in self.space.shapes)
            raise ConfigError(
                f"network.name: the module fails on observations of shape {shapes}: "
                f"{describe(error)}"
            ) from error
        if found.size != self.outputs:
            raise ConfigError(
                f"network.name: the module gives {found.size} outputs, but {self.outputs} are "
                "needed: one for each action (and one more if dueling), or one for prediction"
            )
        return parameters

    def _variables(self, key: jax.Array) -> Any:
        return self.module().init(
            key, self._batch(jax.tree.map(jnp.zeros_like, self.space.example))
        )

    def _batch(self, observation: PyTree) -> PyTree:
        return jax.tree.map(lambda x: jnp.asarray(x)[None], self.prepare(observation))


@functools.lru_cache(maxsize=256)
def _remembered_shapes(network: Network, x64: bool) -> PyTree:
    return network._checked_shapes()
