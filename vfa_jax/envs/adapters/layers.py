"""An environment as the wrappers that it is made of. Nothing here changes a user's objects."""

from collections.abc import Callable, Iterator
from typing import Any

from gymnax.environments.environment import Environment


def layers_of(env: Any) -> Iterator[Any]:
    """The environment, then all that it wraps, from the outside in."""
    while env is not None:
        yield env
        env = inner_of(env)


def inner_of(env: Any) -> Any:
    """The environment that this one wraps, or None."""
    name = _inner_name(env)
    return None if name is None else vars(env)[name]


def around(layer: Any, inner: Any) -> Any:
    """A copy of a wrapper, round another environment."""
    return _made(type(layer), vars(layer) | {_inner_name(layer): inner})


def rebuilt(env: Any, change: Callable[[Any], Any]) -> Any:
    """With `change` applied to each layer, from the inside out. Unchanged layers are not copied."""
    if (inner := inner_of(env)) is not None and (new := rebuilt(inner, change)) is not inner:
        env = around(env, new)
    return change(env)


def as_class(layer: Any, cls: type) -> Any:
    """A copy of a layer that is an instance of `cls`."""
    return _made(cls, vars(layer))


def with_methods(layer: Any, **methods: Callable[..., Any]) -> Any:
    """A copy of a layer with other methods."""
    # If it were equal to the layer, `jit` would answer it with the layer's traces.
    distinct = {"__eq__": object.__eq__, "__hash__": object.__hash__}
    cls = type(type(layer).__name__, (type(layer),), methods | distinct)
    return _made(cls, {name: x for name, x in vars(layer).items() if name not in methods})


def has(layer: Any, name: str) -> bool:
    """Whether a layer has this attribute itself, and not from the one that it wraps."""
    return name in getattr(layer, "__dict__", ()) or hasattr(type(layer), name)


def uses(layer: Any, cls: type, *names: str) -> bool:
    """Whether a layer is an instance of `cls` that overrides none of these methods."""
    return isinstance(layer, cls) and all(
        name not in vars(layer) and getattr(type(layer), name) is getattr(cls, name)
        for name in names
    )


def overrides(layer: Any, name: str) -> bool:
    """Whether a layer has a method of its own in place of gymnax's."""
    return has(layer, name) and not uses(layer, Environment, name)


class Picklable:
    """Unpickles as the environment. A wrapper cannot: while empty, its `__getattr__` recurses."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def __reduce__(self) -> tuple[Any, ...]:
        env, kind = self.env, type(self.env)
        own_way = hasattr(kind, "__setstate__") or kind.__reduce__ is not object.__reduce__
        if own_way or not hasattr(env, "__dict__"):
            return _itself, (env,)
        parts = {name: Picklable(x) if _is_env(x) else x for name, x in vars(env).items()}
        return _made, (kind, parts)


def _itself(env: Any) -> Any:
    return env


def _made(cls: type, attributes: dict[Any, Any]) -> Any:
    made: Any = object.__new__(cls)
    vars(made).update(attributes)
    return made


def _is_env(x: Any) -> bool:
    return not isinstance(x, type) and all(hasattr(x, name) for name in ("step", "reset"))


def _inner_name(env: Any) -> str | None:
    held = {name: x for name, x in getattr(env, "__dict__", {}).items() if x is not env}
    names = [name for name, x in held.items() if _is_env(x)]
    return "_env" if "_env" in names else next(iter(names), None)
