"""How well the greedy policy does, in episodes of its own that leave the training run alone."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from vfa_jax.compiler import loops
from vfa_jax.compiler.native import once, region
from vfa_jax.envs.adapters import time_limits
from vfa_jax.envs.adapters.stepping import Position
from vfa_jax.envs.task import Task
from vfa_jax.schema.fields import MAX_COUNT, Count, PyTree
from vfa_jax.training.meter import Meter
from vfa_jax.training.streams import Streams
from vfa_jax.updates.policies import epsilon_greedy

_STEPS_IN_PLACE_OF = {MAX_COUNT: 1000, time_limits.UNKNOWN: 100_000}
"""Without a limit, and with an unknown one, which is expected to cut the episode long before."""


class Evaluation(struct.PyTreeNode):
    """`episodes` greedy episodes of at most `steps` steps, from the same starts at every point."""

    episodes: Count = 10
    steps: Count | None = None

    def bind(self, task: Task) -> "Evaluation":
        """With `steps` filled in: the task's time limit, or 1,000 if it has none."""
        limit = task.spec.time_limit
        own = _STEPS_IN_PLACE_OF.get(limit, limit)
        return self.replace(steps=own if self.steps is None else self.steps)

    def __call__(
        self, action_values: Callable[[PyTree], Any], task: Task, now: Position, streams: Streams
    ) -> Meter:
        """The totals of the episodes. `now` is where the training run is."""
        stepper, params, streams = task.stepper, task.env_params, streams.for_evaluation()

        def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
            _, observation, position, meter = state
            tick = streams.tick(meter.step, meter.episode, between_episodes=False)
            action = once(lambda: epsilon_greedy(action_values(observation), 0.0, tick.uniform))
            key = streams.transition_key(meter.step, stepper.key_kind)
            outcome, position = once(lambda: stepper.step(key, position, action, params))
            reward = stepper.spoiled(outcome.reward, outcome.observation, outcome.terminated)
            meter = meter.after_step(reward)
            over = outcome.terminated | outcome.truncated | (meter.episode_length >= self.steps)
            return over, outcome.observation, position, meter

        def episode(number: jax.Array, meter: Meter) -> Meter:
            key = streams.reset_key(number, stepper.key_kind)
            first = self._after(now, task, key) if stepper.remembers else stepper.first(key, params)
            meter = meter.with_total(lambda total: stepper.spoiled(total, first[0]))
            start = jnp.bool(False), *first, meter
            return loops.while_loop(lambda state: ~state[0], step, start)[-1].after_episode()

        def episodes(meter: Meter) -> Meter:
            return loops.for_loop(jnp.int32(self.episodes), episode, meter, None)

        return region(episodes, Meter.zero())

    def _after(self, now: Position, task: Task, key: jax.Array) -> tuple[PyTree, Position]:
        """The start of the next episode, if a copy of the present one were cut short.

        Only a wrapper knows which of its state outlasts an episode, so it has to see one end.
        """
        stepper, params = task.stepper.cutting(always=True), task.env_params

        def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
            _, count, position = state
            own_key = jax.random.fold_in(key, count)
            outcome, position = once(lambda: stepper.step(own_key, position, jnp.int32(0), params))
            over = outcome.terminated | outcome.truncated | (count + 1 >= self.steps)
            return over, count + 1, position

        start = jnp.bool(False), jnp.int32(0), now
        position = loops.while_loop(lambda state: ~state[0], step, start)[-1]
        return stepper.restart(key, position, params)
