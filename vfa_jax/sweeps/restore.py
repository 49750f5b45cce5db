"""A stored run as a value function and a policy again."""

import json
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from flax import struct
from jax.flatten_util import ravel_pytree

from vfa_jax.compiler.identity import holds_own
from vfa_jax.config.axes import label, to_json
from vfa_jax.config.components import names_code, section_keys, values_used
from vfa_jax.config.parsing import TRIALS, Arm, parse_config
from vfa_jax.envs.catalog import TASKS
from vfa_jax.results import code_records, store
from vfa_jax.results.code_records import comparable
from vfa_jax.schema import paths
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Number, PyTree, static
from vfa_jax.schema.validation import name_of, with_known_keys
from vfa_jax.sweeps.planning import provenance
from vfa_jax.sweeps.planning.cases import build_setting, sections_at
from vfa_jax.sweeps.planning.code import Identifier, values_of
from vfa_jax.sweeps.planning.programs import WIDENED
from vfa_jax.training.rounding import Precision
from vfa_jax.updates.policies import epsilon_greedy
from vfa_jax.values.precision import recast, widened

_ONLY_FOR_LEARNING = (
    "optimizer",
    "step_size",
    "secondary_step_size",
    "epsilon",
    "importance_exponent",
)


class Learned(struct.PyTreeNode):
    """An agent with its final weights. Its methods take one observation, and can be jitted."""

    agent: Any
    weights: PyTree
    precision: Precision = static("float32")
    """For a user's code, which draws other random numbers under x64: how the run computed."""

    def values(self, observation: PyTree) -> jax.Array:
        """q̂(s, ·) of a control agent, or v̂(s) of a prediction agent."""
        return self._computed(values_of, observation)

    def policy(
        self, observation: PyTree, key: jax.Array | None = None, epsilon: Number = 0.0
    ) -> jax.Array:
        """An ε-greedy action. Without a key, the first greedy one."""
        q = self._computed(type(self.agent).action_values, observation)
        if q is None:
            raise ConfigError("policy: a prediction agent has learned values, but no policy")
        return q.argmax() if key is None else epsilon_greedy(q, epsilon, jax.random.uniform(key))

    def _computed(self, function: Callable[..., Any], observation: PyTree) -> Any:
        if not holds_own(self.agent):
            return function(self.agent, self.weights, observation)
        with jax.enable_x64(self.precision == "float64"), widened(self.precision == "auto"):
            result = function(*recast((self.agent, self.weights, observation)))
        return recast(result)


def restore(
    results: xr.Dataset | store.Folder, own: Mapping[str, Any] | None = None, **run: Any
) -> Learned:
    """One run of a sweep that recorded `weights`, chosen by its coordinates, as in `seed=3`.

    Nothing that the results name is imported. Pass your own classes or functions in `own`, as in
    `{"network": MyModule}` or `{"network": {"name": MyModule, "activation": f}}`. They must
    compute what they did in the run.
    """
    chosen = _one_run(results if isinstance(results, xr.Dataset) else store.load(results), run)
    keys = json.loads(chosen.attrs["dimensions"])
    at = {tuple(key.split(".")): chosen[dim].item() for dim, key in keys.items()}
    arms = parse_config(json.loads(chosen.attrs["config"])).arms
    arm = next(arm for arm in arms if arm.label in (None, at.get(("agents",))))
    choices = {path: _position(arm, path, at) for path in arm.axes}
    x64 = json.loads(chosen.attrs["hardware"])["x64"]
    with jax.enable_x64(x64):
        agent, task = build_setting(_with_own(sections_at(arm, choices), own or {}))
        _check_code(chosen, Identifier().of_values(agent, task), arm, choices)
        spec = task.spec.replace(room=1)
        shapes = jax.eval_shape(lambda: agent.weights(agent.init(jax.random.key(0), spec)))
    precision: Any = "float64" if x64 else "auto" if chosen.get(WIDENED, False) else "float32"
    return Learned(agent, _as_weights(chosen, shapes), precision)


