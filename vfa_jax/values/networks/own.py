"""A user's own Flax module as a network."""

from typing import Any

from flax import linen as nn

from vfa_jax.schema.fields import derived
from vfa_jax.schema.validation import Key, keys_of, name_of
from vfa_jax.values.networks.base import Network

OUTPUT_KEYS = ("outputs", "actions", "num_actions", "n_actions", "action_dim")
"""A module's field with one of these names is set to the outputs needed, unless it is given."""


class FlaxModule(Network):
    """A Linen module's class with its arguments, or a module that is already built."""

    source: Any = derived()
    arguments: tuple[tuple[str, Any], ...] = derived(())

    def module(self) -> nn.Module:
        if isinstance(self.source, nn.Module):
            return self.source
        sized = {key: self.outputs for key in OUTPUT_KEYS if key in keys_of(self.source)}
        return self.source(**sized | dict(self.arguments))

    def section(self) -> dict[str, Any]:
        """The config section that would build this again."""
        module, keys = self.module(), module_keys(type(self.module()))
        values = {key: getattr(module, key) for key in keys}
        # Functions and the like are recorded by name, and only where they are not the class's own.
        return {"name": name_of(self.source)} | {
            key: value
            for key, value in values.items()
            if isinstance(value, bool | int | float | str | tuple) or value is not keys[key].default
        }


def from_module(module: Any, **arguments: Any) -> FlaxModule:
    """A network from a Linen module, or from its class and arguments."""
    return FlaxModule(source=module, arguments=tuple((k, _frozen(v)) for k, v in arguments.items()))


def module_keys(cls: type) -> dict[str, Key]:
    """The fields of a module that a config can set."""
    keys = {key: about for key, about in keys_of(cls).items() if key not in ("parent", "name")}
    return {
        k: about._replace(default=None) if k in OUTPUT_KEYS else about for k, about in keys.items()
    }


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
