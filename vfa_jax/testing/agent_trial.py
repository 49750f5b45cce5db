"""The runs that an agent is judged by. Each program is compiled once, for all rules that use it."""

import dataclasses
from collections.abc import Collection
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax.flatten_util import ravel_pytree

from vfa_jax.agents.protocol import Agent, Outcome, ParallelAgent, Tick
from vfa_jax.compiler.cpu.sequential import all_at_once
from vfa_jax.config.components import APPROXIMATORS, values_used
from vfa_jax.envs.adapters.inspection import with_fields
from vfa_jax.envs.catalog import make_task
from vfa_jax.envs.task import Task
from vfa_jax.schema.errors import ConfigError, match_name
from vfa_jax.schema.fields import Count, PyTree
from vfa_jax.schema.validation import checked, keys_of
from vfa_jax.sweeps.api import sweep
from vfa_jax.testing.maze import Maze
from vfa_jax.testing.rules import as_names
from vfa_jax.training.run import Result
from vfa_jax.training.streams import Streams
from vfa_jax.training.train import train
from vfa_jax.updates.experience import Experience

TIME_LIMIT = 6
POINTS = 4


class Slope(NamedTuple):
    """By JAX, by a finite difference, and by one that is twice as wide."""

    gradient: float
    difference: float
    wider: float


