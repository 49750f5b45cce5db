"""What `vfa list` shows: every name, with its keys and their defaults."""

import inspect
from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from vfa_jax.agents import AGENTS
from vfa_jax.config.axes import to_json
from vfa_jax.config.components import APPROXIMATORS, values_used
from vfa_jax.config.reading import bundled_configs
from vfa_jax.envs.adapters.quirks import CONTINUOUS, DOWNLOADS_DATA
from vfa_jax.envs.catalog import STICKY, TASKS, all_tasks, task_keys
from vfa_jax.reproductions import LONG, REPRODUCTIONS
from vfa_jax.schema.validation import REQUIRED, Key, keys_of
from vfa_jax.updates.schedules import SCHEDULES, Schedule
from vfa_jax.values.features import FEATURES
from vfa_jax.values.networks import NETWORKS
from vfa_jax.values.optimizers import OPTIMIZERS, Optimizer


def listing() -> Iterator[RenderableType]:
    """Tasks, features, agents, schedules, bundled configs and reproductions."""
    yield Text(
        "Tasks (env.name; keys go under env.params; all have sticky_actions=0)", "bold underline"
    )
    for name, factory in all_tasks().items():
        if name not in CONTINUOUS:
            can_build = name not in DOWNLOADS_DATA and _has_defaults(factory)
            keys = task_keys(name, {}) if can_build else dict(keys_of(factory))
            keys.pop(STICKY, None)
            yield from _entry(name, _summary(factory) if name in TASKS else "", keys)
    for title, registry in [
        ("Features (features.name)", FEATURES),
        ("Networks (network.name)", NETWORKS),
        ("Agents (agent.name)", AGENTS),
        ("Schedules (in place of a step size or epsilon)", SCHEDULES),
    ]:
        yield Text.assemble("\n", (title, "bold underline"))
        for name, cls in registry.items():  # type: ignore[attr-defined]
            keys = {key: about for key, about in keys_of(cls).items() if key not in APPROXIMATORS}
            yield from _entry(name, _summary(cls), keys)
    yield Text.assemble("\n", ("Optimizers (agent.optimizer; keys are optax's)", "bold underline"))
    yield Padding(Text(", ".join(OPTIMIZERS)), (0, 2), expand=False)
    yield Text.assemble("\n", ("Bundled configs", "bold underline"))
    for name, path in bundled_configs().items():
        if path.parent.name != "reproductions":
            yield from _entry(name, path.read_text("utf-8").partition("\n")[0].lstrip("# "), {})
    yield Text.assemble("\n", ("Reproductions (vfa reproduce NAME)", "bold underline"))
    for name, reproduction in REPRODUCTIONS.items():
        note = "; long, so only by name" if reproduction in LONG else ""
        yield from _entry(name, _summary(reproduction) + note, {})
    theirs = [
        name for name, path in bundled_configs().items() if path.parent.name == "reproductions"
    ]
    yield Padding(Text(f"Their bundled configs: {', '.join(theirs)}", "dim"), (0, 2), expand=False)
    yield Text("\n`auto` depends on the task. A name can also be package.module:Class.")


def _has_defaults(factory: Any) -> bool:
    return all(about.default is not REQUIRED for about in keys_of(factory).values())


def _summary(thing: Any) -> str:
    return (inspect.getdoc(thing) or "").partition("\n")[0]


def _entry(name: str, summary: str, keys: dict[str, Key]) -> Iterator[RenderableType]:
    yield Padding(Text.assemble((name, "bold"), f"  {summary}"), (0, 2), expand=False)
    if keys:
        text = ", ".join(
            f"{key}={about.same_as or _default(about.default)}" for key, about in keys.items()
        )
        yield Padding(Text(text, "dim"), (0, 0, 0, 6), expand=False)


def _default(value: Any) -> str:
    if isinstance(value, Optimizer):
        return value.section()["name"]
    if isinstance(value, Schedule):
        return (
            "{" + ",".join(f"{k}:{_default(v)}" for k, v in values_used(value).items() if v) + "}"
        )
    if value is None or value is REQUIRED:
        return "auto" if value is None else "(required)"
    return (
        f"{value:.6g}" if isinstance(value, float) else to_json(value).replace(" ", "").strip('"')
    )
