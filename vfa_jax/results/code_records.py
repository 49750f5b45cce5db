"""What results record of users' code: digests by part, and the settings that they hold for.

A digest depends on the libraries that traced it, so each entry names their versions too, and only
entries that agree in those are compared.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

Entry = dict[str, Any]
"""`traced_with`, `parts`, and `where`: a list of settings, each as its values of swept keys."""

_TRACERS = ("vfa-jax", "vfa-jax source", "jax", "jaxlib", "flax", "optax", "gymnax", "numpy")


def is_code_name(value: Any) -> bool:
    """Whether a value is spelled as `package.module:name`."""
    return isinstance(value, str) and bool(re.fullmatch(r"[A-Za-z_][\w.]*:[\w.<>]+", value))


def tracers(versions: Mapping[str, str]) -> dict[str, str | None]:
    """Those of the versions that a digest depends on."""
    return {name: versions.get(name) for name in _TRACERS}


def entries(attributes: Mapping[str, Any]) -> list[Entry]:
    """Format 1 has none."""
    return json.loads(attributes.get("code", "[]"))


def by_place(found: list[Entry], traced_with: Any) -> dict[str, dict[str, str]]:
    """The digests of each setting, under these versions."""
    return {
        place_key(where): entry["parts"]
        for entry in found
        if entry["traced_with"] == traced_with
        for where in entry["where"]
    }


def comparable(value: Any) -> float | str:
    """A swept value, in one form however it was typed or stored."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    try:
        return float(text)
    except ValueError:
        return text.lower()


def place_key(where: Mapping[str, Any]) -> str:
    """A setting, in one form however its values were typed."""
    return json.dumps({key: comparable(x) for key, x in sorted(where.items())})


def edited_parts(stored: list[Entry], new: list[Entry]) -> Iterator[str]:
    """The parts whose code differs in a setting that both have. The first is the cause."""
    if not new:
        return
    before, now = (by_place(x, new[0]["traced_with"]) for x in (stored, new))
    for place in (place for place in now if place in before):
        yield from (x for x in now[place] if now[place][x] != before[place].get(x, now[place][x]))


def merged(sweeps: list[Mapping[str, Any]]) -> list[Entry]:
    """The entries of several sweeps together."""
    return list({json.dumps(x): x for sweep in sweeps for x in entries(sweep)}.values())
