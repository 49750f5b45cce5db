"""One run's jaxpr, carried out on symbols, which writes the source of a kernel's thread.

Large arrays are updated in place, in buffers that no other array still needs. Anything that has no
rule raises NotImplementedError.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Jaxpr, JaxprEqn, Literal, jaxpr_as_fun

from vfa_jax.compiler.gpu import arithmetic, indexing, randomness, scalars, source
from vfa_jax.compiler.gpu.arrays import Array, buffers_of, in_registers, is_small
from vfa_jax.compiler.gpu.buffers import Buffer, Memory, Stored
from vfa_jax.compiler.gpu.scalars import Carried, Scalar
from vfa_jax.compiler.gpu.source import TYPES, spelled
from vfa_jax.compiler.rows import read_row, write_row
from vfa_jax.compiler.slow_path import users_line_of

type Pinned = frozenset[Buffer]
"""Buffers that must not be overwritten, because something further out still needs them."""

_STEPS_BETWEEN_BRANCHES = 256  # a guess at how rarely a loop of at most one turn is entered
_MOST_PATCHES = 8  # each costs every later read a comparison; once written, a wait for memory
_UNCHANGED = frozenset(["copy", "optimization_barrier", "stop_gradient", "xla_metadata_value"])
_CALLS = {
    "checkpoint": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "custom_vmap_call": "call",
    "jit": "jaxpr",
}
_WITH_BODIES = frozenset(
    [*_CALLS, "cond", "custom_linear_solve", "scan", "while", *randomness.EXPANSIONS]
)
_RULES = indexing.RULES | randomness.RULES


def evaluate(
    memory: Memory, jaxpr: Jaxpr, arguments: Sequence[Array], pinned: Pinned = frozenset()
) -> list[Array]:
    """The results of a jaxpr."""
    if jaxpr.effects:
        raise NotImplementedError("side effects")
    values = dict(zip(jaxpr.invars, arguments, strict=True))
    for variable, constant in zip(jaxpr.constvars, jaxpr.consts, strict=True):
        values[variable] = _constant(memory, constant, variable.aval)

    def read(x: Any) -> Array:
        return _constant(memory, x.val, x.aval) if isinstance(x, Literal) else values[x]

    def needed_after(number: int) -> Pinned:
        later = (array for x, array in values.items() if last_use.get(x, -1) > number)
        return pinned.union(buffers_of(later))

    equations, last_use = _needed(jaxpr)
    for number, equation in equations:
        has_body = equation.primitive.name in _WITH_BODIES
        needed = needed_after(number) if has_body else pinned
        results = _apply(memory, equation, list(map(read, equation.invars)), needed)
        match results:
            case [Stored(reads=[buffer], patches=patches) as array] if len(
                patches
            ) >= _MOST_PATCHES and buffer not in needed_after(number):
                memory.assign({buffer: array})
                results = [buffer.contents()]
        values.update(zip(equation.outvars, results, strict=True))
    return [read(x) for x in jaxpr.outvars]


def _needed(jaxpr: Jaxpr) -> tuple[list[tuple[int, JaxprEqn]], dict[Any, int]]:
    """The numbered equations that the results depend on, and the last to use each variable."""
    last_use = {x: len(jaxpr.eqns) for x in jaxpr.outvars if not isinstance(x, Literal)}
    equations = []
    for number, equation in reversed(list(enumerate(jaxpr.eqns))):
        if any(x in last_use for x in equation.outvars):
            equations.append((number, equation))
            for x in equation.invars:
                if not isinstance(x, Literal):
                    last_use.setdefault(x, number)
    return equations[::-1], last_use


def _constant(memory: Memory, value: Any, like: Any) -> Array:
    if like.dtype not in TYPES:
        raise NotImplementedError(f"constants of {like.dtype}")
    values = np.asarray(value, like.dtype)
    if is_small(values.shape):
        return in_registers(values.shape, values.dtype, list(values.ravel()))
    return memory.table(values)


def _apply(
    memory: Memory, equation: JaxprEqn, operands: list[Array], pinned: Pinned
) -> list[Array]:
    primitive, params = equation.primitive, equation.params
    name, likes = primitive.name, [x.aval for x in equation.outvars]
    for like in likes:
        dtype: Any = getattr(like, "dtype", None)
        if dtype not in TYPES and not jnp.issubdtype(dtype, jax.dtypes.prng_key):
            raise NotImplementedError(f"arrays of {dtype}")
    if name in _UNCHANGED:
        return operands
    if name in _CALLS:
        return evaluate(memory, params[_CALLS[name]], operands, pinned)
    if name == "custom_linear_solve":  # the other three jaxprs serve derivatives
        lengths = params["const_lengths"]
        own = operands[lengths.matvec + lengths.vecmat :][: lengths.solve]
        arguments = own + operands[sum(lengths) :]
        return evaluate(memory, params["jaxprs"].solve, arguments, pinned)
    if name == "while":
        return _while(memory, operands, pinned, **params)
    if name == "cond":
        return _cond(memory, likes, operands, pinned, params["branches"])
    if name == "scan" or name in randomness.EXPANSIONS:
        expand = functools.partial(_scan, likes) if name == "scan" else randomness.EXPANSIONS[name]
        closed = jax.make_jaxpr(lambda *x: expand(*x, **params))(*(x.aval for x in equation.invars))
        return evaluate(memory, closed, operands, pinned)
    if name in arithmetic.ELEMENTWISE:
        return [arithmetic.elementwise(primitive, likes[0], *operands, **params)]
    if name in arithmetic.REDUCTIONS:
        return [arithmetic.REDUCTIONS[name](memory, likes[0], *operands, **params)]
    if name not in _RULES:
        raise NotImplementedError(f"`{name}`{users_line_of(equation)}")
    if primitive.multiple_results:
        return _RULES[name](likes, *operands, **params)
    return [_RULES[name](likes[0], *operands, **params)]


def _while(
    memory: Memory,
    operands: list[Array],
    pinned: Pinned,
    *,
    cond_jaxpr: Any,
    cond_nconsts: int,
    body_jaxpr: Any,
    body_nconsts: int,
) -> list[Array]:
    fixed, first = operands[: cond_nconsts + body_nconsts], operands[cond_nconsts + body_nconsts :]
    pinned = pinned.union(buffers_of(fixed))
    state = _State(memory, first, first, pinned)

    def goes_on(arrays: list[Array]) -> Scalar:
        arguments = fixed[:cond_nconsts] + arrays
        return evaluate(memory, cond_jaxpr, arguments, pinned.union(state.homes.values()))[0].at(())

    going = Carried(goes_on(state.set(first)))
    outer_swept, memory.swept = memory.swept, 0
    with source.block("while (true)"):
        source.write(f"if (!{spelled(going.get())}) break;")
        new = state.set(evaluate(memory, body_jaxpr, fixed[cond_nconsts:] + state.get(), pinned))
        going.set(again := goes_on(new))
    memory.work += memory.swept / (_STEPS_BETWEEN_BRANCHES if again is np.False_ else 1)
    memory.swept = outer_swept
    return state.get()


def _cond(
    memory: Memory, likes: list[Any], operands: list[Array], pinned: Pinned, branches: Any
) -> list[Array]:
    which, *arguments = operands
    state, number = _State(memory, likes, arguments, pinned), spelled(which.at(()))
    heads = [f"if ({number} == {i})" for i in range(len(branches) - 1)] + [""]
    for i, (head, branch) in enumerate(zip(heads, branches, strict=True)):
        with source.block("else " * bool(i) + head), memory.branch():
            state.set(evaluate(memory, branch, arguments, pinned))
    for buffer in state.homes.values():
        buffer.version = object()
    return state.get()


class _State:
    """The arrays that a loop or a branch changes: small ones in variables, large ones in buffers."""

    def __init__(self, memory: Memory, likes: list[Any], old: list[Array], pinned: Pinned) -> None:
        self._memory, self._likes = memory, likes
        self.homes = _homes(memory, likes, old, pinned)
        small = {i: x for i, x in enumerate(likes) if i not in self.homes}
        self._carried = Carried(
            {i: [_blank(x.dtype)] * math.prod(x.shape) for i, x in small.items()}
        )

    def get(self) -> list[Array]:
        return self._arrays(self._carried.get())

    def set(self, arrays: list[Array]) -> list[Array]:
        """Returns them as they then are."""
        self._memory.assign({buffer: arrays[i] for i, buffer in self.homes.items()})
        small = {i: x.elements() for i, x in enumerate(arrays) if i not in self.homes}
        self._carried.set(small)
        return self._arrays(small)

    def _arrays(self, small: dict[int, list[Scalar]]) -> list[Array]:
        return [
            in_registers(x.shape, x.dtype, small[i]) if i in small else self.homes[i].contents()
            for i, x in enumerate(self._likes)
        ]


def _blank(dtype: Any) -> Scalar:
    if dtype in TYPES:
        return dtype.type(0)
    words = jax.eval_shape(jax.random.key_data, jax.ShapeDtypeStruct((), dtype))
    return (np.uint32(0),) * words.size


def _homes(memory: Memory, likes: list[Any], old: list[Array], pinned: Pinned) -> dict[int, Buffer]:
    """A buffer of its own for each large array: if possible, one that it came from."""
    homes: dict[int, Buffer] = {}
    for i, like in sorted(enumerate(likes), key=lambda item: not isinstance(item[1], Stored)):
        if not is_small(like.shape):
            near = like.reads if isinstance(like, Array) else buffers_of(old)
            free = (b for b in near if b not in pinned and b not in homes.values())
            fitting = (b for b in free if (b.shape, b.dtype) == (like.shape, like.dtype))
            homes[i] = next(fitting, None) or memory.fresh(like)
    return homes


def _scan(
    likes: list[Any], *operands: jax.Array, jaxpr: Any, length: int, reverse: bool, **_: Any
) -> list[jax.Array]:
    """`lax.scan` as a while loop. What it scans over has one more axis outside than inside."""
    inputs = [x for x, row in zip(operands, jaxpr.in_avals, strict=True) if x.ndim > row.ndim]
    outputs = [x for x, row in zip(likes, jaxpr.out_avals, strict=True) if x.ndim > row.ndim]
    whole, carried = operands[: len(operands) - len(inputs)], len(likes) - len(outputs)
    fixed, first = whole[: len(whole) - carried], list(whole[len(whole) - carried :])
    if not length or any(x.dtype not in TYPES for x in outputs):
        raise NotImplementedError("a scan that is empty or collects keys")

    def turn(state: Any) -> Any:
        done, carry, rows = state
        row = length - 1 - done if reverse else done
        results = jaxpr_as_fun(jaxpr)(*fixed, *carry, *read_row(inputs, row))
        return done + 1, results[:carried], write_row(rows, row, results[carried:])

    start = jnp.int32(0), first, [jnp.zeros(x.shape, x.dtype) for x in outputs]
    carry, rows = lax.while_loop(lambda state: state[0] < length, turn, start)[1:]
    return [*carry, *rows]
