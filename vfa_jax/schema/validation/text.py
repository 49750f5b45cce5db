"""Text where a switch or a number may have been meant, such as `no` or `1,000`."""

import re
from typing import Any

from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.validation.keys import mentions

_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER_WITH_COMMAS = re.compile(r"\s*[-+]?\d[\d.]*(,\d[\d.]*)+([eE][-+]?\d+)?\s*")


def as_switch(value: Any) -> bool | None:
    """What a word such as `no` or `On` says; None for anything else."""
    return _SWITCHES.get(value.strip().lower()) if isinstance(value, str) else None


def without_false_text(value: Any, kind: Any, key: str) -> Any:
    """Text is true to Python whatever it says, so it passes only where it cannot mislead."""
    if type(value) is dict:
        return {name: without_false_text(x, kind, f"{key}.{name}") for name, x in value.items()}
    if type(value) in (list, tuple) and not set(map(type, value)) <= {bool, int, float}:
        return type(value)(without_false_text(x, kind, f"{key}[{i}]") for i, x in enumerate(value))
    if not isinstance(value, str):
        return value
    if mentions(kind, bool) and as_switch(value) is not None:
        return as_switch(value)
    if mentions(kind, str):
        return value
    check_has_no_commas(value, key)
    if mentions(kind, bool) or as_switch(value) is not None or value == "None":
        raise ConfigError(
            f"{key}: would get the text {value!r}, which counts as true; write true, false or null "
            "without quotes or, if text is meant, annotate that argument as str"
        )
    return value


def check_has_no_commas(value: Any, key: str) -> None:
    """Refuses text such as 1,000 or 0,5."""
    if isinstance(value, str) and _NUMBER_WITH_COMMAS.fullmatch(value):
        raise ConfigError(
            f"{key}: {value} is no number; write one without commas, as in 1000, 1_000 or 0.5, "
            "and a list as [1, 2]"
        )
