"""The agent-environment loop. It is pure, and can be paused after any step and resumed."""

import functools
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vfa_jax import loops
from vfa_jax.agents.protocol import Agent
from vfa_jax.envs.stepping import Position
from vfa_jax.envs.task import Task
from vfa_jax.fields import MAX_COUNT, PyTree, static
from vfa_jax.native import is_native, once
from vfa_jax.rows import write_row
from vfa_jax.training.meter import Meter
from vfa_jax.training.streams import BLOCK, Streams

STALL_AFTER = 10_000_000
_CHECK_EVERY = 4096  # steps of one episode between looks at whether a run is hopeless


class Budget(struct.PyTreeNode):
    """How long a run is, and where the points of its curves lie."""

    ends: np.ndarray
    """The end of each interval, in steps or episodes."""
    stall_after: int = STALL_AFTER
    """Under an episode budget, a run gives up when an episode has lasted this many steps."""
    unit: Literal["step", "episode"] = static("step")

    @classmethod
    def of(cls, total: int, unit: Any, points: int, stall_after: int = STALL_AFTER) -> "Budget":
        """Intervals that differ by at most one in length."""
        points = min(points, total)
        ends = np.arange(1, points + 1, dtype=np.int64) * total // points
        return cls(ends.astype(np.int32), stall_after, unit)


class Run(NamedTuple):
    """Everything about a run in progress."""

    agent_state: PyTree
    position: Position
    action: jax.Array
    episode_over: jax.Array
    streams: Streams
    meter: Meter
    points: jax.Array
    sound_points: jax.Array
    """How many points were taken while all weights were finite."""
    curves: dict[str, jax.Array]
    halted: jax.Array


class Result(NamedTuple):
    """What a run leaves. Learners that stand side by side add a last axis to each array."""

    metrics: dict[str, jax.Array]
    """One curve for each metric. They are NaN from where the run diverged or stalled."""
    weights: PyTree
    """The final weights; all NaN if the run diverged."""
    diverged: jax.Array
    stalled: jax.Array
    """Whether the run gave up before its episode budget was spent."""
    overflowed: jax.Array
    """Whether an episode did not fit the agent's buffer. The run then counts as diverged."""
    agent_state: PyTree


