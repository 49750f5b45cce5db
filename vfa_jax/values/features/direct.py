"""Features that the task or the user supplies: the observation itself, or any function."""

import inspect
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp

from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import PyTree, derived
from vfa_jax.values.features.base import Features, Space, flatten
from vfa_jax.values.vectors import Dense


class _Supplied(Features):
    """Features whose length, and whether they are binary, `bind` finds out."""

    length: int = derived(1)
    zero_or_one: bool = derived(False)

    @property
    def size(self) -> int:
        return self.length

    @property
    def binary(self) -> bool:
        return self.zero_or_one


class Identity(_Supplied):
    """The observation itself, flattened, with no bias added."""

    largest_square: Any = derived(traced=True)

    def __call__(self, observation: PyTree) -> Dense:
        return Dense(flatten(observation))

    @property
    def squared_norm(self) -> Any:
        return self.length if self.largest_square is None else self.largest_square

    def bind(self, space: Space) -> Self:
        bound = self.replace(length=space.size, zero_or_one=space.binary)
        if space.low is not None and space.high is not None:
            bound = bound.replace(largest_square=(space.low**2 + space.high**2).sum().clip(1))
        return bound


class StateFunction(_Supplied):
    """x(s) from any JAX function of the observation. Booleans count as binary features."""

    function: Callable[..., jax.Array] = derived()

    def __call__(self, observation: PyTree, *action: jax.Array) -> Dense:
        return Dense(flatten(self.function(observation, *action)))

    def bind(self, space: Space) -> Self:
        action = [jax.ShapeDtypeStruct((), jnp.int32)] * self.takes_action
        try:
            x = jax.eval_shape(lambda *s: jnp.asarray(self.function(*s)), space.example, *action)
        except Exception as error:
            raise ConfigError(
                f"features.name: the function fails on this task's observations: {error}"
            ) from error
        return self.replace(length=x.size, zero_or_one=x.dtype == bool)


class StateActionFunction(StateFunction):
    """x(s, a) from any JAX function of the observation and the action. Actions share weights."""

    takes_action = True


def from_function(function: Callable[..., jax.Array]) -> StateFunction:
    """Features from `function(observation)` or `function(observation, action)`."""
    required = [
        parameter
        for parameter in inspect.signature(function).parameters.values()
        if parameter.default is parameter.empty
        and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
    ]
    return (StateActionFunction if len(required) > 1 else StateFunction)(function=function)
