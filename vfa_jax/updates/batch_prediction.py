"""Values from stored experience: the least-squares fit, replay, LSMC and LSTD(λ)."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from vfa_jax.compiler.identity import afresh, holds_own
from vfa_jax.compiler.native import is_native, once, region
from vfa_jax.compiler.rows import read_row, write_row
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Number, Numbers, PyTree
from vfa_jax.updates.array_checks import (
    as_numbers,
    check_not_negative,
    checked_arrays,
    checked_columns,
    checked_count,
    warn_of_jumps,
)
from vfa_jax.updates.blocks import Blocks
from vfa_jax.updates.experience import Columns, Experience
from vfa_jax.updates.feature_rows import DenseRows, encoded, state_rows, taken_rows
from vfa_jax.updates.normal_equations import NormalEquations
from vfa_jax.updates.schedules import Schedule, value_at
from vfa_jax.updates.semi_gradient import semi_gradient_step
from vfa_jax.updates.value_checks import (
    check_features,
    feature_count,
    require_actions,
    require_linear,
    without_optimizer,
)
from vfa_jax.values.approximators import Linear


def least_squares(
    v: Linear, observations: PyTree, targets: Any, actions: Any = None, *, ridge: Number = 0.0
) -> jax.Array:
    """The weights that minimize Σ(target − v̂)² + ridge·‖w‖², of states or of states and actions.

    >>> from vfa_jax import Table
    >>> least_squares(Linear(Table(high=2)), [0, 0, 2], [1.0, 3.0, 5.0]).tolist()
    [2.0, 0.0, 5.0]
    """
    require_linear("least_squares", v, "replay_sgd")
    check_not_negative("ridge", ridge)
    pairs = _pairs("least_squares", v, observations, targets, actions)
    check_features(v, pairs)
    sums = sums_of_fit(v, Blocks.by_part(v, pairs))
    return jax.vmap(lambda part: part.solve(ridge))(sums).reshape(v.shape)


def sums_of_fit(v: Linear, blocks: Blocks) -> NormalEquations:
    """The equations that fit the rewards: a system of its own for each part of the weights."""

    def add(sums: NormalEquations, block: Columns, valid: jax.Array, _: Any) -> NormalEquations:
        x = taken_rows(v, encoded(v, block.observations), block.actions, valid)
        return sums.plus(x, block.rewards.astype(float))

    return blocks.fold_parts(add, NormalEquations.zeros(v.features.size))


def replay_sgd(
    v: Any,
    key: jax.Array,
    observations: PyTree,
    targets: Any,
    actions: Any = None,
    *,
    updates: int,
    step_size: Number | Schedule,
    weights: PyTree = None,
) -> PyTree:
    """The weights after `updates` steps, each toward a pair drawn uniformly.

    They start at `weights`, which for a `Linear` are 0 by default.
    Under a decaying step size, such as an `InverseSchedule`, they converge to `least_squares`.
    """
    pairs = _pairs("replay_sgd", without_optimizer(v), observations, targets, actions)
    weights, updates = _first_weights(v, weights, pairs), checked_count("updates", updates)
    if not isinstance(step_size, Schedule):
        check_not_negative("step_size", step_size)
    if isinstance(key, int):
        raise ConfigError(f"key: must be a JAX key, such as jax.random.key({key})")

    def update(i: jax.Array, weights: PyTree) -> PyTree:
        pair = read_row(pairs, draw_row(key, i, len(pairs.rewards)))
        x, alpha = v.input(pair.observations, pair.actions), value_at(step_size, i, i)
        return semi_gradient_step(v, weights, x, pair.rewards, alpha)

    with afresh(holds_own(v)):
        return jax.lax.fori_loop(0, updates, update, weights)


def _first_weights(v: Any, given: PyTree, pairs: Columns) -> PyTree:
    if not isinstance(v, Linear):
        if given is None:
            raise ConfigError(f"weights: give the first ones, from {type(v).__name__}'s `init`")
        return given
    if given is None:
        check_features(v, pairs)
        return jnp.zeros(v.shape)
    weights = jnp.asarray(as_numbers("weights", given), float)
    if weights.shape != (shape := (*v.shape[:-1], feature_count(v, pairs.observations))):
        raise ConfigError(f"weights: must have shape {shape}, not {weights.shape}")
    return weights


def draw_row(key: jax.Array, i: jax.Array, rows: Any) -> jax.Array:
    """The i-th of a key's uniform draws from `rows` rows."""
    return jax.random.randint(jax.random.fold_in(key, i), (), 0, rows, jnp.int32)


