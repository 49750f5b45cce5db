"""A traced program for many values of some inputs at once, along a last axis.

`jax.vmap` gives the same numbers, but moves that axis to the front. At the back, one weight of all
the learners is one vector instruction, and one read from memory.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Jaxpr, JaxprEqn, Literal

from vfa_jax.compiler.dependence import CALLS, Flags, called_by, reached_through, scan_counts
from vfa_jax.compiler.native import is_native
from vfa_jax.compiler.rows import read_row
from vfa_jax.compiler.sums import sum_in_order

type Arrays = list[Any]

_ELEMENTWISE = {
    *("add", "add_any", "sub", "mul", "div", "rem", "neg", "abs", "sign", "max", "min", "clamp"),
    *("pow", "integer_pow", "square", "sqrt", "rsqrt", "exp", "exp2", "expm1", "log", "log1p"),
    *("tanh", "logistic", "sin", "cos", "floor", "ceil", "round", "is_finite", "select_n"),
    *("eq", "ne", "lt", "le", "gt", "ge", "and", "or", "xor", "not"),
    *("convert_element_type", "copy", "stop_gradient", "xla_metadata_value"),
}
_BY_LEADING_AXES = {"squeeze", "concatenate", "stack", "rev", "reduce_max", "reduce_min"}
_BY_LEADING_AXES |= {"reduce_and", "reduce_or", "argmax", "argmin", "cumsum", "split", "unstack"}


def in_lanes(width: int, jaxpr: Jaxpr, inputs: Sequence[Any], wanted: Sequence[Any]) -> Arrays:
    """The results, for inputs of which some have a last axis of `width` more than the jaxpr's.

    A result has that axis where `wanted` is true, and lacks it where it is false, which the caller
    must know to lose nothing. For None, it has it if it needs it.
    """
    known = dict(zip(jaxpr.all_invars, [*jaxpr.consts, *inputs], strict=True))

    def read(x: Any) -> Any:
        return x.val if isinstance(x, Literal) else known[x]

    for equation in jaxpr.eqns:
        operands = list(map(read, equation.invars))
        flags = list(map(_has_lanes, operands, equation.invars))
        with equation.ctx.manager:
            rule = _Equation(equation, operands, flags, width)
            results = rule.results() if any(flags) else rule.bind(*operands)
        known.update(zip(equation.outvars, results, strict=True))

    def as_wanted(variable: Any, flag: bool | None) -> Any:
        x = read(variable)
        if flag is None or flag == _has_lanes(x, variable):
            return x
        return _spread(x, width) if flag else x[..., 0]

    return list(map(as_wanted, jaxpr.outvars, wanted))


def _has_lanes(x: Any, variable: Any) -> bool:
    return jnp.ndim(x) > variable.aval.ndim


def _spread(x: Any, width: int) -> jax.Array:
    return lax.broadcast_in_dim(x, (*jnp.shape(x), width), range(jnp.ndim(x)))


class _Equation:
    """One equation, with operands of which those flagged have lanes.

    Each `_for_` method is the rule for a primitive. It gives None where it leaves that to `vmap`.
    """

    def __init__(self, equation: JaxprEqn, operands: Arrays, flags: Flags, width: int) -> None:
        self.equation, self.operands, self.flags, self.width = equation, operands, flags, width
        self.name, self.params = equation.primitive.name, equation.params
        self.run = functools.partial(in_lanes, width)

    def bind(self, *operands: Any, **changes: Any) -> Arrays:
        primitive = self.equation.primitive
        results = primitive.bind(*operands, **primitive.get_bind_params(self.params) | changes)
        return results if primitive.multiple_results else [results]

    def results(self) -> Arrays:
        if self.name in CALLS:
            body, free = called_by(self.equation), [None] * len(self.equation.outvars)
            return jax.jit(lambda *x: self.run(body, x, free))(*self.operands)
        if self.name in _ELEMENTWISE:
            return self.bind(*map(self._like_result, self.operands, self.flags))
        if self.name in _BY_LEADING_AXES:
            return self.bind(*self._with_lanes(self.operands))
        name = "scatter" if self.name.startswith("scatter") else self.name
        return getattr(self, f"_for_{name}", self._mapped)() or self._mapped()

    def _mapped(self) -> Arrays:
        axes = [-1 if flag else None for flag in self.flags]
        return jax.vmap(self.bind, axes, -1)(*self.operands)

    @property
    def _shape(self) -> tuple[int, ...]:
        return (*self.equation.outvars[0].aval.shape, self.width)  # type: ignore[attr-defined]

    def _like_result(self, x: Any, flag: bool) -> Any:
        axes = [*range(jnp.ndim(x) - flag), *[len(self._shape) - 1] * flag]
        return lax.broadcast_in_dim(x, self._shape, axes)

    def _with_lanes(self, operands: Arrays, flags: Sequence[bool] | None = None) -> Arrays:
        pairs = zip(operands, self.flags if flags is None else flags, strict=False)
        return [x if flag else _spread(x, self.width) for x, flag in pairs]

    def _for_broadcast_in_dim(self) -> Arrays:
        axes = (*self.params["broadcast_dimensions"], len(self._shape) - 1)
        return [lax.broadcast_in_dim(self.operands[0], self._shape, axes)]

    def _for_reshape(self) -> Arrays | None:
        return None if self.params["dimensions"] else [self.operands[0].reshape(self._shape)]

    def _for_transpose(self) -> Arrays:
        return [self.operands[0].transpose(*self.params["permutation"], len(self._shape) - 1)]

    def _for_reduce_sum(self) -> Arrays:
        x, axes = self.operands[0], self.params["axes"]
        if not is_native() or not x.size:
            return self.bind(x)
        rows = jnp.moveaxis(x, axes, range(len(axes))).reshape(-1, *self._shape)
        return [sum_in_order(functools.partial(read_row, rows), len(rows))]

    def _for_slice(self) -> Arrays:
        start, limit, strides = map(self.params.get, ("start_indices", "limit_indices", "strides"))
        ends = (*start, 0), (*limit, self.width)  # type: ignore[misc]
        return [lax.slice(self.operands[0], *ends, strides and (*strides, 1))]

    def _for_dynamic_slice(self) -> Arrays | None:
        return self._at_shared_start(1, slice_sizes=self._shape)

    def _for_dynamic_update_slice(self) -> Arrays | None:
        return self._at_shared_start(2)

    def _at_shared_start(self, arrays: int, **changes: Any) -> Arrays | None:
        if any(self.flags[arrays:]) or not (start := self.operands[arrays:]):
            return None
        own = self._with_lanes(self.operands[:arrays])
        return self.bind(*own, *start, jnp.zeros_like(start[0]), **changes)

    def _for_gather(self) -> Arrays | None:
        if self.flags[1]:
            return None
        numbers = self.params["dimension_numbers"]
        numbers = numbers._replace(offset_dims=(*numbers.offset_dims, len(self._shape) - 1))
        sizes = (*self.params["slice_sizes"], self.width)
        return self.bind(*self.operands, dimension_numbers=numbers, slice_sizes=sizes)

    def _for_scatter(self) -> Arrays | None:
        if self.flags[1]:
            return None
        array, updates = self._with_lanes(self.operands[::2], self.flags[::2])
        numbers = self.params["dimension_numbers"]
        window = (*numbers.update_window_dims, updates.ndim - 1)
        numbers = numbers._replace(update_window_dims=window)
        return self.bind(array, self.operands[1], updates, dimension_numbers=numbers)

    @functools.cached_property
    def _wanted(self) -> Flags:
        return reached_through(self.equation, self.flags)

    def _as_carried(self, first: int, count: int) -> Arrays:
        own = zip(self.operands[first:], self.flags[first:], self._wanted[:count], strict=False)
        return [_spread(x, self.width) if wanted and not flag else x for x, flag, wanted in own]

    def _for_cond(self) -> Arrays | None:
        def taking(branch: Jaxpr) -> Callable[[], Arrays]:
            return lambda: self.run(branch, self.operands[1:], self._wanted)

        branches = list(map(taking, self.params["branches"]))
        return None if self.flags[0] else lax.switch(self.operands[0], branches)

    def _for_while(self) -> Arrays | None:
        own, first = self.params["cond_nconsts"], len(self.operands) - len(self._wanted)
        state = self._as_carried(first, len(self._wanted))

        def going(state: Arrays) -> Any:
            return self.run(self.params["cond_jaxpr"], self.operands[:own] + state, [None])[0]

        def step(state: Arrays) -> Arrays:
            inputs = self.operands[own:first] + state
            return self.run(self.params["body_jaxpr"], inputs, self._wanted)

        return None if jax.eval_shape(going, state).ndim else lax.while_loop(going, step, state)

    def _for_scan(self) -> Arrays:
        first, count = scan_counts(self.equation)

        def step(state: Arrays, rows: Arrays) -> tuple[Arrays, Arrays]:
            inputs = self.operands[:first] + state + rows
            results = self.run(self.params["jaxpr"], inputs, self._wanted)
            return results[:count], results[count:]

        options = {key: self.params[key] for key in ("length", "reverse", "unroll")}
        rows = self.operands[first + count :]
        state, rows = lax.scan(step, self._as_carried(first, count), rows, **options)
        return state + rows
