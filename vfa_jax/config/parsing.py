"""A config's outline: its agents, axes, seeds and budget, each in one spelling."""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import jax
import numpy as np
from annotated_types import Ge, Le

from vfa_jax.config.axes import Axes, count_settings, is_searched, parse_axes, spelled_out
from vfa_jax.config.components import APPROXIMATORS
from vfa_jax.config.reading import parse_yaml
from vfa_jax.results.layout import SEARCH
from vfa_jax.schema import paths
from vfa_jax.schema.errors import ConfigError, match_name
from vfa_jax.schema.ranges import Range, quasi_random
from vfa_jax.schema.validation import checked, keys_of, with_known_keys
from vfa_jax.training.evaluation import Evaluation
from vfa_jax.training.rounding import Precision
from vfa_jax.training.run import STALL_AFTER, Budget
from vfa_jax.training.train import make_budget

MAX_RUNS = 10_000_000
_LONG_RANGE = 10_000
TRIALS: paths.Path = (SEARCH,)

_KEYS = (
    *paths.SECTIONS,
    *("agents", "steps", "episodes", "seeds", "trials", "points", "record", "evaluation"),
    *("curves", "stall_after", "precision", "sweep"),
)
_Trials = Annotated[int, Ge(1), Le(MAX_RUNS)]
_Seeds: Any = Annotated[int, Ge(1), Le(MAX_RUNS)] | tuple[Annotated[int, Ge(0), Le(2**32 - 1)], ...]


@dataclasses.dataclass(frozen=True)
class Arm:
    """One agent of a comparison, or a config's only one: its sections, and what it sweeps."""

    label: str | None
    sections: dict[str, Any]
    axes: Axes
    ranges: dict[paths.Path, Range] = dataclasses.field(default_factory=dict)
    """Those that axes were spelled out from."""

    @functools.cached_property
    def searched(self) -> dict[paths.Path, Range]:
        """The keys that are searched. Their values go together, trial by trial."""
        return {path: x for path, x in self.ranges.items() if is_searched(x)}

    @property
    def trials(self) -> int:
        return max((len(self.axes[path]) for path in self.searched), default=0)

    def picks(self, keys: list[paths.Path]) -> dict[paths.Path, np.ndarray]:
        """Each key's value in each of their settings, by position. The last counts fastest."""
        axis_of = {path: TRIALS if path in self.searched else path for path in keys}
        sizes = {axis_of[path]: len(self.axes[path]) for path in keys}
        grid = dict(zip(sizes, np.indices(list(sizes.values()), np.int32), strict=True))
        return {path: grid[axis].ravel() for path, axis in axis_of.items()}


@dataclasses.dataclass(frozen=True)
class Config:
    """A config whose outline is valid. Planning checks what the sections hold."""

    arms: list[Arm]
    budget: Budget
    seeds: np.ndarray
    record: tuple[str, ...]
    curves: dict[str, Any]
    """Functions of the weights, or their names, which are not imported here."""
    evaluation: Evaluation
    precision: Precision
    stands_for: int = 0
    """If it is a sample: the runs of the whole."""

    def in_its_precision(self) -> contextlib.AbstractContextManager[Any]:
        """What is planned and run in here has the config's floats."""
        return jax.enable_x64(self.precision == "float64")


def parse_config(
    given: Mapping[str, Any], overrides: Sequence[str] = (), *, may_sample: bool = False
) -> Config:
    """The outline of plain data, changed by overrides of the form `key=value`.

    With `may_sample`, ranges that would take long to spell out get only two values.
    """
    dotted = {key: value for key, value in given.items() if "." in str(key)}
    top = with_known_keys({k: v for k, v in given.items() if k not in dotted}, _KEYS, "")
    sections = paths.merge({}, {key: top[key] for key in paths.SECTIONS if key in top} | dotted)
    arms = [Arm(None, sections, parse_axes(top.get("sweep")))]
    if "agents" in top:
        arms = _labelled_arms(top["agents"], arms[0])
    for override in overrides:
        top, arms = _override(top, arms, override)
    seeds, trials = _seeds(top.get("seeds", 1)), _trials(top.get("trials"), arms)
    if (runs := len(seeds) * sum(count_settings(arm.axes, trials) for arm in arms)) > MAX_RUNS:
        raise ConfigError(f"sweep, seeds: these make {runs:,} runs, and the limit is {MAX_RUNS:,}")
    longest = max([trials, *(x.num or 0 for arm in arms for x in _ranges(arm).values())])
    is_sample = may_sample and longest > _LONG_RANGE
    if is_sample:
        arms, trials = [_with_short_ranges(arm) for arm in arms], min(trials, 2)
    return Config(
        _spelled_out(arms, trials),
        make_budget(
            top.get("steps"),
            top.get("episodes"),
            top.get("points", 100),
            top.get("stall_after", STALL_AFTER),
        ),
        seeds,
        _record(top.get("record")),
        _curves(top.get("curves") or {}),
        _evaluation(top.get("evaluation") or {}),
        _precision(top.get("precision")),
        runs * is_sample,
    )


