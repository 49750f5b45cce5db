"""Numbers, settings and metrics in words."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

NONE = "–"

_METRICS = {
    "episode_return": "Return per episode",
    "episode_length": "Steps per episode",
    "reward_rate": "Reward per step",
    "rmsve": "RMS value error",
    "rmse": "RMS error, unweighted",
    "rmspbe": "RMS projected Bellman error",
    "greedy_return": "Return of the greedy policy",
    "greedy_length": "Steps of the greedy policy",
    "percentile": "Percentile across tasks",
}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def number(x: float) -> str:
    """A measured number, to four digits."""
    if not math.isfinite(x):
        return NONE
    return f"{x:.0f}" if 1e3 <= abs(x) < 1e7 else f"{x + 0.0:#.4g}".removesuffix(".")


def span(lower: float, upper: float) -> str:
    """An interval, with the same decimals at both ends."""
    if math.isnan(lower):
        return NONE
    size = max(abs(lower), abs(upper))
    if not 1e-3 <= size < 1e7:
        return " to ".join(number(x) if math.isfinite(x) else f"{x}" for x in (lower, upper))
    decimals = max(0, 3 - math.floor(math.log10(size)))
    return f"{lower:.{decimals}f} to {upper:.{decimals}f}"


def value(x: Any, digits: int = 6) -> str:
    """A key's value on one line, without characters that would steer a terminal or a page."""
    if isinstance(x, bool | np.bool_):
        return str(x).lower()
    if isinstance(x, float | np.floating):
        return NONE if math.isnan(x) else f"{x:.{digits}g}"
    text = json.dumps(x, ensure_ascii=False) if isinstance(x, list | dict) else str(x)
    return _UNPRINTABLE.sub(" ", text)


def values(xs: Iterable[Any], digits: int = 6) -> list[str]:
    """One key's values. Powers of two read as such, if decimals would hide that.

    >>> values([0.00390625, 0.5, 0.0]), values([0.00390625, 0.1]), values([0.25, 0.5])
    (['2⁻⁸', '2⁻¹', '0'], ['0.00390625', '0.1'], ['0.25', '0.5'])
    """
    xs = list(xs)
    if not are_powers_of_two(xs):
        return [value(x, digits) for x in xs]
    return [power_of_two(x) if _is_positive(x) else value(x, digits) for x in xs]


def are_powers_of_two(xs: Iterable[Any]) -> bool:
    """Whether all positive floats are, and some are small. Ranges are rounded to 12 digits."""
    powers = np.log2([x for x in xs if _is_positive(x)])
    return bool(np.any(powers < -3.5) and np.allclose(powers, powers.round(), 0, 1e-9))


def power_of_two(x: float) -> str:
    """As in 2⁻⁸."""
    return "2" + str(round(math.log2(x))).translate(_SUPERSCRIPTS)


def _is_positive(x: Any) -> bool:
    return isinstance(x, float | np.floating) and bool(0 < x < math.inf)


def setting(keys: Mapping[str, Any], digits: int = 6) -> str:
    """Keys with their values. An agent's name speaks for itself."""
    return ", ".join(
        value(x) if name == "agent" else f"{value(name)} = {shortened(values([x], digits)[0], 60)}"
        for name, x in sorted(keys.items(), key=lambda item: item[0] != "agent")
    )


def shortened(text: str, length: int) -> str:
    """Without its middle, if it is long: labels tend to differ at their ends."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"


def metric(name: object) -> str:
    """A metric as the title of an axis."""
    return _METRICS.get(str(name), value(name or "Score"))


def count(n: float, noun: str) -> str:
    """As in "1 run" and "1,280 runs"."""
    return f"{n:,.0f} {noun}{'' if n == 1 else 's'}"
