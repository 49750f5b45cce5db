"""Telling a user that a program is not a native routine, and which of their lines is the cause."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
from jax.extend.core import Jaxpr, jaxprs_in_params

from vfa_jax.schema.errors import SlowPathWarning

_NOT_USERS = {Path(jax.__file__).parent, Path(__file__).parents[1]}


def users_line(jaxpr: Jaxpr, primitive: str) -> str:
    """Where a primitive comes from, as in " at agent.py:12". Nothing if not from a user."""
    return next((line for line in _lines(jaxpr, primitive) if line), "")


def _lines(jaxpr: Jaxpr, primitive: str) -> Iterator[str]:
    """A traceback begins at the call around its equation, so the user's line may be that call's."""
    for equation in jaxpr.eqns:
        inner = [x for body in jaxprs_in_params(equation.params) for x in _lines(body, primitive)]
        for line in [""] if equation.primitive.name == primitive else inner:
            yield line or _innermost_of_users(equation.source_info.traceback)


def _innermost_of_users(traceback: Any) -> str:
    for frame in traceback.frames if traceback else ():
        if _NOT_USERS.isdisjoint(Path(frame.file_name).parents):
            return f" at {frame.file_name}:{frame.line_num}"
    return ""


def warn_of_slow_path(cause: str) -> None:
    """`cause` ends a sentence about a native routine."""
    message = f"runs go through vmap, many times slower than through a native routine: {cause}"
    warnings.warn(message, SlowPathWarning, stacklevel=2)
