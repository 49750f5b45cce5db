"""Maps from an observation to a dense or sparse vector."""

from vfa_jax.values.features.base import BoundedFeatures, Features, Space
from vfa_jax.values.features.bases import RBF, Fourier, Polynomial
from vfa_jax.values.features.by_state import Dependent, Inverted, Rows
from vfa_jax.values.features.direct import Identity, from_function
from vfa_jax.values.features.table import Aggregation, Table
from vfa_jax.values.features.tile_coding import TileCoding

FEATURES: dict[str, type[Features]] = {
    "table": Table,
    "identity": Identity,
    "aggregation": Aggregation,
    "tile_coding": TileCoding,
    "fourier": Fourier,
    "polynomial": Polynomial,
    "rbf": RBF,
    "rows": Rows,
    "inverted": Inverted,
    "dependent": Dependent,
}

__all__ = [
    "FEATURES",
    "RBF",
    "Aggregation",
    "BoundedFeatures",
    "Dependent",
    "Features",
    "Fourier",
    "Identity",
    "Inverted",
    "Polynomial",
    "Rows",
    "Space",
    "Table",
    "TileCoding",
    "from_function",
]
