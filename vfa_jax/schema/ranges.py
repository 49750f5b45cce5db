"""A range of values for a key: a grid, or one to search. Reading results needs it without JAX."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from vfa_jax.schema import paths

_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Range(NamedTuple):
    """`num` evenly spaced values or, without that, a range to search."""

    key: str
    scale: str
    ends: tuple[float, ...]
    num: int | None
    integer: bool

    @classmethod
    def stored(cls, key: str, section: Mapping[str, Any]) -> "Range":
        """The range that gave this `section`."""
        scale = "log" if "log" in section else "linear"
        return cls(key, scale, tuple(section[scale]), section.get("num"), "integer" in section)

    def section(self) -> dict[str, Any]:
        """The range as a config gives it."""
        options = {"num": self.num, "integer": self.integer}
        return {self.scale: list(self.ends)} | {key: x for key, x in options.items() if x}

    def grid(self) -> list[Any]:
        space: Any = np.geomspace if self.scale == "log" else np.linspace
        values = space(*self.ends, self.num)
        values[np.abs(values) < 1e-14 * np.abs(self.ends).min()] = 0
        if self.integer:
            return list(dict.fromkeys(np.round(values).astype(int).tolist()))
        return _as_typed(values, 12)

    def at(self, fractions: np.ndarray) -> list[Any]:
        """The values that lie these fractions of the way. Each whole number has its own stretch."""
        low, high = min(self.ends), max(self.ends)
        if self.integer:
            low, high = math.ceil(low), math.floor(high) + 1
        is_log = self.scale == "log"
        values = low * (high / low) ** fractions if is_log else low + (high - low) * fractions
        return np.floor(values).astype(int).tolist() if self.integer else _as_typed(values, 6)


def quasi_random(count: int, keys: list[paths.Path]) -> dict[paths.Path, np.ndarray]:
    """Each key's part of Sobol's points. A fixed shift, unlike scrambling, never changes."""
    if not keys:
        return {}
    from scipy.stats import qmc  # slow to import

    points = qmc.Sobol(len(keys), scramble=False).random_base2((count - 1).bit_length())[:count]
    shifted = (points + np.arange(1, len(keys) + 1) * _GOLDEN_RATIO) % 1
    return dict(zip(sorted(keys), shifted.T, strict=True))


def _as_typed(values: np.ndarray, digits: int) -> list[float]:
    """So that 0.3 is the 0.3 a user types."""
    return [float(f"{value:.{digits}g}") for value in values.tolist()]
