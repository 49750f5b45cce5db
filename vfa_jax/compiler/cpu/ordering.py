"""Putting each read of a large array before the write that follows it.

Unless the write depends on the read, XLA by default copies the whole array to be safe.
"""

import collections
from typing import Any

import jax
from jax.extend.core import JaxprEqn, Var

from vfa_jax.compiler.rewriting import call_of, stored

WORTH_ORDERING = 256
"""A smaller array is cheap to copy."""


def reads_first(equations: list[JaxprEqn]) -> list[JaxprEqn]:
    """The change for `rewritten`: an array's last user waits for its earlier readers."""
    ordered: list[JaxprEqn] = []
    readers: dict[Any, list[tuple[int, Any]]] = collections.defaultdict(list)
    sources: dict[Any, int] = {}  # the equations that a variable depends on, as bits
    last_use = {x: i for i, equation in enumerate(equations) for x in _variables(equation)}
    for i, equation in enumerate(equations):
        own = 1 << i
        for x in _variables(equation):
            own |= sources.get(x, 0)
        for x in _variables(equation):
            if x.aval.size < WORTH_ORDERING:
                continue
            loose = [result for j, result in readers[x] if not own >> j & 1]
            if loose and last_use[x] == i and any(y.aval == x.aval for y in equation.outvars):
                ordered.append(gate := call_of(_after, [x, *loose]))
                inputs = [gate.outvars[0] if y is x else y for y in equation.invars]
                equation = equation.replace(invars=inputs)
                for result in loose:
                    own |= sources[result]
            used = (y for y in equation.outvars if last_use.get(y, -1) > i)
            readers[x] += [(i, y) for y in used][:1]
        sources |= dict.fromkeys(equation.outvars, own)
        ordered.append(equation)
    return ordered


def _variables(equation: JaxprEqn) -> list[Any]:
    return list(dict.fromkeys(x for x in equation.invars if isinstance(x, Var)))


@jax.jit
def _after(array: jax.Array, *earlier: jax.Array) -> jax.Array:
    return stored((array, earlier))[0]
