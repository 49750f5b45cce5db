"""From a file, a bundled name or a mapping to plain data."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError

from vfa_jax.config.separators import misread_numbers
from vfa_jax.schema.errors import ConfigError, match_name
from vfa_jax.schema.validation import UNSET, describe

MAX_BYTES = 2**20
MAX_VALUES = 2**20
MAX_DEPTH = 16

_LONGEST_RANGE = 10_000_000
_BLOCK = 2**14
_SCALARS = {bool, int, float, str, type(None)}

Source = Mapping[str, Any] | str | os.PathLike[str]


def bundled_configs() -> dict[str, Path]:
    """The configs that ship with the package: inside a wheel's, and beside a clone's."""
    package = Path(__file__).parent.parent
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.rglob("*.yaml"))}


def read_config(source: Source) -> dict[str, Any]:
    """A copy of the config, made of dicts, lists and scalars."""
    if not isinstance(source, Mapping | str | os.PathLike):
        raise ConfigError(f"a config is a dict or a path, not {type(source).__name__}")
    if isinstance(source, Mapping):
        return plain(source)
    path = _find(Path(source).expanduser())
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    if len(text) > MAX_BYTES:
        raise ConfigError(f"{path}: a config may be at most 1 MB")
    config = parse_yaml(text, str(path))
    if not isinstance(config, dict) or not config:
        cause = "is empty" if not config else "is not a list of `key: value` lines"
        raise ConfigError(f"{path}: {cause}; a config needs env, agent, and steps or episodes")
    return config


def _find(path: Path) -> Path:
    if path.exists() and not path.is_dir():
        return path
    if path.suffix or len(path.parts) != 1:
        raise ConfigError(f"{path}: {'is a folder' if path.is_dir() else 'no such file'}")
    bundled = bundled_configs()
    return bundled[match_name(path.name, bundled, str(path), "file or bundled config")]


def parse_yaml(text: bytes | str, where: str) -> Any:
    """YAML 1.2 in safe mode, in which `1e-3` is a number and a repeated key is an error."""
    try:
        yaml = YAML(typ="safe", pure=True)
        if (root := yaml.compose(text)) is None:
            return None
        for number, cause in misread_numbers(root, where):
            raise ConfigError(f"{where}{f', line {number}' * isinstance(text, bytes)}: {cause}")
        return plain(yaml.constructor.construct_document(root), MAX_VALUES)
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = str(error.problem)
        if isinstance(error, DuplicateKeyError):
            cause = cause.split(" with value")[0].replace("found duplicate", "repeated")
        elif "'\\t'" in cause:
            cause = "a tab is not allowed here; indent with spaces"
        elif isinstance(text, bytes) and "\xa0".encode() in text:
            cause += "; the file has a no-break space, which YAML does not take for a space"
        raise ConfigError(f"{where}{line}: {cause}") from None
    except RecursionError:
        raise ConfigError(f"{where}: is nested more than {MAX_DEPTH} deep") from None
    except (YAMLError, ValueError, TypeError) as error:
        if isinstance(error, ConfigError):
            raise
        cause = str(error).partition("\n")[0]
        raise ConfigError(f"{where}: is not YAML in UTF-8 or UTF-16: {cause}") from None


def plain(data: Any, most_values: float = math.inf) -> Any:
    """A deep copy of any mappings, sequences and arrays. A file's aliases could expand forever."""
    count = 0

    def copy(node: Any, path: tuple[Any, ...]) -> Any:
        nonlocal count
        count += 1
        if len(path) > MAX_DEPTH or count > most_values:
            raise ConfigError(
                f"a config may nest {MAX_DEPTH} deep and a file hold {MAX_VALUES:,} values, "
                "aliases expanded, and this one is larger"
            )
        if isinstance(node, str | bytes | type):
            return node
        if isinstance(node, Mapping):
            return {key: copy(x, (*path, key)) for key, x in _entries(node, list(node), path)}
        if hasattr(node, "__array__"):
            array = np.asarray(node)
            return copy(array.tolist(), path) if array.dtype == object else _as_typed(array)
        if isinstance(node, range) and node[_LONGEST_RANGE:]:
            raise ConfigError(f"{_dotted(path)}: {node} is longer than {_LONGEST_RANGE:,}")
        if isinstance(node, list | tuple | range) and set(map(type, node)) <= _SCALARS:
            count += len(node)
            return list(node)
        if isinstance(node, Sequence):
            return [copy(x, (*path, i)) for i, x in _entries(node, range(len(node)), path)]
        return node

    return copy(data, ())


def _entries(node: Any, keys: Sequence[Any], path: tuple[Any, ...]) -> Iterator[tuple[Any, Any]]:
    """OmegaConf works a value out when it is asked for, which may fail."""
    for key in keys:
        try:
            value = node[key]
        except Exception as error:
            if type(error).__name__ != "MissingMandatoryValue":
                raise ConfigError(f"{_dotted((*path, key))}: {describe(error)}") from error
            value = UNSET  # a sweep or an override may yet give it
        yield key, value


def _dotted(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path))


def _as_typed(array: np.ndarray) -> Any:
    """By way of text, a float32 0.1 stays the 0.1 that was typed."""
    if array.dtype != np.float32:
        return array.tolist()
    values, places = np.unique(array, return_inverse=True)
    blocks = np.array_split(values, values.size // _BLOCK + 1)
    return np.concatenate([x.astype(str).astype(float) for x in blocks])[places].tolist()
