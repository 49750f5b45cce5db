"""An environment's parameters as named fields, whatever kind of record holds them."""

import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any

import jax
import numpy as np

TIME_LIMIT = "max_steps_in_episode"


@dataclasses.dataclass(frozen=True)
class Constants:
    """Parameters that are compiled in. They compare by value, arrays included."""

    values: dict[str, Any] = dataclasses.field(compare=False)
    fingerprint: Any = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        leaves, structure = jax.tree.flatten(self.values)
        object.__setattr__(self, "fingerprint", (structure, *map(_comparable, leaves)))


def _comparable(x: Any) -> Any:
    if isinstance(x, jax.Array) and jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key):
        x = jax.random.key_data(x)
    if isinstance(x, np.ndarray | jax.Array):
        return x.shape, str(x.dtype), np.asarray(x).tobytes()
    return type(x), x if isinstance(x, Hashable) else id(x)


def fields_of(params: Any) -> dict[str, Any]:
    """The fields of a dataclass, a NamedTuple or a dict. Anything else has none."""
    if dataclasses.is_dataclass(params) and not isinstance(params, type):
        return {f.name: getattr(params, f.name) for f in dataclasses.fields(params) if f.init}
    if isinstance(params, Mapping):
        return dict(params) if all(isinstance(key, str) for key in params) else {}
    return params._asdict() if hasattr(params, "_asdict") else {}


def with_fields(params: Any, changes: dict[str, Any]) -> Any:
    """The parameters with some fields changed."""
    if not changes:
        return params
    if dataclasses.is_dataclass(params):
        return dataclasses.replace(params, **changes)  # type: ignore[type-var]
    return type(params)(**(fields_of(params) | changes))


def as_arrays(tree: Any) -> Any:
    """With each number as an array of the dtype that a sweep passes it in."""

    def convert(x: Any) -> Any:
        if not is_numeric(x):
            return x
        array = np.asarray(x)
        return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)

    return jax.tree.map(convert, tree)


def is_numeric(x: Any) -> bool:
    """Whether this is a number or an array of numbers."""
    return isinstance(x, int | float) or isinstance(getattr(x, "dtype", None), np.dtype)
