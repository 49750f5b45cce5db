"""Adding up many small numbers in float32."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from vfa_jax.fields import Number


class Sum(NamedTuple):
    """Kahan's compensated sum. A plain float32 sum of a million rewards can be 1% off."""

    total: jax.Array
    excess: jax.Array

    @classmethod
    def zero(cls, *shape: int) -> "Sum":
        return cls(jnp.zeros(shape), jnp.zeros(shape))

    def plus(self, x: Number) -> "Sum":
        corrected = x - self.excess
        total = self.total + corrected
        return Sum(total, (total - self.total) - corrected)
