"""A task: an environment with its parameters, as the pytree that training takes."""

import dataclasses
from typing import Any

import jax
from flax import struct

from vfa_jax.agents.protocol import TaskSpec
from vfa_jax.envs.adapters import quirks, time_limits, wrappers
from vfa_jax.envs.adapters.description import Describer
from vfa_jax.envs.adapters.observations import bounds_of
from vfa_jax.envs.adapters.parameters import TIME_LIMIT, Constants, fields_of, with_fields
from vfa_jax.envs.adapters.stepping import Stepper
from vfa_jax.envs.model import Model
from vfa_jax.schema.errors import ConfigError
from vfa_jax.schema.fields import is_concrete

_DYNAMICS = (
    *("step", "reset", "step_env", "reset_env", "move", "first_state", "is_terminated"),
    *("get_obs", "observe"),
)


class Task(struct.PyTreeNode):
    """An environment and its parameters. The numbers in `params` are leaves."""

    params: Any
    spec: TaskSpec
    stepper: Stepper = struct.field(pytree_node=False)
    constants: Constants = struct.field(pytree_node=False)

    @classmethod
    def from_env(cls, env: Any, params: Any = None) -> "Task":
        """The task of any gymnax environment with discrete actions, wrapped or not."""
        wrappers.refuse_other_kinds(env)
        params = quirks.with_dependents(default_params(env) if params is None else params)
        return cls.described(Describer(wrappers.adapted(env, params), is_own=True), params)

    @classmethod
    def described(cls, describe: Describer, params: Any) -> "Task":
        """The task with exactly these parameters."""
        spec, stepper, constants = describe(params)
        return cls(with_fields(params, dict.fromkeys(constants.values)), spec, stepper, constants)

    @property
    def env(self) -> Any:
        """The gymnax environment, as it is run."""
        return self.stepper.env

    @property
    def env_params(self) -> Any:
        """All the environment's parameters, those compiled in included."""
        return with_fields(self.params, self.constants.values)

    @property
    def has_model(self) -> bool:
        """Whether exact dynamics are known. What may change them inherits none."""
        cls = type(self.env)
        if not callable(getattr(cls, "model", None)) or self.spec.time_limit == time_limits.UNKNOWN:
            return False
        owner = next(base for base in cls.__mro__ if "model" in vars(base))
        if not any(name in vars(owner) for name in _DYNAMICS):
            return True  # it is written for whatever its subclasses do
        return all(getattr(cls, name, None) is getattr(owner, name, None) for name in _DYNAMICS)

    def model(self) -> Model:
        """The exact dynamics."""
        if not self.has_model:
            raise ConfigError(
                "env.name: this task has no finite model, so nothing exact is known (a wrapper, or "
                "a subclass with other dynamics, must define `model` itself)"
            )
        return self.env.model(self.env_params)


def default_params(env: Any) -> Any:
    """Those that an environment must declare."""
    if not hasattr(env, "default_params"):
        raise ConfigError(f"env.name: {type(env).__name__} is not a gymnax environment")
    return env.default_params


def _replace(task: Task, **changes: Any) -> Task:
    """A task with other fields. What follows from `params` follows, unless it is given too."""
    if "params" in changes:
        task = _with_params(task, changes.pop("params"))
    return dataclasses.replace(task, **changes)


Task.replace = _replace  # type: ignore[method-assign, assignment]  # Flax overwrites a method


def _with_params(task: Task, given: Any) -> Task:
    before, fields = task.env_params, fields_of(given)
    kept = {name: x for name, x in task.constants.values.items() if fields.get(name) is None}
    params = quirks.with_dependents(with_fields(given, kept), before)
    if not is_concrete(params, task.spec):
        return _with_traced_params(task, params)
    if jax.tree.map(id, params) == jax.tree.map(id, before):
        return task
    with jax.enable_x64(task.stepper.x64):
        new = Task.described(Describer(task.env, task.stepper.is_own), params)
    # The environment is the same, so what was compiled for it still serves.
    stepper = dataclasses.replace(new.stepper, edition=task.stepper.edition)
    spec = task.spec.replace(
        space=new.spec.space, actions=new.spec.actions, time_limit=new.spec.time_limit
    )
    return Task(new.params, spec, stepper, new.constants)


def _with_traced_params(task: Task, params: Any) -> Task:
    old, spec, stepper = fields_of(task.env_params), task.spec, task.stepper
    changed = {name for name, x in fields_of(params).items() if x is not old.get(name)}
    for name in changed & {*task.constants.values}:
        raise ConfigError(
            f"env.params.{name}: the environment needs its value while it is traced, so it cannot "
            "change under `jit` or `vmap`; give it to `make_task`, or sweep it"
        )
    if TIME_LIMIT in changed and spec.time_limit != time_limits.UNKNOWN:
        limit = fields_of(params)[TIME_LIMIT]
        spec = spec.replace(time_limit=int(limit) if is_concrete(limit) else time_limits.UNKNOWN)
    if changed and spec.space.low is not None and spec.space.whole_numbers is None:
        try:
            bounds = bounds_of(task.env, params, spec.space.example)
        except jax.errors.JAXTypeError:
            bounds = None  # they depend on a traced number, in a way that cannot be traced
        low, high = bounds[:2] if bounds else (None, None)
        spec = spec.replace(space=spec.space.replace(low=low, high=high))
    if changed and quirks.clips_observations(task.env, task.env.default_params):
        stepper = dataclasses.replace(stepper, stays_finite=False)
    return Task(
        with_fields(params, dict.fromkeys(task.constants.values)), spec, stepper, task.constants
    )
