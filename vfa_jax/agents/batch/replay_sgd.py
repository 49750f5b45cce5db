"""Experience replay for prediction: stochastic gradient descent on stored Monte Carlo returns."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from vfa_jax.agents.base import AgentState, Choice
from vfa_jax.agents.incremental.episodic import Episodic, Recording, spoiled_unless
from vfa_jax.agents.prediction import Prediction
from vfa_jax.agents.protocol import TaskSpec, Tick
from vfa_jax.compiler.loops import Scratch, for_loop
from vfa_jax.compiler.rows import blank_rows, read_row, write_row
from vfa_jax.schema.fields import Count, PyTree
from vfa_jax.updates.batch_prediction import draw_row
from vfa_jax.updates.forward_view import keep_returns
from vfa_jax.updates.semi_gradient import semi_gradient_step
from vfa_jax.updates.targets import Stretch


class Pair(NamedTuple):
    """A state and its return. The last state of a cut episode completes that when it is drawn."""

    observation: PyTree
    ratio: jax.Array
    rest: Stretch
    last_observation: PyTree


class ReplaySGD(Episodic, Prediction):
    """Stores every (state, return) pair, and replays `replays` random ones for each it adds."""

    replays: Count = 4

    stores_run = True
    side_by_side = True
    setup_keys: ClassVar[tuple[str, ...]] = (*Prediction.setup_keys, "replays")

    def init_memory(self, weights: PyTree, choice: Choice, task: TaskSpec) -> Recording:
        s, number = task.space.example, jnp.zeros(())
        pairs = blank_rows(Pair(s, number, Stretch(number, number), s), task.room + 1)
        recording = super().init_memory(weights, choice, task)
        return recording._replace(extra=(Scratch(pairs), jnp.int32(0)))

    def finish(self, state: AgentState, tick: Tick) -> AgentState:
        assert self.discount is not None
        (episode, fits), (pairs, before) = state.memory.episode(), state.memory.extra
        last = episode.visit(episode.length)
        count, room = before + episode.length, len(pairs.rows.ratio) - 1

        def store(pairs: Scratch, t: jax.Array, rest: Stretch) -> Scratch:
            visit = episode.visit(t)
            pair = Pair(visit.observation, visit.ratio, rest, last.observation)
            row = jnp.where(t < 0, room, before + t)  # an idle run writes to the spare row
            return Scratch(write_row(pairs.rows, row, pair))

        def replay(i: jax.Array, weights: PyTree) -> PyTree:
            pair, v = read_row(pairs.rows, draw_row(tick.key, i, count)), self.v
            target = pair.rest.target(v.value(weights, v.input(pair.last_observation)))
            x = v.input(pair.observation)
            return semi_gradient_step(v, weights, x, target, self.alpha(tick), pair.ratio)

        pairs = keep_returns(episode, self.discount, store, pairs)
        most = room * self.replays if isinstance(self.replays, int) else None
        weights = for_loop(episode.length * self.replays, replay, state.weights, most)
        memory = state.memory._replace(extra=(pairs, count))
        return AgentState(spoiled_unless(fits & (count <= room), weights), memory, state.choice)
