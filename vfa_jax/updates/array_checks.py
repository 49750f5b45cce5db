"""Checks on a user's arrays and numbers: on shapes always, and on values where they are known."""

import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import PyTree, is_concrete
from vfa_jax.updates.experience import Columns, Experience

_REQUIRED = ("observations", "targets", "rewards", "next_observations", "terminated")
_FLAGS = ("terminated", "truncated")
_REALS = ("targets", "rewards", "ratios")


def checked_columns(
    experience: Experience, actions: int | None, count: Any = None, **fractions: Any
) -> Columns:
    """The experience with a `discount` and any `trace_decay`. Rows past `count` may be anything."""
    if not isinstance(experience, Experience):
        raise ConfigError(f"experience: must be a vfa.Experience, not {type(experience).__name__}")
    if count is not None:
        count = checked_count("count", count)
    used = count if is_concrete(count) else None
    arrays = checked_arrays(experience._asdict(), actions, used)
    rows = len(arrays["rewards"])
    return Columns(**arrays, **{k: _fractions(k, x, rows, used) for k, x in fractions.items()})


def checked_arrays(
    given: dict[str, PyTree], actions: int | None, used: int | None = None
) -> dict[str, PyTree]:
    """A user's arrays as JAX's; a ConfigError if their lengths differ or a value is unusable."""
    for name, x in given.items():
        if x is None and name in _REQUIRED:
            raise ConfigError(f"{name}: must have an entry for each row, but is None")
    if actions is not None and given["actions"] is None:
        raise ConfigError("actions: are needed to learn action values")
    arrays = {name: _column(name, x) for name, x in given.items() if x is not None}
    _check_shapes(arrays)
    known = {name: x for name, x in arrays.items() if is_concrete(x)}
    _check_values(jax.tree.map(lambda x: np.asarray(x)[:used], known), actions)
    for name in arrays.keys() & _REALS:
        arrays[name] = jnp.asarray(arrays[name], float)
    arrays = jax.tree.map(jnp.asarray, arrays)
    return given | (arrays if actions is None else _with_whole_actions(arrays, actions))


def checked_count(name: str, count: Any) -> Any:
    """A whole number from 0 up, which may be typed as 1e5."""
    array = as_numbers(name, count)
    if array.ndim or (is_concrete(array) and not (array >= 0 and float(array).is_integer())):
        raise ConfigError(f"{name}: must be a whole number from 0 up, not {count}")
    return int(array) if is_concrete(array) else array


def check_not_negative(name: str, number: Any) -> None:
    """Raises unless this is one finite number from 0 up."""
    array = as_numbers(name, number)
    if array.ndim or (is_concrete(array) and not 0 <= array < np.inf):
        raise ConfigError(f"{name}: must be one finite number from 0 up, not {number}")


def check_one_each(rows: int, **arrays: Any) -> None:
    """Raises unless each is one number or one for each row. A column would broadcast silently."""
    for name, x in arrays.items():
        if np.shape(x) not in ((), (rows,)):
            raise ConfigError(
                f"{name}: must be one number, or one for each of the {rows} rows, but has shape "
                f"{np.shape(x)}"
            )


def check_actions(actions: Any, count: int) -> None:
    """Raises for the first known action that does not exist."""
    if is_concrete(actions):
        cause = f"is not one of the {count} actions, which count from 0"
        refuse_rows("actions", ~np.isin(np.asarray(actions), range(count)), cause)


def warn_of_jumps(data: Columns) -> None:
    """A trace that runs across shuffled rows, or across an unmarked reset, credits wrong states."""
    if not is_concrete(data) or not np.any(data.trace_decay):
        return
    goes_on = np.asarray(data.discount) * np.asarray(data.trace_decay) > 0
    for flags in data.terminated, data.truncated:
        goes_on = goes_on if flags is None else goes_on & ~np.asarray(flags, bool)
    pairs = map(jax.tree.leaves, (data.next_observations, data.observations))
    for reached, began in zip(*pairs, strict=True):
        reached, began = (np.asarray(x).reshape(len(x), -1) for x in (reached, began))
        rows = np.flatnonzero(goes_on[:-1] & (reached[:-1] != began[1:]).any(1))
        if len(jumps := rows[~np.isclose(reached[rows], began[rows + 1]).all(1)]):
            warnings.warn(
                f"next_observations: row {jumps[0]} is not the observation of the row after "
                "it, yet the trace carries on; keep rows in time order, and mark cuts `truncated`",
                stacklevel=4,
            )
            return


