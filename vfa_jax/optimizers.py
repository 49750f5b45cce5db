"""An optax optimizer as a pytree, so that its step size and options can be swept."""

import inspect
from collections.abc import Callable
from typing import Any

from flax import struct

from vfa_jax.errors import ConfigError, match_name
from vfa_jax.fields import Number
from vfa_jax.validation import checked, keys_of, name_of, resolve, with_known_keys

# Those of optax's that need nothing but gradients. The first work on each weight separately.
_ELEMENTWISE = (
    *("sgd", "adagrad", "rmsprop", "adam", "adamw", "adamax", "adabelief", "adadelta", "amsgrad"),
    *("nadam", "radam", "lion", "yogi", "sign_sgd", "rprop"),
)
OPTIMIZERS = (*_ELEMENTWISE, "adafactor", "lamb", "lars", "novograd", "fromage", "sm3")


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
        """The optax transformation. Its state does not depend on the step size."""
        return _function(self.factory)(step_size, **self.numbers, **dict(self.switches))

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
    return Optimizer(factory, numbers, tuple((k, v) for k, v in values.items() if k not in numbers))


def _function(factory: str | Callable[..., Any]) -> Any:
    import optax  # only here, since most sweeps use none and importing it takes time

    return getattr(optax, factory) if isinstance(factory, str) else factory
