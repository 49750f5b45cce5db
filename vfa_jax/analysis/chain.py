"""The Markov chain that a policy makes of a model: its values and where it spends its time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from vfa_jax.envs.model import Model
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import MAX_COUNT

_NEGLIGIBLE = 1e-12


class Chain(NamedTuple):
    """P(s′|s) as (S, S), the expected reward in each state, and the start distribution."""

    transitions: scipy.sparse.csr_array
    rewards: np.ndarray
    start: np.ndarray

    @classmethod
    def of(cls, model: Model, policy: Any) -> "Chain":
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

    def visits(self, time_limit: int = MAX_COUNT) -> np.ndarray:
        """The expected steps in each state in one episode; about 10¹² in all if it never ends."""
        if time_limit < MAX_COUNT:
            onward = self.transitions.T.tocsr()
            return sum_over_time(lambda now: (onward @ now[0],), (self.start,), time_limit)[0]
        # A vanishing chance of restarting makes one formula fit chains that never end too.
        visits = solve_discounted((1 - _NEGLIGIBLE) * self.transitions.T, self.start)
        return np.where(visits > 1e-11 * visits.sum() * (visits.sum() > 1e10), visits, 0)

    def distribution(self, time_limit: int = MAX_COUNT) -> np.ndarray:
        """μ: the long-run share of steps in each state."""
        visits = self.visits(time_limit)
        return visits / visits.sum()


def optimal_action_values(model: Model, discount: float) -> np.ndarray:
    """q*, as (S, A), by policy iteration from the uniform policy."""
    policy, values = np.ones_like(model.rewards), None
    while True:
        before, values = values, Chain.of(model, policy).values(discount)
        q = model.rewards + discount * np.stack([p @ values for p in model.transitions], axis=1)
        margin = _NEGLIGIBLE * np.abs(q).max()
        if before is not None and (values - before).max() <= margin:
            return q
        policy = q >= q.max(1, keepdims=True) - margin


def solve_discounted(discounted: scipy.sparse.sparray, right: np.ndarray) -> np.ndarray:
    """(I − M)⁻¹b."""
    return splu((scipy.sparse.eye_array(len(right)) - discounted).tocsc()).solve(right)


def sum_over_time(
    advance: Callable[[tuple[np.ndarray, ...]], tuple[np.ndarray, ...]],
    now: tuple[np.ndarray, ...],
    steps: int,
) -> tuple[np.ndarray, ...]:
    """The sums of a linear recurrence's first terms, cut short once they settle or die away."""
    totals = tuple(0 * part for part in now)
    for time in range(steps):
        after = advance(now)
        sizes = [np.abs(total + part).max() for total, part in zip(totals, now, strict=True)]
        if all(np.abs(x).max() <= 1e-15 * size for x, size in zip(now, sizes, strict=True)):
            break
        if all(
            np.abs(a - b).max() <= 1e-14 * np.abs(b).max() for a, b in zip(after, now, strict=True)
        ):
            return tuple(total + (steps - time) * x for total, x in zip(totals, now, strict=True))
        totals, now = tuple(total + x for total, x in zip(totals, now, strict=True)), after
    return totals
