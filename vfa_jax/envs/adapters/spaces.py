"""What gymnax's and Gymnasium's spaces declare, as flat bounds and as numbered actions."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import PyTree, is_concrete

MOST_ACTIONS = 2**20


class Declared(NamedTuple):
    """The bounds of each number, and whether its space says that it is an integer."""

    low: Any
    high: Any
    whole: np.ndarray


def declared_by(space: Any, observation: PyTree) -> Declared | None:
    """In the order of the observation's leaves. None unless the space describes all of them."""
    if len(jax.tree.leaves(observation)) == 1 and not hasattr(space, "spaces"):
        found = _of_array(space)
        size = math.prod(jax.tree.leaves(observation)[0].shape)
        return found if found and found.whole.size == size else None
    parts = getattr(space, "spaces", ())
    if hasattr(observation, "shape"):  # a tuple's parts in one array; a dict's have no order
        found = None if isinstance(parts, Mapping) else _joined(list(map(_of_array, parts)))
        return found if found and found.whole.size == math.prod(observation.shape) else None
    children = jax.tree.flatten_with_path(observation, lambda x: x is not observation)[0]
    if isinstance(parts, Mapping):
        parts = [
            parts.get(getattr(key, "key", getattr(key, "name", None))) for (key,), _ in children
        ]
    if len(parts) != len(children):
        return None
    present = [(part, x) for part, (_, x) in zip(parts, children, strict=True) if x is not None]
    return _joined([declared_by(part, x) for part, x in present])


def _joined(parts: list[Declared | None]) -> Declared | None:
    if not parts or any(part is None for part in parts):
        return None
    low, high, whole = zip(*parts, strict=True)
    join: Any = np.concatenate if is_concrete(low, high) else jnp.concatenate
    return Declared(join(low), join(high), np.concatenate(whole))


def _of_array(space: Any) -> Declared | None:
    shape, start = tuple(getattr(space, "shape", None) or ()), getattr(space, "start", 0)
    if hasattr(space, "nvec"):
        bounds, shape = (start, start + np.asarray(space.nvec) - 1), np.shape(space.nvec)
    elif hasattr(space, "n"):  # MultiBinary's `n` is its shape
        bounds = (0, 1) if shape else (start, start + space.n - 1)
    elif hasattr(space, "low"):
        bounds = space.low, space.high
    else:
        return None
    xp = np if is_concrete(bounds) else jnp
    low, high = (xp.broadcast_to(xp.asarray(x, float), shape).ravel() for x in bounds)
    whole = not hasattr(space, "low") or np.dtype(getattr(space, "dtype", float)).kind in "biu"
    return Declared(low, high, np.full(low.shape, whole))


def count_actions(space: Any, name: str) -> int:
    """How many actions a space has, or a ConfigError."""
    count = math.prod(side for part in _parts(space) for side in _sides(part, name)[1])
    if not 1 <= count <= MOST_ACTIONS:
        raise ConfigError(
            f"env.name: {name} has {count:,} actions, and an agent takes 1 to {MOST_ACTIONS:,}"
        )
    return count


def is_numbered(space: Any) -> bool:
    """Whether a space's actions are just 0, 1, 2, ..."""
    return hasattr(space, "n") and not hasattr(space, "start") and not getattr(space, "shape", ())


def action_numbered(number: jax.Array, space: Any) -> PyTree:
    """The action that has this number, where the last entry counts fastest."""
    if hasattr(space, "spaces"):
        keyed = isinstance(space.spaces, Mapping)
        actions: list[PyTree] = []
        for part in reversed(list(space.spaces.values() if keyed else space.spaces)):
            number, own = divmod(number, count_actions(part, "the environment"))
            actions.insert(0, action_numbered(own, part))
        return dict(zip(space.spaces, actions, strict=True)) if keyed else tuple(actions)
    low, sides = _sides(space, "the environment")
    strides = [math.prod(sides[i + 1 :]) for i in range(len(sides))]
    entries = number // np.int32(strides) % np.int32(sides) + np.int32(low)
    return entries.reshape(np.shape(space.nvec) if hasattr(space, "nvec") else space.shape)


def _parts(space: Any) -> list[Any]:
    if not hasattr(space, "spaces"):
        return [space]
    parts = space.spaces.values() if isinstance(space.spaces, Mapping) else space.spaces
    return [leaf for part in parts for leaf in _parts(part)]


def _sides(space: Any, name: str) -> tuple[list[int], list[int]]:
    """Each entry's least value, and how many it takes."""
    found = _of_array(space)
    if found is None or not found.whole.all() or not np.isfinite([found.low, found.high]).all():
        kind = "continuous actions" if found else f"actions of the kind {type(space).__name__}"
        raise ConfigError(f"env.name: {name} has {kind}; value-based agents need discrete ones")
    return list(map(int, found.low)), list(map(int, found.high - found.low + 1))
