"""Papers that compare methods: LSTD, gradient-TD, the Fourier basis and DQN's parts."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import xarray as xr

from vfa_jax.reporting import plot, stats
from vfa_jax.reproductions.checks import Check, Published, lower
from vfa_jax.reproductions.common import TALL, mark_published, name_panel, share_legend, tuned
from vfa_jax.reproductions.lab import Lab
from vfa_jax.reproductions.mountain_car import steps_per_episode


def boyan_lstd(lab: Lab) -> Iterator[Check]:
    """LSTD(λ) against TD(λ) on Boyan's chain (Boyan, 2002)

    The set-up is from others' accounts of the paper, which give no values of its curves. So the
    checks are its claim that LSTD needs fewer episodes than TD under any of six schedules, and the
    exact weights. Our TD updates after every step, and the paper's after every episode. The left
    plot is of λ = 0.4, and the right one has TD's best schedule for each λ.
    """
    results, (left, right) = lab.sweep("boyan_lstd"), lab.axes(1, 2, size=TALL)
    thinned = np.unique(np.geomspace(1, results.sizes["episode"], 60).round().astype(int)) - 1
    shown = results.sel(trace_decay=0.4).isel(episode=thinned)
    lstd = shown.sel(agent="LSTD").isel(start=0, episodes=0)
    for start, episodes in itertools.product(shown.start.values, shown.episodes.values):
        td = shown.sel(agent="TD", start=start, episodes=episodes)
        label = f"{start}, 1e{np.log10(episodes):.0f}"
        plot.learning_curves(td, "rmse", band=None, label=label, ax=left)
    plot.learning_curves(lstd, "rmse", band=None, label="LSTD", ax=left, linestyle="-")
    left.set(xlim=(10, 10_000), xscale="log", ylim=(0.01, 20), yscale="log")
    plot.legend(left, "TD with a₀, n₀")
    scores = tuned(stats.scores(results, "rmse"), "start", "episodes")
    scores = scores.drop_vars(["start", "episodes", "setting"])
    plot.sensitivity(scores, "trace_decay", ax=right)
    right.set(xlabel="λ", ylabel="Mean error over 10,000 episodes", ylim=0)
    for each in scores.transpose("trace_decay", ...):
        yield lower(f"mean error, λ = {each.trace_decay.item():g}", each, "LSTD", "TD")
    yield from Published(runs=np.inf, decimals=2).series(
        "LSTD's final weight {}",
        lstd.weights.assign_coords(feature=lstd.feature + 1),
        {1: -24, 2: -16, 3: -8, 4: 0},
    )


def tdrc(lab: Lab) -> Iterator[Check]:
    """TD, GTD2, TDC and TDRC on the five-state walk (Ghiassian et al., 2020, figure 1)

    The paper's values need Adagrad, although its released script takes constant steps. Its grid of
    secondary step sizes β was not seen, and is inferred. TDC and TDRC agree with β = α. GTD2 does
    not (0.085, 0.096 and 0.055), and agrees once β is tuned too, which makes it 4 to 8 times α.
    Rings are drawn at our best α. The paper's Boyan chain and Baird's star are left out: only their
    ratios could be read, and the released chain and its error differ from Boyan's.
    """
    published = {
        "table": {"TD": 0.047, "GTD2": 0.080, "TDC": 0.063, "TDRC": 0.049},
        "inverted": {"TD": 0.051, "GTD2": 0.063, "TDC": 0.053, "TDRC": 0.047},
        "dependent": {"TD": 0.024, "GTD2": 0.041, "TDC": 0.034, "TDRC": 0.026},
    }
    first = lab.analyze("five_state_walk").initial_rmspbe.isel(agent=0, step_size=0, drop=True)
    scores = _area(lab.sweep("five_state_walk"), first)
    scores["agent"] = scores.agent.str.upper()
    gtd2 = tuned(_area(lab.sweep("tdrc_gtd2"), first), "secondary_step_size")
    scores.loc[{"agent": "GTD2"}] = gtd2.drop_vars("secondary_step_size")
    axes = lab.axes(1, 3, size=(2.3, 2.4), sharey=True)
    for ax, (features, values) in zip(axes, published.items(), strict=True):
        own = scores.sel(features=features)
        plot.sensitivity(own, "step_size", better="lower", ax=ax)
        ax.set(xlabel="α", ylim=(0, 0.22), ylabel="" if ax is not axes[0] else "Mean √PBE")
        name_panel(ax, features.capitalize())
        mark_published(ax, (best := tuned(own)).step_size, list(values.values()))
        yield from Published(runs=200, decimals=3, reading=0.002).series(
            f"{features}: {{}}'s least mean √PBE", best, values
        )
    share_legend(axes)


def _area(results: xr.Dataset, first: xr.DataArray) -> xr.DataArray:
    """The mean over all steps, by the trapezoid rule: points are at the ends of intervals."""
    last = results.rmspbe.isel(step=-1, drop=True)
    last = last.where(last < math.inf, 0)  # so that a failed run's score stays infinite
    return stats.scores(results, "rmspbe") + (first - last) / (2 * results.sizes["step"])


def fourier(lab: Lab) -> Iterator[Check]:
    """The Fourier basis on Mountain Car (Konidaris, Osentoski and Thomas, 2011)

    The paper was not seen, so the set-up is ours: Sarsa(0.9), 36 features, ε = 0, and at most 5,000
    steps an episode. What is checked is Sutton and Barto's summary, that the basis compares well
    with polynomials and radial bases. Only α is tuned, and not the radial width. Polynomials hardly
    ever reach the goal, at any α.
    """
    results, (left, right) = lab.sweep("fourier"), lab.axes(1, 2, sharey=True)
    plot.learning_curves(results, "episode_length", by="agent", better="lower", ax=left)
    plot.sensitivity(steps := steps_per_episode(results), "step_size", ax=right)
    right.set(yscale="log", ylim=(100, 7000), xlabel="α", ylabel="Mean over 100 episodes")
    share_legend([left, right])
    for other in "polynomial", "radial":
        yield lower("steps at the best α", tuned(steps), "Fourier", other)


def dqn_ablation(lab: Lab) -> Iterator[Check]:
    """DQN with and without replay and the target network (Young and Tian, 2019)

    The paper's ablation is of replay, on MinAtar for five million frames. This one is on Acrobot,
    which takes minutes, so only its finding that replay helps is checked. All four have DQN's
    default settings, and none is tuned.
    """
    names = "DQN", "no target network", "no replay", "neither"
    results = lab.sweep("dqn_ablation").stack(
        agent=["replay", "target_network"], create_index=False
    )
    results = results.drop_vars(["replay", "target_network"]).assign_coords(agent=list(names))
    plot.learning_curves(results, "episode_return", ax=lab.axes())
    steps = steps_per_episode(results)
    yield lower("steps per episode", steps, "DQN", "no replay")
    for name in names[1::2]:
        mean = steps.sel(agent=name).mean().item()
        yield Check(f"steps per episode: {name}", f"{mean:.4g}", "no claim", None)
