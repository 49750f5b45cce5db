"""From a config's sections to agents, features and schedules, and back to the values used."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from flax import linen as nn

from vfa_jax.agents import AGENTS
from vfa_jax.agents.protocol import Agent
from vfa_jax.envs.catalog import Memo, task_keys
from vfa_jax.results.code_records import is_code_name
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Parameters
from vfa_jax.schema.validation import (
    REQUIRED,
    Key,
    alternatives,
    checked,
    keys_of,
    name_of,
    resolve,
    with_known_keys,
)
from vfa_jax.updates.schedules import SCHEDULES, Schedule
from vfa_jax.values.features import FEATURES, Features, from_function
from vfa_jax.values.features.direct import StateFunction
from vfa_jax.values.networks import NETWORKS, Network, from_module
from vfa_jax.values.networks.own import FlaxModule, module_keys
from vfa_jax.values.optimizers import Optimizer, optimizer

_EXAMPLES = {"env": "random_walk", "features": "tile_coding", "network": "mlp", "agent": "sarsa"}
APPROXIMATORS = ("features", "network")
"""Sections that are also fields of an agent."""


def name_in(section: Mapping[str, Any] | None, title: str) -> Any:
    """The name that a section gives."""
    if section is None or section.get("name") is None:
        raise ConfigError(
            f"{title}.name: is missing; give one such as {_EXAMPLES[title]} (see `vfa list`)"
        )
    return section["name"]


def agent_class(section: Mapping[str, Any] | None) -> type[Agent]:
    """The class that an `agent` section names."""
    if isinstance(given := name_in(section, "agent"), Agent):
        cls = type(given).__name__
        raise ConfigError(f"agent: takes the class and its keys, as in {{'name': {cls}, 'key': 1}}")
    name, found = resolve(given, AGENTS, "agent.name", "agent")
    if not (isinstance(found, type) and issubclass(found, Agent)):
        raise ConfigError(f"agent.name: {name} is not a subclass of vfa_jax.Agent")
    return found


def section_keys(
    title: str, section: Mapping[str, Any], memo: Memo | None = None
) -> dict[str, Key]:
    """The keys that go with a section's name."""
    if title == "env":
        return task_keys(name_in(section, title), section.get("params", {}), memo)
    if title == "agent":
        return {k: v for k, v in keys_of(agent_class(section)).items() if k not in APPROXIMATORS}
    if title == "network":
        found = _network_named(section)
        if isinstance(found, type):
            return (keys_of if issubclass(found, Network) else module_keys)(found)
        return {}
    found = _features_named(section)
    return keys_of(found) if isinstance(found, type) else {}


def build_agent(sections: Mapping[str, Any]) -> Agent:
    """The agent with its features, not yet bound to a task."""
    cls = agent_class(sections.get("agent"))
    values = _checked_keys(sections["agent"], section_keys("agent", sections["agent"]), "agent")
    for title in (title for title in APPROXIMATORS if title in sections):
        if title not in keys_of(cls):
            other = "a network" if "network" in keys_of(cls) else "linear features only"
            takes = f"works with {other}" if keys_of(cls).keys() & APPROXIMATORS else "takes none"
            raise ConfigError(f"{title}: the agent {config_name(cls)} {takes}")
        section = sections[title]
        found = (_features_named if title == "features" else _network_named)(section)
        own = _checked_keys(section, section_keys(title, section), title)
        if isinstance(found, type) and issubclass(found, Features | Network):
            found = found(**own)
        values[title] = (
            found if isinstance(found, Features | Network) else from_module(found, **own)
        )
    return cls(**values)


def _features_named(section: Mapping[str, Any]) -> Any:
    name, found = resolve(name_in(section, "features"), FEATURES, "features.name", "features")
    if isinstance(found, Features) or (isinstance(found, type) and issubclass(found, Features)):
        return found
    if isinstance(found, type) or not callable(found):
        raise ConfigError(f"features.name: {name} is no function or subclass of vfa_jax.Features")
    return from_function(found)


def _network_named(section: Mapping[str, Any]) -> Any:
    name, found = resolve(name_in(section, "network"), NETWORKS, "network.name", "network")
    if not issubclass(found if isinstance(found, type) else type(found), Network | nn.Module):
        raise ConfigError(f"network.name: {name} is not a flax.linen.Module")
    return found


def _checked_keys(section: Mapping[str, Any], keys: dict[str, Key], title: str) -> dict[str, Any]:
    given = with_known_keys(section, ["name", *keys], f"{title}.")
    for key, about in keys.items():
        if about.default is REQUIRED and key not in given:
            raise ConfigError(f"{title}.{key}: is missing, and has no default")
    return {
        key: resolve(value, {}, f"{title}.{key}", "name")[1]
        if names_code(value, keys[key])
        else checked_value(value, keys[key].kind, f"{title}.{key}")
        for key, value in given.items()
        if key != "name" and not (keys[key].same_as and value == keys[key].same_as)
    }


def names_code(value: Any, about: Key) -> bool:
    """Whether a key that does not take text has a value such as `package.module:function`."""
    takes_text = str in alternatives(about.kind) or isinstance(about.default, str)
    return is_code_name(value) and not takes_text and about.kind is not Optimizer


def checked_value(value: Any, kind: Any, key: str) -> Any:
    """One key's value. A mapping is a schedule, whose ends must lie in the key's own range."""
    if kind is Optimizer and not isinstance(value, Optimizer):
        options = dict(value) if isinstance(value, Mapping) else {"name": value}
        return optimizer(options.pop("name", None) or "sgd", **options)
    if isinstance(value, Mapping) and Parameters in alternatives(kind):
        return value
    if not (isinstance(value, Mapping) and Schedule in alternatives(kind)):
        return checked(value, kind, key)
    _, cls = resolve(value.get("name", "linear"), SCHEDULES, f"{key}.name", "schedule")
    schedule = cls(**_checked_keys(value, keys_of(cls), key))
    if (schedule.steps is None) == (schedule.episodes is None):
        raise ConfigError(f"{key}: a schedule needs exactly one of `steps` and `episodes`")
    for end in {"start", "end"} & set(keys_of(cls)):
        checked(getattr(schedule, end), alternatives(kind)[0], f"{key}.{end}")
    return schedule


def config_name(cls: type) -> str:
    """The name that a config gives a class by."""
    names = {known: name for name, known in (AGENTS | FEATURES | NETWORKS | SCHEDULES).items()}
    return names.get(cls) or name_of(cls)


def values_used(component: Any) -> dict[str, Any]:
    """An agent, features or a schedule as the section that would build it again."""
    if isinstance(component, Optimizer | FlaxModule):
        return component.section()
    if isinstance(component, StateFunction):
        return {"name": name_of(component.function)}
    used: dict[str, Any] = {"name": config_name(type(component))}
    for key, about in keys_of(type(component)).items():
        value: Any = about.same_as if getattr(component, key) is None else getattr(component, key)
        if dataclasses.is_dataclass(value):
            value = values_used(value)
        used[key] = value.tolist() if hasattr(value, "tolist") else value
    return used
