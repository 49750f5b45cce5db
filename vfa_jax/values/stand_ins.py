"""What a user's agent gets for its weights and its trace while their dense work is put off.

Both are views of one `DeferredWeights`. They do what a trace is for: z ← cz, adding or setting
active features, w ← w + cz, and reading at active features. Anything else raises, and so does the
use of a view that a later write has outdated. The agent is then traced with arrays.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import get_opaque_trace_state

from vfa_jax.schema.fields import Number
from vfa_jax.values.deferred import DeferredTrace, DeferredWeights
from vfa_jax.values.vectors import Pick, Sparse

_MOST_STEPS = 3


class Ledger:
    """The store, during one call of an agent. Its trace is yet to be multiplied by `scale`."""

    def __init__(self, store: DeferredWeights, scale: Number) -> None:
        self.store, self._steps_left = store.with_room(_MOST_STEPS), _MOST_STEPS
        self._trace_state = get_opaque_trace_state()
        self.weights, self.trace = Weights(self), Trace(self)
        self.trace.scale = scale
        self.has_earned = False
        """Whether the trace has been added to the weights, without which nothing is gained."""
        self._step_is_open = False
        """Whether the trace has taken a step since it was last added to the weights."""

    def with_weights(self, store: DeferredWeights, earns: bool = False) -> "Weights":
        """The weights after a change to the store."""
        self._write(store)
        self.weights, self._step_is_open = Weights(self), self._step_is_open and not earns
        self.has_earned |= earns
        return self.weights

    def with_trace(self, trace: DeferredTrace) -> "Trace":
        """The trace after a change to the store."""
        self._write(trace.store)
        self.trace, self._step_is_open = Trace(self), True
        return self.trace

    def decayed(self, scale: Number | None) -> DeferredTrace:
        """scale·z, ready for features to be added."""
        if scale is None and self._step_is_open:
            return DeferredTrace(self.store)
        self._steps_left -= 1
        if self._steps_left < 0:
            raise TypeError("decayed too often in one call")
        return DeferredTrace(self.store).times(1.0 if scale is None else scale)

    def closed(self, weights: Any, trace: Any) -> tuple[DeferredWeights, jax.Array]:
        """The store and the scale that hold what the agent has returned."""
        if weights is not self.weights or not isinstance(trace, Trace):
            raise TypeError("not the latest weights and trace")
        return trace.ledger.store, jnp.asarray(
            1.0 if trace.scale is None else trace.scale, trace.dtype
        )

    def _write(self, store: DeferredWeights) -> None:
        if get_opaque_trace_state() != self._trace_state:
            raise TypeError("written to inside a branch, a loop or a transformation")
        self.store = store


class _View:
    __array_ufunc__ = None  # so that NumPy's numbers leave a product to us

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._origin = ledger, self
        self.shape, self.dtype = ledger.store.weights.shape, ledger.store.weights.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __eq__(self, other: object) -> bool:
        raise TypeError("compared")

    __hash__ = object.__hash__

    @property
    def ledger(self) -> Ledger:
        if all(self._origin is not x for x in (self._ledger.weights, self._ledger.trace)):
            raise TypeError("used after a later write")
        return self._ledger


class Weights(_View):
    """w."""

    def read(self, pick: Pick) -> jax.Array:
        return self.ledger.store.read(pick)

    def add(self, x: Sparse, scale: Number) -> "Weights":
        return self.ledger.with_weights(self.ledger.store.add(x, scale))

    def __add__(self, trace: "Trace") -> "Weights":
        return trace.added_to(self, 1.0)

    def __sub__(self, trace: "Trace") -> "Weights":
        return trace.added_to(self, -1.0)

    __radd__ = __add__


class Trace(_View):
    """z, times a `scale` that is yet to be applied."""

    scale: Number | None = None

    def read(self, pick: Pick) -> jax.Array:
        return self._scaled(DeferredTrace(self.ledger.store).read(pick))

    def times(self, scale: Any) -> "Trace":
        if isinstance(scale, _View) or jnp.ndim(scale):
            raise TypeError("multiplied by more than a number")
        scaled = Trace(self.ledger)
        scaled._origin, scaled.scale = self._origin, self._scaled(scale)
        return scaled

    def add(self, x: Sparse, scale: Number) -> "Trace":
        return self.ledger.with_trace(self.ledger.decayed(self.scale).add(x, scale))

    def replace(self, x: Sparse, value: Number) -> "Trace":
        return self.ledger.with_trace(self.ledger.decayed(self.scale).replace(x, value))

    def added_to(self, weights: Any, scale: Number) -> Weights:
        if not isinstance(weights, Weights) or jnp.ndim(scale):
            raise TypeError("added to something else than the weights")
        store = DeferredTrace(self.ledger.store).added_to(None, self._scaled(scale))
        return weights.ledger.with_weights(store, earns=True)

    def __truediv__(self, divisor: Number) -> "Trace":
        return self.times(1 / divisor)

    __mul__ = __rmul__ = times

    def _scaled(self, x: Any) -> Any:
        return x if self.scale is None else self.scale * x