def _pairs(method: str, v: Any, observations: PyTree, targets: Any, actions: Any) -> Columns:
    """With the targets as rewards."""
    if actions is not None:
        require_actions(method, v, True, "was given actions")
    arrays = {"observations": observations, "targets": targets, "actions": actions}
    observations, targets, actions = checked_arrays(arrays, v.actions).values()
    return Columns(observations, targets, actions=actions)


def lstd(
    v: Linear,
    experience: Experience,
    discount: Numbers,
    trace_decay: Numbers = 0.0,
    *,
    ridge: Number = 0.0,
) -> jax.Array:
    """LSTD(λ): the w with Σ z(R + γw·x′ − w·x) = ridge·w, where z ← ρ(γλz + x) (Boyan, 2002).

    γ and λ are each one number, or one for each row. A row's are those of its next state, so z
    decays by those of the row before.
    """
    return _lstd(v, _checked("lstd", v, experience, discount, trace_decay), ridge)


def _lstd(v: Linear, data: Columns, ridge: Number) -> jax.Array:
    check_not_negative("ridge", ridge)

    def add(state: Any, block: Columns, valid: jax.Array, _: Any) -> Any:
        block = block._replace(
            observations=encoded(v, block.observations),
            next_observations=encoded(v, block.next_observations),
        )
        sums, carried = state
        return add_to_lstd(sums, carried, block, valid, block.discount, block.trace_decay)

    start = NormalEquations.zeros(v.features.size), jnp.zeros(v.features.size)
    return Blocks(data).fold(add, start)[0].solve(ridge)


def lsmc(v: Linear, experience: Experience, discount: Numbers, *, ridge: Number = 0.0) -> jax.Array:
    """The least-squares fit to every visit's return. Its sums are those of LSTD(1).

    An episode that is cut or unfinished is completed by the fitted value of its last state.
    """
    return _lstd(v, _checked("lsmc", v, experience, discount, 1.0), ridge)


def _checked(
    method: str, v: Linear, experience: Experience, discount: Numbers, trace_decay: Numbers
) -> Columns:
    require_linear(method, v, "td_lambda_step, or replay_sgd on returns")
    require_actions(method, v, False, "learns state values, as lstdq does action values")
    data = checked_columns(experience, None, discount=discount, trace_decay=trace_decay)
    check_features(v, data)
    warn_of_jumps(data)
    return data


def add_to_lstd(
    sums: NormalEquations,
    carried: jax.Array,
    block: Experience | Columns,
    valid: jax.Array,
    discount: Number,
    trace_decay: Number,
) -> tuple[NormalEquations, jax.Array]:
    """The sums with a block of encoded states, and γλz, which its last valid step hands on."""
    ended = block.terminated.astype(bool)
    over = ended if block.truncated is None else ended | block.truncated.astype(bool)
    ratios = jnp.ones_like(valid) if block.ratios is None else block.ratios.astype(float)
    x = state_rows(block.observations, valid)
    onward = state_rows(block.next_observations, valid * discount * ~ended)
    decays = jnp.where(over, 0, discount * trace_decay)
    traces, carried = region(_tracer(valid, ratios, decays), (x.dense(len(carried)), carried))
    return sums.plus(x, valid * block.rewards, onward, DenseRows(valid[None], traces)), carried


def _tracer(valid: jax.Array, ratios: jax.Array, decays: jax.Array) -> Callable[[Any], Any]:
    """Turns rows of x into rows of z, in place."""

    def step(t: jax.Array, state: Any) -> Any:
        rows, carried = state
        counts, ratio, decay = read_row((valid, ratios, decays), t)
        trace = once(lambda: counts * ratio * (carried + read_row(rows, t)))
        rows = write_row(rows, t, trace)
        # Where `once` does nothing, `trace` would read the old rows, which XLA would then copy.
        trace = trace if is_native() else read_row(rows, t)
        return rows, jnp.where(counts > 0, decay * trace, carried)

    return lambda state: jax.lax.fori_loop(0, len(valid), step, state)
