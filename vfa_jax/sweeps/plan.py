"""A whole sweep, checked and laid out, before anything is compiled or written."""

import dataclasses
import math
from typing import Any

import jax

from vfa_jax.errors import ConfigError, match_name
from vfa_jax.sweeps.cases import Case, expand
from vfa_jax.sweeps.config import MAX_RUNS, Arm, Config
from vfa_jax.sweeps.grid import Grid
from vfa_jax.training.loop import Loop
from vfa_jax.training.meter import METRICS


@dataclasses.dataclass(frozen=True)
class Plan:
    """Every setting of a config, and where its results go."""

    config: Config
    cases: list[Case]
    grid: Grid

    @property
    def runs(self) -> int:
        """How many runs are computed."""
        return sum(case.size for case in self.cases) * len(self.config.seeds)


def make_plan(config: Config) -> Plan:
    """The plan, or a ConfigError for the first fault in any setting."""
    settings = sum(math.prod(map(len, arm.axes.values())) for arm in config.arms)
    if (runs := settings * len(config.seeds)) > MAX_RUNS:
        raise ConfigError(f"sweep, seeds: these make {runs:,} runs, and the limit is {MAX_RUNS:,}")
    cases = [case for arm in config.arms for case in _cases(arm, config)]
    _add_probes(cases, config.record)
    return Plan(config, cases, Grid.of(cases))


def _cases(arm: Arm, config: Config) -> list[Case]:
    try:
        return list(expand(arm, config.budget))
    except ConfigError as error:
        if arm.label is None:
            raise
        raise ConfigError(f"agents.{arm.label}: {error}") from error.__cause__


def _add_probes(cases: list[Case], record: tuple[str, ...]) -> None:
    """Has each case record those of the extras that it offers."""
    if set(record) <= {"weights"}:
        return
    offers: dict[Any, tuple[list[str], list[str]]] = {}
    for case in cases:
        if (structure := jax.tree.structure(case.loop.agent)) not in offers:
            offers[structure] = _offers(case.loop)
        probes = tuple(name for name in offers[structure][0] if name.lower() in record)
        case.loop = case.loop.replace(probes=probes)
    offered = {name: None for kinds in offers.values() for names in kinds for name in names}
    for name in record:
        match_name(name, ["weights", *offered, *METRICS], "record", "name")


def _offers(loop: Loop) -> tuple[list[str], list[str]]:
    def probes_and_measures() -> tuple[Any, Any]:
        state = loop.agent.init(jax.random.key(0), loop.task.spec.replace(longest_episode=1))
        return loop.agent.probes(state), loop.measure(loop.agent, state) if loop.measure else {}

    probes, measures = jax.eval_shape(probes_and_measures)
    return list(probes), list(measures)
