"""Maps from an observation to values, by a Flax module."""

from vfa_jax.values.networks.base import Network
from vfa_jax.values.networks.built_in import MLP, MinAtarConv
from vfa_jax.values.networks.own import from_module

NETWORKS: dict[str, type[Network]] = {"mlp": MLP, "minatar_conv": MinAtarConv}

__all__ = ["MLP", "NETWORKS", "MinAtarConv", "Network", "from_module"]
