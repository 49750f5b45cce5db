"""How agents, features and schedules declare their keys.

Each is a frozen pytree whose fields are also its config schema. A plain field is a leaf: it is
traced, so all its values share one compilation. Annotations carry the valid range.
"""

from collections.abc import Mapping
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Gt, Le
from flax import struct

Number = float | jax.Array
Numbers = float | tuple[float, ...] | np.ndarray | jax.Array
Matrix = tuple[tuple[float, ...], ...]
Parameters = Mapping[str, Any]
"""A network's, as Flax nests them."""
PyTree = Any

MAX_COUNT = 2**31 - 1  # counters are int32

Count = Annotated[int, Ge(1), Le(MAX_COUNT)]
Steps = Annotated[int, Ge(0), Le(MAX_COUNT)]
NonNegative = Annotated[float, Ge(0)]
Positive = Annotated[float, Gt(0)]
Fraction = Annotated[float, Ge(0), Le(1)]


def static(default: Any) -> Any:
    """A key that sets a shape or picks code, so that each value is compiled separately."""
    return struct.field(pytree_node=False, default=default)


def same_as(key: str) -> Any:
    """A key whose default, None, stands for the value of another key."""
    return struct.field(default=None, metadata={"same_as": key})


def derived(default: Any = None, *, traced: bool = False) -> Any:
    """A field that `bind` fills in from the task. It is not a config key."""
    return struct.field(pytree_node=traced, default=default, metadata={"derived": True})


def is_concrete(*values: PyTree) -> bool:
    """Whether the values are known now, rather than when a compiled function runs."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def as_array(numbers: Any) -> Any:
    """Nested lists of numbers as one array, and so as one leaf."""
    if not isinstance(numbers, list | tuple):
        return numbers
    return (np if is_concrete(numbers) else jnp).asarray(numbers, float)


def is_known_zero(number: Any) -> bool:
    """Whether `number` is 0 already while tracing."""
    return is_concrete(number) and not np.any(number)
