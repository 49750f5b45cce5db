"""A user's agent, with the dense work on its trace put off wherever its code allows that."""

import contextlib
import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from vfa_jax.agents.base import AgentState, ValueAgent
from vfa_jax.agents.protocol import Agent, Outcome, TaskSpec, Tick, example_call
from vfa_jax.compiler.cpu.fusion import with_plain_passes
from vfa_jax.compiler.identity import is_own
from vfa_jax.compiler.native import is_kernel, is_native, tracing_kernel
from vfa_jax.envs.adapters.possible import NEVER, possible
from vfa_jax.schema.fields import PyTree
from vfa_jax.values.deferred import WORTHWHILE, DeferredTrace, DeferredWeights
from vfa_jax.values.stand_ins import Ledger
from vfa_jax.values.vectors import Sparse


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Place:
    """Where the trace is among the memory's leaves, and whether each episode starts it at zero."""

    index: int
    is_cleared: bool


class Deferred(NamedTuple):
    """An agent's state, with its weights and trace in a store."""

    store: DeferredWeights
    rest: AgentState
    """With numbers in their places. The trace's is a factor that the store has yet to get."""
    place: _Place


def learner(agent: Agent) -> Any:
    """What the loop calls in an agent's place."""
    return Deferring(agent) if is_own(agent) and isinstance(agent, ValueAgent) else agent


class Deferring:
    """It leaves a state that is not `Deferred` to the agent."""

    def __init__(self, agent: ValueAgent) -> None:
        self._agent = agent

    def __getattr__(self, name: str) -> Any:
        return getattr(self._agent, name)

    def init(self, key: jax.Array, task: TaskSpec) -> Any:
        state = self._agent.init(key, task)
        leaves = jax.tree.leaves(state.memory) if _may_defer(self._agent, state) else []
        for index, trace in enumerate(leaves):
            if jax.typeof(trace).shape == state.weights.shape and trace.dtype.kind == "f":
                with contextlib.suppress(Exception):  # whatever it cannot do with stand-ins
                    return _deferred(state, self._tried(state, index, task))
        return state

    def _tried(self, state: AgentState, index: int, task: TaskSpec) -> _Place:
        """Raises unless this leaf of the memory is used as a trace, and only so."""
        (tick, outcome), agent = example_call(task), self._agent

        def whole_episode(state: AgentState, outcome: Outcome, tick: Tick) -> Deferred:
            deferred = self.start(_deferred(state, place), outcome.observation, tick)[0]
            return self.finish(_call(agent.step, deferred, outcome, tick, must_earn=True)[0], tick)

        start = possible(lambda *x: agent.start(*x)[0].memory, state, outcome.observation, tick)
        place = _Place(index, jax.tree.leaves(start.values)[index] == NEVER)
        with tracing_kernel():  # one form, so that the answer is the same on every path
            jax.eval_shape(whole_episode, state, outcome, tick)
        return place

    def start(self, state: Any, observation: PyTree, tick: Tick) -> tuple[Any, jax.Array]:
        return _call(self._agent.start, state, observation, tick, may_clear=True)

    def step(self, state: Any, outcome: Outcome, tick: Tick) -> tuple[Any, jax.Array]:
        step = functools.partial(_call, self._agent.step, state, outcome, tick)
        return with_plain_passes(step) if is_native() and not is_kernel() else step()

    def finish(self, state: Any, tick: Tick) -> Any:
        if not self._agent.learns_at_ends:
            return state
        return _call(lambda *x: (self._agent.finish(*x), None), state, tick)[0]

    def after_point(self, state: Any) -> Any:
        return state if isinstance(state, Deferred) else self._agent.after_point(state)

    def plain(self, state: Any) -> Any:
        return self._agent.plain(as_arrays(state))

    def weights(self, state: Any) -> PyTree:
        return self._agent.weights(as_arrays(state))

    def probes(self, state: Any) -> dict[str, jax.Array]:
        return self._agent.probes(as_arrays(state))

    def watched(self, state: Any) -> PyTree:
        is_deferred = isinstance(state, Deferred)
        return (
            (state.store.weights, state.store.earned) if is_deferred else self._agent.watched(state)
        )

    def shortcut(self) -> Any:
        found = self._agent.shortcut()
        return found and (found[0], Deferring(found[1]))


def _may_defer(agent: ValueAgent, state: Any) -> bool:
    methods = "weights", "watched", "after_point"
    if any(is_own(getattr(type(agent), name)) for name in methods) or agent.period:
        return False
    if not (isinstance(state, AgentState) and isinstance(state.weights, jax.Array)):
        return False
    return isinstance(state.choice.x, Sparse) and state.weights.size >= WORTHWHILE


def _deferred(state: AgentState, place: _Place) -> Deferred:
    store, blank = DeferredWeights.of(state.weights, ()), jnp.zeros(())
    trace, whole = jax.tree.leaves(state.memory)[place.index], jnp.ones_like(store.decayed)
    store = store._replace(trace=trace, decayed=jnp.where(jnp.arange(len(whole)) == 0, whole, 0))
    return Deferred(store, _with(state, place.index, blank, blank + 1), place)


def _call(
    method: Any, state: Any, *arguments: Any, may_clear: bool = False, must_earn: bool = False
) -> tuple[Any, Any]:
    if not isinstance(state, Deferred):
        return method(state, *arguments)
    ledger, index = Ledger(state.store, _scale(state)), state.place.index
    after, action = method(_with(state.rest, index, ledger.weights, ledger.trace), *arguments)
    clears = may_clear and state.place.is_cleared
    trace = ledger.trace * 0.0 if clears else jax.tree.leaves(after.memory)[index]
    if must_earn and not ledger.has_earned:
        raise TypeError("never added to the weights")
    store, scale = ledger.closed(after.weights, trace)
    return Deferred(store, _with(after, index, jnp.zeros(()), scale), state.place), action


def _scale(state: Deferred) -> jax.Array:
    return jax.tree.leaves(state.rest.memory)[state.place.index]


def _with(state: AgentState, index: int, weights: Any, trace: Any) -> AgentState:
    leaves, structure = jax.tree.flatten(state.memory)
    memory = jax.tree.unflatten(structure, [*leaves[:index], trace, *leaves[index + 1 :]])
    return state._replace(weights=weights, memory=memory)


def as_arrays(state: Any) -> Any:
    """The state as the agent itself would have it."""
    if not isinstance(state, Deferred):
        return state
    trace = _scale(state) * DeferredTrace(state.store).read(lambda whole: whole)
    return _with(state.rest, state.place.index, state.store.dense(), trace)
