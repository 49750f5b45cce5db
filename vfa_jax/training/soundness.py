"""Combinations that would run, but give wrong numbers.

Each is refused where the numbers are known. Where they are traced, it gives a flag for the run.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.agents.prediction import Prediction
from vfa_jax.analysis.value_errors import ValueErrors, conditions
from vfa_jax.compiler.identity import afresh, depends_on, is_own
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import is_concrete
from vfa_jax.training.deferring import as_arrays
from vfa_jax.training.loop import Loop


def corrects_for_policy(loop: Loop) -> Any:
    """Whether a prediction agent is on-policy, or else learns from its target policy."""
    agent: Any = loop.agent
    if not (isinstance(agent, Prediction) and is_own(agent)):
        return True
    on_policy = _agree(agent.behavior_policy, agent.target_policy)
    if on_policy is True:
        return True

    def weights(target_policy: jax.Array) -> Any:
        spec = loop.task.spec.replace(room=1)
        other = Loop(
            agent.replace(target_policy=target_policy), loop.task.replace(spec=spec), loop.budget
        )
        return agent.weights(as_arrays(other.advance(other.start(jax.random.key(0))).agent_state))

    with afresh():
        if depends_on(weights, agent.target_policy):
            return True
    if on_policy is False:
        raise ConfigError(
            "agent.target_policy: differs from the behavior policy, but this agent never reads "
            "`transition.choice.ratio`, so it would learn the behavior policy's values; scale its "
            "update by that ratio"
        )
    return on_policy


def measures_this_run(loop: Loop) -> Any:
    """Whether exact errors were worked out for this agent and task."""
    if not isinstance(loop.measure, ValueErrors):
        return True
    sound = True
    for key, now in conditions(loop.agent, loop.task).items():
        if (agrees := _agree(loop.measure.conditions[key], now)) is False:
            raise ConfigError(
                f"measure: was made for another {key}; use ValueErrors.of(agent, task) with the "
                "agent and task that are trained"
            )
        sound &= agrees
    return sound


def _agree(one: Any, other: Any) -> Any:
    """Whether two pytrees hold the same numbers, to float32's precision."""
    if one is None or other is None:  # unknown
        return True
    if len({jax.tree.structure(one), jax.tree.structure(other)}) > 1:
        return False
    agree: Any = True
    for a, b in zip(jax.tree.leaves(one), jax.tree.leaves(other), strict=True):
        shapes = sorted((np.shape(a), np.shape(b)), key=len)
        if shapes[0] != shapes[1][len(shapes[1]) - len(shapes[0]) :]:
            return False
        if not is_concrete(a, b):
            agree &= jnp.allclose(a, b, rtol=2**-22, atol=0)
        elif not np.allclose(a, b, rtol=2**-22, atol=0):
            return False
    return agree
