"""The CUDA C++ text of a kernel, written line by line while a run's jaxpr is interpreted."""

import contextlib
import dataclasses
import itertools
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from vfa_jax.compiler.native import setting

_NAMES = {
    "bool": "bool",
    "float32": "float",
    "float64": "double",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned",
    "uint64": "unsigned long long",
}
TYPES = {np.dtype(dtype): name for dtype, name in _NAMES.items()}

PRELUDE = """\
template <class To, class From> __device__ inline To bits_as(From from) {
To to; memcpy(&to, &from, sizeof(To)); return to;
}
"""


@dataclasses.dataclass(frozen=True)
class Variable:
    """A variable of one thread."""

    name: str
    dtype: np.dtype


@dataclasses.dataclass
class _Text:
    lines: list[str]
    known: ChainMap[Any, Any]
    numbers: Iterator[int]


_text: ContextVar[_Text] = ContextVar("text")


@contextlib.contextmanager
def writing() -> Iterator[list[str]]:
    """The lines that are written in here. Within another, they are a trial that leaves no trace."""
    outer = _text.get(_Text([], ChainMap(), itertools.count()))
    with setting(_text, _Text([], outer.known.new_child(), outer.numbers)):
        yield _text.get().lines


@contextlib.contextmanager
def block(head: str) -> Iterator[None]:
    """The body of a loop or a branch. What is computed in it is forgotten at its end."""
    with writing() as lines:
        yield
    _text.get().lines += [f"{head} {{", *lines, "}"]


def write(line: str) -> None:
    """Adds a line."""
    _text.get().lines.append(line)


def remembered[T](compute: Callable[[], T], *inputs: Any) -> T:
    """`compute()`, or the very result that it last gave for these inputs."""
    known = _text.get().known
    if inputs not in known:
        known[inputs] = compute()
    return known[inputs]


def unused(dtype: Any) -> Variable:
    """A name that nothing has yet."""
    return Variable(f"v{next(_text.get().numbers)}", np.dtype(dtype))


def declare(dtype: Any, expression: str) -> Variable:
    """A new variable, which takes the expression's value here."""
    variable = unused(dtype)
    write(f"{TYPES[variable.dtype]} {variable.name} = {expression};")
    return variable


def define(dtype: Any, template: str, *operands: Any) -> Variable:
    """The value of an expression in operands that never change. It is computed once."""
    expression = template.format(*map(spelled, operands))
    return remembered(lambda: declare(dtype, expression), np.dtype(dtype), expression)


def spelled(x: Any) -> str:
    """A variable's name, or a constant to its last bit."""
    if isinstance(x, Variable):
        return x.name
    if isinstance(x, int):
        return f"({x})"
    bits = f"{x.view(f'u{x.itemsize}')}{'ull' if x.itemsize == 8 else 'u'}"
    return (
        f"bits_as<{TYPES[x.dtype]}>({bits})"
        if x.dtype.kind == "f"
        else f"(({TYPES[x.dtype]}){bits})"
    )
