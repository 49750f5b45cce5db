"""A whole run as one pure function."""

from typing import Annotated, Any

import jax
from annotated_types import Ge, Le

from vfa_jax import loops
from vfa_jax.agents.protocol import Agent
from vfa_jax.envs.task import Task
from vfa_jax.errors import ConfigError
from vfa_jax.fields import Count
from vfa_jax.training.loop import STALL_AFTER, Budget, Loop, Result
from vfa_jax.validation import checked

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
    longest_episode: int | None = None,
) -> Result:
    """One run, for exactly `steps` steps or `episodes` episodes.

    It can be jitted, and mapped and differentiated over the agent, the task and the key. Reverse
    mode needs a budget in steps. With `jax.random.key(seed)` it is a sweep's run of that seed.

    Args:
        points: how many points each curve has, at most.
        measure: gives further metrics, as `ValueErrors.of(agent, task)` does.
        stall_after: under an episode budget, the steps of one episode at which the run gives up.
        longest_episode: room for agents that store episodes. By default the time limit or
            `steps`, whichever is less; 65,536 under an episode budget with a longer time limit.
    """
    budget = make_budget(steps, episodes, points, stall_after)
    check_budget(budget, task)
    total = int(budget.ends[-1])
    most = total if budget.unit == "step" else _ROOM_WITHOUT_A_LIMIT
    room = longest_episode or min(task.spec.longest_episode, most)
    task = task.replace(spec=task.spec.replace(longest_episode=room))
    loop = Loop(agent.bind(task.spec), task, budget, measure, ())
    longest_interval = -(-total // len(budget.ends))

    def run(loop: Loop, key: jax.Array) -> Result:
        return loop.result(loop.advance(loop.start(key), longest_interval=longest_interval))

    return loops.differentiable(run, loop, key)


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
