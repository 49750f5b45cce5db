"""Stored experience, as users give it and as the methods go through it."""

from typing import Any, NamedTuple

from vfa_jax.schema.fields import PyTree


class Experience(NamedTuple):
    """N transitions in time order, along the first axis of each array.

    A next observation is the true one, from before any reset.
    """

    observations: PyTree
    rewards: Any
    next_observations: PyTree
    terminated: Any
    truncated: Any = None
    """Where a time limit cut an episode. Methods with a trace need it if that ever happens."""
    actions: Any = None
    ratios: Any = None
    """π/b of each action, for off-policy prediction."""


class Columns(NamedTuple):
    """An `Experience` with γ and λ. Each is one number, or one for each row's next state."""

    observations: PyTree
    rewards: Any
    next_observations: PyTree = None
    terminated: Any = None
    truncated: Any = None
    actions: Any = None
    ratios: Any = None
    discount: Any = None
    trace_decay: Any = None
