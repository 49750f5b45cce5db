"""A run's budget, its state while in progress, and its result."""

from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from flax import struct

from vfa_jax.schema.fields import PyTree, static
from vfa_jax.training.meter import Meter
from vfa_jax.training.streams import Streams

STALL_AFTER = 10_000_000


class Budget(struct.PyTreeNode):
    """How long a run is, and where the points of its curves lie."""

    ends: np.ndarray
    """The end of each interval, in steps or episodes."""
    stall_after: int = STALL_AFTER
    """Under an episode budget, a run gives up when an episode has lasted this many steps."""
    unit: Literal["step", "episode"] = static("step")

    @classmethod
    def of(cls, total: int, unit: Any, points: int, stall_after: int = STALL_AFTER) -> "Budget":
        """Intervals that differ by at most one in length."""
        points = min(points, total)
        ends = np.arange(1, points + 1, dtype=np.int64) * total // points
        return cls(ends.astype(np.int32), stall_after, unit)


class Run(NamedTuple):
    """Everything about a run in progress."""

    agent_state: PyTree
    position: Any
    action: jax.Array
    episode_over: jax.Array
    streams: Streams
    meter: Meter
    points: jax.Array
    sound_points: jax.Array
    """How many points were taken while all weights and observations were finite."""
    curves: dict[str, jax.Array]
    halted: jax.Array


class Result(NamedTuple):
    """What a run leaves. Learners that stand side by side add a last axis to each array."""

    metrics: dict[str, jax.Array]
    """One curve for each metric. They are infinitely bad from where the run failed."""
    weights: PyTree
    """The final weights; all NaN if the run diverged."""
    diverged: jax.Array
    stalled: jax.Array
    """Whether the run gave up before its episode budget was spent."""
    overflowed: jax.Array
    """Whether experience did not fit the agent's room. The run then counts as diverged."""
    agent_state: PyTree
