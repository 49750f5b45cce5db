"""Finding out whether a user's code has changed since a folder's runs, where no setting is shared.

New values of a swept key have no stored digests, so today's code is traced at a stored value.
"""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from typing import Any

from vfa_jax.config.axes import label, to_json
from vfa_jax.config.parsing import Arm
from vfa_jax.results import code_records
from vfa_jax.results.code_records import comparable, is_code_name, place_key
from vfa_jax.results.layout import Layout
from vfa_jax.schema.errors import ConfigError
from vfa_jax.sweeps.planning import provenance
from vfa_jax.sweeps.planning.plan import Plan, make_plan


def with_stored_settings(layout: Layout, plan: Plan, stored: list[Layout]) -> Layout:
    """The layout, with digests for a stored setting of each agent that it shares none of."""
    entries = code_records.entries(layout.attributes)
    own = {place_key(where) for entry in entries for where in entry["where"]}
    places = [
        where
        for entry in code_records.merged([x.attributes for x in stored])
        if entry["traced_with"] == provenance.traced_with()
        for where in entry["where"]
    ]
    seen = {_names(where) for where in places if place_key(where) in own}
    for names, where in {_names(where): where for where in places}.items():
        if entries and names not in seen:
            entries += _entries_at(plan, where)
    return dataclasses.replace(layout, attributes=layout.attributes | {"code": json.dumps(entries)})


def _names(where: dict[str, Any]) -> str:
    return place_key({k: x for k, x in where.items() if "." not in k or k.endswith(".name")})


def _entries_at(plan: Plan, where: dict[str, Any]) -> Iterator[code_records.Entry]:
    for arm in plan.config.arms:
        if arm.label == where.get("agents"):
            with contextlib.suppress(ConfigError):  # today's code need not take an old value
                axes = {path: [_value(arm, path, where)] for path in arm.axes}
                arms = [Arm(arm.label, arm.sections, axes)]
                for entry in provenance.code(
                    make_plan(dataclasses.replace(plan.config, arms=arms))
                ):
                    yield entry | {"where": [where]}


def _value(arm: Arm, path: tuple[str, ...], where: dict[str, Any]) -> Any:
    values = arm.axes[path]
    if path in arm.searched or ".".join(path) not in where:
        return values[min(where.get("trial", 0), len(values) - 1) if path in arm.searched else 0]
    stored = where[".".join(path)]
    if same := [x for x in values if comparable(label(x)) == comparable(stored)]:
        return same[0]
    if any(map(is_code_name, to_json(stored).split('"'))):
        raise ConfigError("results never import code")
    return stored
