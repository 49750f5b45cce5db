"""Our numbers against published ones, by one rule."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.stats
import xarray as xr

RULE = """\
A number agrees if our mean over n runs is within **seed error + reading error** of the published
one. That tolerance follows the ± in the tables.

- The seed error is t·s·√(1/n + 1/m), where m is the published number of runs, s the standard
  deviation of our runs, and t Student's quantile for 99.9%. It is at most a quarter of the largest
  published value of its series, so that runs that blow up cannot pass by their own spread.
- The reading error is half the last digit given and, for a value from a plot, about 1% of the axis.
  Values from plots were read by a model.
- One method is lower than another if their difference, paired by seed, exceeds t·s/√n.
- A diverged run counts as infinitely bad."""

_CONFIDENCE = 0.999
_LARGEST_SHARE = 0.25


class Check(NamedTuple):
    """One row of a reproduction's table."""

    what: str
    ours: str
    published: str
    agrees: bool | None
    """None where the set-ups differ too much for a verdict."""


@dataclasses.dataclass(frozen=True)
class Published:
    """How exact a source's values are. Mathematics has infinitely many `runs`."""

    runs: float
    decimals: int
    reading: float = 0.0

    def compare(self, what: str, ours: xr.DataArray, value: float) -> Check:
        """`ours` has a value for each seed, or just one if it is exact."""
        return self._check(what, ours, value, abs(value))

    def series(self, what: str, ours: xr.DataArray, values: Mapping[Any, float]) -> Iterator[Check]:
        """A check for each coordinate of the one dimension beside `seed`. It fills `what`'s {}."""
        (dim,), scale = set(ours.dims) - {"seed"}, max(map(abs, values.values()))
        for at, value in values.items():
            yield self._check(what.format(at), ours.sel({dim: at}), value, scale)

    def _check(self, what: str, ours: xr.DataArray, value: float, scale: float) -> Check:
        runs = np.atleast_1d(ours.squeeze()).astype(float)
        of_seeds = np.fmin(_seed_error(runs, self.runs), _LARGEST_SHARE * scale)
        tolerance = of_seeds + self.reading + 0.5 * 10.0**-self.decimals
        finer = max(self.decimals + 1, 0)
        return Check(
            what,
            f"{runs.mean():z.{finer}f}",
            f"{value:.{max(self.decimals, 0)}f} ± {tolerance:.{finer}f}",
            bool(abs(runs.mean() - value) <= tolerance),
        )


def lower(what: str, scores: xr.DataArray, first: str, second: str) -> Check:
    """The published claim that the `first` agent scores lower than the `second`."""
    ours, other = (scores.sel(agent=name).values.astype(float) for name in (first, second))
    with np.errstate(invalid="ignore"):
        gaps = other - ours
        lead = gaps.mean()
    error = _seed_error(gaps, math.inf)
    return Check(
        f"{what}: {first} against {second}",
        f"{ours.mean():.4g} against {other.mean():.4g}",
        f"lower, by over {error:.2g}",
        bool(lead > error),
    )


def same(what: str, ours: str, published: str) -> Check:
    """An outcome in words."""
    return Check(what, ours, published, ours == published)


def _seed_error(runs: np.ndarray, other_runs: float) -> float:
    if (n := len(runs)) == 1:
        return 0.0
    quantile = scipy.stats.t.ppf((1 + _CONFIDENCE) / 2, n - 1)
    with np.errstate(invalid="ignore", over="ignore"):
        return float(quantile * runs.std(ddof=1) * math.sqrt(1 / n + 1 / other_runs))
