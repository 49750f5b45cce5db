"""A whole run as one pure function."""

import functools
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le

from vfa_jax.agents.base import ValueAgent
from vfa_jax.agents.protocol import Agent, ParallelAgent
from vfa_jax.analysis.value_errors import ValueErrors
from vfa_jax.compiler import loops
from vfa_jax.compiler.cpu.products import NARROW, ONE_TILE
from vfa_jax.compiler.cpu.sequential import Most, sequential
from vfa_jax.compiler.identity import afresh, holds_own
from vfa_jax.envs.task import Task
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Count, is_concrete
from vfa_jax.schema.validation import checked
from vfa_jax.training.evaluation import Evaluation
from vfa_jax.training.loop import GREEDY_METRICS, Loop
from vfa_jax.training.rounding import Precision, can_widen, needs_float64
from vfa_jax.training.run import STALL_AFTER, Budget, Result
from vfa_jax.training.soundness import corrects_for_policy, measures_this_run
from vfa_jax.values.networks.built_in import is_image
from vfa_jax.values.precision import lowered_with_x64, recast, widened

_ROOM_WITHOUT_A_LIMIT = 2**16
Points = Annotated[int, Ge(1), Le(10_000_000)]


def train(
    agent: Agent,
    task: Task,
    key: jax.Array,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    points: int = 100,
    measure: Any = None,
    stall_after: int = STALL_AFTER,
    record: tuple[str, ...] = (),
    evaluation: Evaluation | None = None,
    room: int | None = None,
    precision: Precision = "auto",
) -> Result:
    """One run, for exactly `steps` steps or `episodes` episodes.

    It can be jitted, and mapped and differentiated over the agent, the task and the key. Reverse
    mode needs a budget in steps. With `jax.random.key(seed)` it is a sweep's run of that seed.

    Args:
        points: how many points each curve has, at most.
        measure: gives further metrics, as `ValueErrors.of(agent, task)` does.
        stall_after: under an episode budget, the steps of one episode at which the run gives up.
        record: further curves by name: the agent's probes, `greedy_return` and `greedy_length`.
        evaluation: how the greedy policy is tried out, where it is.
        room: the steps that an agent can store. By default it always suffices, except under an
            episode budget without a short time limit, where it is 65,536.
        precision: of learning, unless JAX's x64 is on. By default it is float64 only where float32
            would lose small steps. Results, and derivatives, have JAX's default type.
    """
    budget = make_budget(steps, episodes, points, stall_after)
    check_budget(budget, task)
    total, limit = int(budget.ends[-1]), task.spec.time_limit
    if budget.unit == "step":
        enough = total if agent.stores_run else min(total, limit)
    else:
        enough = min(limit * (total if agent.stores_run else 1), _ROOM_WITHOUT_A_LIMIT)
    task = task.replace(spec=task.spec.replace(room=room or enough))
    loop = recording(
        Loop(agent.bind(task.spec), task, budget, measure, None, ()), record, evaluation
    )

    sound = corrects_for_policy(loop) & measures_this_run(loop)
    loop = loop.replace(measure=_as_measure(measure))
    leaves, structure = jax.tree.flatten((loop, _is_wide(loop, precision)))
    known = [x if is_concrete(x) else None for x in leaves]  # so that shortcuts can see them

    def run(key: jax.Array, *traced: jax.Array) -> Result:
        given = iter(traced)
        loop, wide = jax.tree.unflatten(structure, [next(given) if x is None else x for x in known])
        with afresh(holds_own(loop)):
            return _in_precision(loop, key, total, wide)

    launched = functools.partial(sequential, run, most=_most_sequential(loop.agent, task))
    result = loops.differentiable(launched, run, key, *(x for x in leaves if not is_concrete(x)))
    if sound is True:
        return result
    metrics, weights = jax.tree.map(lambda x: jnp.where(sound, x, jnp.nan), result[:2])
    return result._replace(metrics=metrics, weights=weights)


