"""What the training loop and an agent say to each other."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vfa_jax.schema.fields import MAX_COUNT, PyTree, static
from vfa_jax.values.features import Features, Space


class TaskSpec(struct.PyTreeNode):
    """What an agent may know of its task. The optional parts are the task's own defaults."""

    space: Space
    actions: int = static(1)
    time_limit: int = static(MAX_COUNT)
    terminates: bool = static(True)
    """False if the task is known to have no terminal state."""
    room: int = static(0)
    """How many steps an agent that stores experience must make room for."""
    discount: float | None = static(None)
    features: Features | None = None
    behavior_policy: np.ndarray | None = None
    target_policy: np.ndarray | None = None
    initial_weights: np.ndarray | None = None
    """For the task's own features."""

    @property
    def continuing(self) -> bool:
        """Whether episodes never finish, neither by termination nor by a time limit."""
        return not self.terminates and self.time_limit == MAX_COUNT


class Outcome(NamedTuple):
    """What an action led to. `observation` is the true next one, from before any reset."""

    reward: jax.Array
    observation: PyTree
    terminated: jax.Array
    truncated: jax.Array


class Tick(NamedTuple):
    """The time and fresh randomness, for one call of an agent."""

    step: jax.Array
    """How many transitions came before the present one."""
    episode: jax.Array
    """How many episodes came before the present one."""
    key: jax.Array
    uniform: jax.Array
    """A number in [0, 1), which is cheaper than drawing one from `key`."""


def example_call(task: TaskSpec) -> tuple[Tick, Outcome]:
    """The shapes of what an agent's methods are given."""

    def example() -> tuple[Tick, Outcome]:
        count, flag, key = jnp.int32(0), jnp.bool(False), jax.random.key(0, impl="philox4x32")
        return Tick(count, count, key, jnp.zeros(())), Outcome(jnp.zeros(()), None, flag, flag)

    tick, outcome = jax.eval_shape(example)
    return tick, outcome._replace(observation=task.space.example)


class Agent(struct.PyTreeNode):
    """A frozen pytree of settings. All that changes lives in the state that its methods pass on.

    In every episode the loop calls `start`, then `step` after each action, then `finish`.
    """

    stores_episodes: ClassVar[bool] = False
    """Whether `finish` works through the whole episode. Such runs are launched differently."""

    stores_run: ClassVar[bool] = False
    """Whether the room that it needs is for every step of the run, and not for one episode."""

    judged_greedily: ClassVar[bool] = False
    """Whether its curves are those of its greedy policy, and not of the steps that it takes."""

    default_probes: ClassVar[tuple[str, ...]] = ()

    shortcut_key: ClassVar[str | None] = None
    """The key that must be 0 for the `shortcut`."""
    side_by_side: ClassVar[bool] = False
    """Whether actions do not depend on the numbers outside `setup_keys`, and these may be vectors,
    with one learner for each entry along a last axis of the weights. It is not inherited."""

    setup_keys: ClassVar[tuple[str, ...]] = ()
    """The fields whose numbers `bind` or an exact value error depends on."""

    def bind(self, task: TaskSpec) -> Self:
        """This agent with its defaults filled in. Raises ConfigError if it does not suit the task.

        Binding twice must equal binding once.
        """
        return self

    def init(self, key: jax.Array, task: TaskSpec) -> PyTree:
        """The state before the first episode."""
        raise NotImplementedError

    def start(self, state: Any, observation: PyTree, tick: Tick) -> tuple[Any, jax.Array]:
        """The new state and an episode's first action."""
        raise NotImplementedError

    def step(self, state: Any, outcome: Outcome, tick: Tick) -> tuple[Any, jax.Array]:
        """The new state and the next action, which is not taken if the episode is over."""
        raise NotImplementedError

    def finish(self, state: Any, tick: Tick) -> Any:
        """The state after any work left at the end of an episode."""
        return state

    @property
    def learns_at_ends(self) -> bool:
        """Whether `finish` does anything."""
        return type(self).finish is not Agent.finish

    @property
    def period(self) -> int | None:
        """If the agent has matrix work: the steps between calls of `digest`."""
        return None

    @property
    def matrix_width(self) -> float:
        """The longest side of a matrix in that work. Infinite if it needs XLA's libraries."""
        return math.inf if self.period else 0

    def digest(self, state: Any, tick: Tick) -> Any:
        """The state after the work that is done once in a `period`."""
        return state

    def solve(self, state: Any) -> Any:
        """The state with weights that are up to date. It must not change what is learned later."""
        return state

    def after_point(self, state: Any) -> Any:
        """The state once its probes have been recorded."""
        return state

    def action_values(self, weights: PyTree, observation: PyTree) -> jax.Array | None:
        """What a greedy policy chooses by, if the agent has one."""
        return None

    def weights(self, state: Any) -> PyTree:
        """The learned parameters."""
        return state.weights

    def plain(self, state: Any) -> Any:
        """The state as a user's code may see it, with no work put off."""
        return state

    def watched(self, state: Any) -> PyTree:
        """Arrays that are cheap to look at, and all finite unless the run has diverged."""
        return self.weights(state)

    def probes(self, state: Any) -> dict[str, jax.Array]:
        """Numbers or arrays that a run can record at each point of its curves, on request."""
        return {}

    def shortcut(self) -> tuple[jax.Array, Self] | None:
        """A condition on the agent's numbers, and an equal but cheaper agent for where it holds."""
        return None

    @property
    def shares_trajectories(self) -> bool:
        """Whether these settings may go side by side. A user's code is then looked at."""
        return self.side_by_side

    @property
    def touches_few_weights(self) -> bool:
        """Whether a step costs far less than a copy of the weights would."""
        return False

    @property
    def lanes(self) -> tuple[int, ...]:
        """The shape of the learners that stand side by side: () for a single one."""
        if not self.side_by_side:
            return ()
        numbers = [value for key, value in vars(self).items() if key not in self.setup_keys]
        leaves = [leaf for leaf in jax.tree.leaves(numbers) if isinstance(leaf, _ARRAYS)]
        return np.broadcast_shapes(*(leaf.shape for leaf in leaves))

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.side_by_side = vars(cls).get("side_by_side", False)


class ParallelAgent:
    """Beside `Agent`, for one that acts in several `environments` at once.

    The loop calls `act` and `observe` once a round, in place of `start`, `step` and `finish`.
    """

    def act(self, state: Any, observations: PyTree, tick: Tick) -> jax.Array:
        """An action for each environment."""
        raise NotImplementedError

    def observe(self, state: Any, experience: Any, tick: Tick) -> Any:
        """The state after an `Experience` with one transition from each environment."""
        raise NotImplementedError


_ARRAYS = (np.ndarray, jax.Array)
