"""One run's jaxpr, carried out for a block of runs while a kernel is traced.

A loop goes on until no run of the block needs it, and those that have left it idle under a mask.
Its large arrays are updated in place, in buffers that no other array still needs. Anything that
has no rule raises NotImplementedError.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Jaxpr, JaxprEqn, Literal, jaxpr_as_fun

from vfa_jax.compiler.gpu import arithmetic, indexing, randomness, scalars
from vfa_jax.compiler.gpu.arrays import Array, Index, buffers_of, computed, in_registers, is_small
from vfa_jax.compiler.gpu.buffers import Buffer, Memory, Stored
from vfa_jax.compiler.gpu.scalars import Scalar
from vfa_jax.compiler.rows import read_row, write_row

type Pinned = frozenset[Buffer]
"""Buffers that must not be overwritten, because something further out still needs them."""

_STEPS_BETWEEN_BRANCHES = 256  # a guess at how rarely a loop of at most one turn is entered
_UNCHANGED = frozenset(["copy", "optimization_barrier", "stop_gradient", "xla_metadata_value"])
_CALLS = {
    "checkpoint": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "custom_vmap_call": "call",
    "jit": "jaxpr",
}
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

    equations, last_use = _needed(jaxpr)
    for number, equation in equations:
        operands, needed = [read(x) for x in equation.invars], pinned
        if equation.primitive.name in (*_CALLS, "cond", "scan", "while"):
            later = (array for x, array in values.items() if last_use.get(x, -1) > number)
            needed = pinned.union(buffers_of(later))
        results = _apply(memory, equation, operands, needed)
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
    if like.dtype not in scalars.DTYPES:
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
        if dtype not in scalars.DTYPES and not jnp.issubdtype(dtype, jax.dtypes.prng_key):
            raise NotImplementedError(f"arrays of {dtype}")
    if name in _UNCHANGED:
        return operands
    if name in _CALLS:
        return evaluate(memory, params[_CALLS[name]], operands, pinned)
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
        raise NotImplementedError(f"the primitive {name}")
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
    homes = _homes(memory, first, pinned)
    small = [i for i in range(len(first)) if i not in homes]

    def settle(state: list[Array]) -> list[list[Scalar]]:
        memory.assign({buffer: state[i] for i, buffer in homes.items()})
        return [state[i].elements() for i in small]

    def arrays(registers: list[list[Scalar]]) -> list[Array]:
        held = dict(zip(small, registers, strict=True))
        return [
            homes[i].contents() if i in homes else in_registers(x.shape, x.dtype, held[i])
            for i, x in enumerate(first)
        ]

    def goes_on(registers: list[list[Scalar]]) -> Scalar:
        arguments = fixed[:cond_nconsts] + arrays(registers)
        (going,) = evaluate(memory, cond_jaxpr, arguments, pinned.union(homes.values()))
        return scalars.both(memory.mask, going.at(()))

    def turn(carry: Any) -> Any:
        outer_mask, outer_swept = memory.mask, memory.swept
        (memory.mask, old), memory.swept = carry, 0
        with scalars.scope():
            new = settle(evaluate(memory, body_jaxpr, fixed[cond_nconsts:] + arrays(old), pinned))
            going = goes_on(new)
            new = jax.tree.map(functools.partial(scalars.select, memory.mask), new, old)
            memory.work += memory.swept / (_STEPS_BETWEEN_BRANCHES if going is np.False_ else 1)
            memory.mask, memory.swept = outer_mask, outer_swept
            return jax.tree.map(scalars.vector, (going, new))

    def any_going(carry: Any) -> jax.Array:
        return carry[0].astype(np.int32).max() > 0

    registers = settle(first)
    carry = jax.tree.map(scalars.vector, (goes_on(registers), registers))
    return arrays(lax.while_loop(any_going, turn, carry)[1])


def _homes(memory: Memory, state: list[Array], pinned: Pinned) -> dict[int, Buffer]:
    """A buffer of its own for each large array of a loop: if possible, one that it came from."""
    homes: dict[int, Buffer] = {}
    for i, array in sorted(enumerate(state), key=lambda item: not isinstance(item[1], Stored)):
        if not is_small(array.shape):
            free = (b for b in array.reads if b not in pinned and b not in homes.values())
            fitting = (b for b in free if (b.shape, b.dtype) == (array.shape, array.dtype))
            homes[i] = next(fitting, None) or memory.fresh(array)
    return homes


def _cond(
    memory: Memory, likes: list[Any], operands: list[Array], pinned: Pinned, branches: Any
) -> list[Array]:
    """Every branch is computed, and each run keeps the results of its own."""
    which, outer_mask, outcomes = operands[0].at(()), memory.mask, []
    for number, branch in enumerate(branches):
        memory.mask = scalars.both(outer_mask, scalars.equal(which, which.dtype.type(number)))
        outcomes.append(evaluate(memory, branch, operands[1:], pinned.union(buffers_of(operands))))
    memory.mask = outer_mask

    def chosen(like: Any, *cases: Array) -> Array:
        def element(index: Index) -> Scalar:
            return scalars.pick(which, [case.at(index) for case in cases])

        return cases[0] if len(set(cases)) == 1 else computed(like, element, *cases)

    return list(map(chosen, likes, *outcomes))


def _scan(
    likes: list[Any], *operands: jax.Array, jaxpr: Any, length: int, reverse: bool, **_: Any
) -> list[jax.Array]:
    """`lax.scan` as a while loop. What it scans over has one more axis outside than inside."""
    inputs = [x for x, row in zip(operands, jaxpr.in_avals, strict=True) if x.ndim > row.ndim]
    outputs = [x for x, row in zip(likes, jaxpr.out_avals, strict=True) if x.ndim > row.ndim]
    whole, carried = operands[: len(operands) - len(inputs)], len(likes) - len(outputs)
    fixed, first = whole[: len(whole) - carried], list(whole[len(whole) - carried :])
    if not length or any(x.dtype not in scalars.DTYPES for x in outputs):
        raise NotImplementedError("a scan that is empty or collects keys")

    def turn(state: Any) -> Any:
        done, carry, rows = state
        row = length - 1 - done if reverse else done
        results = jaxpr_as_fun(jaxpr)(*fixed, *carry, *read_row(inputs, row))
        return done + 1, results[:carried], write_row(rows, row, results[carried:])

    start = jnp.int32(0), first, [jnp.zeros(x.shape, x.dtype) for x in outputs]
    carry, rows = lax.while_loop(lambda state: state[0] < length, turn, start)[1:]
    return [*carry, *rows]
