"""Facts about gymnax 1.1's environments, and corrections to what they declare."""

from typing import Any

import numpy as np
from gymnax.wrappers.purerl import StickyActionWrapper

CONTINUOUS = {
    "Pendulum-v1",
    "MountainCarContinuous-v0",
    "PointRobot-misc",
    "Reacher-misc",
    "Swimmer-misc",
}
DOWNLOADS_DATA = {"MNISTBandit-bsuite"}
# Their observations leave the declared bounds.
WRONG_BOUNDS = {"MemoryChain-bsuite", "MetaMaze-misc", "GaussianBandit-misc"}


def has_binary_frames(env: Any) -> bool:
    """MinAtar's frames are floats that are all 0 or 1, unless a wrapper has changed them."""
    inner = env._env if type(env) is StickyActionWrapper else env
    return type(inner).__module__.startswith("gymnax.environments.minatar.")


def working_bounds(name: str, params: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """The range that observations really take, where the declared one is of no use."""
    if name != "CartPole-v1":
        return None
    high = np.array([params.x_threshold, 3.0, params.theta_threshold_radians, 3.5])
    return -high, high


def dependent_params(name: str, values: dict[str, Any]) -> dict[str, Any]:
    """Parameters that follow from others, but that the environment keeps as fields of their own."""
    if name != "CartPole-v1":
        return {}
    return {
        "total_mass": values["masscart"] + values["masspole"],
        "polemass_length": values["masspole"] * values["length"],
    }
