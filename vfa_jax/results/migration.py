"""From format 1, in which a failed run's curves end in NaN, to 2, where they are infinitely bad.

NaN that means "nothing to report" stays: in intervals before the failure, and in variables that a
setting does not have.
"""

import itertools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from vfa_jax.results import contents, formats
from vfa_jax.schema.failure import worst

# What the agents and tasks of format 1 recorded, for settings that failed before their first point.
_PREDICTION = {
    *("monte_carlo", "td", "n_step_td", "lambda_return", "true_online_td", "gtd2", "tdc", "tdrc"),
    *("emphatic_td", "replay_sgd", "lsmc", "lstd"),
}
_WITH_MODEL = {
    *("random_walk", "boyan_chain", "baird", "two_state", "chain_walk", "access_control"),
    "finite_mdp",
}
_PROBES = {
    "average_reward": {"differential_sarsa"},
    "follow_on": {"emphatic_td"},
    **{name: {"lspi", "fitted_q"} for name in ("stable", "iterations_used")},
    **{name: {"dqn", "qrc", "pqn", "stream_q"} for name in ("loss", "mean_q")},
}
_OF_EVERY_RUN = ("episode_return", "episode_length", "reward_rate")
_WITH_GAPS = (*_OF_EVERY_RUN, "loss", "mean_q")
_NAMING_KEYS = ("agents", "agent", "agent.name", "env", "env.name", "env.params.sticky_actions")


class _Kind(NamedTuple):
    """What decides which variables a setting has. A name with a colon is a user's own code."""

    agent: str
    env: str
    is_wrapped: bool

    def offers(self, metric: str) -> bool | None:
        """None where the names do not tell."""
        if metric in _OF_EVERY_RUN:
            return True
        if ":" in self.agent:
            return None
        if metric in ("greedy_return", "greedy_length"):
            return self.agent not in _PREDICTION
        if metric not in ("rmsve", "rmse", "rmspbe"):
            return self.agent in _PROBES.get(metric, ())
        if self.agent not in _PREDICTION or self.is_wrapped:
            return False
        return None if ":" in self.env else self.env in _WITH_MODEL


def is_old(results: xr.Dataset) -> bool:
    """Whether these results are in format 1."""
    return results.attrs.get("format_version") == 1


def upgraded(results: xr.Dataset) -> xr.Dataset:
    """Results, or any selection of them, in today's format. Their arrays are changed in place."""
    if not is_old(results):
        return results
    mark_failures(results.load())
    return results.assign_attrs(format_version=formats.FORMAT_VERSION)


def mark_failures(results: xr.Dataset) -> None:
    """Changes the failed runs of format 1 in place. Those of format 2 may be among them."""
    grid = [str(dim) for dim in results.diverged.dims if dim != "seed"]
    dims = [*grid, "seed", contents.unit_of(results)]
    curves = [
        name
        for name in contents.own_names(results)
        if name in results.data_vars and results[name].dtype.kind == "f"
        if results[name].dims and set(results[name].dims) == set(results.reward_rate.dims)
    ]
    for kind, part in _by_kind(results):
        if not (lost := _lost_points(part, dims)).any():
            continue
        has_points = np.isfinite(_view(part.reward_rate, dims)).any((-2, -1))
        for name in curves:
            values = _view(part[name], dims)
            is_seen = ~np.isnan(values).all((-2, -1))
            is_absent = has_points & ~is_seen & (name not in _WITH_GAPS)
            offered = kind.offers(name)
            is_usual = is_seen.any() or (not is_absent.any() if offered is None else offered)
            has = is_seen | (is_usual & ~is_absent)
            values[lost & has[..., None, None]] = worst(name)


def _lost_points(results: xr.Dataset, dims: list[str]) -> np.ndarray:
    """The points from each run's failure on."""
    failed = results.diverged | results.get("stalled", False)
    rate = _view(results.reward_rate, dims)
    lost = np.logical_and.accumulate(np.isnan(rate)[..., ::-1], axis=-1)[..., ::-1]
    budget = json.loads(results.attrs["config"]).get(f"{dims[-1]}s")
    if np.ravel(results[dims[-1]])[-1] == budget:  # a selection may end before the failure
        lost[..., -1] |= np.isfinite(rate[..., -1])
    return lost & _view(failed, dims)


def _view(values: xr.DataArray, dims: list[str]) -> np.ndarray:
    """With these axes, also those that a selection has dropped."""
    dropped = tuple(i for i, dim in enumerate(dims) if dim not in values.dims)
    return np.expand_dims(values.transpose(*dims, missing_dims="ignore").values, dropped)


def _by_kind(results: xr.Dataset) -> Iterator[tuple[_Kind, xr.Dataset]]:
    config, keys = (json.loads(results.attrs[name]) for name in ("config", "dimensions"))
    naming = {dim: key for dim, key in keys.items() if key in _NAMING_KEYS and dim in results}
    dims = [dim for dim in naming if dim in results.dims]
    for place in itertools.product(*(range(results.sizes[dim]) for dim in dims)):
        part = results.isel({dim: slice(i, i + 1) for dim, i in zip(dims, place, strict=True)})
        yield _kind(config, {key: part[dim].item() for dim, key in naming.items()}), part


def _kind(config: dict[str, Any], swept: dict[str, Any]) -> _Kind:
    arm = config.get("agents", {}).get(swept.get("agents"))
    agent = (arm or config.get("agent", {})) | _section(swept.get("agent"))
    env = (arm or config).get("env", {}) | _section(swept.get("env"))
    sticky = env.get("sticky_actions") or env.get("params", {}).get("sticky_actions")
    return _Kind(
        str(swept.get("agent.name", agent.get("name", ":"))).lower(),
        str(swept.get("env.name", env.get("name", ":"))).lower(),
        bool(swept.get("env.params.sticky_actions", sticky)),
    )


def _section(label: str | None) -> dict[str, Any]:
    """A whole section that is swept has its JSON for a coordinate, or just its name."""
    if label is None:
        return {}
    return json.loads(label) if label.startswith("{") else {"name": label}
