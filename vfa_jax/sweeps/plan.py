"""A whole sweep, checked and laid out, before anything is compiled or written."""

import dataclasses
import math
from typing import Any

import jax

from vfa_jax.errors import ConfigError, match_name
from vfa_jax.sweeps.cases import Case, as_input, expand
from vfa_jax.sweeps.config import MAX_RUNS, Arm, Config
from vfa_jax.sweeps.grid import Grid
from vfa_jax.training.loop import GREEDY_METRICS, Loop
from vfa_jax.training.meter import METRICS
from vfa_jax.training.train import recording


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
    _add_records(cases, config)
    return Plan(config, cases, Grid.of(cases))


def _cases(arm: Arm, config: Config) -> list[Case]:
    try:
        return list(expand(arm, config.budget))
    except ConfigError as error:
        if arm.label is None:
            raise
        raise ConfigError(f"agents.{arm.label}: {error}") from error.__cause__


def _add_records(cases: list[Case], config: Config) -> None:
    """Has each case record those of the extras that it offers."""
    wanted = [name for name in config.record if name != "weights"]
    offers: dict[Any, tuple[list[str], list[str]]] = {}
    for case in cases:
        structure = jax.tree.structure((case.loop.agent, case.loop.measure))
        if structure not in offers:
            offers[structure] = _offers(case.loop) if wanted else ([], [])
        own = tuple(name for name in offers[structure][0] if name.lower() in wanted)
        loop = recording(case.loop, own, config.evaluation)
        case.loop = loop.replace(evaluation=jax.tree.map(as_input, loop.evaluation))
    offered = {name: None for kinds in offers.values() for names in kinds for name in names}
    for name in wanted:
        match_name(name, ["weights", *offered, *METRICS], "record", "name")


def _offers(loop: Loop) -> tuple[list[str], list[str]]:
    """What a loop can record on request, and what else it always does."""

    def shapes(observation: Any) -> tuple[Any, ...]:
        agent, spec = loop.agent, loop.task.spec.replace(room=1)
        state = agent.init(jax.random.key(0), spec)
        measures = loop.measure(agent, state) if loop.measure else {}
        return agent.probes(state), agent.action_values(agent.weights(state), observation), measures

    probes, action_values, measures = jax.eval_shape(shapes, loop.task.spec.space.example)
    return [*probes, *(() if action_values is None else GREEDY_METRICS)], list(measures)