class Loop(struct.PyTreeNode):
    """One agent, bound to one task, under one budget."""

    agent: Agent
    task: Task
    budget: Budget
    measure: Any = None
    """A pytree that is called with the agent and its state at each point, and returns metrics."""
    probes: tuple[str, ...] = static(())

    def start(self, key: jax.Array) -> Run:
        """The run before its first step."""
        streams, meter, stepper = Streams.of(key), Meter.zero(), self.task.stepper
        reset_key = streams.reset_key(meter.episode, stepper.key_kind)
        observation, position = stepper.first(reset_key, self.task.env_params)
        state = self.agent.init(streams.init_key(), self.task.spec)
        tick = streams.tick(meter.step, meter.episode, between_episodes=True)
        state, action = self.agent.start(state, observation, tick)
        curves = {
            name: jnp.full((len(self.budget.ends), *point.shape), jnp.nan)
            for name, point in jax.eval_shape(self._point, state, meter).items()
        }
        no, sound_points = jnp.bool(False), jnp.zeros(self.agent.lanes, jnp.int32)
        action, points = jnp.int32(action), jnp.int32(0)
        return Run(state, position, action, no, streams, meter, points, sound_points, curves, no)

    def is_running(self, run: Run) -> jax.Array:
        """Whether there is more to do."""
        return (run.points < len(self.budget.ends)) & ~run.halted

    def advance(self, run: Run, steps: Any = MAX_COUNT, longest_interval: int | None = None) -> Run:
        """The run at its end, or after this many more steps. Pausing changes no result.

        `longest_interval`, in steps, lets a whole run be differentiated in reverse.
        """
        stop = run.meter.step + jnp.minimum(steps, MAX_COUNT - run.meter.step)
        counts_steps = self.budget.unit == "step"
        # A batch of runs moves in step unless it must wait for episodes. One run never waits.
        waits = is_native() or (self.agent.stores_episodes and not loops.is_differentiating())
        in_step = counts_steps and not waits

        def going(run: Run) -> jax.Array:
            return self.is_running(run) & (run.meter.step < stop)

        def onward(run: Run) -> Run:
            end = jnp.asarray(self.budget.ends)[run.points]
            limit = end if counts_steps else self._next_check(run.meter)
            pause = jnp.where(going(run), jnp.minimum(stop, limit), 0)
            if in_step:
                run = self._play_in_step(run, pause, longest_interval)
            else:
                run = self._play_episode(run, pause)
            reached = (run.meter.step if counts_steps else run.meter.episode) == end
            return loops.when(reached, self._take_point, run)

        streams = run.streams
        if is_native():
            run = run._replace(streams=streams.drawing_ahead(run.meter.step))
        run = loops.while_loop(going, onward, run, len(self.budget.ends) if in_step else None)
        return run._replace(streams=streams)

    def result(self, run: Run) -> Result:
        """The outcome of a run that has ended."""
        lanes, count = self.agent.lanes, len(self.budget.ends)
        weights = once(lambda: self.agent.weights(run.agent_state))
        diverged = ~(self._is_finite(run.agent_state) & _all_finite(weights, lanes))

        def masked(curve: jax.Array) -> jax.Array:
            shape = count, *lanes
            sound = jax.lax.broadcasted_iota(jnp.int32, shape, 0) < run.sound_points[None]
            curve = jax.lax.broadcast_in_dim(curve, shape, range(curve.ndim))
            return jnp.where(sound, curve, jnp.nan)

        def spoiled(weights: jax.Array) -> jax.Array:
            return jnp.where(jnp.broadcast_to(diverged, weights.shape), jnp.nan, weights)

        too_long = run.meter.longest_episode > self.task.spec.longest_episode
        return Result(
            metrics={name: masked(curve) for name, curve in run.curves.items()},
            weights=jax.tree.map(spoiled, weights),
            diverged=diverged,
            stalled=(run.points < count) & ~diverged,
            overflowed=jnp.broadcast_to(too_long & self.agent.stores_episodes, lanes),
            agent_state=run.agent_state,
        )

    def _play_in_step(self, run: Run, pause: jax.Array, bound: int | None) -> Run:
        def step(loop: Loop, run: Run) -> Run:
            run = loop._transition(run)
            return loops.when(run.episode_over, self._next_episode, run)

        for loop, until in self._variants(pause):
            run = loops.repeat(until - run.meter.step, functools.partial(step, loop), run, bound)
        return run

    def _play_episode(self, run: Run, pause: jax.Array) -> Run:
        def going(until: jax.Array, run: Run) -> jax.Array:
            return ~run.episode_over & (run.meter.step < until)

        def play(run: Run, pause: jax.Array) -> Run:
            for loop, until in self._variants(pause):
                run = loops.while_loop(functools.partial(going, until), loop._transition, run)
            return run

        def play_block(run: Run) -> Run:
            left = BLOCK - (run.meter.step & (BLOCK - 1))
            drawn = loops.when(
                left == BLOCK, lambda s: s.drawing_ahead(run.meter.step), run.streams
            )
            until = run.meter.step + jnp.minimum(left, pause - run.meter.step)
            return play(run._replace(streams=drawn), until)

        if is_native():
            run = loops.while_loop(functools.partial(going, pause), play_block, run)
        else:
            run = play(run, pause)
        if self.budget.unit == "episode":
            run = loops.when(~run.episode_over, self._halt_if_hopeless, run)
        run = loops.when(run.episode_over, self._next_episode, run)
        if self.budget.unit == "episode":
            run = run._replace(halted=run.halted | (run.meter.step == MAX_COUNT))
        return run

    def _variants(self, pause: jax.Array) -> list[tuple["Loop", jax.Array]]:
        """The agent's shortcut and this loop, each with the step to play until: one gets 0."""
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
        return run._replace(
            agent_state=state,
            position=position,
            action=jnp.int32(action),
            episode_over=outcome.terminated | outcome.truncated,
            meter=meter.after_step(outcome.reward),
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
            meter=meter,
        )

    def _take_point(self, run: Run) -> Run:
        finite = self._is_finite(run.agent_state)
        return run._replace(
            meter=run.meter.after_interval(),
            points=run.points + 1,
            sound_points=run.sound_points + finite.astype(jnp.int32),
            curves=write_row(run.curves, run.points, self._point(run.agent_state, run.meter)),
            halted=run.halted | ~finite.any(),
        )

    def _point(self, state: PyTree, meter: Meter) -> dict[str, jax.Array]:
        measured = {} if self.measure is None else self.measure(self.agent, state)
        probes = self.agent.probes(state)
        return meter.means() | measured | {name: probes[name] for name in self.probes}

    def _next_check(self, meter: Meter) -> jax.Array:
        allowed = jnp.minimum(self.budget.stall_after - meter.episode_length, _CHECK_EVERY)
        return meter.step + jnp.minimum(allowed, MAX_COUNT - meter.step)

    def _halt_if_hopeless(self, run: Run) -> Run:
        stalled = run.meter.episode_length >= self.budget.stall_after
        return run._replace(halted=run.halted | stalled | ~self._is_finite(run.agent_state).any())

    def _is_finite(self, state: PyTree) -> jax.Array:
        return once(lambda: _all_finite(self.agent.watched(state), self.agent.lanes))


def _all_finite(tree: PyTree, lanes: tuple[int, ...]) -> jax.Array:
    # 0·w is NaN unless w is finite, and a sum vectorizes better than `all`.
    sums = [(0 * w).sum(range(jnp.ndim(w) - len(lanes))) for w in jax.tree.leaves(tree)]
    return sum(sums, jnp.zeros(lanes)) == 0
