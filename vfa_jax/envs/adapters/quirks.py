"""Facts about gymnax 1.1's environments that they do not declare. They go by class, not by name."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from gymnax.environments import minatar, spaces
from gymnax.environments.bsuite import bandit, memory_chain, mnist, umbrella_chain
from gymnax.environments.classic_control import acrobot, cartpole, mountain_car

from vfa_jax.compiler import identity
from vfa_jax.envs.adapters.layers import layers_of, rebuilt, uses, with_methods
from vfa_jax.envs.adapters.parameters import TIME_LIMIT, fields_of, with_fields
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import is_concrete

CONTINUOUS = {
    "Pendulum-v1",
    "MountainCarContinuous-v0",
    "PointRobot-misc",
    "Reacher-misc",
    "Swimmer-misc",
}
DOWNLOADS_DATA = {"MNISTBandit-bsuite"}


class _Rule(NamedTuple):
    """A parameter that follows from others, but that the environment keeps as a field."""

    name: str
    sources: tuple[str, ...]
    value: Callable[..., Any]


def _at_least(least: int, x: Any) -> Any:
    return max(least, x) if is_concrete(x) else jnp.maximum(least, x)


_DEPENDENT = {
    cartpole.EnvParams: [
        _Rule("total_mass", ("masscart", "masspole"), lambda cart, pole: cart + pole),
        _Rule("polemass_length", ("masspole", "length"), lambda pole, length: pole * length),
    ],
    # These pay only at the end of the chain, which the default time limit must not cut off.
    umbrella_chain.EnvParams: [_Rule(TIME_LIMIT, ("chain_length",), lambda n: _at_least(100, n))],
    memory_chain.EnvParams: [
        _Rule(TIME_LIMIT, ("memory_length",), lambda n: _at_least(1000, n + 1))
    ],
}
_UNUSED = {
    acrobot.Acrobot: {"link_length_2": "the second link acts by link_com_pos_2 and link_moi"},
    minatar.MinAsterix: {"shot_cool_down": "there are no shots"},
    minatar.MinSeaquest: {
        "ramp_interval": "the game gets harder on surfacing",
        "enemy_move_interval": "enemies move by init_move_interval",
    },
    bandit.SimpleBandit: {"optimal_return": "the best arm pays 1"},
    mnist.MNISTBandit: {"optimal_return": "the right label pays 1"},
}


def with_dependents(params: Any, before: Any = None) -> Any:
    """With those parameters brought up to date that followed others `before` and were left alone.

    `before` is by default gymnax's own parameters.
    """
    cls = next((cls for cls in _DEPENDENT if isinstance(params, cls)), None)
    if cls is None:
        return params
    new, old, changes = fields_of(params), fields_of(cls() if before is None else before), {}
    for name, sources, value in _DEPENDENT[cls]:
        was_typed = type(new[name]) is float and new[name] is not old[name]
        if was_typed or all(new[source] is old[source] for source in sources):
            continue
        now, then = (value(*(fields[source] for source in sources)) for fields in (new, old))
        # A copy of the old value counts as left alone too, as when `vmap` has made it.
        follows = _is_close(new[name], old[name]) & _is_close(old[name], then)
        if is_concrete(follows) and np.ndim(follows) == 0:
            changes[name] = now if follows else new[name]
        else:
            changes[name] = jnp.where(follows, now, new[name])
    return with_fields(params, changes)


def _is_close(a: Any, b: Any) -> Any:
    return a is b or abs(a - b) <= 2e-7 * abs(b)


def refuse_unused(env: Any, params: Any) -> None:
    """Raises ConfigError if a parameter was changed that the environment never reads."""
    *_, core = layers = list(layers_of(env))
    unused = [about for cls, about in _UNUSED.items() if isinstance(core, cls)]
    if not unused or any(map(identity.is_own, layers)):
        return
    for name, reason in unused[0].items():
        value, default = (fields_of(x).get(name) for x in (params, core.default_params))
        if value is not None and is_concrete(value) and np.any(value != default):
            raise ConfigError(f"env.params.{name}: has no effect on {core.name}: {reason}")


def shows_minatar(env: Any) -> bool:
    """MinAtar declares its frames as floats, though they are all 0 or 1."""
    kinds = [cls for layer in layers_of(env) for cls in type(layer).__mro__]
    return any(cls.__module__.startswith(minatar.__name__) for cls in kinds)


def clips_observations(env: Any, params: Any) -> bool:
    """Whether observations are sure to be finite. Looking would slow the quickest of tasks."""
    numbers = list(fields_of(params).values())
    is_car = type(env) is mountain_car.MountainCar
    return is_car and is_concrete(numbers) and all(np.all(np.abs(x) < 1e30) for x in numbers)


def with_working_bounds(env: Any) -> Any:
    """Declaring the range that CartPole's observations really take. Its own is of no use."""

    def change(layer: Any) -> Any:
        if uses(layer, cartpole.CartPole, "observation_space", "get_obs", "is_terminated"):
            return with_methods(layer, observation_space=_cart_pole_space)
        return layer

    return rebuilt(env, change)


def _cart_pole_space(_: Any, params: Any) -> spaces.Box:
    limits = [params.x_threshold, 3.0, params.theta_threshold_radians, 3.5]
    high = (np if is_concrete(limits) else jnp).array(limits)
    return spaces.Box(-high, high, (4,))
