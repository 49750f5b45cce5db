"""A whole run: playing up to each point of its curves, and measuring there.

It is pure, and can be paused after any step and resumed.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from vfa_jax.agents.protocol import Agent, ParallelAgent
from vfa_jax.compiler import loops
from vfa_jax.compiler.cpu.products import NARROW, ONE_TILE
from vfa_jax.compiler.native import is_for_caller, is_one_run, keeping_order, once, region
from vfa_jax.compiler.rows import write_row
from vfa_jax.envs.task import Task
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.failure import worst
from vfa_jax.schema.fields import MAX_COUNT, PyTree, static
from vfa_jax.training.deferring import as_arrays, learner
from vfa_jax.training.evaluation import Evaluation
from vfa_jax.training.meter import Meter
from vfa_jax.training.parallel_play import ParallelPlay
from vfa_jax.training.play import Play
from vfa_jax.training.run import Budget, Result, Run
from vfa_jax.training.streams import Streams

GREEDY_METRICS = {"greedy_return": "episode_return", "greedy_length": "episode_length"}
_CHECK_EVERY = 8192  # steps between looks at whether a run under an episode budget is hopeless


class Loop(struct.PyTreeNode):
    """One agent, bound to one task, under one budget."""

    agent: Agent
    task: Task
    budget: Budget
    measure: Any = None
    """A pytree that is called with the agent and its state at each point, and returns metrics."""
    evaluation: Evaluation | None = None
    record: tuple[str, ...] = static(())
    """Which of the agent's probes and the greedy metrics to keep, besides its default probes."""
    curves: tuple[tuple[str, Any], ...] = static(())
    """Further curves: each one's name, and its function of the weights."""

    def start(self, key: jax.Array) -> Run:
        """The run before its first step."""
        streams = Streams.of(key)
        state = self._learner.init(streams.init_key(), self.task.spec)
        state, position, action, meter = self._play.begin(state, streams)
        point, _ = jax.eval_shape(self._point, state, position, meter, streams)
        curves = {
            name: jnp.full((len(self.budget.ends), *x.shape), jnp.nan) for name, x in point.items()
        }
        no, sound_points = jnp.bool(False), jnp.zeros(self.agent.lanes, jnp.int32)
        points = jnp.int32(0)
        return Run(state, position, action, no, streams, meter, points, sound_points, curves, no)

    def is_running(self, run: Run) -> jax.Array:
        """Whether there is more to do."""
        return (run.points < len(self.budget.ends)) & ~run.halted

    def advance(self, run: Run, steps: Any = MAX_COUNT, total: int | None = None) -> Run:
        """The run at its end, or after this many more steps. Pausing changes no result.

        Knowing a step budget's `total` while tracing lets a whole run be differentiated in reverse.
        """
        stop = run.meter.step + jnp.minimum(steps, MAX_COUNT - run.meter.step)
        counts_steps, points = self.budget.unit == "step", len(self.budget.ends)
        play, period = self._play, self.agent.period or MAX_COUNT
        # A batch of runs moves in step unless it must wait for episodes. One run never waits.
        waits = is_one_run() or (self.agent.stores_episodes and not loops.is_differentiating())
        in_step = counts_steps and not waits
        stretches = points + total // period if total and in_step else None
        longest = min(-(-total // points), period) if total else None

        def going(run: Run) -> jax.Array:
            # If runs that began together never halt, they share one clock and need no masks.
            running = run.points < points if stretches else self.is_running(run)
            return running & (run.meter.step < stop)

        def stretch(run: Run) -> Run:
            end, began = jnp.asarray(self.budget.ends)[run.points], run.meter.step
            allowed = end - began if counts_steps else self._until_check(run.meter)
            allowed = jnp.minimum(jnp.minimum(allowed, stop - began), period - began % period)
            is_busy = going(run)  # under `vmap`, the others would take their last point again
            pause = jnp.where(is_busy, began + allowed, 0)
            last_episode = MAX_COUNT if counts_steps else end
            if isinstance(play, ParallelPlay):
                run = play.until(run, pause, last_episode, longest if in_step else None)
            elif in_step:
                run = play.in_step(run, pause, longest)
            else:
                run = play.by_episode(run, pause, last_episode)
            if period < MAX_COUNT:
                due = (run.meter.step > began) & (run.meter.step % period == 0)
                run = loops.rarely(due, self._digest, run)
            reached = (run.meter.step if counts_steps else run.meter.episode) == end
            if not counts_steps:
                run = loops.when(~reached, self._halt_if_hopeless, run)
            return loops.rarely(reached & is_busy, self._take_point, run)

        with keeping_order(self.agent.touches_few_weights and not loops.is_differentiating()):
            return loops.while_loop(going, stretch, run, stretches)

    def as_routine[T](self, change: Callable[[T], T], state: T) -> T:
        """`change(state)` as one native region, or failing that with regions for its steps."""
        if self.agent.matrix_width > (NARROW if is_for_caller() else ONE_TILE):
            return change(state)
        return region(change, state, "whole" if self.agent.period else "required")

    def room_needed(self, run: Run) -> jax.Array:
        """How many steps the agent has had to store at once."""
        if self.agent.stores_run:
            return run.meter.step
        return run.meter.longest_episode * self.agent.stores_episodes

    def result(self, run: Run) -> Result:
        """The outcome of a run that has ended."""
        lanes, count = self.agent.lanes, len(self.budget.ends)
        weights = once(lambda: self._learner.weights(run.agent_state))
        diverged = ~(self._is_finite(run.agent_state) & _all_finite(weights, lanes))
        diverged |= ~run.meter.is_sound
        if self.budget.unit == "step":
            diverged |= run.halted

        sound_points = jnp.minimum(run.sound_points, count - diverged.astype(jnp.int32))

        def masked(name: str, curve: jax.Array) -> jax.Array:
            has_lanes = curve.shape[1:][-len(lanes) :] == lanes
            shape = curve.shape + (() if has_lanes else lanes)
            points = jax.lax.broadcasted_iota(jnp.int32, shape, 0)
            sound = points < jnp.broadcast_to(sound_points, shape)
            curve = jax.lax.broadcast_in_dim(curve, shape, range(curve.ndim))
            return jnp.where(sound, curve, worst(name))

        def spoiled(weights: jax.Array) -> jax.Array:
            return jnp.where(jnp.broadcast_to(diverged, weights.shape), jnp.nan, weights)

        return Result(
            metrics={name: masked(name, curve) for name, curve in run.curves.items()},
            weights=jax.tree.map(spoiled, weights),
            diverged=diverged,
            stalled=(run.points < count) & ~diverged,
            overflowed=diverged & (self.room_needed(run) > self.task.spec.room),
            agent_state=as_arrays(run.agent_state),
        )

    @property
    def _play(self) -> Any:
        return (ParallelPlay if isinstance(self.agent, ParallelAgent) else Play)(
            self._learner, self.task
        )

    @property
    def _learner(self) -> Any:
        return learner(self.agent)

    def _digest(self, run: Run) -> Run:
        tick = run.streams.digest_tick(run.meter.step, run.meter.episode)
        return run._replace(agent_state=self._learner.digest(run.agent_state, tick))

    def _take_point(self, run: Run) -> Run:
        state = run.agent_state
        if self.agent.period:
            looked_at = bool(self.measure or self.evaluation or self.record)
            last = run.points == len(self.budget.ends) - 1
            state = loops.rarely(last | looked_at, self._learner.solve, state)
        point, is_sound = self._point(state, run.position, run.meter, run.streams)
        finite = self._is_finite(state) & is_sound & ~run.halted
        return run._replace(
            agent_state=self._learner.after_point(state),
            meter=run.meter.after_interval(is_sound),
            points=run.points + 1,
            sound_points=run.sound_points + finite.astype(jnp.int32),
            curves=write_row(run.curves, run.points, point),
            halted=run.halted | ~finite.any(),
        )

    def _point(
        self, state: PyTree, position: Any, meter: Meter, streams: Streams
    ) -> tuple[dict[str, jax.Array], jax.Array]:
        """The metrics, and whether all observations and rewards so far were finite."""
        agent, point, offered = self._learner, meter.means(), self._learner.probes(state)
        is_sound = meter.is_sound
        if self.evaluation:
            weights = jax.lax.stop_gradient(once(lambda: agent.weights(state)))
            values, present = functools.partial(agent.action_values, weights), self._play.present
            tried = self.evaluation(values, self.task, present(position), streams)
            greedy, is_sound = tried.means(), is_sound & tried.is_sound
            point = greedy if agent.judged_greedily else point
            offered |= {name: greedy[source] for name, source in GREEDY_METRICS.items()}
        point |= {} if self.measure is None else self.measure(agent, state)
        point |= {name: offered[name] for name in (*agent.default_probes, *self.record)}
        for name, function in self.curves:
            for _ in agent.lanes:
                function = jax.vmap(function, -1, -1)
            point[name] = function(once(lambda: agent.weights(state)))
        for name, value in point.items():
            if not jax.tree_util.all_leaves([value]):
                kind = type(value).__name__
                raise ConfigError(
                    f"{name}: is a {kind}, but a curve's point is a number or an array"
                )
        return point, is_sound

    def _until_check(self, meter: Meter) -> jax.Array:
        return jnp.minimum(self.budget.stall_after - meter.episode_length, _CHECK_EVERY)

    def _halt_if_hopeless(self, run: Run) -> Run:
        stalled = run.meter.episode_length >= self.budget.stall_after
        stalled |= run.meter.step == MAX_COUNT
        is_sound = self._is_finite(run.agent_state).any() & run.meter.is_sound
        return run._replace(halted=run.halted | stalled | ~is_sound)

    def _is_finite(self, state: PyTree) -> jax.Array:
        return once(lambda: _all_finite(self._learner.watched(state), self.agent.lanes))


def _all_finite(tree: PyTree, lanes: tuple[int, ...]) -> jax.Array:
    # 0·w is NaN unless w is finite, and a sum vectorizes better than `all`.
    sums = [(0 * w).sum(range(jnp.ndim(w) - len(lanes))) for w in jax.tree.leaves(tree)]
    return sum(sums, jnp.zeros(lanes)) == 0