class AgentTrial:
    """An agent on a task, with the names of the numbers that are varied."""

    def __init__(
        self, agent: Agent, env: Any = None, steps: int = 60, numbers: Collection[str] | None = None
    ) -> None:
        if not isinstance(agent, Agent):
            raise ConfigError(f"agent: must be an instance such as vfa.Sarsa(), not {agent!r}")
        self.agent, self.steps = agent, checked(steps, Count, "steps")
        self.in_the_maze = env is None
        self.env = Maze if self.in_the_maze else env
        self.params = {"max_steps_in_episode": TIME_LIMIT} if self.in_the_maze else {}
        self.task = make_task(self.env, **self.params)
        self._names, self._observations = numbers, _two_observations(self.task)

    @cached_property
    def bound(self) -> Agent:
        """The agent with its defaults filled in."""
        return self.agent.bind(self.task.spec)

    @cached_property
    def without_zeros(self) -> Agent:
        """Outside `jit`, work that a 0 makes needless is skipped, which leaves another state."""
        return self.bound.replace(**{key: x or 0.01 for key, x in self._all_numbers.items()})

    @cached_property
    def _all_numbers(self) -> dict[str, float]:
        fields = {field.name: field for field in dataclasses.fields(self.agent)}
        return {
            key: float(value)
            for key, about in keys_of(type(self.agent)).items()
            if fields[key].metadata.get("pytree_node", True)
            and key not in self.agent.setup_keys
            and _is_real(value := getattr(self.bound, key), about.default)
        }

    @cached_property
    def numbers(self) -> dict[str, float]:
        """The settings that are varied, and their own values."""
        own = self._all_numbers
        given = own if self._names is None else as_names(self._names)
        return {key: own[key] for key in (match_name(x, own, "numbers", "number") for x in given)}

    @property
    def other_numbers(self) -> dict[str, float]:
        """Second values. A 0 has none: a batch of zeros may take a shortcut, and round anew."""
        return {name: value / 5 for name, value in self.numbers.items() if value}

    def episode(self, agent: Any, state: PyTree) -> tuple[PyTree, jax.Array]:
        """The state after each of the agent's methods has been called, and the actions taken."""
        first, second = self._observations
        tick = Tick(jnp.int32(0), jnp.int32(0), jax.random.key(0), jnp.float32(0.3))
        if isinstance(agent, ParallelAgent):
            odd = jnp.arange(agent.environments) % 2 == 1  # type: ignore[attr-defined]
            seen = jax.tree.map(lambda *both: jnp.stack(both)[odd.astype(int)], first, second)
            actions, after = agent.act(state, seen, tick), jax.tree.map(lambda x: x[::-1], seen)
            steps = Experience(seen, jnp.ones(len(odd)), after, odd, ~odd, actions)
            state = agent.observe(state, steps, tick)
        else:
            state, action = agent.start(state, first, tick)
            outcome = Outcome(jnp.ones(()), second, jnp.bool(False), jnp.bool(True))
            state, next_action = agent.step(state, outcome, tick)
            state, actions = agent.finish(state, tick), jnp.stack([action, next_action])
        period = agent.period or 1
        late = tick._replace(step=jnp.int32(max(self.steps // period, 1) * period))
        return agent.solve(agent.digest(state, late)), actions

    @cached_property
    def compiled_episode(self) -> tuple[PyTree, PyTree, jax.Array]:
        """The first state, and what `episode` makes of it under `jit`."""
        key = Streams.of(jax.random.key(0)).init_key()  # that of the run of seed 0
        first = self.without_zeros.init(key, self.task.spec.replace(room=4))
        return first, *jax.jit(self.episode)(self.without_zeros, first)

    def _train(self, numbers: dict[str, Any], changes: dict[str, Any], seed: Any) -> Result:
        task = self.task.replace(params=with_fields(self.task.params, changes))
        agent, key = self.agent.replace(**numbers), jax.random.key(seed)
        with all_at_once():  # as on an accelerator; `swept` has the native routine
            result = train(agent, task, key, steps=self.steps, points=POINTS)
        return result._replace(weights=ravel_pytree(result.weights)[0])

    @cached_property
    def program(self) -> Any:
        """Three whole runs under `vmap`, of what `arguments` gives."""
        return jax.jit(jax.vmap(self._train))

    def arguments(self, *numbers: dict[str, float], **changes: Any) -> tuple[Any, ...]:
        """For runs of the seeds 0, 1 and 0, with these numbers and changes to the maze."""
        rows = [self.numbers | own for own in numbers or [{}] * 3]
        columns = {name: np.array([row[name] for row in rows]) for name in self.numbers}
        usual = {"can_end": True, "ends_at": -1, "misleads": False} if self.in_the_maze else {}
        changed = {name: np.full(3, value) for name, value in (usual | changes).items()}
        return columns, changed, np.array([0, 1, 0])

    def runs(self, *numbers: dict[str, float], **changes: Any) -> Result:
        """What `program` makes of these `arguments`."""
        return jax.device_get(self.program(*self.arguments(*numbers, **changes)))

    @cached_property
    def among_strangers(self) -> Result:
        """The first run as ever, beside one whose numbers are NaN and one with the other values."""
        return self.runs({}, dict.fromkeys(self.other_numbers, np.nan), self.other_numbers)

    def swept(self, values: dict[str, list[float]]) -> xr.Dataset:
        """Seeds 0 and 1 through `vfa.sweep`, with these values of some numbers."""
        own = values_used(self.agent) | {"name": type(self.agent)}
        parts = {title: getattr(self.agent, title) for title in APPROXIMATORS if own.pop(title, 0)}
        config = {title: {"name": part} for title, part in parts.items()} | {
            "env": {"name": self.env, "params": self.params},
            "agent": own,
            "sweep": {f"agent.{name}": several for name, several in values.items()},
        }
        budget = {"steps": self.steps, "points": POINTS, "seeds": 2, "record": "weights"}
        return sweep(config | budget, progress=False)

    @cached_property
    def slopes(self) -> dict[str, Slope]:
        """Of the final weights' squared norm, along each number."""

        def loss(numbers: dict[str, jax.Array]) -> tuple[jax.Array, jax.Array]:
            norm = (self._train(numbers, {}, 0).weights ** 2).sum()
            return norm, norm

        # Iterating until stable takes an unknown number of rounds, which only forward mode allows.
        derivative: Any = jax.jacfwd if self.agent.judged_greedily else jax.grad
        both = jax.jit(derivative(loss, has_aux=True))

        def difference(key: str, h: float) -> float:
            return (float(both(self.numbers | {key: self.numbers[key] + h})[1]) - value) / h

        with jax.enable_x64():
            gradient, value = jax.device_get(both(self.numbers))
            return {
                key: Slope(float(slope), difference(key, 1e-7), difference(key, 2e-7))
                for key, slope in gradient.items()
            }


def weights_in(swept: xr.Dataset) -> np.ndarray:
    """One setting's weights, as a row for each seed."""
    return swept["parameters" if "parameters" in swept else "weights"].values.reshape(2, -1)


@jax.jit
def _two_observations(task: Task) -> tuple[PyTree, PyTree]:
    stepper, params = task.stepper, task.env_params
    key = jax.random.key(0, impl=stepper.key_kind)
    first, position = stepper.first(key, params)
    return first, stepper.step(key, position, jnp.int32(0), params)[0].observation


def _is_real(value: Any, default: Any) -> bool:
    """A whole number counts where it was typed for a real one, as in `trace_decay=0`."""
    is_number = isinstance(value, int | float | np.number | jax.Array) and np.ndim(value) == 0
    return is_number and (isinstance(default, float) or np.asarray(value).dtype.kind == "f")
