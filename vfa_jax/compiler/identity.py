"""Telling users' code apart by what it traces to, constants included.

Each value is named by a hash of the operation that gives it and of that operation's inputs. So
names, comments, files, `jit`, the order of independent lines and unused work make no difference.
"""

import contextlib
import hashlib
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal

from vfa_jax.compiler.dependence import CALLS, called_by
from vfa_jax.compiler.rewriting import equations_in

_LIBRARIES = ("vfa_jax", "gymnax")

_version = jax.make_user_context()
_identifying = ContextVar("identifying", default=False)


class Traced(NamedTuple):
    """What a function traces to."""

    digest: str
    calls_python: bool
    """Whether it prints or calls back, and so may do more than the trace shows."""
    result: Any
    """The shapes that it gives."""


def is_own(thing: Any) -> bool:
    """Whether a class, a function or an object's class is a user's."""
    owner = thing if hasattr(thing, "__qualname__") else type(thing)
    return str(owner.__module__).partition(".")[0] not in _LIBRARIES


def holds_own(tree: Any) -> bool:
    """Whether any node of a pytree is a user's, or has a user's code in a static field."""

    def holds(structure: Any) -> bool:
        kind, static = structure.node_data() or (tuple, None)
        if kind not in (tuple, list, dict, type(None)) and is_own(kind):
            return True
        return _is_code(static) or any(map(holds, structure.children()))

    return holds(jax.tree.structure(tree))


def own_methods(cls: type) -> set[str]:
    """The methods and properties that a user's classes give to this one."""
    return {
        name
        for base in cls.__mro__[:-1]
        if is_own(base) and not base.__module__.startswith("flax.")
        for name, value in vars(base).items()
        if (callable(value) or isinstance(value, property))
        and name != "replace"
        and not name.startswith("__")
    }


def depends_on(function: Callable[[Any], Any], argument: Any) -> bool:
    """Whether the argument can reach the function's result."""
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((2, *np.shape(x)), jnp.result_type(x)), argument
    )
    try:
        jax.eval_shape(jax.vmap(lambda x: function(x), out_axes=None), shapes)
    except ValueError as error:
        if "out_axes" not in str(error):
            raise
        return True
    return False


def _is_code(static: Any) -> bool:
    if type(static) is tuple:
        return any(map(_is_code, static))
    return getattr(static, "is_own", False) is True or (callable(static) and is_own(static))


def tracing_as(version: Hashable) -> contextlib.AbstractContextManager[Any]:
    """In here, JAX reuses only traces that were made under the same `version`.

    Its caches go by a function's identity, and so outlive an edited global or attribute.
    """
    return contextlib.nullcontext() if version is None else _version(version)


def afresh(wanted: bool = True) -> contextlib.AbstractContextManager[Any]:
    """In here, JAX reuses no earlier trace."""
    return tracing_as(object() if wanted else None)


def traced(function: Callable[..., Any], *arguments: Any) -> Traced:
    """A function's identity. Call this `afresh`."""
    token = _identifying.set(True)
    try:
        flat, leaves = _on_leaves(function, arguments)
        jaxpr, result = jax.make_jaxpr(flat, return_shape=True)(*leaves)
    finally:
        _identifying.reset(token)
    inputs = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(arguments)]
    calls_python = any(map(_calls_python, equations_in(jaxpr)))
    return Traced(digest(_meaning(jaxpr, inputs)), calls_python, result)


def shapes_of(function: Callable[..., Any], *arguments: Any) -> Any:
    """`jax.eval_shape`, for arguments that may hold a user's objects."""
    flat, leaves = _on_leaves(function, arguments)
    return jax.eval_shape(flat, *leaves)


def _on_leaves(function: Callable[..., Any], arguments: Any) -> tuple[Callable[..., Any], Any]:
    """JAX's caches would keep the arguments' structure alive, and an environment with it."""
    leaves, structure = jax.tree.flatten(arguments)
    return lambda *x: function(*jax.tree.unflatten(structure, x)), leaves


def is_identifying() -> bool:
    """Whether the trace is for an identity, which must not depend on the device."""
    return _identifying.get()


def digest(*data: Any) -> str:
    """A short hash of plain data, arrays and jaxprs."""
    return hashlib.blake2b(b"\0".join(_spelled(data)), digest_size=10).hexdigest()


def _spelled(x: Any) -> Iterator[bytes]:
    if isinstance(x, Jaxpr):
        yield from _spelled(_meaning(x, range(len(x.invars))))
    elif isinstance(x, tuple | list):
        yield b"(%d" % len(x)
        for part in x:
            yield from _spelled(part)
    elif isinstance(x, bytes):
        yield x
    elif isinstance(x, Mapping):
        yield from _spelled(sorted(x.items(), key=lambda item: str(item[0])))
    elif isinstance(x, jax.Array) and jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key):
        yield from _spelled((str(x.dtype), jax.random.key_data(x)))
    elif isinstance(x, np.ndarray | np.generic | jax.Array):
        array = np.asarray(x)
        yield from (f"{array.dtype}{array.shape}".encode(), array.tobytes())
    elif not (callable(x) or isinstance(x, jax.tree_util.PyTreeDef)):  # these only give names
        yield re.sub(r" at 0x\w+", "", repr(x)).encode()


def _meaning(jaxpr: Jaxpr, labels: Iterable[Any]) -> tuple[list[str], list[str]]:
    avals = (x.aval.str_short() for x in jaxpr.invars)
    effects: list[str] = []
    return _outputs(jaxpr, list(map(digest, labels, avals)), effects), effects


def _outputs(jaxpr: Jaxpr, inputs: list[str], effects: list[str]) -> list[str]:
    """The names of a jaxpr's results. Those of its writes to references are added to `effects`."""
    given = [*map(_constant, jaxpr.consts, jaxpr.constvars), *inputs]
    names = dict(zip(jaxpr.all_invars, given, strict=True))

    def name(x: Any) -> str:
        return _constant(x.val, x) if isinstance(x, Literal) else names[x]

    for equation in jaxpr.eqns:
        operands, inner = list(map(name, equation.invars)), _called(equation)
        if inner is not None:
            results = _outputs(inner, operands, effects)
        else:
            own = digest(equation.primitive.name, equation.params, operands)
            results = [f"{own}.{i}" for i in range(len(equation.outvars))]
            effects += [own] if _writes(equation) else []
        names.update(zip(equation.outvars, results, strict=True))
    return list(map(name, jaxpr.outvars))


def _constant(value: Any, variable: Any) -> str:
    dtype = variable.aval.dtype
    return digest(np.asarray(value, dtype) if isinstance(dtype, np.dtype) else value)


def _called(equation: JaxprEqn) -> Jaxpr | None:
    """The body of an equation that is only a call."""
    params = equation.params
    if equation.primitive.name == "in_float64":
        return jax.make_jaxpr(params["flat"])(*(x.aval for x in equation.invars))
    return called_by(equation) if equation.primitive.name in CALLS else None


def _calls_python(equation: JaxprEqn) -> bool:
    return bool(re.search("callback|debug_", equation.primitive.name))


def _writes(equation: JaxprEqn) -> bool:
    return any("Debug" not in type(effect).__name__ for effect in equation.effects)
