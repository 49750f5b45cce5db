"""Many settings of a user's agent on one trajectory, where its actions do not depend on them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from vfa_jax.agents.protocol import Agent, Outcome, TaskSpec, Tick, example_call
from vfa_jax.compiler.dependence import reached
from vfa_jax.compiler.lanes import in_lanes
from vfa_jax.compiler.rewriting import equations_in
from vfa_jax.schema.fields import PyTree
from vfa_jax.training.deferring import learner


class Sharing(NamedTuple):
    """Which leaves differ between settings: of the agent, and so of its state."""

    agent: tuple[bool, ...]
    state: tuple[bool, ...]


def find_sharing(agent: Agent, task: TaskSpec, numbers: Sequence[bool]) -> Sharing | None:
    """None if these leaves of the agent can reach an action, or it calls back into Python."""
    tick, outcome = example_call(task)

    def traced(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Any]:
        own = lambda agent, *x: function(learner(agent), *x)  # noqa: E731
        return jax.make_jaxpr(own, return_shape=True)(agent, *arguments)

    def flags(jaxpr: Any, *first: bool) -> list[bool]:
        given = [*numbers, *first]
        return reached(jaxpr, given + [False] * (len(jaxpr.invars) - len(given)))

    init, state = traced(lambda agent, key: agent.init(key, task), tick.key)
    calls = [
        traced(lambda agent, *x: agent.start(*x), state, outcome.observation, tick)[0],
        traced(lambda agent, *x: agent.step(*x), state, outcome, tick)[0],
        traced(lambda agent, s, t: (agent.after_point(agent.finish(s, t)), 0), state, tick)[0],
    ]
    if any("callback" in x.primitive.name or x.effects for y in calls for x in equations_in(y)):
        return None
    before, differs = None, flags(init)
    while differs != before:
        results = [flags(call, *differs) for call in calls]
        if any(each[-1] for each in results):
            return None
        before, differs = differs, list(map(any, zip(differs, *results, strict=False)))
    return Sharing(tuple(numbers), tuple(differs))


class SideBySide:
    """An agent whose numbers are vectors. Its own code only ever sees one setting."""

    def __init__(self, agent: Agent, sharing: Sharing) -> None:
        self._agent, self._sharing = agent, sharing
        self.lanes = jax.tree.leaves(agent)[sharing.agent.index(True)].shape

    def __getattr__(self, name: str) -> Any:
        return getattr(self._agent, name)

    def init(self, key: jax.Array, task: TaskSpec) -> Any:
        return self._call(lambda agent, _: agent.init(key, task), None, self._sharing.state)

    def start(self, state: Any, observation: PyTree, tick: Tick) -> tuple[Any, jax.Array]:
        wanted = (*self._sharing.state, False)
        return self._call(lambda agent, s: agent.start(s, observation, tick), state, wanted)

    def step(self, state: Any, outcome: Outcome, tick: Tick) -> tuple[Any, jax.Array]:
        wanted = (*self._sharing.state, False)
        return self._call(lambda agent, s: agent.step(s, outcome, tick), state, wanted)

    def finish(self, state: Any, tick: Tick) -> Any:
        return self._call(lambda agent, s: agent.finish(s, tick), state, self._sharing.state)

    def after_point(self, state: Any) -> Any:
        return self._call(lambda agent, s: agent.after_point(s), state, self._sharing.state)

    def weights(self, state: Any) -> PyTree:
        return self._call(lambda agent, s: agent.weights(s), state)

    def watched(self, state: Any) -> PyTree:
        return self._call(lambda agent, s: agent.watched(s), state)

    def probes(self, state: Any) -> dict[str, jax.Array]:
        return self._call(lambda agent, s: agent.probes(s), state)

    def shortcut(self) -> None:
        return None

    def _call(self, method: Callable[..., Any], state: Any, wanted: Sequence[bool] = ()) -> Any:
        """By default, all results have lanes."""
        leaves, structure = jax.tree.flatten((self._agent, state))
        flags = (*self._sharing.agent, *self._sharing.state)[: len(leaves)]

        def one(*own: jax.Array) -> Any:
            given = iter(own)
            mixed = [next(given) if flag else x for x, flag in zip(leaves, flags, strict=True)]
            agent, state = jax.tree.unflatten(structure, mixed)
            return method(learner(agent), state)

        laned = [x for x, flag in zip(leaves, flags, strict=True) if flag]
        shapes = [jax.ShapeDtypeStruct(jnp.shape(x)[:-1], x.dtype) for x in laned]
        jaxpr, result = jax.make_jaxpr(one, return_shape=True)(*shapes)
        results = in_lanes(self.lanes[0], jaxpr, laned, wanted or [True] * len(jaxpr.outvars))
        return jax.tree.unflatten(jax.tree.structure(result), results)
