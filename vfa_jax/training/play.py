"""An agent acting in its task, step by step and episode by episode."""

import functools

import jax
import jax.numpy as jnp
from flax import struct

from vfa_jax.agents.protocol import Agent
from vfa_jax.compiler import loops
from vfa_jax.compiler.native import is_kernel, is_native, once, region
from vfa_jax.envs.adapters.stepping import Position
from vfa_jax.envs.task import Task
from vfa_jax.schema.fields import PyTree
from vfa_jax.training.meter import Meter
from vfa_jax.training.run import Run
from vfa_jax.training.streams import BLOCK, Streams


class Play(struct.PyTreeNode):
    """Two ways to take the same steps. Each goes on until the step `pause`."""

    agent: Agent
    task: Task

    def begin(self, state: PyTree, streams: Streams) -> tuple[PyTree, Position, jax.Array, Meter]:
        """The agent's state, the position, the action and the meter before the first step."""
        stepper, zero = self.task.stepper, jnp.int32(0)
        key = streams.reset_key(zero, stepper.key_kind)
        observation, position = stepper.first(key, self.task.env_params)
        tick = streams.tick(zero, zero, between_episodes=True)
        state, action = self.agent.start(state, observation, tick)
        meter = Meter.zero().with_total(lambda total: stepper.spoiled(total, observation))
        return state, position, jnp.int32(action), meter

    def present(self, run_position: Position) -> Position:
        """Where the environment is."""
        return run_position

    def in_step(self, run: Run, pause: jax.Array, bound: int | None) -> Run:
        """Through any ends of episodes, so that a batch of runs never waits for one of them."""
        for play, until in self._variants(pause):
            step = functools.partial(self._step, play)
            run = loops.repeat(until - run.meter.step, step, run, bound)
        return run

    def by_episode(self, run: Run, pause: jax.Array, last_episode: jax.Array | int) -> Run:
        """In a tight loop for each episode, stopping also when `last_episode` have finished."""
        draws_ahead = is_native() and not is_kernel()

        def going(run: Run, until: jax.Array = pause) -> jax.Array:
            return (run.meter.step < until) & (run.meter.episode < last_episode)

        if is_kernel() and not self.agent.stores_episodes:
            # Threads that share a warp would all wait for the longest of their episodes.
            for play, until in self._variants(pause):
                step = functools.partial(self._step, play)
                run = loops.while_loop(functools.partial(going, until=until), step, run)
            return run

        def episode(run: Run) -> Run:
            run = (self._drawing_ahead if draws_ahead else self._within_episode)(run, pause)
            return loops.when(run.episode_over, self._next_episode, run)

        def episodes(run: Run) -> Run:
            if not draws_ahead:
                return loops.while_loop(going, episode, run)
            streams = run.streams
            run = run._replace(streams=streams.drawing_ahead(run.meter.step))
            return loops.while_loop(going, episode, run)._replace(streams=streams)

        return region(episodes, run)

    def _step(self, variant: "Play", run: Run) -> Run:
        run = variant._transition(run)
        learns_at_ends = self.agent.learns_at_ends
        return (loops.rarely if learns_at_ends else loops.when)(
            run.episode_over, self._next_episode, run
        )

    def _drawing_ahead(self, run: Run, pause: jax.Array) -> Run:
        def block(run: Run) -> Run:
            step = run.meter.step
            left = BLOCK - (step & (BLOCK - 1))
            drawn = loops.when(left == BLOCK, lambda s: s.drawing_ahead(step), run.streams)
            until = step + jnp.minimum(left, pause - step)
            return self._within_episode(run._replace(streams=drawn), until)

        return loops.while_loop(functools.partial(_is_under_way, pause), block, run)

    def _within_episode(self, run: Run, pause: jax.Array) -> Run:
        for play, until in self._variants(pause):
            run = loops.while_loop(functools.partial(_is_under_way, until), play._transition, run)
        return run

    def _variants(self, pause: jax.Array) -> list[tuple["Play", jax.Array]]:
        """The agent's shortcut and the agent, each with the step to play until: one gets 0."""
        shortcut = None if loops.is_differentiating() else self.agent.shortcut()
        if shortcut is None:
            return [(self, pause)]
        needed, cheaper = loops.batch_max(~shortcut[0]), self.replace(agent=shortcut[1])
        return [(cheaper, jnp.where(needed, 0, pause)), (self, jnp.where(needed, pause, 0))]

    def _transition(self, run: Run) -> Run:
        stepper, meter = self.task.stepper, run.meter
        key = run.streams.transition_key(meter.step, stepper.key_kind)
        params = self.task.env_params
        outcome, position = once(lambda: stepper.step(key, run.position, run.action, params))
        tick = run.streams.tick(meter.step, meter.episode, between_episodes=False)
        state, action = self.agent.step(run.agent_state, outcome, tick)
        reward = stepper.spoiled(outcome.reward, outcome.observation, outcome.terminated)
        return run._replace(
            agent_state=state,
            position=position,
            action=jnp.int32(action),
            episode_over=outcome.terminated | outcome.truncated,
            meter=meter.after_step(reward),
        )

    def _next_episode(self, run: Run) -> Run:
        stepper, meter = self.task.stepper, run.meter.after_episode()
        tick = run.streams.tick(meter.step, meter.episode, between_episodes=True)
        last_tick = tick._replace(
            step=tick.step - 1, episode=tick.episode - 1, key=jax.random.fold_in(tick.key, 0)
        )
        state = self.agent.finish(run.agent_state, last_tick)
        key = run.streams.reset_key(meter.episode, stepper.key_kind)
        observation, position = stepper.restart(key, run.position, self.task.env_params)
        state, action = self.agent.start(state, observation, tick)
        return run._replace(
            agent_state=state,
            position=position,
            action=jnp.int32(action),
            episode_over=jnp.bool(False),
            meter=meter.with_total(lambda total: stepper.spoiled(total, observation)),
        )


def _is_under_way(pause: jax.Array, run: Run) -> jax.Array:
    return ~run.episode_over & (run.meter.step < pause)
