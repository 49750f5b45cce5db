"""The identity of a setting's own code, part by part. Built-in parts need none."""

import dataclasses
import functools
import uuid
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array

from vfa_jax.agents.protocol import Outcome, ParallelAgent, Tick, example_call
from vfa_jax.compiler.identity import (
    Traced,
    digest,
    holds_own,
    own_methods,
    shapes_of,
    traced,
    tracing_as,
)
from vfa_jax.envs.task import Task
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.validation import describe
from vfa_jax.training.loop import Loop
from vfa_jax.updates.experience import Experience

_ROOM = 8
_READ_BY_THE_LOOP = "period", "stores_episodes", "stores_run", "judged_greedily", "default_probes"
_ACTION = jax.ShapeDtypeStruct((), np.int32)


class Code(NamedTuple):
    """What a loop's own parts trace to."""

    digests: tuple[str, ...] = ()
    """With their numbers left open, as in a compiled program."""
    types: tuple[Any, ...] = ()
    """The classes that its state is made of, which a program also depends on."""
    unique: str = ""
    """Set where it calls back into Python, and so can share no program."""

    @property
    def version(self) -> Hashable:
        """For `tracing_as`."""
        return (self.digests, self.unique) if self.digests else None


class Identifier:
    """Traces each part once. Code may be edited between two sweeps, so it serves only one."""

    def __init__(self) -> None:
        self._traces: dict[Any, Any] = {}
        self._afresh = object()

    def code(self, loop: Loop) -> Code:
        """The identity for compiled programs."""
        traces = [trace for _, trace in self._parts(loop)]
        calls_python = any(trace.calls_python for trace in traces)
        return Code(
            tuple(trace.digest for trace in traces),
            tuple(jax.tree.structure(trace.result) for trace in traces),
            self._unique if calls_python else "",
        )

    def record(self, loop: Loop) -> dict[str, str]:
        """The identity for results: by part, with the numbers that the config does not hold."""
        traces, task = dict(self._parts(loop)), loop.task
        record = {}
        if "env" in traces:
            key = jax.tree.structure(task), digest(jax.tree.leaves(task))
            numbers = self._once("numbers", key, lambda: _env_numbers(task))
            record["env"] = digest(traces["env"].digest, numbers)
        record |= self.of_values(loop.agent, task)
        if "agent" in traces:
            record["agent"] = digest(traces["agent"].digest, _derived(loop.agent))
        return record | {x: trace.digest for x, trace in traces.items() if x.startswith("curves.")}

    def of_values(self, agent: Any, task: Task) -> dict[str, str]:
        """The part of the record that learned values depend on."""
        space, record = task.spec.space, {}
        if task.stepper.is_own:
            shapes = [(x.shape, x.dtype.kind) for x in space.shapes]
            record["env.observation_space"] = digest(shapes, space.whole_numbers)
        for title, part, trace in _approximators(agent):
            key = jax.tree.structure((part, space)), digest(jax.tree.leaves(part))
            closed = functools.partial(trace, space, part, as_constant=True)
            record[title] = self._once(title, key, closed).digest
        if own_methods(type(agent)) & {"action_values", "value_function"}:
            trace = self._traced("values", _trace_values, agent, task.spec)
            record["agent.action_values"] = digest(trace.digest, _derived(agent))
        return record

    def _parts(self, loop: Loop) -> Iterator[tuple[str, Traced]]:
        agent, task = loop.agent, loop.task
        if task.stepper.is_own:
            yield "env", self._traced("env", _trace_env, task)
        approximators = list(_approximators(agent))
        for title, part, trace in approximators:
            yield title, self._traced(title, trace, task.spec.space, part)
        if holds_own(agent.replace(**{title: None for title, *_ in approximators})):
            spec = task.spec.replace(room=_ROOM, time_limit=0)  # which vary with the sweep
            yield "agent", self._traced("agent", _trace_agent, agent, spec, loop.evaluation)
        for name, function in loop.curves:
            trace = functools.partial(_trace_curve, f"curves.{name}", function)
            yield f"curves.{name}", self._traced(f"curves.{name}", trace, agent, task.spec)

    def _traced(self, title: str, trace: Any, *arguments: Any) -> Traced:
        leaves, structure = jax.tree.flatten(_abstract(arguments))
        return self._once(title, (structure, *leaves), lambda: trace(*_abstract(arguments)))

    def _once(self, title: str, key: Hashable, compute: Any) -> Any:
        if (title, key) not in self._traces:
            with tracing_as(self._afresh):
                self._traces[title, key] = compute()
        return self._traces[title, key]

    @functools.cached_property
    def _unique(self) -> str:
        return uuid.uuid4().hex


def values_of(agent: Any, weights: Any, observation: Any) -> jax.Array:
    """q̂(s, ·) of a control agent, or v̂(s) of a prediction agent."""
    if (q := agent.action_values(weights, observation)) is not None:
        return q
    return agent.value_function.value(weights, agent.value_function.input(observation))


