"""An optax optimizer as a pytree, so that its step size and options can be swept."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from vfa_jax.compiler.identity import depends_on
from vfa_jax.schema.errors import ConfigError, match_name
from vfa_jax.schema.fields import Number, PyTree
from vfa_jax.schema.validation import checked, keys_of, name_of, resolve, with_known_keys

# Those of optax's that need nothing but gradients. The first work on each weight separately,
# with a step size that may differ between them.
_ELEMENTWISE = (
    *("sgd", "adagrad", "rmsprop", "adam", "adamw", "adamax", "adabelief", "adadelta", "amsgrad"),
    *("nadam", "radam", "lion", "yogi", "sign_sgd"),
)
OPTIMIZERS = (*_ELEMENTWISE, "rprop", "adafactor", "lamb", "lars", "novograd", "fromage", "sm3")


class Anchored(NamedTuple):
    """The state of an optimizer that keeps its step size there, as Rprop does.

    It starts from the first α, and a schedule scales its steps from there.
    """

    inner: PyTree
    step_size: jax.Array
    """The first α, or 0 before the first step."""


class Optimizer(struct.PyTreeNode):
    """One of optax's by name, or any function of a learning rate that returns one."""

    factory: str | Callable[..., Any] = struct.field(pytree_node=False)
    numbers: dict[str, Any] = struct.field(default_factory=dict)
    switches: tuple[tuple[str, Any], ...] = struct.field(pytree_node=False, default=())

    @property
    def is_sgd(self) -> bool:
        """Whether a step is just α times its direction."""
        return self.factory == "sgd" and not self.numbers

    @property
    def is_elementwise(self) -> bool:
        """Whether each weight's step depends on its own gradients alone."""
        return self.factory in _ELEMENTWISE

    def with_defaults(self) -> "Optimizer":
        """The same, with the options that were left out spelled out."""
        return self if self.numbers or self.switches else optimizer(self.factory)

    def at(self, step_size: Number) -> Any:
        """The optax transformation."""
        return _function(self.factory)(step_size, **self.numbers, **dict(self.switches))

    def init(self, parameters: PyTree) -> PyTree:
        """The state before the first step."""
        state = self.at(1.0).init(parameters)
        if not depends_on(lambda alpha: self.at(alpha).init(parameters), 1.0):
            return state
        return Anchored(state, jnp.zeros(()))

    def update(
        self, step_size: Number, gradient: PyTree, state: PyTree, parameters: PyTree
    ) -> tuple[PyTree, PyTree]:
        """The changes to the parameters, and the new state."""
        if not isinstance(state, Anchored):
            return self.at(step_size).update(gradient, state, parameters)
        is_first = state.step_size == 0
        first = jnp.where(is_first, jnp.where(step_size > 0, step_size, 1), state.step_size)
        fresh = self.at(first).init(parameters)
        inner = jax.tree.map(functools.partial(jnp.where, is_first), fresh, state.inner)
        changes, inner = self.at(first).update(gradient, inner, parameters)
        return jax.tree.map(lambda x: step_size / first * x, changes), Anchored(inner, first)

    def section(self) -> dict[str, Any]:
        """The config section that would build this again."""
        name = self.factory if isinstance(self.factory, str) else name_of(self.factory)
        return {"name": name, **self.numbers, **dict(self.switches)}


SGD = Optimizer("sgd")


def optimizer(name: str | Callable[..., Any], **options: Any) -> Optimizer:
    """An optimizer with options, as in `optimizer("adam", b1=0.8)`. α is the agent's step size."""
    key = "agent.optimizer"
    if isinstance(name, str) and ":" not in name:
        factory: Any = match_name(name, OPTIMIZERS, key, "optimizer")
    else:
        factory = resolve(name, {}, key, "optimizer")[1] if isinstance(name, str) else name
    if factory == "sgd" and not options:
        return SGD
    if not callable(function := _function(factory)) or not inspect.signature(function).parameters:
        raise ConfigError(f"{key}: give a name, or a function of the learning rate like optax.adam")
    _, *keys = keys_of(function).items()
    defaults = {name: about.default for name, about in keys}
    values = {name: value for name, value in defaults.items() if type(value) in (float, bool)}
    for option, value in with_known_keys(options, defaults, f"{key}.").items():
        kind = type(defaults[option])
        values[option] = checked(value, kind if kind in (bool, int) else float, f"{key}.{option}")
    # Options that optax branches on while tracing cannot be leaves.
    numbers = {k: v for k, v in values.items() if type(v) is float and factory in _ELEMENTWISE}
    built = Optimizer(factory, numbers, tuple(x for x in values.items() if x[0] not in numbers))
    if not isinstance(factory, str) and _ignores_step_size(built):
        raise ConfigError(
            f"{key}: ignores its first argument, so agent.step_size would have no effect; pass "
            "that on as the learning rate"
        )
    return built


def _ignores_step_size(optimizer: Optimizer) -> bool:
    def changes(step_size: jax.Array) -> PyTree:
        transformation, weights = optimizer.at(step_size), jnp.ones((2, 2))
        _, state = transformation.update(weights, transformation.init(weights), weights)
        return transformation.update(weights, state, weights)[0]

    try:
        return not depends_on(changes, 1.0)
    except Exception:  # it needs the real parameters, as one with a mask does
        return False


def _function(factory: str | Callable[..., Any]) -> Any:
    import optax  # only here, since most sweeps use none and importing it takes time

    return getattr(optax, factory) if isinstance(factory, str) else factory
