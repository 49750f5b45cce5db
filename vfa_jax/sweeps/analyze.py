"""Exact answers for every setting of a config, without running any."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from vfa_jax.agents.base import ValueAgent
from vfa_jax.agents.prediction import Prediction
from vfa_jax.analysis.chain import optimal_action_values
from vfa_jax.analysis.expected_update import ExpectedUpdate
from vfa_jax.analysis.problem import Problem
from vfa_jax.config.parsing import parse_config
from vfa_jax.config.reading import Source, read_config
from vfa_jax.schema.errors import ConfigError
from vfa_jax.sweeps.planning import provenance
from vfa_jax.sweeps.planning.cases import Case
from vfa_jax.sweeps.planning.plan import Plan, make_plan
from vfa_jax.training.run import Budget

MAX_SETTINGS = 10_000

Answers = dict[str, tuple[tuple[str, ...], Any]]
"""For each variable, its own dimensions and its value."""


def analyze(config: Source, *, overrides: Sequence[str] = ()) -> xr.Dataset:
    """True values, fixed points, stability and expected paths, with a sweep's dimensions.

    The config needs a task with a finite model, but no budget: without one, paths are 1,000 steps.
    """
    given = read_config(config)
    if not {"steps", "episodes"} & {str(key).lower() for key in given}:
        given["steps"] = 1000
    parsed = parse_config(given, overrides)
    with parsed.in_its_precision():
        return _analyzed(make_plan(parsed))


def _analyzed(plan: Plan) -> xr.Dataset:
    if (settings := sum(case.size for case in plan.cases)) > MAX_SETTINGS:
        raise ConfigError(
            f"sweep: has {settings:,} settings; at most {MAX_SETTINGS:,} are analyzed"
        )
    budget, grid = plan.config.budget, plan.grid
    answers = [
        (cells, answer)
        for case in plan.cases
        for cells, answer in zip(grid.cells(case), _answers(case, budget), strict=True)
    ]
    own = {name: dims for _, answer in answers for name, (dims, _) in answer.items()}
    keys, coordinates = grid.labelled({*own, *itertools.chain(*own.values())})
    sizes: dict[str, int] = {}
    for dims, value in (pair for _, answer in answers for pair in answer.values()):
        sizes |= {
            dim: max(n, sizes.get(dim, 0)) for dim, n in zip(dims, np.shape(value), strict=True)
        }
    variables = {}
    for name, dims in own.items():
        inner = tuple(sizes[dim] for dim in dims)
        array = np.full((math.prod(grid.shape), *inner), *_BLANK.get(name, (np.nan, float)))
        for cells, answer in answers:
            if name in answer:
                array[(cells, *map(slice, np.shape(answer[name][1])))] = answer[name][1]  # type: ignore[index]
        variables[name] = (*keys, *dims), array.reshape(grid.shape + inner)
    return xr.Dataset(
        variables,
        coordinates | {budget.unit: budget.ends.astype(int)},
        provenance.attributes(plan, keys) | provenance.origin(),
    )


_BLANK: dict[str, Any] = {"verdict": ("", object), "eigenvalues": (np.nan, complex)}


def _answers(case: Case, budget: Budget) -> Iterator[Answers]:
    task, agent = case.task, case.agent
    if not isinstance(agent, Prediction):
        if not isinstance(agent, ValueAgent) or not agent.needs_horizon:
            raise ConfigError("agent.name: analysis needs an agent that learns discounted values")
        q = optimal_action_values(task.model(), float(agent.discount))  # type: ignore[arg-type]
        answer: Answers = {"optimal_action_values": (("action", "state"), q.T)}
        yield from [answer | {"verdict": ((), "not analyzed (control)")}] * case.size
        return
    if agent.network is not None:
        raise ConfigError("network: exact analysis needs linear features")
    problem = Problem.of(agent, task)
    best = problem.best_fit()
    start = np.zeros_like(best) + np.asarray(agent.initial_weights)
    common: Answers = {
        "true_values": (("state",), problem.true_values),
        "distribution": (("state",), problem.distribution),
        "best_fit": (("feature",), best),
        **_errors("best_fit", problem, best),
        **_errors("initial", problem, start),
    }
    steps = budget.ends * (1 if budget.unit == "step" else problem.visits.sum())
    for setting in case.agents():
        yield common | _of_update(
            ExpectedUpdate(problem, setting), np.round(steps).astype(int), budget.unit
        )


def _of_update(update: ExpectedUpdate, steps: np.ndarray, unit: str) -> Answers:
    problem = update.problem
    answers: Answers = {"verdict": ((), update.verdict)}
    if update.has_fixed_point:
        answers |= {"fixed_point": (("feature",), update.fixed_point)}
        answers |= _errors("fixed_point", problem, update.fixed_point)
    if update.obstacle:
        return answers
    path = update.path(steps)
    with np.errstate(over="ignore", invalid="ignore"):
        return answers | {
            "eigenvalues": (("eigenvalue",), update.eigenvalues),
            "largest_step_size": ((), update.largest_step_size),
            "expected_weights": ((unit, "feature"), path),
            "expected_rmsve": ((unit,), [problem.value_error(w) for w in path]),
            "expected_rmspbe": ((unit,), [problem.projected_bellman_error(w) for w in path]),
        }


def _errors(name: str, problem: Problem, weights: np.ndarray) -> Answers:
    return {
        f"{name}_rmsve": ((), problem.value_error(weights)),
        f"{name}_rmsbe": ((), problem.bellman_error(weights)),
        f"{name}_rmspbe": ((), problem.projected_bellman_error(weights)),
    }
