"""The Markov chain that a policy makes of a model: its values and where it spends its time."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

from vfa_jax.envs.model import Model
from vfa_jax.errors import ConfigError
from vfa_jax.fields import MAX_COUNT

_NEGLIGIBLE = 1e-12


class Chain(NamedTuple):
    """P(s′|s) as (S, S), the expected reward in each state, and the start distribution."""

    transitions: scipy.sparse.csr_array
    rewards: np.ndarray
    start: np.ndarray

    @classmethod
    def of(cls, model: Model, policy: np.ndarray) -> "Chain":
        """The chain under a policy, given as (A,) or (S, A)."""
        policy = np.broadcast_to(np.asarray(policy, float), model.rewards.shape)
        policy = policy / policy.sum(1, keepdims=True)
        moves = [p * policy[:, [action]] for action, p in enumerate(model.transitions)]
        transitions = scipy.sparse.csr_array(sum(moves[1:], moves[0]))
        transitions.eliminate_zeros()
        return cls(transitions, (policy * model.rewards).sum(1), model.start)

    def values(self, discount: float) -> np.ndarray:
        """v = (I − γP)⁻¹r."""
        if discount == 1 and not self.always_ends:
            raise ConfigError(
                "agent.discount: must be below 1, since under the target policy an episode may "
                "never end"
            )
        return solve_discounted(discount * self.transitions, self.rewards)

    @property
    def always_ends(self) -> bool:
        """Whether every episode terminates: no set of states is closed."""
        count, component = connected_components(self.transitions, connection="strong")
        source, destination = self.transitions.nonzero()
        leaks = np.zeros(count, bool)
        leaks[component[source[component[source] != component[destination]]]] = True
        leaks[component[self.transitions.sum(1) < 1 - _NEGLIGIBLE]] = True
        return bool(leaks.all())

    def distribution(self, time_limit: int = MAX_COUNT) -> np.ndarray:
        """The long-run share of steps in each state, over episodes of at most `time_limit`."""
        if time_limit < MAX_COUNT:
            visits = self._visits_before(time_limit)
        else:  # a vanishing chance of restarting makes one formula fit chains that never end too
            visits = solve_discounted((1 - _NEGLIGIBLE) * self.transitions.T, self.start)
        return visits / visits.sum()

    def _visits_before(self, time_limit: int) -> np.ndarray:
        onward, visits, now = self.transitions.T.tocsr(), np.zeros_like(self.start), self.start
        for time in range(time_limit):
            after = onward @ now
            if np.abs(after - now).sum() < _NEGLIGIBLE**1.25:  # settled, or all but ended
                return visits + now * (time_limit - time) * (now.sum() > 1e-6)
            visits, now = visits + now, after
        return visits


def solve_discounted(discounted: scipy.sparse.sparray, right: np.ndarray) -> np.ndarray:
    """(I − M)⁻¹b."""
    system = scipy.sparse.eye_array(len(right)) - discounted
    return spsolve(system.tocsc(), right).reshape(right.shape)