def _one_run(results: xr.Dataset, run: dict[str, Any]) -> xr.Dataset:
    if "weights" not in results and "parameters" not in results:
        raise ConfigError("record: these results have no weights; sweep with `record: [weights]`")
    for dim, value in with_known_keys(run, results.diverged.dims, "").items():
        if value not in results[dim].values.tolist():
            raise ConfigError(
                f"{dim}: has no run at {value!r}, only at {results[dim].values.tolist()}"
            )
        results = results.sel({dim: value})
    for dim, size in results.diverged.sizes.items():
        if size > 1:
            raise ConfigError(f"{dim}: choose one, as in {dim}={results[dim].values[0].item()!r}")
    results = results.squeeze(results.diverged.dims)
    if results.diverged or not results.get("ran", True):
        raise ConfigError("this run diverged or was not part of the sweep, so it has no weights")
    return results


def _position(arm: Arm, path: paths.Path, at: dict[paths.Path, Any]) -> int:
    """Which of an axis's values this is. An agent that lacks the key has any."""
    if path in arm.searched:
        return at[TRIALS]
    wanted, values = comparable(at[path]), arm.axes[path]
    return next((i for i, x in enumerate(values) if comparable(label(x)) == wanted), 0)


def _with_own(recorded: dict[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """The sections, with no name left in them that would be imported."""
    given = paths.merge({}, with_known_keys(own, paths.SECTIONS, "own."))
    built_in = [getattr(task, "default_features", None) for task in TASKS.values()]
    sections: dict[str, Any] = {}
    for title, section in recorded.items():
        if title == "features" and section in [values_used(x) for x in built_in if x]:
            continue  # the task's own
        if ":" in str(section["name"]) and "name" not in given.get(title, {}):
            raise _not_passed(f"{title}.name", section["name"], {title: ...})
        sections = paths.merge(sections | {title: section}, {title: given.get(title, {})})
        if title != "env":
            sections[title] = _without_code(title, sections[title], given.get(title, {}))
    return sections


def _without_code(title: str, section: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    keys, kept = section_keys(title, section), dict(section)
    for key in keys.keys() & section.keys() - given.keys():
        value, about = section[key], keys[key]
        name = value.get("name") if isinstance(value, Mapping) else value
        if title == "agent" and key in _ONLY_FOR_LEARNING:
            names = ":" in str(name)
        else:
            names = names_code(name, about)
            if names and name != name_of(about.default):
                raise _not_passed(f"{title}.{key}", name, {title: {"name": ..., key: ...}})
        if names:
            del kept[key]
    return kept


def _not_passed(key: str, name: Any, example: dict[str, Any]) -> ConfigError:
    return ConfigError(
        f"{key}: is {name}, and results never import code; pass it in, as in "
        f"restore(results, {str(example).replace('Ellipsis', '...')})"
    )


def _check_code(
    run: xr.Dataset, parts: dict[str, str], arm: Arm, choices: dict[paths.Path, int]
) -> None:
    setting = json.loads(to_json({".".join(x): arm.axes[x][i] for x, i in choices.items()}))
    setting |= {"agents": arm.label, "trial": next((choices[x] for x in arm.searched), None)}
    stored = [
        entry["parts"]
        for entry in code_records.entries(run.attrs)
        if entry["traced_with"] == provenance.traced_with()
        for where in entry["where"]
        if all(comparable(x) == comparable(setting.get(key)) for key, x in where.items())
    ]
    if parts and not stored:
        warnings.warn(
            "the versions differ from those of this run, so your own code is not checked for edits",
            stacklevel=3,
        )
    for part in parts:
        if stored and stored[0].get(part, parts[part]) != parts[part]:
            raise ConfigError(
                f"{part}: computes something else than it did in this run; pass in the same code, "
                "with the same fields and constants"
            )


def _as_weights(run: xr.Dataset, shapes: PyTree) -> PyTree:
    """Smaller weights were padded with NaN, which a run that did not diverge has nowhere else."""
    flat, unravel = ravel_pytree(jax.tree.map(jnp.zeros_like, shapes))
    stored = run.get("weights" if hasattr(shapes, "shape") else "parameters")
    values = np.empty(0) if stored is None else stored.values[~np.isnan(stored.values)]
    if values.size != flat.size:
        raise ConfigError(f"own: this gives {flat.size:,} weights, but the run has {values.size:,}")
    return unravel(jnp.asarray(values, flat.dtype))
