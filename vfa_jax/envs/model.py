"""A task's exact dynamics, for tasks with finitely many states."""

from typing import NamedTuple

import numpy as np
import scipy.sparse


class Model(NamedTuple):
    """A finite MDP in float64, with S states in the order of `Table.index`, and A actions."""

    transitions: list[scipy.sparse.csr_array]
    """For each action, `p(s′|s)` as (S, S). What a row lacks of 1 is the chance of terminating."""
    rewards: np.ndarray
    """Expected rewards, (S, A)."""
    start: np.ndarray
    """The distribution of an episode's first state, (S,)."""
    observations: np.ndarray
    """What is observed in each state, (S, ...)."""
    terminal: np.ndarray | None = None
    """Which states are terminal, if any have a number. Value errors leave them out."""
