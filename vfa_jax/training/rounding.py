"""Which settings need float64 for their values to come within 0.1%.

A float32 weight loses up to 2⁻²⁴ of itself on each update. Learning undoes such errors within its
time constant, about H / (α x·x) updates for a horizon of H steps, so that many of them add up.
"""

import math
import warnings
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.agents.base import DEFAULT_DISCOUNT, ValueAgent
from vfa_jax.agents.batch.least_squares import Solver
from vfa_jax.agents.deep.base import DeepControl
from vfa_jax.agents.incremental.differential import DifferentialSarsa
from vfa_jax.agents.incremental.gradient_td import GradientTD
from vfa_jax.analysis.chain import Chain, solve_discounted
from vfa_jax.compiler.identity import afresh, holds_own
from vfa_jax.envs.task import Task
from vfa_jax.schema.fields import MAX_COUNT, is_concrete
from vfa_jax.schema.validation import describe
from vfa_jax.training.loop import Loop
from vfa_jax.updates.schedules import value_at
from vfa_jax.values.features import (
    RBF,
    Aggregation,
    Dependent,
    Fourier,
    Inverted,
    Table,
    TileCoding,
)
from vfa_jax.values.precision import recast, widened
from vfa_jax.values.vectors import Sparse

Precision = Literal["auto", "float32", "float64"]

MOST_ROUNDINGS = 2**14  # times 2⁻²⁴ is 0.1%
_OF_KNOWN_SIZE = (Table, Aggregation, TileCoding, Fourier, RBF, Inverted, Dependent)


def first_square(agent: Any, task: Task) -> Any:
    """x·x at an episode's start, for features whose size nothing else tells."""

    def square(q: Any, task: Task) -> jax.Array:
        key = jax.random.key(0, impl=task.stepper.key_kind)
        x = q.input(task.stepper.first(key, task.env_params)[0], jnp.int32(0))
        return jnp.float32(len(x.indices)) if isinstance(x, Sparse) else (x.values**2).sum()

    inputs = agent.value_function, task
    with afresh(holds_own(inputs)):
        if not is_concrete(inputs):
            return square(*inputs)
        with jax.core.eval_context():  # so that it is known inside a caller's `jit` too
            return float(jax.jit(square)(*inputs))


def needs_float64(loop: Loop, square: Callable[[Any, Task], Any] = first_square) -> Any:
    """For each setting, where the agent's numbers are arrays. It is traced only if it must be."""
    agent: Any = loop.agent
    if not isinstance(agent, ValueAgent) or jax.default_backend() == "tpu":
        return False
    # Such optimizers take steps of about α, on weights of about 1.
    if isinstance(agent, DeepControl) or (agent.network and not agent.optimizer.is_sgd):
        return False
    total, counts_steps = float(loop.budget.ends[-1]), loop.budget.unit == "step"
    if counts_steps and total <= MOST_ROUNDINGS and not isinstance(agent, Solver):
        return False
    length, horizon = _episode_length(loop), _horizon(loop)
    if isinstance(agent, Solver):  # only γ is rounded
        return (horizon > MOST_ROUNDINGS) & (loop.agent.discount < 1)  # type: ignore[attr-defined]
    steps = total if counts_steps else min(total * length, MAX_COUNT)
    if steps <= MOST_ROUNDINGS:
        return False

    def at_end(number: Any) -> Any:
        return value_at(number, steps, total)  # type: ignore[arg-type]

    step = at_end(agent.step_size) * _squared_norm(loop, square)
    # The expected update of gradient-TD has the key matrix twice.
    time = horizon**2 if isinstance(agent, GradientTD) else horizon
    is_slow = (step * MOST_ROUNDINGS < time) | (horizon > MOST_ROUNDINGS)
    if isinstance(agent, DifferentialSarsa):
        is_slow |= at_end(agent.secondary_step_size) * MOST_ROUNDINGS < 1
    learns = at_end(agent.step_size) + value_at(agent.step_size, 0.0, 0.0) > 0  # type: ignore[arg-type]
    return is_slow & learns


def can_widen(loop: Loop) -> bool:
    """Whether a user's code traces in float64. If it does not, a warning says why."""
    if not holds_own(loop.agent):
        return True

    def run(loop: Loop) -> Any:
        with afresh(), widened():
            loop = recast(loop.replace(measure=None))
            return loop.advance(loop.start(jax.random.key(0))).points

    try:
        jax.eval_shape(run, loop.replace(measure=None))
    except TypeError as error:
        warnings.warn(
            "precision: small steps may be lost to rounding, because the agent does not work in "
            f"float64 ({describe(error)}); let its arrays have the default float type, or set "
            "`precision: float32`",
            stacklevel=2,
        )
        return False
    return True


def _squared_norm(loop: Loop, square: Callable[[Any, Task], Any]) -> Any:
    agent: Any = loop.agent
    if agent.network:
        return agent.network.width
    if not agent.optimizer.is_sgd:
        return 1
    if type(agent.features) in _OF_KNOWN_SIZE:
        return agent.features.squared_norm
    return square(agent, loop.task)


def _horizon(loop: Loop) -> Any:
    """About how many rewards a value sums."""
    agent: Any = loop.agent
    discount = agent.discount if agent.needs_horizon else DEFAULT_DISCOUNT
    xp = np if is_concrete(discount) else jnp
    horizon = 1 / xp.maximum(1 - discount, 1 / MAX_COUNT)
    if (policy := getattr(agent, "target_policy", None)) is not None:
        horizon = xp.minimum(horizon, _steps_to_go(loop.task, policy))
    return xp.where(discount == 1, xp.minimum(horizon, _episode_length(loop)), horizon)


def _episode_length(loop: Loop) -> float:
    policy = getattr(loop.agent, "behavior_policy", None)
    expected = _steps_to_go(loop.task, 1.0 if policy is None else policy)
    return min(expected, loop.task.spec.time_limit)


def _steps_to_go(task: Task, policy: Any) -> float:
    """The most that are expected from any state, if a model says."""
    if not (task.has_model and task.spec.terminates and is_concrete(task, policy)):
        return math.inf
    chain = Chain.of(task.model(), policy)
    if not chain.always_ends:
        return math.inf
    return float(solve_discounted(chain.transitions, np.ones(len(chain.start))).max())
