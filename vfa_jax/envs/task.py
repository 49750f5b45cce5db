"""A task: an environment with its parameters, as the pytree that training takes."""

from typing import Any

import jax
import numpy as np
from flax import struct

from vfa_jax.agents.protocol import TaskSpec
from vfa_jax.envs import quirks
from vfa_jax.envs.inspection import TIME_LIMIT, Constants, fields_of, inspect_env, with_fields
from vfa_jax.envs.model import Model
from vfa_jax.envs.stepping import Stepper
from vfa_jax.errors import ConfigError
from vfa_jax.features import Space, Table
from vfa_jax.fields import MAX_COUNT, PyTree

_UNBOUNDED = 1e30  # environments declare "no bound" as the largest float32


class Task(struct.PyTreeNode):
    """An environment and its parameters. The numbers in `params` are leaves."""

    params: Any
    spec: TaskSpec
    stepper: Stepper = struct.field(pytree_node=False)
    constants: Constants = struct.field(pytree_node=False)

    @classmethod
    def from_env(cls, env: Any, params: Any = None) -> "Task":
        """The task of any gymnax environment with discrete actions, wrapped or not."""
        params = env.default_params if params is None else params
        actions = _count_actions(env, params)
        findings = inspect_env(env, params)
        space = _space(env, params, findings.observation)
        limit = int(min(getattr(params, TIME_LIMIT, MAX_COUNT), MAX_COUNT))
        terminates = getattr(env, "terminates", True)
        numbered = space.whole_numbers is not None and space.size == 1
        spec = TaskSpec(
            space,
            actions,
            terminates=terminates,
            time_limit=limit,
            discount=getattr(env, "default_discount", None),
            features=getattr(env, "default_features", Table() if numbered else None),
            behavior_policy=getattr(env, "behavior_policy", None),
            target_policy=getattr(env, "target_policy", None),
            initial_weights=getattr(env, "initial_weights", None),
        )
        constants = Constants({name: fields_of(params)[name] for name in findings.untraceable})
        traced = with_fields(params, dict.fromkeys(findings.untraceable))
        return cls(traced, spec, Stepper(env, findings.stepper.key_kind), constants)

    @property
    def env(self) -> Any:
        """The gymnax environment."""
        return self.stepper.env

    @property
    def env_params(self) -> Any:
        """All the environment's parameters, those compiled in included."""
        return with_fields(self.params, self.constants.values)

    @property
    def has_model(self) -> bool:
        """Whether exact dynamics are known. A wrapper may change them, so it inherits none."""
        return callable(getattr(type(self.env), "model", None))

    def model(self) -> Model:
        """The exact dynamics."""
        if not self.has_model:
            raise ConfigError("env.name: this task has no finite model, so nothing exact is known")
        return self.env.model(self.env_params)


def _count_actions(env: Any, params: Any) -> int:
    try:
        space = env.action_space(params)
    except NotImplementedError:
        raise ConfigError("env.name: the environment must define `action_space`") from None
    if not hasattr(space, "n"):
        raise ConfigError(
            f"env.name: {_name(env)} has continuous actions; value-based agents need discrete ones"
        )
    return int(space.n)


def _space(env: Any, params: Any, observation: PyTree) -> Space:
    leaves, structure = jax.tree.flatten(observation)
    space = Space(tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves), structure)
    try:
        declared = env.observation_space(params)
    except NotImplementedError:
        return space
    if hasattr(declared, "n"):
        bounds: Any = 0, declared.n - 1
    elif hasattr(declared, "low") and _name(env) not in quirks.WRONG_BOUNDS:
        bounds = quirks.working_bounds(_name(env), params) or (declared.low, declared.high)
    else:
        return space
    if len(leaves) != 1 or np.prod(declared.shape) != space.size:
        return space
    low, high = (np.broadcast_to(np.asarray(b, float), declared.shape).ravel() for b in bounds)
    if not np.all(np.abs([low, high]) < _UNBOUNDED):
        return space
    if any(np.dtype(dtype).kind in "biu" for dtype in (declared.dtype, leaves[0].dtype)):
        space = space.replace(whole_numbers=(tuple(map(int, low)), tuple(map(int, high))))
    binary = bool(space.whole_numbers and low.min() >= 0 and high.max() <= 1)
    return space.replace(low=low, high=high, binary=binary or quirks.has_binary_frames(env))


def _name(env: Any) -> str:
    return getattr(env, "name", type(env).__name__)
