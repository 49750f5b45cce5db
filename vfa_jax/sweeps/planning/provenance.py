"""What results record of how they were made: the values used, the versions and the hardware."""

import functools
import importlib.metadata
import json
import platform
from pathlib import Path
from typing import Any

import numpy as np

from vfa_jax.compiler.identity import digest
from vfa_jax.config.axes import to_json
from vfa_jax.config.parsing import Arm
from vfa_jax.results import code_records
from vfa_jax.schema import paths
from vfa_jax.schema.errors import own_spelling
from vfa_jax.schema.validation import name_of
from vfa_jax.sweeps import machine
from vfa_jax.sweeps.planning.cases import Case
from vfa_jax.sweeps.planning.plan import Plan
from vfa_jax.training.train import evaluates
from vfa_jax.version import __version__

_PACKAGES = ("jax", "jaxlib", "flax", "optax", "gymnax", "numpy", "xarray")


def attributes(plan: Plan, keys: dict[str, str]) -> dict[str, str]:
    """What was run, and the key behind each dimension. Each attribute is JSON."""
    config, varying = resolved_config(plan)
    record = {"config": config, "varying_defaults": varying, "dimensions": keys}
    return {name: to_json(value) for name, value in record.items()}


def code(plan: Plan) -> list[code_records.Entry]:
    """The digests of users' code, with the settings that each holds for."""
    groups: dict[str, code_records.Entry] = {}
    for case, loop in zip(plan.cases, plan.loops, strict=True):
        if parts := plan.identifier.record(loop):
            entry = {"traced_with": traced_with(), "parts": parts, "where": []}
            groups.setdefault(str(parts), entry)["where"].append(place(case))
    return json.loads(to_json(list(groups.values())))


def traced_with() -> dict[str, str | None]:
    """The versions that this process's digests depend on."""
    return code_records.tracers(_versions())


def origin() -> dict[str, str]:
    """What this process computes with."""
    return {"versions": to_json(_versions()), "hardware": to_json(machine.describe())}


@functools.cache
def _versions() -> dict[str, str]:
    versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
    # An install from git can be anywhere between two version numbers.
    source = digest([x.read_bytes() for x in sorted(Path(__file__).parents[2].rglob("*.py"))])
    own = {"vfa-jax": __version__, "vfa-jax source": source}
    return own | versions | {"python": platform.python_version()}


def resolved_config(plan: Plan) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The config with its defaults filled in, and those defaults that differ between settings."""
    config, budget = plan.config, plan.config.budget
    arms, varying = {}, []
    for arm in config.arms:
        cases = [case for case in plan.cases if case.arm is arm]
        arms[arm.label], differing = _resolved_arm(arm, cases)
        varying += differing
    if None in arms:
        resolved = arms[None]
    else:
        resolved = {"agents": {label: own.pop("agent", {}) | own for label, own in arms.items()}}
    if any(evaluates(case.agent, config.record) for case in plan.cases):
        steps = {config.evaluation.bind(case.task).steps for case in plan.cases}
        agreed = {"steps": steps.pop()} if len(steps) == 1 else {}
        resolved["evaluation"] = {"episodes": config.evaluation.episodes} | agreed
    is_count = np.array_equal(config.seeds, np.arange(len(config.seeds)))
    resolved |= {
        f"{budget.unit}s": int(budget.ends[-1]),
        "seeds": len(config.seeds) if is_count else config.seeds,
        "points": len(budget.ends),
        "record": config.record,
        "precision": config.precision,
    }
    if plan.curves:
        resolved["curves"] = {name: name_of(function) for name, function in plan.curves}
    if trials := max(arm.trials for arm in config.arms):
        resolved["trials"] = trials
    if budget.unit == "episode":
        resolved["stall_after"] = budget.stall_after
    return resolved, varying


def _resolved_arm(arm: Arm, cases: list[Case]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Sections that build these very cases again, and the values that they have to leave out."""
    used = [_unswept(case.values, arm) for case in cases]
    spellings: dict[paths.Path, set[str]] = {}
    for wholes in used:
        for whole, values in wholes.items():
            spellings.setdefault(whole, set()).add(to_json(values))
    differing = {whole for whole, found in spellings.items() if len(found) > 1}
    # A whole section that is written down would also go to the settings that have none.
    differing |= {x for x in spellings if not x[1:] and not all(x in wholes for wholes in used)}
    sections: dict[str, Any] = {}
    common = {whole: x for wholes in used for whole, x in wholes.items() if whole not in differing}
    given = {whole: x for whole, x in _unswept(arm.sections, arm).items() if whole in differing}
    for values in (common | given).values():
        for key, value in values.items():
            sections = paths.assign(sections, tuple(key.split(".")), value)
    varying = [
        {"where": place(case), "values": own}
        for case, wholes in zip(cases, used, strict=True)
        if (own := {k: v for x in wholes if x in differing for k, v in wholes[x].items()})
    ]
    sweep = arm.axes | {path: values.section() for path, values in arm.ranges.items()}
    return sections | {"sweep": {".".join(path): x for path, x in sweep.items()}}, varying


def _unswept(sections: dict[str, Any], arm: Arm) -> dict[paths.Path, dict[str, Any]]:
    """The values by dotted key, in the wholes that a config must give entirely or not at all.

    Such are a key with its parts, like a schedule, and the features or network that a task or an
    agent brings.
    """
    named = {*arm.sections, *(path[0] for path in arm.axes)}
    params = sections.get("env", {}).get("params", {})
    swept = [
        (*path[:2], own_spelling(path[2], params), *path[3:]) if _is_param(path) else path
        for path in arm.axes
        if path[1:]
    ]
    wholes: dict[paths.Path, dict[str, Any]] = {}
    for key, value in paths.leaves(sections):
        path = tuple(key.split("."))
        length = 1 if path[0] not in named else 3 if _is_param(path) else 2
        values = wholes.setdefault(path[:length], {})
        if not any(path[: len(other)] == other for other in swept):
            values[key] = value
    return wholes


def _is_param(path: paths.Path) -> bool:
    return path[:2] == ("env", "params") and len(path) > 2


def place(case: Case) -> dict[str, Any]:
    """A case's label, and its values of the keys that set it apart."""
    arm = case.arm
    return ({} if arm.label is None else {"agents": arm.label}) | dict(
        ("trial", pick) if path in arm.searched else (".".join(path), arm.axes[path][pick])
        for path, pick in case.choices.items()
    )
