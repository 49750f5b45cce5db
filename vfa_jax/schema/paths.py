"""Dotted keys, such as `agent.step_size`, into a config's nested sections."""

from collections.abc import Iterator, Mapping
from typing import Any

from vfa_jax.schema.errors import ConfigError, match_name, own_spelling

SECTIONS = ("env", "features", "network", "agent")
MISSING: Any = object()

Path = tuple[str, ...]


def parse(key: str, where: str) -> Path:
    """The one spelling of a key under a section. `env.states` is `env.params.states`."""
    section, *rest = (part.strip() for part in key.split("."))
    section = match_name(section, SECTIONS, where, "section")
    if section != "env" or not rest or rest[0].lower() == "name":
        return section, *(part.lower() for part in rest)
    # A task's own keys keep their case, since it may have both an m and an M.
    return "env", "params", *(rest[1:] if rest[0].lower() == "params" else rest)


def leaves(tree: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every value that is not a mapping, with its dotted key."""
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def overlap(one: Path, other: Path) -> bool:
    """Whether two keys are the same, or one lies within the other."""
    return one[: len(other)] == other[: len(one)]


def lookup(tree: Any, path: Path) -> Any:
    """The value at a path, or MISSING."""
    for part in path:
        if not isinstance(tree, Mapping):
            return MISSING
        tree = tree.get(own_spelling(part, tree), MISSING)
    return tree


def assign(tree: Any, path: Path, value: Any) -> Any:
    """A copy with the value at a path."""
    if not path:
        return value
    branch = tree if isinstance(tree, Mapping) else {"name": tree} if isinstance(tree, str) else {}
    return {**branch, path[0]: assign(branch.get(path[0]), path[1:], value)}


def merge(sections: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The sections with everything in `given` set. `features: table` stands for its name."""
    seen: set[Path] = set()
    for key, value in leaves(given):
        path = parse(key, key)
        if value is None and path[1:] in ((), ("params",)):
            continue
        if path == ("env", "params"):
            raise ConfigError(f"env.params: must be a mapping of `key: value`, not {value!r}")
        if (
            path[:2] == ("env", "params")
            and len(path) > 3
            and key.lower().split(".")[1] != "params"
        ):
            match_name(path[2], ("name", "params"), f"env.{path[2]}", "key")
        path = path if path[1:] else (*path, "name")
        if path in seen:
            raise ConfigError(f"{'.'.join(path)}: is given twice")
        seen.add(path)
        sections = assign(sections, path, value)
    return sections