def _labelled_arms(agents: Any, common: Arm) -> list[Arm]:
    if not isinstance(agents, Mapping) or not agents:
        raise ConfigError("agents: must map labels to agents, as in `baseline: {name: sarsa}`")
    arms: list[Arm] = []
    for label, entry in agents.items():
        if not str(label).isprintable() or str(label) in (arm.label for arm in arms):
            raise ConfigError(f"agents: the label {label!r} must be printable and used once")
        entry = entry if isinstance(entry, Mapping) else {"name": label if entry is None else entry}
        own = {str(key).lower(): value for key, value in entry.items()}
        if len(own) < len(entry):
            raise ConfigError(f"agents.{label}: has a key twice")
        axes = parse_axes(own.pop("sweep", None))
        parts = {key: own.pop(key) for key in ("env", *APPROXIMATORS) if key in own}
        replaced = APPROXIMATORS if parts.keys() & APPROXIMATORS else ()
        base = {k: v for k, v in common.sections.items() if k not in replaced}
        arm = _pinned(Arm(str(label), base, common.axes), parts | {"agent": own})
        arms.append(dataclasses.replace(arm, axes=arm.axes | axes))
    return arms


def _override(top: dict[str, Any], arms: list[Arm], text: str) -> tuple[dict[str, Any], list[Arm]]:
    key, equals, typed = text.partition("=")
    if not equals:
        raise ConfigError(f"{text}: a change to the config is written as key=value")
    value, (first, _, rest) = parse_yaml(typed, key), key.partition(".")
    first = match_name(first, _KEYS, key, "key")
    if first == "sweep":
        axes = parse_axes({rest: value} if rest else value)
        return top, [dataclasses.replace(a, axes=a.axes | axes if rest else axes) for a in arms]
    if first in paths.SECTIONS:
        return top, [_pinned(arm, {key: value}) for arm in arms]
    if first in ("evaluation", "curves") and rest:
        return top | {first: {**(top.get(first) or {}), rest: value}}, arms
    if rest or first == "agents":
        raise ConfigError(f"{key}: cannot be set this way; agent.KEY=VALUE changes every agent")
    budgets = ("steps", "episodes") if first in ("steps", "episodes") else ()
    return {k: v for k, v in top.items() if k not in budgets} | {first: value}, arms


def _pinned(arm: Arm, change: dict[str, Any]) -> Arm:
    """A key that an override or a labelled agent gives a value is no longer swept."""
    pinned = _keys_in(change)

    def is_pinned(path: paths.Path, values: Any) -> bool:
        swept = [path] if path[1:] else [key for x in values for key in _keys_in({path[0]: x})]
        return any(paths.overlap(key, other) for key in swept for other in pinned)

    axes = {path: values for path, values in arm.axes.items() if not is_pinned(path, values)}
    return Arm(arm.label, paths.merge(arm.sections, change), axes)


def _keys_in(given: dict[str, Any]) -> list[paths.Path]:
    return [paths.parse(key, key) for key, _ in paths.leaves(paths.merge({}, given))]


def _seeds(given: Any) -> np.ndarray:
    seeds = checked(given, _Seeds, "seeds")
    if isinstance(seeds, int):
        return np.arange(seeds)
    values, counts = np.unique(seeds, return_counts=True)
    if counts.max() > 1:
        raise ConfigError(f"seeds: has {values[counts.argmax()]} twice")
    return np.array(seeds)


def _trials(given: Any, arms: list[Arm]) -> int:
    searched = {path: x for arm in arms for path, x in arm.axes.items() if is_searched(x)}
    for path, values in searched.items():
        if given is None:
            raise ConfigError(f"{values.key}: needs `num` for a grid, or `trials` for a search")
        if not all(is_searched(arm.axes.get(path, values)) for arm in arms):
            raise ConfigError(f"{values.key}: is searched for one agent and a grid for another")
    if given is not None and not searched:
        raise ConfigError("trials: there is no range to search; under `sweep`, give one no `num`")
    return checked(given, _Trials, "trials") if searched else 0


def _ranges(arm: Arm) -> dict[paths.Path, Range]:
    return {path: values for path, values in arm.axes.items() if isinstance(values, Range)}


def _with_short_ranges(arm: Arm) -> Arm:
    short = {path: x._replace(num=x.num and min(x.num, 2)) for path, x in _ranges(arm).items()}
    return dataclasses.replace(arm, axes=arm.axes | short)


def _spelled_out(arms: list[Arm], trials: int) -> list[Arm]:
    """Agents that search the same range try the same values."""
    searched = {path for arm in arms for path, x in arm.axes.items() if is_searched(x)}
    points = quasi_random(trials, list(searched))
    return [Arm(x.label, x.sections, spelled_out(x.axes, points), _ranges(x)) for x in arms]


def _evaluation(given: Any) -> Evaluation:
    if not isinstance(given, Mapping):
        raise ConfigError("evaluation: must be a mapping, as in {episodes: 10, steps: 1000}")
    keys = keys_of(Evaluation)
    known = with_known_keys(given, keys, "evaluation.")
    return Evaluation(**{k: checked(v, keys[k].kind, f"evaluation.{k}") for k, v in known.items()})


def _curves(given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise ConfigError("curves: must map names to functions, as in {norm: package.module:norm}")
    for name in given:
        if not (isinstance(name, str) and name.isidentifier()):
            raise ConfigError(f"curves: the name {name!r} must be letters, digits and underscores")
    return dict(sorted(given.items()))


def _precision(given: Any) -> Precision:
    precision = checked("auto" if given is None else given, Precision, "precision")
    return "float64" if precision == "auto" and jax.enable_x64.value else precision


def _record(given: Any) -> tuple[str, ...]:
    names = given if isinstance(given, list) else [] if given is None else [given]
    return tuple(sorted({str(name).lower().replace("parameters", "weights") for name in names}))
