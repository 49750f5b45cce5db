"""What all value-based agents share.

An agent is a role and a method. The role (`Prediction` or `Control`) chooses actions and says
what is valued, x(s) or x(s, a). The method says how a transition changes the weights.
"""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.agents.protocol import Agent, Outcome, TaskSpec, Tick
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import (
    Fraction,
    Matrix,
    NonNegative,
    Number,
    Parameters,
    PyTree,
    as_array,
    derived,
    is_concrete,
)
from vfa_jax.updates.schedules import Schedule, value_at
from vfa_jax.values.approximators import Linear, Neural, Optimized
from vfa_jax.values.features import FEATURES, Features
from vfa_jax.values.networks import Network
from vfa_jax.values.optimizers import SGD, Optimizer

DEFAULT_DISCOUNT = 0.99
NETWORK_STEP_SIZE = 1e-3
MAX_WEIGHTS = 2**28
_LARGE_TABLE = 4096


class Choice(NamedTuple):
    """An action, and what learning from it needs."""

    action: jax.Array
    x: Any
    ratio: jax.Array
    """ρ = π/b."""
    keeps_trace: jax.Array
    """Whether this step's error is owed to earlier steps too. Never on an episode's first."""
    interest: Any = None
    """How much the state matters, to a method that asks."""


class Transition(NamedTuple):
    """One step of experience, as a method sees it."""

    choice: Choice
    outcome: Outcome
    discount: jax.Array
    """γ, or 0 on termination."""
    next_value: jax.Array
    next_choice: Any
    """A `Choice`, or a `Lookahead` if the role chooses only after learning."""


class AgentState(NamedTuple):
    """The weights, whatever else the method remembers, and the action under way."""

    weights: PyTree
    memory: PyTree
    choice: Choice


