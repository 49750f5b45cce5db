"""A whole sweep, checked and laid out, before anything is compiled or written."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from vfa_jax.agents.prediction import Prediction
from vfa_jax.analysis.value_errors import ValueErrors
from vfa_jax.compiler.identity import afresh, digest, holds_own
from vfa_jax.config.axes import to_json
from vfa_jax.config.parsing import Arm, Config
from vfa_jax.envs.catalog import Memo
from vfa_jax.envs.task import Task
from vfa_jax.results.arrays import RESERVED_NAMES
from vfa_jax.results.code_records import is_code_name
from vfa_jax.schema.errors import ConfigError, match_name
from vfa_jax.schema.validation import resolve
from vfa_jax.sweeps.planning.cases import Case, expand
from vfa_jax.sweeps.planning.code import Identifier
from vfa_jax.sweeps.planning.grid import Grid
from vfa_jax.training.loop import GREEDY_METRICS, Loop
from vfa_jax.training.meter import METRICS
from vfa_jax.training.rounding import can_widen, first_square, needs_float64
from vfa_jax.training.soundness import corrects_for_policy
from vfa_jax.training.train import check_budget, recording


@dataclasses.dataclass(frozen=True)
class Plan:
    """Every setting of a config, and where its results go."""

    config: Config
    cases: list[Case]
    grid: Grid
    identifier: Identifier = dataclasses.field(default_factory=Identifier)

    @property
    def runs(self) -> int:
        """How many runs there are."""
        return sum(case.size for case in self.cases) * len(self.config.seeds)

    @functools.cached_property
    def loops(self) -> list[Loop]:
        """The loop of each case's first setting. It records those of the extras that it offers."""
        wanted = [name for name in self.config.record if name != "weights"]
        loops, offers = [], {}
        for case in self.cases:
            agent, task = case.agent, case.task
            with _naming(case.arm):
                loop = Loop(agent, task, self.config.budget, curves=self.curves)
                corrects_for_policy(loop)
                if isinstance(agent, Prediction) and task.has_model:
                    exact = ValueErrors.of(agent, task).replace(conditions=None)
                    loop = loop.replace(measure=exact)
            if (structure := jax.tree.structure((agent, loop.measure))) not in offers:
                offers[structure] = _offers(loop) if wanted or self.curves else ([], [])
            own = tuple(name for name in offers[structure][0] if name.lower() in wanted)
            loops.append(recording(loop, own, self.config.evaluation))
        offered = {name: None for kinds in offers.values() for names in kinds for name in names}
        for name in wanted:
            match_name(name, ["weights", *offered, *METRICS], "record", "name")
        for name in self.config.curves.keys() & {*offered, *METRICS, *RESERVED_NAMES}:
            raise ConfigError(f"curves.{name}: results use this name already; choose another")
        return loops

    @functools.cached_property
    def curves(self) -> tuple[tuple[str, Any], ...]:
        """The config's own curves, with their functions."""
        for name, given in self.config.curves.items():
            if not (callable(given) or is_code_name(given)):
                raise ConfigError(f"curves.{name}: must be a function, or package.module:function")
        return tuple(
            (name, resolve(given, {}, f"curves.{name}", "function")[1])
            for name, given in self.config.curves.items()
        )

    def widened(self, case: Case, loop: Loop) -> np.ndarray:
        """Which of a case's settings learn in float64 although the sweep is float32."""

        def square(agent: Any, task: Task) -> float:
            about = [case.values.get(title) for title in ("env", "features")]
            known = self.identifier.record(loop)
            key = digest(to_json(about), known.get("env"), known.get("features"))
            return _remembered_square(_Named(key, agent, task))

        wide = False
        if self.config.precision == "auto":
            wide = needs_float64(loop.replace(agent=case.with_numbers(case.columns())), square)
        return np.broadcast_to(wide & (np.any(wide) and can_widen(loop)), case.size)


@dataclasses.dataclass(frozen=True)
class _Named:
    name: str
    agent: Any = dataclasses.field(compare=False)
    task: Task = dataclasses.field(compare=False)


@functools.lru_cache(maxsize=16)
def _remembered_square(setting: _Named) -> float:
    return first_square(setting.agent, setting.task)


def make_plan(config: Config) -> Plan:
    """The plan, or a ConfigError for the first fault in any setting."""
    cases = []
    memo: Memo = {}
    for arm in config.arms:
        with _naming(arm):
            for case in expand(arm, memo):
                check_budget(config.budget, case.task)
                cases.append(case)
    return Plan(config, cases, Grid.of(cases))


@contextlib.contextmanager
def _naming(arm: Arm) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        if arm.label is None:
            raise
        raise ConfigError(f"agents.{arm.label}: {error}") from error.__cause__


def _offers(loop: Loop) -> tuple[list[str], list[str]]:
    """What a loop can record on request, and what else it always does."""

    def shapes(observation: Any) -> tuple[Any, ...]:
        agent, spec = loop.agent, loop.task.spec.replace(room=1)
        state = agent.init(jax.random.key(0), spec)
        measures = loop.measure(agent, state) if loop.measure else {}
        return agent.probes(state), agent.action_values(agent.weights(state), observation), measures

    with afresh(holds_own(loop)):
        probes, action_values, measures = jax.eval_shape(shapes, loop.task.spec.space.example)
    return [*probes, *(() if action_values is None else GREEDY_METRICS)], list(measures)
