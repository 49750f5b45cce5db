"""An arm's grid as cases: everything is built and checked here, and nothing is compiled."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from vfa_jax.agents.protocol import Agent
from vfa_jax.compiler.identity import afresh, holds_own, is_own
from vfa_jax.config import components
from vfa_jax.config.parsing import Arm
from vfa_jax.envs.catalog import Memo, NamedTask, build_task
from vfa_jax.envs.task import Task
from vfa_jax.schema import paths
from vfa_jax.schema.validation import keys_of, with_known_keys


@dataclasses.dataclass
class Case:
    """Settings that differ only in plain numbers of the agent. There may be millions."""

    arm: Arm
    agent: Agent
    """The first setting, bound to the task."""
    task: Task
    numbers: dict[paths.Path, np.ndarray]
    """The values of each swept number."""
    choices: dict[paths.Path, int]
    """Which value each of the other swept keys has. Keys that do not apply are in neither."""
    values: dict[str, Any]
    """The sections of the first setting, with every default filled in."""

    @functools.cached_property
    def picks(self) -> dict[paths.Path, np.ndarray]:
        """The position of each swept number in each setting."""
        return self.arm.picks(list(self.numbers))

    def columns(self) -> dict[paths.Path, np.ndarray]:
        """The value of each swept number in each setting."""
        return {path: self.numbers[path][picks] for path, picks in self.picks.items()}

    def agents(self) -> Iterator[Agent]:
        """Every setting."""
        columns = self.columns()
        for i in range(self.size):
            yield self.with_numbers({path: values[i] for path, values in columns.items()})

    def with_numbers(self, numbers: dict[paths.Path, Any]) -> Agent:
        """The agent with other values for these keys."""
        return _with_numbers(self.agent, numbers)

    @property
    def size(self) -> int:
        """How many settings there are."""
        return max(map(len, self.picks.values()), default=1)


def expand(arm: Arm, memo: Memo) -> Iterator[Case]:
    """All the cases of an arm.

    Where a name is swept, a key goes to the names that have it, and one that none has is refused.
    """
    naming = [path for path in arm.axes if len(path) == 1 or path[1:] == ("name",)]
    first_values = {path: 0 for path in arm.axes if path not in naming}
    named = _settings(arm, naming)
    variants = [sections_at(arm, names | first_values) for names in named]
    own_keys = [_keys(sections, memo) for sections in variants]
    for title in paths.SECTIONS:
        known = {key: None for keys in own_keys for key in keys.get(title, ())}
        for sections in variants:
            with_known_keys(_entries(sections, title), known, _prefix(title))

    for names, sections, keys in zip(named, variants, own_keys, strict=True):
        used = [path for path in first_values if _has_key(keys, path)]
        numeric = [path for path in used if _is_plain_number(arm, sections, path)]
        first = _only_own_keys(sections, keys)
        numeric = _unread_by_bind(first, numeric, memo)
        if any(path in arm.searched and path not in numeric for path in used):
            # Searched keys go together, so each trial is then a case.
            numeric = [path for path in numeric if path not in arm.searched]
        numbers = None
        for picks in _settings(arm, [path for path in used if path not in numeric]):
            choices = names | picks
            chosen = _only_own_keys(sections_at(arm, first_values | choices), keys)
            agent, task, values = _build(chosen, memo)
            numbers = numbers or {path: _numbers(arm, chosen, path) for path in numeric}
            yield Case(arm, agent, task, numbers, choices, values)


def build_setting(sections: dict[str, Any]) -> tuple[Agent, Task]:
    """The agent and task of one setting, without the keys that are for other swept names."""
    memo: Memo = {}
    return _build(_only_own_keys(sections, _keys(sections, memo)), memo)[:2]


def _settings(arm: Arm, keys: list[paths.Path]) -> list[dict[paths.Path, int]]:
    rows = zip(*(picks.tolist() for picks in arm.picks(keys).values()), strict=True)
    return [dict(zip(keys, row, strict=True)) for row in rows] or [{}]


def sections_at(arm: Arm, choices: dict[paths.Path, int]) -> dict[str, Any]:
    """An arm's sections, with the chosen value of each of these swept keys."""
    sections = dict(arm.sections)
    for path in sorted(choices, key=len):
        value = arm.axes[path][choices[path]]
        if len(path) > 1 and not isinstance(value, Mapping):
            sections = paths.assign(sections, path, value)
        else:  # a whole section is added to what is given; a schedule replaces it
            cleared = paths.assign(sections, path, {}) if len(path) > 1 else sections
            sections = paths.merge(cleared, {".".join(path): value})
    return sections


def _prefix(title: str) -> str:
    return "env.params." if title == "env" else f"{title}."


