"""Rules, and how a broken one is reported."""

import dataclasses
from collections.abc import Callable, Collection, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.schema.errors import ConfigError, match_name
from vfa_jax.schema.fields import PyTree
from vfa_jax.schema.validation import describe


class ContractError(AssertionError):
    """An agent or environment breaks a rule. The message gives the finding and the remedy."""

    rule: str


@dataclasses.dataclass(frozen=True)
class Rule:
    """What must hold, and what to do if it does not. `find` yields what speaks against it."""

    demand: str
    remedy: str
    find: Callable[[Any], Iterator[str]]


class Rules(dict[str, Rule]):
    """Rules by name, the most basic first."""

    def add(self, remedy: str) -> Callable[[Any], Any]:
        """Makes a rule of a function, whose docstring is the demand."""

        def register(find: Any) -> Any:
            self[find.__name__] = Rule(find.__doc__, remedy, find)
            return find

        return register

    def enforce(self, subject: str, trial: Any, skip: Collection[str] = ()) -> None:
        """Raises ContractError for the first rule that is broken. Later ones may rest on it."""
        skipped = {match_name(name, self, "skip", "rule") for name in as_names(skip)}
        for name, rule in self.items():
            cause = None
            try:
                finding = None if name in skipped else next(rule.find(trial), None)
            except ConfigError:
                raise
            except Exception as error:
                finding, cause = describe(error), error
            if finding:
                broken = ContractError(
                    f"{subject} breaks the rule `{name}`. {rule.demand}\n"
                    f"Found: {finding}\nRemedy: {rule.remedy}"
                )
                broken.rule = name
                raise broken from cause


def as_names(names: Collection[str]) -> list[str]:
    """One name or several, as a list."""
    return [names] if isinstance(names, str) else list(names)


def unlike(one: PyTree, other: PyTree, what: str) -> Iterator[str]:
    """Where two pytrees differ in structure, shapes or dtypes."""
    structures: list[Any] = [jax.tree.structure(tree) for tree in (one, other)]
    if structures[0] != structures[1]:
        yield f"{what} is first {structures[0]}, then {structures[1]}"
    for path, *pair in _paired(one, other):
        a, b = (f"{jnp.result_type(x)}{list(jnp.shape(x))}" for x in pair)
        if a != b:
            yield f"{what}{path} is first {a}, then {b}"


def unequal(
    one: PyTree, other: PyTree, what: str, rtol: float = 0, atol: float = 0
) -> Iterator[str]:
    """Where two pytrees of one structure differ in value."""
    for path, *pair in _paired(one, other):
        a, b = map(_numbers, pair)
        if (apart := ~np.isclose(a, b, rtol, atol, equal_nan=True)).any():
            yield f"{what}{path} has {a[apart][0]:.8g} in one and {b[apart][0]:.8g} in the other"


def lower_for_accelerators(jitted: Any, *arguments: PyTree) -> None:
    """Raises unless the function can be built for both. Neither device is needed."""
    for platform in "cuda", "tpu":  # one module for both cannot hold `in_float64`
        jax.export.export(jitted, platforms=[platform])(*arguments)


def _paired(one: PyTree, other: PyTree) -> Iterator[tuple[str, Any, Any]]:
    for (path, a), b in zip(jax.tree.leaves_with_path(one), jax.tree.leaves(other), strict=True):
        yield jax.tree_util.keystr(path), a, b


def _numbers(x: Any) -> np.ndarray:
    is_key = jnp.issubdtype(jnp.result_type(x), jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(x) if is_key else x, float)
