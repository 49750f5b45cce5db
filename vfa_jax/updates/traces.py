"""Eligibility traces. `decay` is γλ, or 0 where a trace starts afresh; `ratio` is ρ = π/b."""

from typing import Any

import jax

from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import Number, PyTree
from vfa_jax.values.vectors import FeatureVector, Full, Vector


def accumulating_trace(
    trace: PyTree, decay: Number, gradient: Vector, ratio: Number = 1, emphasis: Number = 1
) -> PyTree:
    """z ← ρ(γλz + M∇v̂), where the emphasis M is 1 except in emphatic TD."""
    return gradient.add_to(Full(trace).times(ratio * decay), ratio * emphasis)


def replacing_trace(trace: PyTree, decay: Number, gradient: Any, ratio: Number = 1) -> PyTree:
    """z ← ρ at the active binary features, and ργλz at all others."""
    _require_features("replacing_trace", gradient)
    return gradient.replace_in(Full(trace).times(ratio * decay), ratio)


def dutch_trace(
    trace: jax.Array,
    decay: Number,
    x: FeatureVector,
    step_size: Number,
    ratio: Number = 1,
    direction: FeatureVector | None = None,
) -> jax.Array:
    """z ← ρ(γλz + α(1 − ργλ z·x)x).

    With α inside the trace, true online learning stays exact when α changes. `direction` is x
    with each feature's own factor on the step size, if they differ.
    """
    _require_features("dutch_trace", x)
    decayed = Full(trace).times(ratio * decay)
    direction = x if direction is None else direction
    return direction.add_to(decayed, ratio * step_size * (1 - x.dot(decayed)))


def _require_features(trace: str, x: Any) -> None:
    if isinstance(x, Full) or type(x) is tuple:  # a network's gradient, or its input
        raise ConfigError(
            f"{trace}: holds only for the features of a vfa.Linear; for a network, use "
            "accumulating_trace"
        )


TRACES = {"accumulating": accumulating_trace, "replacing": replacing_trace}
