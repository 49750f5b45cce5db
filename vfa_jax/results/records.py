"""What results record of their config: whether two sweeps may share a folder, and their sum.

A config here is plain data with its defaults filled in. Nothing that it names is imported.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from vfa_jax.results import code_records
from vfa_jax.results.code_records import comparable as comparable
from vfa_jax.results.code_records import is_code_name, place_key
from vfa_jax.schema import paths
from vfa_jax.schema.ranges import Range

NOT_SET = "not set"
EDITED = "edited"
"""Both values of a `Difference` that lies in what code computes."""
_TIME_LIMIT, _NO_LIMIT, _STEPS_WITHOUT_A_LIMIT = "env.params.max_steps_in_episode", 2**31 - 1, 1000

Attributes = Mapping[str, Any]


class Difference(NamedTuple):
    """A key whose value in a new sweep rules out a stored one's folder."""

    key: str
    stored: Any
    new: Any


def differences(stored: Attributes, new: Attributes) -> Iterator[Difference]:
    """All changes but those to the seeds, the trials and the values of keys that both sweep."""
    old_outline, new_outline = _outline(stored), _outline(new)
    for key in new_outline | old_outline:
        found = Difference(key, old_outline.get(key, NOT_SET), new_outline.get(key, NOT_SET))
        if found.stored != found.new and not _is_same_anyway(found, stored, new):
            yield found
    old_arms = _arms(stored)
    for label, arm in _arms(new).items():
        for found in _arm_differences(old_arms[label], arm):
            if not _is_left_to_digests(found, stored, new):
                yield found._replace(
                    key=found.key if label is None else f"agents.{label}: {found.key}"
                )
    for part in code_records.edited_parts(*map(code_records.entries, (stored, new))):
        yield Difference(part, EDITED, EDITED)


def changed_versions(stored: Sequence[Attributes], new: Attributes) -> str:
    """How the libraries differ from the last that worked in a folder, unless they have before."""
    known = [code_records.tracers(json.loads(x["versions"])) for x in (*stored, new)]
    if (now := known.pop()) in known or not known:
        return ""
    changed = [(name, x, now[name]) for name, x in known[-1].items() if x and x != now[name]]
    return ", ".join(f"{name} {before} then, {after} now" for name, before, after in changed)


def _is_same_anyway(found: Difference, stored: Attributes, new: Attributes) -> bool:
    if found.key == "precision":  # format 1 has only x64, on or off
        return found.stored == NOT_SET and found.new != "float64"
    if found.key.startswith("curves."):
        return _is_left_to_digests(found, stored, new)
    if not found.key.startswith("evaluation."):
        return False
    evaluations = [json.loads(x["config"]).get("evaluation") for x in (stored, new)]
    if None in evaluations:  # none of its agents is evaluated
        return True
    return found.key == "evaluation.steps" and all(
        "steps" not in own or _time_limits(x) == {own["steps"]}
        for own, x in zip(evaluations, (stored, new), strict=True)
    )


def _time_limits(attributes: Attributes) -> set[int]:
    """The default `evaluation.steps` of its settings."""
    limits = set()
    for arm in _arms(attributes).values():
        swept = arm.grid(_TIME_LIMIT) if arm.has_grid(_TIME_LIMIT) else []
        limits |= {*swept, *arm.values().get(_TIME_LIMIT, {}).values()} or {_NO_LIMIT}
    return {_STEPS_WITHOUT_A_LIMIT if x == _NO_LIMIT else x for x in limits}


def _is_left_to_digests(found: Difference, stored: Attributes, new: Attributes) -> bool:
    """Code may be moved and, where digests can vouch for it, renamed."""
    if found.stored is None and found.key.startswith("network."):
        return "code" not in stored  # format 1 has only a module's plain fields
    if not (is_code_name(found.stored) and is_code_name(found.new)):
        return False
    before, now = ([x["traced_with"] for x in code_records.entries(y)] for y in (stored, new))
    is_moved = found.stored.partition(":")[2] == found.new.partition(":")[2]
    return is_moved or any(x in before for x in now)


def merged(sweeps: list[Attributes]) -> dict[str, Any]:
    """The record of several sweeps' runs together: a config with all their seeds and values."""
    configs = [json.loads(sweep["config"]) for sweep in sweeps]
    config, varying, all_arms = dict(configs[0]), [], [_arms(sweep) for sweep in sweeps]
    for label in all_arms[0]:
        own, differing = _merged_arm(label, [arms[label] for arms in all_arms])
        varying += [entry for entry in differing if entry not in varying]
        if label is None:
            config = own | {key: x for key, x in config.items() if key not in _ARM_KEYS}
        else:
            config["agents"] = config["agents"] | {label: own.pop("agent", {}) | own}
    given = [each["seeds"] for each in configs]
    seeds = sorted({seed for x in given for seed in (range(x) if isinstance(x, int) else x)})
    config["seeds"] = len(seeds) if seeds[-1] == len(seeds) - 1 else seeds
    if "trials" in config:
        config["trials"] = max(each["trials"] for each in configs)
    if any(each.get("evaluation") != config.get("evaluation") for each in configs):
        evaluations = [each["evaluation"] for each in configs if "evaluation" in each]
        config["evaluation"] = dict(set.intersection(*(set(x.items()) for x in evaluations)))
    record = {"config": config, "varying_defaults": varying, "code": code_records.merged(sweeps)}
    return {**sweeps[0], **{key: json.dumps(x, ensure_ascii=False) for key, x in record.items()}}


