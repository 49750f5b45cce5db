"""Telling a user that a program has lost its fast path, and which of their lines is the cause."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import jax
from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params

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
            yield line or users_line_of(equation)


def users_line_of(equation: JaxprEqn) -> str:
    """The innermost line of a user's in the equation's own traceback, as `users_line` gives it."""
    traceback = equation.source_info.traceback
    for frame in traceback.frames if traceback else ():
        if _NOT_USERS.isdisjoint(Path(frame.file_name).parents):
            return f" at {frame.file_name}:{frame.line_num}"
    return ""


def warn_of_slow_path(cause: str, fast_path: str = "native routine") -> None:
    """`cause` ends a sentence about the fast path."""
    message = f"runs go through vmap, many times slower than through a {fast_path}: {cause}"
    warnings.warn(message, SlowPathWarning, stacklevel=2)
