"""The small MDPs on which off-policy and least-squares methods are usually shown."""

from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from vfa_jax.envs.textbook.finite_mdp import FiniteMDP
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Count, Fraction

States = Annotated[int, Ge(2), Le(2000)]


class Baird(FiniteMDP):
    """Baird's star, on which off-policy TD diverges. All values are 0, and it never ends.

    Action 0 (behavior 6/7) goes to one of the first six states, and action 1 (the target policy)
    to the seventh. Sutton and Barto (2018), figure 11.1.
    """

    initial_weights = np.array([1.0, 1, 1, 1, 1, 1, 10, 1])

    def __init__(self) -> None:
        transitions = np.broadcast_to([[1 / 6] * 6 + [0], [0] * 6 + [1]], (7, 2, 7))
        features = np.column_stack([np.diag([2.0] * 6 + [1]), [1] * 6 + [2]])
        super().__init__(
            transitions,
            np.zeros(7),
            features=features,
            discount=0.99,
            behavior_policy=(6 / 7, 1 / 7),
            target_policy=(0, 1),
        )


class TwoState(FiniteMDP):
    """The w → 2w example: two states with features 1 and 2, and no rewards.

    Action 0 goes to the first state. Action 1, the target policy, goes to the second, or from
    there ends the episode with `end_probability`. Tsitsiklis and Van Roy (1996).
    """

    initial_weights = np.array([10.0])

    def __init__(self, end_probability: Fraction = 0.1) -> None:
        back, end = [1, 0, 0], end_probability
        super().__init__(
            np.array([[back, [0, 1, 0]], [back, [0, 1 - end, end]], [back, back]]),
            np.zeros(3),
            terminal=(2,),
            start=0,
            features=((1.0,), (2.0,), (0.0,)),
            discount=0.99,
            target_policy=(0, 1),
        )


class BoyanChain(FiniteMDP):
    """Boyan's (2002) chain: from state 12 down to 0, by one or two states for a reward of −3.

    The last move, from state 1, pays −2, so that v(s) = −2s. Its features interpolate between
    every fourth state, from the first to the terminal one.
    """

    def __init__(self, states: States = 13) -> None:
        if states % 4 != 1:
            raise ConfigError(f"env.params.states: must be one of 5, 9, 13, ..., not {states}")
        numbers = np.arange(states)
        transitions = (np.eye(states, k=-1) + np.eye(states, k=-2)) / 2
        transitions[1, 0] = 1
        super().__init__(
            transitions[:, None],
            np.where(numbers == 1, -2.0, -3.0),
            terminal=(0,),
            start=states - 1,
            features=np.maximum(1 - np.abs(numbers[:, None] - numbers[::-4]) / 4, 0),
            discount=1.0,
        )


class ChainWalk(FiniteMDP):
    """The chains of Lagoudakis and Parr (2003): go left (0) or right (1), and never end.

    A move goes the other way with 1 − `success_probability`. Being in a `rewarded` state, counted
    from 1, pays 1: by default 2 and 3 of 4 states, 10 and 41 of 50, and otherwise the two ends.
    """

    def __init__(
        self,
        states: States = 4,
        rewarded: tuple[Count, ...] | None = None,
        success_probability: Fraction = 0.9,
    ) -> None:
        rewarded = rewarded or {4: (2, 3), 50: (10, 41)}.get(states, (1, states))
        if max(rewarded) > states:
            raise ConfigError(f"env.params.rewarded: states are counted 1 to {states}")
        numbers, p = np.arange(states), success_probability
        left, right = (np.eye(states)[np.clip(numbers + by, 0, states - 1)] for by in (-1, 1))
        transitions = np.stack([p * left + (1 - p) * right, p * right + (1 - p) * left], axis=1)
        super().__init__(transitions, np.isin(numbers + 1, rewarded), discount=0.9)