def origins(sweeps: list[Attributes]) -> dict[str, str]:
    """The versions and hardware of the first sweep, and any others that computed runs."""
    found: list[dict[str, Any]] = []
    for sweep in sweeps:
        own = {key: json.loads(sweep[key]) for key in ("versions", "hardware")}
        found += [x for x in (own, *json.loads(sweep.get("also_on", "[]"))) if x not in found]
    others = {"also_on": found[1:]} if found[1:] else {}
    return {key: json.dumps(x, ensure_ascii=False) for key, x in (found[0] | others).items()}


_ARM_KEYS = (*paths.SECTIONS, "sweep")


class _Arm(NamedTuple):
    sweep: dict[str, Any]
    common: dict[str, Any]
    varying: list[dict[str, Any]]
    trials: int

    def values(self) -> dict[str, dict[str | None, Any]]:
        """Each key's value everywhere (None), or at each place where it has its own."""
        values: dict[str, dict[str | None, Any]] = {k: {None: x} for k, x in self.common.items()}
        for entry in self.varying:
            place = place_key(entry["where"])
            for key, value in entry["values"].items():
                values.setdefault(key, {})[place] = value
        return values

    def has(self, place: str) -> bool:
        where = json.loads(place)
        return where.get("trial", -1) < self.trials and all(
            where[key] in map(comparable, self.grid(key)) for key in self.sweep if key in where
        )

    def has_grid(self, key: str) -> bool:
        """Whether a key is swept, and not searched."""
        return key in self.sweep and (isinstance(self.sweep[key], list) or "num" in self.sweep[key])

    def grid(self, key: str) -> list[Any]:
        values = self.sweep[key]
        return values if isinstance(values, list) else Range.stored(key, values).grid()

    def names(self, section: str) -> set[float | str]:
        swept = self.sweep.get(f"{section}.name", []) + self.sweep.get(section, [])
        return set(map(comparable, swept))


def _outline(attributes: Attributes) -> dict[str, Any]:
    config = json.loads(attributes["config"])
    free = (*_ARM_KEYS, "agents", "seeds", "trials")
    outline = dict(paths.leaves({key: x for key, x in config.items() if key not in free}))
    labels = {"agents": list(config["agents"])} if "agents" in config else {}
    x64 = {"precision": "float64"} if json.loads(attributes["hardware"])["x64"] else {}
    return labels | x64 | outline


def _arms(attributes: Attributes) -> dict[str | None, _Arm]:
    config, varying = json.loads(attributes["config"]), json.loads(attributes["varying_defaults"])
    arms = {}
    for label, own in config.get("agents", {None: config}).items():
        sections = {key: own[key] for key in paths.SECTIONS if key in own}
        if label is not None:
            sections["agent"] = {key: x for key, x in own.items() if key not in _ARM_KEYS}
        entries = [entry for entry in varying if entry["where"].get("agents") == label]
        common = dict(paths.leaves(sections))
        arms[label] = _Arm(own["sweep"], common, entries, config.get("trials", 0))
    return arms


def _arm_differences(old: _Arm, new: _Arm) -> Iterator[Difference]:
    for key in new.sweep | old.sweep:
        before, now = (_role(arm, key) for arm in (old, new))
        if before != now:
            yield Difference(key, before, now)
    old_values, new_values = old.values(), new.values()
    for key in new_values | old_values:
        if key in old_values and key in new_values:
            pairs = _at_shared_places(old_values[key], old, new_values[key], new)
        else:  # which is as it should be if the key came with a name that the other lacks
            owner, other = (old, new) if key in old_values else (new, old)
            if owner.names(section := key.partition(".")[0]) - other.names(section):
                continue
            pairs = [(_any(old_values.get(key)), _any(new_values.get(key)))]
        yield from (Difference(key, *pair) for pair in pairs if pair[0] != pair[1])


def _role(arm: _Arm, key: str) -> Any:
    """How a key is swept, leaving out the values of a grid."""
    return "swept" if arm.has_grid(key) else arm.sweep.get(key, arm.common.get(key, "not swept"))


def _at_shared_places(
    before: dict[str | None, Any], old: _Arm, now: dict[str | None, Any], new: _Arm
) -> list[tuple[Any, Any]]:
    """A key's values in the settings that both have. If there are none, any two must agree."""
    pairs = [
        (before.get(place, before.get(None)), now.get(place, now.get(None)))
        for place in before | now
        if place is not None and old.has(place) and new.has(place)
    ]
    return pairs or [(_any(before), _any(now))]


def _any(values: dict[str | None, Any] | None) -> Any:
    return next(iter(values.values())) if values else None


def _merged_arm(label: str | None, arms: list[_Arm]) -> tuple[dict[str, Any], list[Any]]:
    own_varying = [{key for entry in arm.varying for key in entry["values"]} for arm in arms]
    sections: dict[str, Any] = {}
    varying = []
    for arm, own_keys in zip(arms, own_varying, strict=True):
        # A key that varies in its own sweep and is in its config was given so, and stays.
        moved = arm.common.keys() & set().union(*own_varying) - own_keys
        for key in (key for key in arm.common if key not in moved):
            sections = paths.assign(sections, tuple(key.split(".")), arm.common[key])
        if own := {key: value for key, value in arm.common.items() if key in moved}:
            where = ({} if label is None else {"agents": label}) | arm.sweep
            varying.append({"where": where, "values": own})
        varying += arm.varying
    sweep = {
        key: values
        if all(arm.sweep[key] == values for arm in arms)
        else list({comparable(x): x for arm in arms for x in arm.grid(key)}.values())
        for key, values in arms[0].sweep.items()
    }
    return sections | {"sweep": sweep}, varying