def refuse_rows(name: str, wrong: np.ndarray, cause: str) -> None:
    """Raises for the first row in which anything is `wrong`."""
    if wrong.any():
        raise ConfigError(f"{name}: row {np.argwhere(wrong)[0, 0]} {cause}")


def as_numbers(name: str, x: Any) -> Any:
    """One array, from anything that NumPy takes. Known values are not staged under `jit`."""
    if isinstance(x, jax.core.Tracer):
        return x
    try:
        array = (np if is_concrete(x) else jnp).asarray(x)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{name}: must be numbers, with the same shape in each row") from error
    if array.dtype.kind in "OSUcMm":
        raise ConfigError(f"{name}: must be real numbers, but has dtype {array.dtype}")
    return array


def _column(name: str, x: Any) -> PyTree:
    """An array. Observations may be a dict or a tuple of arrays, or a list of such dicts."""

    def array(leaf: Any) -> Any:
        return leaf if isinstance(leaf, jax.Array) else as_numbers(name, leaf)  # on its device

    if not name.endswith("observations"):
        return array(x)
    if isinstance(x, list) and x and isinstance(x[0], dict):
        x = jax.tree.map(lambda *rows: list(rows), *x, is_leaf=_is_sequence)
    return jax.tree.map(array, x, is_leaf=_is_sequence)


def _is_sequence(x: Any) -> bool:
    return isinstance(x, list) or (type(x) is tuple and all(map(jnp.isscalar, x)))


def _check_shapes(arrays: dict[str, PyTree]) -> None:
    shapes = {name: [leaf.shape for leaf in jax.tree.leaves(x)] for name, x in arrays.items()}
    lengths = [(name, (*shape, "none")[0]) for name, each in shapes.items() for shape in each]
    if len({length for _, length in lengths}) > 1 or lengths[0][1] in ("none", 0):
        found = ", ".join(f"{name} {length}" for name, length in lengths)
        raise ConfigError(
            f"the arrays need the same number of rows, at least one, but have: {found}"
        )
    for name, (shape, *_) in shapes.items():
        if not name.endswith("observations") and len(shape) != 1:
            raise ConfigError(f"{name}: must have one number in each row, but has shape {shape}")
    now, later = shapes["observations"], shapes.get("next_observations")
    if later is not None and [*map(np.prod, now)] != [*map(np.prod, later)]:
        raise ConfigError(f"next_observations: have shapes {later}, but observations have {now}")


def _check_values(known: dict[str, PyTree], actions: int | None) -> None:
    def check(name: str, is_fine: Callable[[np.ndarray], np.ndarray], cause: str) -> None:
        for leaf in jax.tree.leaves(known.get(name)):
            refuse_rows(name, ~is_fine(leaf), cause)

    def finite_or_terminal(x: np.ndarray) -> np.ndarray:
        return (np.isfinite(x).T | known.get("terminated", np.True_).astype(bool)).T

    for name in _FLAGS:
        check(name, lambda x: (x == 0) | (x == 1), "is neither true nor false")
    for name in "observations", *_REALS:
        check(name, np.isfinite, "is NaN or infinite")
    check("next_observations", finite_or_terminal, "is NaN or infinite")
    check("ratios", lambda x: x >= 0, "is negative, which π/b cannot be")
    if actions is not None:
        check_actions(known.get("actions", ()), actions)


def _with_whole_actions(arrays: dict[str, PyTree], count: int) -> dict[str, PyTree]:
    """Compiled code cannot refuse an action that does not exist, so its row gives NaN."""
    given, outcome = arrays["actions"], "rewards" if "rewards" in arrays else "targets"
    whole = given.astype(jnp.int32)
    if is_concrete(given):
        return arrays | {"actions": whole}
    exists = (whole == given) & (whole >= 0) & (whole < count)
    spoiled = jnp.where(exists, arrays[outcome], jnp.nan)
    return arrays | {"actions": jnp.where(exists, whole, 0), outcome: spoiled}


def _fractions(name: str, given: Any, rows: int, used: int | None) -> Any:
    array = as_numbers(name, given)
    check_one_each(rows, **{name: array})
    if is_concrete(array):
        wrong = ~((array >= 0) & (array <= 1))
        if array.ndim:
            refuse_rows(name, wrong[:used], "is not a number from 0 to 1")
        elif wrong:
            raise ConfigError(f"{name}: must be from 0 to 1, not {given}")
    return jnp.asarray(array, float) if array.ndim else given