def _entries(sections: dict[str, Any], title: str) -> dict[str, Any]:
    section = sections.get(title, {})
    if title == "env":
        return section.get("params", {})
    return {key: value for key, value in section.items() if key != "name"}


def _keys(sections: dict[str, Any], memo: Memo) -> dict[str, list[str]]:
    titles = [
        title
        for title in paths.SECTIONS
        if title not in components.APPROXIMATORS or title in sections
    ]
    return {
        title: list(components.section_keys(title, sections.get(title, {}), memo))
        for title in titles
    }


def _has_key(keys: dict[str, list[str]], path: paths.Path) -> bool:
    key = path[2] if path[:2] == ("env", "params") and path[2:] else path[1]
    return key == "params" or key.lower() in (own.lower() for own in keys.get(path[0], ()))


def _only_own_keys(sections: dict[str, Any], keys: dict[str, list[str]]) -> dict[str, Any]:
    own = {}
    for title, section in sections.items():
        entries = {k: v for k, v in _entries(sections, title).items() if _has_key(keys, (title, k))}
        own[title] = {"name": section["name"]} | (
            {"params": entries} if title == "env" else entries
        )
    return own


def _is_plain_number(arm: Arm, sections: dict[str, Any], path: paths.Path) -> bool:
    """Whether the key is a leaf of the agent on which nothing else depends."""
    cls = components.agent_class(sections["agent"])
    leaves = [f.name for f in dataclasses.fields(cls) if f.metadata.get("pytree_node", True)]
    return (
        path[0] == "agent"
        and path[1] in leaves
        and path[1] not in cls.setup_keys
        and all(type(value) in (int, float) for value in arm.axes[path])
    )


def _unread_by_bind(
    sections: dict[str, Any], keys: list[paths.Path], memo: Memo
) -> list[paths.Path]:
    """Those of the agent's keys that binding only passes on. Built-in agents declare the others."""
    if not keys or not is_own(components.agent_class(sections["agent"])):
        return keys
    agent, spec = components.build_agent(sections), _task(sections["env"], memo).task.spec
    bound: Any = jax.tree.flatten_with_path(agent.bind(spec))

    def passes_on(key: paths.Path) -> bool:
        same = []

        def bind(number: jax.Array) -> None:
            leaves = bound[1].flatten_up_to(_with_numbers(agent, {key: number}).bind(spec))
            for (path, known), leaf in zip(bound[0], leaves, strict=True):
                is_key = ("agent", *names_in(path)) == key
                same.append(leaf is number if is_key else np.array_equal(np.asarray(leaf), known))

        try:
            jax.eval_shape(bind, 0.0)
        except Exception:  # it needed the number's value, or made something of it
            return False
        return all(same)

    return list(filter(passes_on, keys))


def _with_numbers(agent: Agent, numbers: dict[paths.Path, Any]) -> Agent:
    return jax.tree.map_with_path(
        lambda path, leaf: numbers.get(("agent", *names_in(path)), leaf), agent
    )


def _numbers(arm: Arm, sections: dict[str, Any], path: paths.Path) -> np.ndarray:
    _, key, *inner = path
    kind = keys_of(components.agent_class(sections["agent"]))[key].kind

    def number(value: float) -> Any:
        given = paths.assign(sections["agent"][key], tuple(inner), value)
        built = components.checked_value(given, kind, f"agent.{key}")
        return getattr(built, inner[0]) if inner else built

    values = arm.axes[path]
    if all(type(value) is float for value in values) and np.isfinite(values).all():
        ends = number(min(values)), number(max(values))
        if all(type(end) is float for end in ends):  # then all that lie between are valid too
            return np.array(values)
    return np.array([number(value) for value in values])


def _build(sections: dict[str, Any], memo: Memo) -> tuple[Agent, Task, dict[str, Any]]:
    task, name, params = _task(sections["env"], memo)
    agent = components.build_agent(sections)
    with afresh(holds_own(agent) or holds_own(task)):
        agent = agent.bind(task.spec)
    used = components.values_used(agent)
    own = {title: x for title in components.APPROXIMATORS if (x := used.pop(title, None))}
    values = {"env": {"name": name, "params": params}, **own, "agent": used}
    return agent, task, values


def _task(env: dict[str, Any], memo: Memo) -> NamedTask:
    """The arm keeps its values alive, so each has its own `id`. Two may have one `repr`."""
    key = id(env["name"]), *((name, id(value)) for name, value in paths.leaves(env["params"]))
    if key not in memo:
        memo[key] = build_task(env["name"], env["params"], memo)
    return memo[key]


def names_in(path: tuple[Any, ...]) -> tuple[str, ...]:
    """A leaf's path in a pytree, as the names of fields."""
    return tuple(getattr(part, "name", "") for part in path)
