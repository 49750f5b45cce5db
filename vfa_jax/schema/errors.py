"""The one exception that bad input raises, and the warnings."""

import difflib
from collections.abc import Collection, Iterable


class ConfigError(ValueError):
    """Bad input. The message names the key and the cause."""


class StorageWarning(UserWarning):
    """A stored file is damaged and not used, or has been set aside. The message names it."""


class SlowPathWarning(UserWarning):
    """A program on a CPU is not a native routine. The message names the cause."""


def own_spelling(name: str, names: Collection[str]) -> str:
    """The entry that `name` spells, exactly or else in another letter case; else `name` itself."""
    typed = name.strip().lower()
    return name if name in names else next((x for x in names if str(x).lower() == typed), name)


def match_name(name: object, valid: Iterable[str], key: str, kind: str) -> str:
    """The entry of `valid` that `name` spells in any letter case; else a ConfigError."""
    names = list(valid)
    if (spelled := own_spelling(str(name), names)) in names:
        return spelled
    if not names:
        raise ConfigError(f"{key}: unknown {kind} {name!r}; none is accepted here")
    by_lower_case = {str(entry).lower(): entry for entry in names}
    (nearest,) = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0)
    raise ConfigError(
        f"{key}: unknown {kind} {name!r}; the nearest is {by_lower_case[nearest]!r} "
        f"(valid: {', '.join(map(str, names))})"
    )
