"""Gradient-TD: updates that descend the projected Bellman error, and so converge off-policy.

Beside the weights w they learn h, for which h·x estimates the expected TD error in each state.
Sutton et al. (2009), Maei (2011), Ghiassian et al. (2020).
"""

from collections.abc import Sequence
from typing import Any, Literal

from vfa_jax.compiler.native import after
from vfa_jax.schema.errors import match_name
from vfa_jax.schema.fields import Number, PyTree, is_known_zero
from vfa_jax.updates.value_checks import require_linear, without_optimizer
from vfa_jax.values.approximators import Term
from vfa_jax.values.vectors import Full


def gradient_td_step(
    v: Any,
    weights: PyTree,
    secondary: PyTree,
    x: Any,
    target: Number,
    step_size: Number,
    secondary_step_size: Number,
    *,
    eligibility: Term,
    onward: Sequence[Term],
    method: Literal["tdc", "gtd2"] = "tdc",
    regularization: Number = 0.0,
) -> tuple[PyTree, PyTree]:
    """One step of GTD2(λ), TDC(λ) or, with `regularization` κ, TDRC(λ). Returns (w, h).

        GTD2: w ← w + α((h·x)x − (z·h)y)
        TDC:  w ← w + α(δz − (z·h)y)
        both: h ← h + β(δz − (h·x)x − κh)

    Args:
        target: the one-step target U, so that δ = U − w·x.
        eligibility: z, as a (scale, vector) pair: `(1, Full(trace))`, or `(ρ, x)` where λ = 0.
        onward: y = γ(1 − λ)x′, as such pairs to be summed.
    """
    require_linear("gradient_td_step", without_optimizer(v), "qrc_loss")
    is_gtd2 = match_name(method, ["tdc", "gtd2"], "method", "method") == "gtd2"
    (scale, z), h = eligibility, v.parameters(secondary)
    error, expected_error = target - v.value(weights, x), x.dot(h)
    overlap = scale * (z.dot(h, len(v.shape)) if isinstance(z, Full) else z.dot(h))
    error, expected_error, overlap = after((), (error, expected_error, overlap))
    main = (expected_error, x) if is_gtd2 else (error * scale, z)
    corrections = [(-overlap * weight, following) for weight, following in onward]
    shrinking = [] if is_known_zero(regularization) else [(-after(error, regularization), Full(h))]
    return (
        v.step(weights, step_size, main, *corrections),
        v.step(
            secondary, secondary_step_size, *shrinking, (error * scale, z), (-expected_error, x)
        ),
    )
