"""What a report holds: a section for each task, and what is needed to run the sweep again."""

import io
import itertools
import json
from typing import Any, NamedTuple

import xarray as xr
from ruamel.yaml import YAML

from vfa_jax.reporting import dimensions, findings, words
from vfa_jax.reporting.across_tasks import pool
from vfa_jax.reporting.ranking import Scored, scored_tasks
from vfa_jax.reporting.report.figures import Picture, over_tasks, pictures
from vfa_jax.reporting.scoring import Direction, metric_of
from vfa_jax.reporting.settings import Settings
from vfa_jax.reporting.tables import MOST_TASKS
from vfa_jax.reporting.tuning import Tuned, tune_each

_MOST_DRAWN = 6
_MOST_POOLED = 200
_LONGEST_YAML = 20_000  # characters; writing more would take seconds, and JSON is YAML too


class Section(NamedTuple):
    """One task, or all of them together."""

    title: str
    scored: Scored
    tuned: list[Tuned]
    pictures: list[Picture]


class Contents(NamedTuple):
    """A report, before anything is drawn."""

    results: xr.Dataset
    metric: str | None
    last: float
    better: Direction | None
    sections: list[Section]
    has_more_tasks: bool


def contents(
    results: xr.Dataset,
    metric: str | None = None,
    last: float = 1.0,
    better: Direction | None = None,
) -> Contents:
    """With several tasks, the choice of one setting for all of them comes first."""
    checked = metric_of(results, metric)
    metric = metric and checked
    scoring: dict[str, Any] = {"last": last, "better": better}
    tasks = [*itertools.islice(scored_tasks(results, metric, **scoring), _MOST_POOLED + 1)]
    sections = []
    for i, scored in enumerate(tasks[:MOST_TASKS]):
        tuned = tune_each(scored)
        drawn = [*pictures(scored, tuned, last)] if i < _MOST_DRAWN else []
        sections.append(Section(words.setting(scored.task), scored, tuned, drawn))
    pooled = pool([each.settings for each in tasks]) if 1 < len(tasks) <= _MOST_POOLED else None
    if pooled is not None:
        scored = Scored({}, pooled.assign_attrs(_missing(results)), Settings.of(pooled))
        tuned, has_choice = tune_each(scored), len(scored.settings.distinct()) > 1
        metrics = {each.metric for each in tasks}
        drawn = [*over_tasks(results, metrics.pop(), **scoring)] if len(metrics) == 1 else []
        drawn += pictures(scored, tuned, last)
        if has_choice:
            sections.insert(
                0, Section(f"One setting across {len(tasks)} tasks", scored, tuned, drawn)
            )
        else:
            sections[0].pictures[:0] = drawn
    return Contents(results, metric, last, better, sections, len(tasks) > MOST_TASKS)


def title(results: xr.Dataset) -> str:
    """As in "sarsa on MountainCar-v0"."""
    config = stored(results, "config")
    arms = config.get("agents", {"": config})

    def names(section: str) -> str:
        swept = [dim for dim in dimensions.swept(results) if _is_name(results, dim, section)]
        found = [x for dim in swept for x in results[dim].values.tolist()]
        found = found or [arm.get(section, {}).get("name", section) for arm in arms.values()]
        found = [words.shortened(words.value(x), 40) for x in dict.fromkeys(found)]
        noun = "task" if section == "env" else section
        return ", ".join(found) if len(", ".join(found)) <= 50 else words.count(len(found), noun)

    return f"{names('agent')} on {names('env')}"


def overview(results: xr.Dataset) -> str:
    """The size of the sweep."""
    time, seeds = dimensions.time_of(results), results.sizes.get("seed", 1)
    budget = words.count(results[time].values.max(), time)
    return f"{words.count(seeds, 'seed')} of {budget}. {findings.census(results)}"


def config_text(results: xr.Dataset) -> str:
    """The config with its defaults, as a file for `vfa run`."""
    if len(text := results.attrs.get("config", "{}")) > _LONGEST_YAML:
        return text
    yaml, written = YAML(typ="safe", pure=True), io.StringIO()
    yaml.sort_base_mapping_type_on_output, yaml.width = False, 100  # type: ignore[assignment]
    yaml.dump(json.loads(text), written)
    return written.getvalue()


def stored(results: xr.Dataset, name: str) -> Any:
    """An attribute that is JSON."""
    return json.loads(results.attrs.get(name, "{}"))


def _is_name(results: xr.Dataset, dim: str, section: str) -> bool:
    if section == "agent":
        return dim in dimensions.agent_dims(results)[:1]
    return dimensions.key_of(results, dim) == f"{section}.name"


def _missing(results: xr.Dataset) -> dict[str, int]:
    return {"missing_runs": results.attrs.get("missing_runs", 0)}
