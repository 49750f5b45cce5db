"""A multi-layer perceptron, and the convolutional network of MinAtar (Young and Tian, 2019)."""

from collections.abc import Callable
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
from flax import linen as nn

from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Count, Fraction, PyTree, static
from vfa_jax.values.features import Space, Table
from vfa_jax.values.features.base import flatten
from vfa_jax.values.networks.base import Network

Activation = Literal["relu", "leaky_relu", "tanh", "sigmoid", "swish", "gelu", "elu"]
_SIDE = 3  # of a filter


class Layers(Network):
    """Keys that both share. Those left out come from the agent, or else are plain."""

    hidden: Count | tuple[Count, ...] | tuple[()] | None = static(None)
    activation: Activation | None = static(None)
    layer_norm: Literal["none", "learned", "fixed"] | None = static(None)
    sparsity: Fraction | None = static(None)
    """The share of first weights that are 0. Above 0, the others are uniform in ±1/√inputs."""
    bias: bool = static(True)

    def bind(self, space: Space, outputs: int, defaults: dict[str, Any] | None = None) -> Self:
        plain = {"hidden": (64, 64), "activation": "relu", "layer_norm": "none", "sparsity": 0.0}
        return super().bind(space, outputs, plain | (defaults or {}))


class MLP(Layers):
    """Dense layers of the `hidden` sizes, on the flat observation or a numbered state's one-hot."""

    def module(self) -> nn.Module:
        return _Module(self, filters=0)

    def prepare(self, observation: PyTree) -> jax.Array:
        if self.space.whole_numbers is None or self.space.size > 1:
            return flatten(observation)
        states = Table().bind(self.space)
        return jax.nn.one_hot(states.index(observation), states.size)


class MinAtarConv(Layers):
    """`filters` of 3 × 3 on an image of (height, width, channels), then dense layers."""

    hidden: Count | tuple[Count, ...] | tuple[()] | None = static((128,))
    filters: Count = static(16)

    def module(self) -> nn.Module:
        return _Module(self, self.filters)

    def prepare(self, observation: PyTree) -> jax.Array:
        return jnp.asarray(observation, float)

    def check(self) -> None:
        if not is_image(self.space):
            shapes = " and ".join(str(leaf.shape) for leaf in self.space.shapes)
            raise ConfigError(
                "network.name: a convolution needs images of (height, width, channels), at least "
                f"3 × 3, but observations have shape {shapes}; use mlp"
            )
        super().check()


def is_image(space: Space) -> bool:
    """Whether an observation is (height, width, channels)."""
    shape = space.shapes[0].shape
    return len(space.shapes) == 1 and len(shape) == 3 and min(shape[:2]) >= _SIDE


class _Module(nn.Module):
    keys: Any
    filters: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        hidden = self.keys.hidden
        if self.filters:
            # Shifted slices and one matrix product are several times faster than `nn.Conv`.
            height, width = x.shape[1] - _SIDE + 1, x.shape[2] - _SIDE + 1
            shifts = [
                x[:, i : i + height, j : j + width] for i in range(_SIDE) for j in range(_SIDE)
            ]
            x = self._dense(self.filters)(jnp.concatenate(shifts, axis=-1))
            x = self._activate(x.reshape(len(x), -1))
        for size in [hidden] if isinstance(hidden, int) else hidden:
            x = self._activate(self._dense(size)(x))
        return self._dense(self.keys.outputs)(x)

    def _dense(self, size: int) -> nn.Dense:
        first = (
            _sparse(self.keys.sparsity) if self.keys.sparsity else nn.initializers.lecun_normal()
        )
        return nn.Dense(
            size, use_bias=self.keys.bias, kernel_init=first, param_dtype=jnp.result_type(float)
        )

    def _activate(self, x: jax.Array) -> jax.Array:
        if self.keys.layer_norm != "none":
            learned = self.keys.layer_norm == "learned"
            x = nn.LayerNorm(use_bias=learned, use_scale=learned, param_dtype=x.dtype)(x)
        return getattr(nn, self.keys.activation)(x)


def _sparse(share: float) -> Callable[..., jax.Array]:
    def initializer(key: jax.Array, shape: tuple[int, ...], dtype: Any) -> jax.Array:
        size, kept = jax.random.uniform(key, (2, *shape), dtype)
        return jnp.where(kept < share, 0, (2 * size - 1) / shape[0] ** 0.5)

    return initializer
