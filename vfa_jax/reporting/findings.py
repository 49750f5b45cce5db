"""What a sweep found, in the sentences and cells that the terminal and the page share."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from vfa_jax.reporting import dimensions, words
from vfa_jax.reporting.ranking import Scored
from vfa_jax.reporting.scoring import with_seeds
from vfa_jax.reporting.settings import Settings
from vfa_jax.reporting.tuning import Tuned

_TITLES = {"score": "mean", "lower": "95% interval"}


class Finding(NamedTuple):
    """The outcome on one task."""

    headline: str
    details: list[str]
    warnings: list[str]


class Cells(NamedTuple):
    """A table as text."""

    titles: list[str]
    rows: list[list[str]]


def finding(scored: Scored, tuned: list[Tuned]) -> Finding:
    """`tuned` has each agent, best first."""
    settings, first = scored.settings.distinct(), tuned[0]
    winner, runs = first.winner, settings.seeds.sum()
    if settings.failures.sum() == settings.runs.sum():
        every = "The only run" if runs == 1 else f"All {words.count(runs, 'run')}"
        return Finding(
            f"{every} failed, so no setting is best.", [], _without_episodes(scored, settings)
        )
    has_failed = winner.failures[0] > 0
    is_tie = len(settings) > 1 and not has_failed and np.ptp(np.nanmean(settings.scores, 1)) == 0
    if len(settings) == 1:
        of = f" of {words.setting(winner.named())}" if winner.named() else ""
        headline = f"Mean {words.value(scored.metric)}{of}: {_own_score(first)}."
    elif is_tie:
        headline = "All settings tie on this metric."
    else:
        so_far = " so far" if scored.data.attrs.get("missing_runs") else ""
        title = "Fewest failures" if has_failed else "Best"
        headline = f"{title}{so_far}: {words.setting(winner.named())}."
    details = [*_score(first), *_lead(scored, tuned)] if len(settings) > 1 else []
    warnings = [] if is_tie else [*_edges(scored, tuned)]
    warnings += _without_episodes(scored, settings)
    if few := settings.has_few_seeds.sum():
        warnings.append(f"Too few seeds so far to be ranked first: {words.count(few, 'setting')}.")
    return Finding(headline, details, warnings)


def census(results: xr.Dataset) -> str:
    """How many distinct runs there are, and how many failed."""
    counted = dimensions.ran(results)
    if "setting" in results:
        is_copy = pd.Index(results.setting.values.ravel()).duplicated()
        counted = counted & ~results.setting.copy(data=is_copy.reshape(results.setting.shape))
    kinds = [name for name in ("diverged", "stalled") if name in results]
    counts = {name: int((results[name] & counted).sum()) for name in kinds}
    failed = ", ".join(f"{n:,} {name}" for name, n in counts.items() if n) or "none diverged"
    return f"{words.count(int(counted.sum()), 'run')}; {failed}."


def partial(results: xr.Dataset) -> str | None:
    """Says so if runs are missing."""
    if missing := results.attrs.get("missing_runs"):
        are = "is" if missing == 1 else "are"
        return f"This sweep is partial: {words.count(missing, 'run')} {are} missing, and left out."
    return None


def cells(table: pd.DataFrame, scored: Scored, **titles: str) -> Cells:
    """A table of `rank`, `best` or `compare` for reading. A column without values is left out."""
    measured = "score", "naive", "final", "difference"
    columns = {}
    for name, values in table.items():
        if name == "lower":
            texts = [*map(words.span, values, table.upper)]
        elif name == "failed":
            runs = table.seeds * scored.data.attrs.get("tasks", 1)
            texts = [f"{n}/{of}" for n, of in zip(values, runs, strict=True)]
        else:
            texts = [*map(words.number, values)] if name in measured else words.values(values)
        if name not in ("upper", "seeds") and (name == "score" or set(texts) - {"", words.NONE}):
            columns[words.value((_TITLES | titles).get(str(name), name))] = texts
    return Cells([*columns], [list(row) for row in zip(*columns.values(), strict=True)])


def _own_score(tuned: Tuned) -> str:
    winner, (score, lower, upper) = tuned.winner, tuned.estimate()
    if np.isinf(score):
        return f"none, since {winner.failures[0]:,} of its {winner.runs[0]:,} runs failed"
    if np.isnan(lower):
        return f"{words.number(score)} (one seed, so no interval)"
    seeds = words.count(winner.seeds[0], "seed")
    return f"{words.number(score)} (95% interval {words.span(lower, upper)}; {seeds})"


def _score(tuned: Tuned) -> Iterator[str]:
    if np.isnan(tuned.score):
        yield (
            f"Its score, {words.number(np.nanmean(tuned.winner.scores))}, is the best of "
            f"{tuned.choices:,} on one seed, and so too good. A fair one needs more seeds."
        )
    elif tuned.choices == 1 or np.isinf(tuned.score):
        yield f"Score: {_own_score(tuned)}."
    else:
        bias = f"free of the bias of picking the best of {tuned.choices:,}"
        yield f"Tuned score, {bias}: {_own_score(tuned)}."


def _without_episodes(scored: Scored, settings: Settings) -> list[str]:
    if not isinstance(scored.data, xr.Dataset) or not scored.metric.startswith("episode_"):
        return []
    n = settings.failures.sum() - settings.rows(with_seeds(dimensions.failed(scored.data))).sum()
    return [f"{words.count(n, 'run')} finished no episode, which counts as failing."] if n else []


def _lead(scored: Scored, tuned: list[Tuned]) -> Iterator[str]:
    if len(tuned) < 2 or np.isnan((found := tuned[0].minus(tuned[1]))[1]):
        return
    lead, lower, upper = found if scored.better == "higher" else -found[[0, 2, 1]]
    a, b = (words.value(each.label) for each in tuned[:2])
    interval = f"{words.number(lead)} (95% interval {words.span(lower, upper)})"
    if lower > 0:
        yield f"On paired seeds, {a} is ahead of the next agent, {b}, by {interval}."
    elif upper < 0:
        yield f"{b} scores better, but has failed runs or too few seeds."
    else:
        yield f"These seeds do not tell {a} from {b}: it leads by {interval}."


def _edges(scored: Scored, tuned: list[Tuned]) -> Iterator[str]:
    for each in [each for each in tuned if each.edges][:5]:
        at = words.setting({key: each.winner.named()[key] for key in each.edges})
        whose = (
            f"The best setting of {words.value(each.label)}"
            if len(tuned) > 1
            else "The best setting"
        )
        is_searched = set(each.edges) & set(dimensions.searched(scored.data))
        where = "near the edge of the searched range" if is_searched else "on the edge of the grid"
        yield f"{whose} lies {where}, at {at}; a wider range may do better."
