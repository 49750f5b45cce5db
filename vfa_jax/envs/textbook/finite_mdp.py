"""Any finite MDP, from arrays."""

from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from annotated_types import Ge
from flax import struct

from vfa_jax.compiler.rows import read_at
from vfa_jax.envs.model import Model
from vfa_jax.envs.textbook import finite
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Fraction, Matrix, derived
from vfa_jax.updates.policies import checked_probabilities, sample
from vfa_jax.values.features import Rows, Table

Cube = tuple[Matrix, ...]
Index = Annotated[int, Ge(0)]


class Tables(NamedTuple):
    """For each state and action, the states that can follow: (S, A, K), padded with chance 0."""

    successors: np.ndarray
    chances: np.ndarray
    rewards: np.ndarray
    terminal: np.ndarray
    start: np.ndarray


@struct.dataclass
class Params(finite.Params):
    """The arrays are parameters, so that all MDPs of one size share a compilation."""

    tables: Tables = derived(traced=True)


class FiniteMDP(finite.NumberedStates):
    """Your own arrays: `transitions[s][a][s′]`, and `rewards` by s, by s and a, or by all three.

    Entering a `terminal` state ends the episode. `start` is a state or a distribution, by default
    uniform over the others. `features` has a row for each state.
    """

    def __init__(
        self,
        transitions: Cube | np.ndarray,
        rewards: tuple[float, ...] | Matrix | Cube | np.ndarray,
        terminal: tuple[Index, ...] | None = None,
        start: Index | tuple[float, ...] | None = None,
        features: Matrix | np.ndarray | None = None,
        discount: Fraction | None = None,
        behavior_policy: tuple[float, ...] | Matrix | None = None,
        target_policy: tuple[float, ...] | Matrix | None = None,
    ) -> None:
        self.tables = _tables(
            np.array(transitions, float), np.array(rewards, float), terminal, start
        )
        self.states, self.actions, _ = self.tables.chances.shape
        self.terminates = bool(self.tables.terminal.any())
        self.default_discount = discount
        self.default_features = Table() if features is None else Rows(matrix=np.array(features))  # type: ignore[arg-type]
        self.behavior_policy, self.target_policy = (
            None if policy is None else np.array(policy, float)
            for policy in (behavior_policy, target_policy)
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FiniteMDP) and self._code() == other._code()

    def __hash__(self) -> int:
        return hash(self._code())

    def _code(self) -> tuple[Any, ...]:
        """All that stepping depends on, besides its parameters."""
        return type(self), self.tables.chances.shape

    @property
    def default_params(self) -> Params:
        return Params(tables=self.tables)

    def first_state(self, key: jax.Array, params: Params) -> jax.Array:
        return sample(jnp.asarray(params.tables.start), _uniform(key))

    def move(
        self, key: jax.Array, number: jax.Array, action: Any, params: Params
    ) -> tuple[Any, ...]:
        tables = jax.tree.map(jnp.asarray, params.tables)
        pick = sample(read_at(tables.chances, (number, action)), _uniform(key))
        after, reward = (
            read_at(x, (number, action, pick)) for x in (tables.successors, tables.rewards)
        )
        return after, reward, tables.terminal[after]

    def model(self, params: Params) -> Model:
        """The exact dynamics."""
        successors, chances, rewards, terminal, start = jax.tree.map(np.asarray, params.tables)
        chances = chances * ~terminal[:, None, None]
        onward, shape = chances * ~terminal[successors], (self.states, self.states)
        rows = np.repeat(np.arange(self.states), successors.shape[2])
        transitions = [
            scipy.sparse.csr_array((onward[:, a].ravel(), (rows, successors[:, a].ravel())), shape)
            for a in range(self.actions)
        ]
        return Model(
            transitions, (chances * rewards).sum(2), start, np.arange(self.states), terminal
        )


def _uniform(key: jax.Array) -> jax.Array:
    """The same draw under x64 as without."""
    return jax.random.uniform(key, dtype=jnp.float32).astype(float)


def _tables(transitions: np.ndarray, rewards: np.ndarray, terminal: Any, start: Any) -> Tables:
    states = len(transitions)
    if transitions.ndim != 3 or transitions.shape[2] != states:
        raise ConfigError(
            f"env.params.transitions: has shape {transitions.shape}, not (states, actions, states)"
        )
    if rewards.shape != transitions.shape[: rewards.ndim]:
        raise ConfigError(
            f"env.params.rewards: has shape {rewards.shape}, which does not begin that of the "
            f"transitions, {transitions.shape}"
        )
    is_terminal = _one_hots(terminal or [], states, "terminal") > 0
    transitions[is_terminal] = np.eye(states)[is_terminal, None]  # their own rows are never used
    transitions = checked_probabilities(transitions, "env.params.transitions")
    rewards = np.broadcast_to(
        np.expand_dims(rewards, tuple(range(rewards.ndim, 3))), transitions.shape
    )
    most = np.count_nonzero(transitions, axis=2).max()
    successors = np.argsort(transitions == 0, axis=2, kind="stable")[:, :, :most].astype(np.int32)
    chances, rewards = (np.take_along_axis(x, successors, 2) for x in (transitions, rewards))
    return Tables(successors, chances, rewards, is_terminal, _start(start, is_terminal))


def _start(start: Any, terminal: np.ndarray) -> np.ndarray:
    if start is None:
        start = ~terminal / max((~terminal).sum(), 1)
    start = _one_hots([start], len(terminal), "start") if np.ndim(start) == 0 else np.array(start)
    if start.shape != terminal.shape:
        raise ConfigError(f"env.params.start: has {len(start)} numbers for {len(terminal)} states")
    if terminal.all() or start[terminal].any():
        raise ConfigError("env.params.start: an episode cannot start in a terminal state")
    return checked_probabilities(start, "env.params.start")


def _one_hots(numbers: Any, states: int, key: str) -> np.ndarray:
    if max(numbers, default=0) >= states:
        raise ConfigError(
            f"env.params.{key}: states are numbered 0 to {states - 1}, not {max(numbers)}"
        )
    return np.isin(np.arange(states), numbers).astype(float)