def _as_measure(measure: Any) -> Any:
    if measure is None or isinstance(measure, ValueErrors):
        return measure and measure.replace(conditions=None)
    return jax.tree_util.Partial(lambda own, agent, state: own(agent, agent.plain(state)), measure)


def _is_wide(loop: Loop, precision: Precision) -> Any:
    precision = checked(precision, Precision, "precision")
    if jax.enable_x64.value or precision != "auto":
        return precision == "float64" and not jax.enable_x64.value
    wide = needs_float64(loop)
    wide = bool(np.any(wide)) if is_concrete(wide) else wide.any()
    return wide if wide is not False and can_widen(loop) else False


def _in_precision(loop: Loop, key: jax.Array, total: int, wide: Any) -> Result:
    def whole(loop: Loop) -> Result:
        advance = functools.partial(loop.advance, total=total)
        return loop.result(loop.as_routine(advance, loop.start(key)))

    def in_float64() -> Result:
        with widened():
            result = whole(recast(loop))
        return recast(result)

    def run(is_wide: bool) -> Result:
        return lowered_with_x64(in_float64) if is_wide else whole(loop)

    if loops.is_differentiating() or is_concrete(wide):
        return run(not loops.is_differentiating() and wide)

    def taking(is_wide: bool, so_far: Result) -> Result:
        def taken() -> Result:
            return jax.tree.map(functools.partial(jnp.where, wide == is_wide), run(is_wide), so_far)

        return jax.lax.cond(loops.batch_max(wide == is_wide), taken, lambda: so_far)

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(lambda: loop.result(loop.start(key))))
    return taking(True, taking(False, blank))


def _most_sequential(agent: Any, task: Task) -> Most:
    """Beyond these, `vmap` was measured to be faster than one native run after another."""
    if isinstance(agent, ParallelAgent):
        # XLA shares the many products of a batch among the cores.
        batched: Any = agent
        if (batched.period or 1) < ONE_TILE:
            return Most(runs=8) if batched.matrix_width > NARROW else Most()
        is_wide = batched.matrix_width > ONE_TILE and not is_image(task.spec.space)
        return Most(runs=8) if is_wide else Most()
    if not (isinstance(agent, ValueAgent) and agent.shares_trajectories) or agent.stores_episodes:
        return Most()
    weights = agent.v.features.size
    return Most(runs=512, alike=64) if weights <= 128 else Most()


def recording(loop: Loop, record: tuple[str, ...], evaluation: Evaluation | None) -> Loop:
    """The loop with these further curves, and with greedy evaluation if anything needs it."""
    needed = evaluates(loop.agent, record)
    evaluation = (evaluation or Evaluation()).bind(loop.task) if needed else None
    return loop.replace(record=tuple(record), evaluation=evaluation)


def evaluates(agent: Agent, record: tuple[str, ...]) -> bool:
    """Whether the greedy policy is tried out."""
    return agent.judged_greedily or bool(set(record) & set(GREEDY_METRICS))


def make_budget(steps: Any, episodes: Any, points: Any, stall_after: Any) -> Budget:
    """The budget from what a user typed, or a ConfigError."""
    if (steps is None) == (episodes is None):
        raise ConfigError("steps, episodes: give exactly one of the two as the budget")
    unit, total = ("episode", episodes) if steps is None else ("step", steps)
    return Budget.of(
        checked(total, Count, f"{unit}s"),
        unit,
        checked(points, Points, "points"),
        checked(stall_after, Count, "stall_after"),
    )


def check_budget(budget: Budget, task: Task) -> None:
    """Refuses a budget that the task can never spend."""
    if budget.unit == "episode" and task.spec.continuing:
        raise ConfigError(
            "episodes: this task's episodes never finish; give the budget in `steps`, or set "
            "env.params.max_steps_in_episode"
        )