def _approximators(agent: Any) -> Iterator[tuple[str, Any, Any]]:
    for title, trace in ("features", _trace_features), ("network", _trace_network):
        if holds_own(part := getattr(agent, title, None)):
            yield title, part, trace


def _trace_env(task: Task) -> Traced:
    def first(task: Task, key: jax.Array) -> Any:
        return task.stepper.first(key, task.env_params)

    def all_calls(task: Task, key: jax.Array, position: Any, action: jax.Array) -> Any:
        return first(task, key), task.stepper.step(key, position, action, task.env_params)

    key = jax.eval_shape(lambda: jax.random.key(0, impl=task.stepper.key_kind))
    return traced(all_calls, task, key, shapes_of(first, task, key)[1], _ACTION)


def _trace_features(space: Any, features: Any, as_constant: bool = False) -> Traced:
    def all_calls(given: Any, observation: Any, action: jax.Array) -> Any:
        own = features if as_constant else given
        x = own(observation, action) if own.takes_action else own(observation)
        return x, own.size, own.binary, own.step_scale

    return traced(all_calls, None if as_constant else features, space.example, _ACTION)


def _trace_network(space: Any, network: Any, as_constant: bool = False) -> Traced:
    def all_calls(given: Any, key: jax.Array, parameters: Any, observation: Any) -> Any:
        own = network if as_constant else given
        outputs, gradient = jax.vjp(lambda parameters: own(parameters, observation), parameters)
        return own.init(key), outputs, gradient(outputs)

    key = jax.eval_shape(jax.random.key, 0)
    parameters = jax.eval_shape(lambda network, key: network.init(key), network, key)
    return traced(all_calls, None if as_constant else network, key, parameters, space.example)


def _trace_agent(agent: Any, spec: Any, evaluation: Any) -> Traced:
    """Each call that the loop makes, once. Tracing the loop itself would take thrice as long."""

    def all_calls(agent: Any, spec: Any, tick: Tick, outcome: Outcome) -> Any:
        first = agent.init(tick.key, spec)
        state = jax.lax.optimization_barrier(first)  # or Python would compute with its numbers
        weights, flags = agent.weights(state), [getattr(agent, name) for name in _READ_BY_THE_LOOP]
        results = [first, weights, np.frombuffer(digest(flags).encode(), np.uint8)]
        results += [agent.after_point(state), agent.watched(state), agent.probes(state)]
        results += [agent.digest(state, tick), agent.solve(state)] if agent.period else []
        results += [agent.action_values(weights, outcome.observation)] if evaluation else []
        return results, _acting(agent, state, outcome, tick)

    return traced(all_calls, agent, spec, *example_call(spec))


def _acting(agent: Any, state: Any, outcome: Outcome, tick: Tick) -> Any:
    if isinstance(agent, ParallelAgent):
        count = agent.environments  # type: ignore[attr-defined]
        reward, s, *ends = jax.tree.map(lambda x: jax.lax.broadcast(x, [count]), outcome)
        actions = agent.act(state, s, tick)
        return actions, agent.observe(state, Experience(s, reward, s, *ends, actions), tick)  # type: ignore[call-arg]
    return (
        agent.start(state, outcome.observation, tick),
        agent.step(state, outcome, tick),
        agent.finish(state, tick),
    )


def _weight_shapes(agent: Any, spec: Any) -> Any:
    def weights(agent: Any, spec: Any) -> Any:
        return agent.weights(agent.init(jax.random.key(0), spec.replace(room=1)))

    return jax.eval_shape(weights, agent, spec)


def _trace_curve(key: str, function: Any, agent: Any, spec: Any) -> Traced:
    weights = _weight_shapes(agent, spec)
    try:
        return traced(lambda weights: function(weights), weights)
    except Exception as error:
        raise ConfigError(f"{key}: fails on the agent's weights: {describe(error)}") from error


def _trace_values(agent: Any, spec: Any) -> Traced:
    def values(agent: Any, weights: Any, observation: Any) -> Any:
        has_v = hasattr(agent, "value_function")
        return (values_of if has_v else type(agent).action_values)(agent, weights, observation)

    return traced(values, agent, _weight_shapes(agent, spec), spec.space.example)


def _env_numbers(task: Task) -> str:
    model = task.model() if task.has_model else None
    moves = model and [(p.data, p.indices, p.indptr) for p in map(csr_array, model.transitions)]
    return digest(jax.tree.leaves((task.params, task.spec.space)), moves, model and model[1:])


def _derived(agent: Any) -> list[Any]:
    """The numbers that `bind` has worked out."""
    derived = {x.name for x in dataclasses.fields(agent) if x.metadata.get("derived")}
    return [
        np.asarray(x) for path, x in jax.tree.leaves_with_path(agent) if path[0].name in derived
    ]


def _abstract(tree: Any) -> Any:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(np.shape(x), jnp.result_type(x)), tree)
