"""What a reproduction works with: stored sweeps, exact answers and one figure."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

import vfa_jax as vfa
from vfa_jax.config.reading import bundled_configs
from vfa_jax.reporting import plot
from vfa_jax.reproductions.checks import Check

_NO_EFFECT_ON_RUNS = {"reproductions", "reporting", "cli"}


@dataclasses.dataclass
class Lab:
    """Runs bundled configs, and keeps their results under `folder`."""

    folder: Path
    configs: list[str] = dataclasses.field(default_factory=list)
    """Those that were used."""
    figure: Figure | None = None

    def sweep(self, config: str, *overrides: str) -> xr.Dataset:
        """The results of `vfa run CONFIG OVERRIDES`. Those of other code are never reused."""
        path = self._use(config)
        text = path.read_bytes() + repr(overrides).encode()
        version = hashlib.sha256(_source_digest() + text).hexdigest()[:8]
        return vfa.sweep(path, self.folder / f"{config}-{version}", overrides=overrides)

    def analyze(self, config: str, *overrides: str) -> xr.Dataset:
        """The results of `vfa analyze CONFIG OVERRIDES`."""
        return vfa.analyze(self._use(config), overrides=overrides)

    def weight_path(self, config: str, steps: Sequence[int]) -> xr.DataArray:
        """The first seed's weights over time. A run does not depend on its budget."""
        path, common = self._use(config), ["seeds=1", "points=1"]
        runs = [vfa.sweep(path, overrides=[*common, f"steps={n}"]).weights for n in steps]
        return xr.concat(runs, "step").assign_coords(step=list(steps))

    def axes(self, rows: int = 1, columns: int = 1, **options: Any) -> Any:
        """The figure's axes, as from `vfa.plot.subplots`."""
        self.figure, axes = plot.subplots(rows, columns, **options)
        return axes

    def _use(self, config: str) -> Path:
        """By its path, since a user's file of the same name would come first."""
        if config not in self.configs:
            self.configs.append(config)
        return bundled_configs()[config]


Reproduction = Callable[[Lab], Iterator[Check]]


@functools.cache
def _source_digest() -> bytes:
    package, digest = Path(vfa.__file__).parent, hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        if path.relative_to(package).parts[0] not in _NO_EFFECT_ON_RUNS:
            digest.update(path.read_bytes())
    return digest.digest()
