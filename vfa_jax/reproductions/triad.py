"""The deadly triad: function approximation, bootstrapping and off-policy training."""

import itertools
from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.colors import ListedColormap, to_rgba

from vfa_jax.reporting import plot
from vfa_jax.reproductions.checks import Check, Published, same
from vfa_jax.reproductions.common import name_panel, share_legend
from vfa_jax.reproductions.lab import Lab

_CONVERGES, _UNCLEAR, _DIVERGES = _OUTCOMES = "converges", "unclear", "diverges"
_SEMI_GRADIENT = "TD(0)", "2-step TD", "λ-return", "TD(λ)", "true online TD(λ)"
_CASES = [
    f"{policy}, {features}"
    for policy, features in itertools.product(("on-policy", "off-policy"), ("table", "linear"))
]


def w_to_2w(lab: Lab) -> Iterator[Check]:
    """From w to 2w (Tsitsiklis and Van Roy, 1996; Sutton and Barto, section 11.2)

    TD(0) on the one transition multiplies w by 1 + α(2γ − 1), so it diverges for γ > 0.5. On the
    whole example, the best least-squares fit at each sweep multiplies it by γ(6 − 4ε)/5, which for
    ε = 0.1 diverges for γ > 0.893. The published values are those of these formulas.
    """
    td = lab.sweep("w_to_2w").rmsve.squeeze("seed")  # only the state with feature 1 counts: |w|
    fitted = lab.analyze("w_to_2w_fitted").expected_weights.squeeze("feature")
    methods = {
        "TD(0)": (td, lambda discount: 1 + 0.1 * (2 * discount - 1)),
        "Fitted DP": (fitted, lambda discount: discount * (6 - 4 * 0.1) / 5),
    }
    for ax, (name, (path, factor)) in zip(lab.axes(1, 2), methods.items(), strict=True):
        for i, each in enumerate(path):
            label = f"{each.discount.item():g}"
            ax.plot([0, *each.step], [10, *each], label=label, **plot.line_style(i))
        ax.set(yscale="log", xlabel="Updates", ylabel="w")
        name_panel(ax, name)
        plot.legend(ax, "γ")
        yield from Published(runs=np.inf, decimals=3).series(
            f"{name}: w after 2 updates, γ = {{:g}}",
            path.sel(step=2),
            {discount: 10 * factor(discount) ** 2 for discount in path.discount.values},
        )


def deadly_triad(lab: Lab) -> Iterator[Check]:
    """The deadly triad on Baird's star (Sutton and Barto, section 11.3)

    TD diverges, and converges once any one leg is removed. The star never ends, so no bootstrapping
    means λ = 1, here with a tenth of the step size. That converges in expectation only: sampled
    traces multiply by ρ = 7 and have infinite variance, and those runs blow up. "Converges" means
    that every run's error ends below a tenth of its first, and "diverges" above ten times. The
    right plot shows medians of 30 runs. Near 10⁻⁴, a step is lost in float32.
    """
    exact, early = lab.analyze("deadly_triad"), "steps=500"  # the points are evenly spaced
    expected = [lab.analyze("deadly_triad", early).expected_rmsve[:, :-1], exact.expected_rmsve]
    sampled = [lab.sweep("deadly_triad", early).rmsve[..., :-1], lab.sweep("deadly_triad").rmsve]
    paths = {
        "Expected update": xr.concat(expected, "step").expand_dims("seed", 1).fillna(np.inf),
        "Sampled runs": xr.concat(sampled, "step").fillna(np.inf),
    }
    axes = lab.axes(1, 2, sharey=True)
    for ax, (kind, errors) in zip(axes, paths.items(), strict=True):
        for i, runs in enumerate(errors):
            name = runs.agent.item()
            ax.plot(runs.step, runs.median("seed"), label=name, **plot.line_style(i))
            what, ours = f"{kind}: {name}", _outcome(runs[:, -1] / exact.initial_rmsve[i])
            if what == "Sampled runs: λ = 1":
                yield Check(what, ours, "no claim", None)
            else:
                yield same(what, ours, _DIVERGES if name == "all three" else _CONVERGES)
        ax.set(xscale="log", yscale="log", ylim=(1e-4, 1e4), xlabel="Steps")
        name_panel(ax, kind, x=0.25)
    axes[0].set_ylabel("RMS value error")
    share_legend(axes)


def convergence(lab: Lab) -> Iterator[Check]:
    """Which prediction methods converge (Sutton and Barto, chapter 11)

    The task is five states in a row, with the one feature 1 to 5. The behavior quits half of the
    time in each, and the target policy never does. Each method's weights are compared with its own
    exact fixed point. A cell gives the largest distance of ten runs, as a share of that of w = 10:
    below a tenth "converges", and above ten "diverges". One task can show that a method diverges,
    but not that it always converges. λ is 0.3 and α is 0.002. Emphatic TD takes a quarter of that,
    since at 0.002 its largest updates overshoot and it diverges.

    What TDRC should do is derived, not published. With one feature and β = α, its expected update
    has the determinant A(A + κ), where A = E[ρx(x − γx′)] is −0.87 off-policy. So it converges for
    κ = 0.5, and diverges for the default of 1.
    """
    results, exact = lab.sweep("convergence"), lab.analyze("convergence")
    fixed_point = exact.fixed_point.isel(feature=slice(5))  # without the terminal state's
    gaps = abs(results.weights.isel(feature=slice(5)) - fixed_point).max("feature")
    shares = (gaps / abs(10 - fixed_point).max("feature")).stack(case=["target_policy", "features"])
    shares = shares.transpose("agent", "case", "seed").fillna(np.inf)
    outcomes = [[_outcome(runs) for runs in row] for row in shares]
    _draw_table(lab, shares.max("seed"), outcomes)
    for name, row in zip(shares.agent.values, outcomes, strict=True):
        last = _DIVERGES if name in (*_SEMI_GRADIENT, "TDRC, κ = 1") else _CONVERGES
        yield same(name, _in_words(row), _in_words([_CONVERGES] * 3 + [last]))


def _outcome(shares: xr.DataArray) -> str:
    """From each run's final error as a share of its first. An overflow is infinite."""
    if (shares < 0.1).all():
        return _CONVERGES
    return _UNCLEAR if (shares <= 10).any() else _DIVERGES


def _in_words(row: list[str]) -> str:
    others = [f"{x} {case}" for x, case in zip(row, _CASES, strict=True) if x != _CONVERGES]
    return "; ".join(others) or "always converges"


def _draw_table(lab: Lab, shares: xr.DataArray, outcomes: list[list[str]]) -> None:
    ax = lab.axes(size=(5.6, 3.6))
    colors = ListedColormap([to_rgba(plot.COLORS[i], 0.25) for i in (0, 7, 1)])
    kinds = np.vectorize(_OUTCOMES.index)(outcomes)
    ax.pcolormesh(kinds, cmap=colors, vmin=0, vmax=2, edgecolor="white", linewidth=1.5)
    for (row, column), share in np.ndenumerate(shares):
        size = "< 0.001" if share < 0.001 else "> 1000" if share > 1000 else f"{share:.3f}"
        text = f"{outcomes[row][column]} ({size})"
        ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=7)
    ax.set_xticks(np.arange(len(_CASES)) + 0.5, _CASES)
    ax.set_yticks(np.arange(len(shares)) + 0.5, shares.agent.values)
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    ax.invert_yaxis()
