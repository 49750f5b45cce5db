"""The one exception that bad input raises."""

import difflib
from collections.abc import Iterable


class ConfigError(ValueError):
    """Bad input. The message names the key and the cause."""


def match_name(name: object, valid: Iterable[str], key: str, kind: str) -> str:
    """The entry of `valid` that `name` spells in any letter case; else a ConfigError."""
    names = list(valid)
    if name in names:
        return str(name)
    by_lower_case = {entry.lower(): entry for entry in names}
    typed = str(name).strip().lower()
    if typed in by_lower_case:
        return by_lower_case[typed]
    if not names:
        raise ConfigError(f"{key}: unknown {kind} {name!r}; none is accepted here")
    (nearest,) = difflib.get_close_matches(typed, by_lower_case, n=1, cutoff=0)
    raise ConfigError(
        f"{key}: unknown {kind} {name!r}; the nearest is {by_lower_case[nearest]!r} "
        f"(valid: {', '.join(names)})"
    )