class ValueAgent(Agent):
    """An agent that learns a value function. Roles give `choose`; methods give `learn`."""

    features: Features | None = None
    network: Network | None = None
    step_size: NonNegative | Schedule | None = None
    discount: Fraction | None = None
    initial_weights: float | tuple[float, ...] | Matrix | Parameters | None = None
    optimizer: Optimizer = SGD
    actions: int | None = derived()
    """How many actions are valued: None for state values."""

    setup_keys: ClassVar[tuple[str, ...]] = (
        "features",
        "network",
        "discount",
        "initial_weights",
        "optimizer",
    )
    needs_horizon: ClassVar[bool] = True
    linear_only: ClassVar[bool] = False
    network_defaults: ClassVar[dict[str, Any]] = {}
    """For the keys of a built-in network that are left out."""

    def choose(
        self, weights: PyTree, observation: PyTree, encoded: Any, tick: Tick
    ) -> tuple[Choice, jax.Array]:
        """The next action, and the value to bootstrap from if it is taken."""
        raise NotImplementedError

    def learn(self, state: AgentState, transition: Transition, tick: Tick) -> tuple[PyTree, PyTree]:
        """The new weights and memory."""
        raise NotImplementedError

    def init_memory(self, weights: PyTree, choice: Choice, task: TaskSpec) -> PyTree:
        """The memory before the first episode. `choice` only shows shapes."""
        return None

    def start_memory(self, memory: PyTree, observation: PyTree, choice: Choice) -> PyTree:
        """The memory at the start of an episode."""
        return memory

    @property
    def value_function(self) -> Any:
        """v̂ or q̂, as a function of what `weights` gives."""
        if self.network is not None:
            return Neural(self.network, self.actions, getattr(self, "dueling", False))
        assert self.features is not None, "bind the agent to a task first"
        return Linear(self.features, self.actions)

    @property
    def v(self) -> Any:
        """The value function as the updates see it: with the optimizer, unless that is SGD."""
        plain = self.value_function
        return plain if self.optimizer.is_sgd else Optimized(plain, self.optimizer)

    @property
    def touches_few_weights(self) -> bool:
        is_binary = self.features is not None and self.features.binary
        return is_binary and not self.period and math.prod(self.v.shape) >= _LARGE_TABLE

    def weights(self, state: AgentState) -> PyTree:
        return self.v.parameters(state.weights)

    def first_weights(self, key: jax.Array) -> PyTree:
        """The weights before any learning."""
        return self.as_weights(self.value_function.init(key, self.initial_weights, self.lanes))

    def as_weights(self, parameters: PyTree) -> PyTree:
        """Weights for `v` that start from these parameters."""
        return parameters if self.optimizer.is_sgd else self.v.init(parameters)

    def action_values(self, weights: PyTree, observation: PyTree) -> jax.Array | None:
        q = self.value_function
        return None if self.actions is None else q.action_values(weights, q.encode(observation))

    def alpha(self, tick: Tick) -> Number:
        """The present step size."""
        assert self.step_size is not None, "bind the agent to a task first"
        return value_at(self.step_size, tick.step, tick.episode)

    def init(self, key: jax.Array, task: TaskSpec) -> AgentState:
        weights = self.first_weights(key)
        tick = Tick(jnp.int32(0), jnp.int32(0), key, jnp.zeros(()))
        shapes, _ = jax.eval_shape(
            lambda s: self.choose(weights, s, self.v.encode(s), tick), task.space.example
        )
        choice = jax.tree.map(jnp.zeros_like, shapes)
        return AgentState(weights, self.init_memory(weights, choice, task), choice)

    def start(self, state: AgentState, observation: PyTree, tick: Tick) -> tuple[Any, jax.Array]:
        choice, _ = self.choose(state.weights, observation, self.v.encode(observation), tick)
        choice = choice._replace(keeps_trace=jnp.bool(False))
        memory = self.start_memory(state.memory, observation, choice)
        return AgentState(state.weights, memory, choice), choice.action

    def step(self, state: AgentState, outcome: Outcome, tick: Tick) -> tuple[Any, jax.Array]:
        encoded, next_tick = self.v.encode(outcome.observation), tick._replace(step=tick.step + 1)
        choice, value = self.choose(state.weights, outcome.observation, encoded, next_tick)
        transition = Transition(state.choice, outcome, self.gamma(outcome), value, choice)
        return AgentState(*self.learn(state, transition, tick), choice), choice.action

    def gamma(self, outcome: Outcome) -> jax.Array:
        """γ, or 0 on termination. A time limit changes nothing."""
        return jnp.where(outcome.terminated, 0.0, jnp.asarray(self.discount, float))

    def bind(self, task: TaskSpec) -> Self:
        discount = first_given(self.discount, task.discount, DEFAULT_DISCOUNT)
        if self.needs_horizon and not task.terminates and is_concrete(discount) and discount == 1:
            raise ConfigError(
                "agent.discount: must be below 1 on a task that never ends, or values are "
                "infinite; differential_sarsa learns the average reward instead"
            )
        bound = self.replace(discount=discount, optimizer=self.optimizer.with_defaults())
        return bound._bind_features(task) if self.network is None else bound._bind_network(task)

    def _bind_features(self, task: TaskSpec) -> Self:
        features = first_given(self.features, task.features)
        if features is None:
            raise ConfigError(
                f"features: this task has none of its own; choose from {', '.join(FEATURES)}"
                + ("" if self.linear_only else ", or give a network")
            )
        bound = self.replace(features=features.bind(task.space))
        own_weights = task.initial_weights if features is task.features else None
        initial = as_array(first_given(self.initial_weights, own_weights, 0.0))
        _check_weights(bound.v.shape, initial)
        if self.step_size is None:  # a tenth of the way to each target (Sutton and Barto, 9.6)
            bound = bound.replace(step_size=0.1 / bound.v.features.squared_norm)
        return bound.replace(initial_weights=initial)

    def _bind_network(self, task: TaskSpec) -> Self:
        assert self.network is not None
        if self.linear_only:
            raise ConfigError(
                "network: this agent is valid only on linear features; give `features`"
            )
        if self.features is not None:
            raise ConfigError("features, network: give one of the two")
        outputs = (self.actions or 1) + getattr(self, "dueling", False)
        network = self.network.bind(task.space, outputs, self.network_defaults)
        return self.replace(
            network=network,
            step_size=first_given(self.step_size, NETWORK_STEP_SIZE),
            initial_weights=network.checked_parameters(self.initial_weights),
        )


def first_given(*values: Any) -> Any:
    """The first value that is not None."""
    return next((value for value in values if value is not None), None)


def _check_weights(shape: tuple[int, ...], initial: Any) -> None:
    if (count := math.prod(shape)) > MAX_WEIGHTS:
        raise ConfigError(
            f"features: would need about 10^{math.log10(count):.0f} weights, and the limit is "
            f"{MAX_WEIGHTS:,}; use fewer, or tile_coding, which hashes"
        )
    if isinstance(initial, Mapping):
        raise ConfigError("agent.initial_weights: for features, must be a number or an array")
    given = np.shape(initial)
    if given not in ((), shape[-1:], shape):
        raise ConfigError(
            f"agent.initial_weights: has shape {given}, but the weights have shape {shape}"
        )
