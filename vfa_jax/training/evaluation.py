"""How well the greedy policy does, in episodes of its own that leave the training run alone."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from vfa_jax import loops
from vfa_jax.envs.task import Task
from vfa_jax.fields import MAX_COUNT, Count, PyTree
from vfa_jax.native import once, region
from vfa_jax.policies import epsilon_greedy
from vfa_jax.training.meter import Meter
from vfa_jax.training.streams import Streams

_STEPS_WITHOUT_A_LIMIT = 1000


class Evaluation(struct.PyTreeNode):
    """`episodes` greedy episodes of at most `steps` steps, from the same starts at every point."""

    episodes: Count = 10
    steps: Count | None = None

    def bind(self, task: Task) -> "Evaluation":
        """With `steps` filled in: the task's time limit, or 1,000 if it has none."""
        limit = task.spec.time_limit
        own = _STEPS_WITHOUT_A_LIMIT if limit == MAX_COUNT else limit
        return self.replace(steps=own if self.steps is None else self.steps)

    def __call__(
        self, action_values: Callable[[PyTree], Any], task: Task, streams: Streams
    ) -> dict[str, jax.Array]:
        stepper, params, streams = task.stepper, task.env_params, streams.for_evaluation()

        def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
            _, observation, position, meter = state
            tick = streams.tick(meter.step, meter.episode, between_episodes=False)
            action = once(lambda: epsilon_greedy(action_values(observation), 0.0, tick.uniform))
            key = streams.transition_key(meter.step, stepper.key_kind)
            outcome, position = once(lambda: stepper.step(key, position, action, params))
            meter = meter.after_step(outcome.reward)
            over = outcome.terminated | outcome.truncated | (meter.episode_length >= self.steps)
            return over, outcome.observation, position, meter

        def episode(number: jax.Array, meter: Meter) -> Meter:
            first = stepper.first(streams.reset_key(number, stepper.key_kind), params)
            start = jnp.bool(False), *first, meter
            return loops.while_loop(lambda state: ~state[0], step, start)[-1].after_episode()

        def episodes(meter: Meter) -> Meter:
            return loops.for_loop(jnp.int32(self.episodes), episode, meter, None)

        return region(episodes, Meter.zero()).means()
