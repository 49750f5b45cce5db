"""An agent acting in several environments at once.

A round steps them all together. Its transitions are then counted one at a time, in order, so that
a budget or a point can end anywhere in it. The agent sees a round when all of it has been counted.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from vfa_jax.compiler import loops
from vfa_jax.compiler.native import is_native, once, region
from vfa_jax.compiler.rows import blank_rows, read_row, write_row
from vfa_jax.compiler.sums import Sum
from vfa_jax.envs.adapters.stepping import Position
from vfa_jax.envs.task import Task
from vfa_jax.schema.fields import MAX_COUNT, PyTree
from vfa_jax.training.meter import Meter
from vfa_jax.training.run import Run
from vfa_jax.training.streams import Streams
from vfa_jax.updates.experience import Experience


class Member(NamedTuple):
    """One environment: where it is, its latest transition, and the episode's totals up to that."""

    position: Position
    observation: PyTree
    latest: Experience
    episode_return: Sum
    episode_length: jax.Array

    @property
    def over(self) -> jax.Array:
        return self.latest.terminated | self.latest.truncated


class ParallelPlay(struct.PyTreeNode):
    """A run's `position` is a `Member` for each environment."""

    agent: Any
    task: Task

    def begin(self, state: PyTree, streams: Streams) -> tuple[PyTree, Member, jax.Array, Meter]:
        """The agent's state, the position, the action and the meter before the first step."""
        stepper, count = self.task.stepper, self.agent.environments

        def first(number: jax.Array) -> Member:
            s, position = stepper.first(
                streams.reset_key(number, stepper.key_kind), self.task.env_params
            )
            latest = Experience(s, jnp.zeros(()), s, jnp.bool(False), jnp.bool(False), jnp.int32(0))
            return Member(position, s, latest, Sum.zero(), jnp.int32(0))

        members = jax.vmap(first)(jnp.arange(count))
        return state, members, blank_rows(jnp.int32(0), count), Meter.zero()

    def present(self, run_position: Member) -> Position:
        """Where the first environment is."""
        return jax.tree.map(lambda x: x[0], run_position.position)

    def until(self, run: Run, pause: jax.Array, last_episode: Any, bound: int | None) -> Run:
        """The run at the step `pause`, or once `last_episode` episodes have finished."""
        count = self.agent.environments

        def going(run: Run) -> jax.Array:
            in_time = run.meter.step < pause
            return (
                in_time
                if last_episode is MAX_COUNT
                else in_time & (run.meter.episode < last_episode)
            )

        def at_a_rounds_edge(change: Any, run: Run) -> Run:
            return (
                change(run)
                if count == 1
                else loops.rarely(run.meter.step % count == 0, change, run)
            )

        def step_and_count(run: Run) -> Run:
            return self._count(at_a_rounds_edge(self._step_all, run), pause, last_episode)

        def onward(run: Run) -> Run:
            run = at_a_rounds_edge(self._act, run)
            run = region(step_and_count, run._replace(agent_state=None, curves={}))._replace(
                agent_state=run.agent_state, curves=run.curves
            )
            return at_a_rounds_edge(self._observe, run)

        return loops.while_loop(going, onward, run, bound)

    def _act(self, run: Run) -> Run:
        members = run.position
        tick = run.streams.tick(run.meter.step, run.meter.episode, between_episodes=False)
        return run._replace(action=self.agent.act(run.agent_state, members.observation, tick))

    def _observe(self, run: Run) -> Run:
        members = run.position
        tick = run.streams.tick(run.meter.step - 1, run.meter.episode, between_episodes=True)
        return run._replace(agent_state=self.agent.observe(run.agent_state, members.latest, tick))

    def _step_all(self, run: Run) -> Run:
        stepper, params, count = self.task.stepper, self.task.env_params, self.agent.environments
        numbers = run.meter.step.astype(jnp.uint32) + jnp.arange(count, dtype=jnp.uint32)

        def step(member: Member, action: jax.Array, number: jax.Array) -> Member:
            key = run.streams.transition_key(number, stepper.key_kind)
            (reward, s, *ends), position = stepper.step(key, member.position, action, params)
            reward = stepper.spoiled(stepper.spoiled(reward, member.observation), s, ends[0])
            so_far = member.episode_return, member.episode_length
            total, length = jax.tree.map(lambda x: jnp.where(member.over, 0, x), so_far)
            latest = Experience(member.observation, reward, s, *ends, action)  # type: ignore[call-arg]
            return Member(position, s, latest, total.plus(reward), length + 1)

        def restart(member: Member, number: jax.Array) -> Member:
            key = run.streams.reset_key(number + count, stepper.key_kind)
            s, position = stepper.restart(key, member.position, params)
            return member._replace(position=position, observation=s)

        members = once(lambda: _each(step, run.position, run.action, numbers))
        return run._replace(position=_where_over(restart, members, numbers))

    def _count(self, run: Run, pause: jax.Array, last_episode: Any) -> Run:
        members = run.position
        meter, count = run.meter, self.agent.environments
        ahead = jnp.arange(count, dtype=jnp.int32) - meter.step % count
        taken = (ahead >= 0) & (ahead < pause - meter.step)
        if last_episode is not MAX_COUNT:
            over = (members.over & (ahead >= 0)).astype(jnp.int32)
            taken &= jnp.cumsum(over) - over < last_episode - meter.episode
        totals = members.episode_return.total, members.episode_length
        return run._replace(
            meter=meter.after_several(taken, members.latest.rewards, members.over, *totals)
        )


def _where_over(restart: Any, members: Any, numbers: jax.Array) -> Member:
    """Restarts those whose episode is over. Natively, the others then cost nothing."""

    def if_over(member: Member, number: jax.Array) -> Member:
        fresh = restart(member, number)
        return jax.tree.map(lambda new, old: jnp.where(member.over, new, old), fresh, member)

    def first_waiting(state: tuple[Member, jax.Array]) -> tuple[Member, jax.Array]:
        members, waiting = state
        i = waiting.argmax()
        fresh = once(lambda: restart(*read_row((members, numbers), i)))
        return write_row(members, i, fresh), write_row(waiting, i, False)

    if is_native() and len(numbers) > 1:
        return loops.while_loop(lambda s: s[1].any(), first_waiting, (members, members.over))[0]
    return loops.when(members.over.any(), lambda old: _each(if_over, old, numbers), members)


def _each(function: Any, *arguments: PyTree) -> PyTree:
    """`vmap`, but a single environment keeps its real branches and cheap writes."""
    if len(jax.tree.leaves(arguments)[0]) > 1:
        return jax.vmap(function)(*arguments)
    return jax.tree.map(lambda x: x[None], function(*jax.tree.map(lambda x: x[0], arguments)))
