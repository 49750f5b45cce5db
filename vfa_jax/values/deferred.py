"""Weights and an eligibility trace whose dense operations are put off, exactly.

With sparse features, z ← cz and w ← w + cz touch every weight, although a step reads only a few.
Here each feature is stamped with the step at which it was last active, and two short tables say
what has become of a unit of trace since each recent step:

    z[i] = trace[i] · decayed[stamp[i]]
    w[i] = weights[i] + trace[i] · earned[stamp[i]]

The dense operations then change only the tables. When those are full, every feature is brought up
to date. With tables of about √d entries a step costs about √d, and no term is dropped.

`DeferredWeights` and `DeferredTrace` stand in for the two arrays, so the update rules are the same.
They are views of one store: a rule must use whichever it got last. Gradient-TD's secondary weights
are a third view, with tables of their own and a running z·h:

    h[i] = secondary[i] · shrunk[stamp[i]] + trace[i] · earned[stamp[i]]
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from vfa_jax.compiler.loops import rarely
from vfa_jax.compiler.native import after, once
from vfa_jax.schema.fields import Number
from vfa_jax.values.vectors import Pick, Sparse

WORTHWHILE = 1024
"""From this many weights on, putting the work off is faster than doing it."""


class Secondary(NamedTuple):
    """What a store holds for h."""

    weights: jax.Array
    shrunk: jax.Array
    earned: jax.Array
    overlap: jax.Array
    """z·h."""
    norm: jax.Array
    """z·z."""


class DeferredWeights(NamedTuple):
    """w, and the store that both views share."""

    weights: jax.Array
    trace: jax.Array
    stamp: jax.Array
    decayed: jax.Array
    earned: jax.Array
    now: jax.Array
    secondary: Any = None

    @classmethod
    def of(cls, weights: jax.Array, lanes: tuple[int, ...]) -> "DeferredWeights":
        """These weights, with a trace of zeros."""
        shape = weights.shape[: weights.ndim - len(lanes)]
        table = jnp.zeros((16 * math.ceil(math.sqrt(math.prod(shape)) / 6), *lanes))
        stamp = jnp.zeros(shape, jnp.uint32)
        return cls(weights, jnp.zeros_like(weights), stamp, table, table, jnp.uint32(0))

    def with_secondary(self) -> "DeferredWeights":
        """A new store, with secondary weights of zeros."""
        table, number = self.earned, self.earned[0]
        return self._replace(secondary=Secondary(self.trace, table + 1, table, number, number))

    def dense(self) -> jax.Array:
        """w as an array."""
        return self.read(lambda whole: whole)

    def read(self, pick: Pick) -> jax.Array:
        return pick(self.weights) + pick(self.trace) * _look_up(self.earned, pick(self.stamp))

    def add(self, x: Sparse, scale: Number) -> "DeferredWeights":
        return self._replace(weights=x.add_to(self.weights, scale))

    def with_room(self, steps: int = 1) -> "DeferredWeights":
        """The same w and z, with room in the tables for so many more steps."""

        def renew(full: DeferredWeights) -> DeferredWeights:
            weights = once(full.dense)
            trace = once(lambda: DeferredTrace(full).read(lambda whole: whole))
            stamp, earned, now = map(jnp.zeros_like, (full.stamp, full.earned, full.now))
            if secondary := full.secondary:
                h = once(lambda: DeferredSecondary(full).read(lambda whole: whole))
                secondary = secondary._replace(weights=h, shrunk=earned + 1, earned=earned)
                trace = after(h, trace)
            decayed = _start(earned, now)
            return DeferredWeights(weights, trace, stamp, decayed, earned, now, secondary)

        return rarely(self.now >= len(self.earned) - steps, renew, self)


class DeferredTrace(NamedTuple):
    """z."""

    store: DeferredWeights

    def read(self, pick: Pick) -> jax.Array:
        return pick(self.store.trace) * _look_up(self.store.decayed, pick(self.store.stamp))

    def times(self, scale: Number) -> "DeferredTrace":
        """Starts a step."""
        now = self.store.now + 1
        decayed = once(lambda: _start(self.store.decayed * _beside(scale, self.store.decayed), now))
        if h := self.store.secondary:
            h = h._replace(
                shrunk=once(lambda: _start(h.shrunk, now)),
                overlap=scale * h.overlap,
                norm=scale**2 * h.norm,
            )
        return DeferredTrace(self.store._replace(decayed=decayed, now=now, secondary=h))

    def add(self, x: Sparse, scale: Number) -> "DeferredTrace":
        store = self._settled(after(scale, x))
        if not (h := store.secondary):
            return DeferredTrace(store._replace(trace=x.add_to(store.trace, scale)))
        before = x.dot(store.trace)
        trace = x.add_to(store.trace, after(before, scale))
        overlap, norm = (
            h.overlap + scale * x.dot(h.weights),
            h.norm + scale * (before + x.dot(trace)),
        )
        return DeferredTrace(
            store._replace(trace=trace, secondary=h._replace(overlap=overlap, norm=norm))
        )

    def replace(self, x: Sparse, value: Number) -> "DeferredTrace":
        store = self._settled(x)
        return DeferredTrace(store._replace(trace=x.replace_in(store.trace, value)))

    def added_to(self, weights: Any, scale: Number) -> Any:
        """w + scale·z, or h + scale·z."""
        store = self.store
        gain = _beside(scale, store.earned) * store.decayed
        if not isinstance(weights, DeferredSecondary):
            return store._replace(earned=store.earned + gain)
        h = weights.store.secondary
        return weights.changed(earned=h.earned + gain, overlap=h.overlap + scale * h.norm)

    def dot(self, secondary: "DeferredSecondary") -> jax.Array:
        """z·h."""
        return secondary.store.secondary.overlap

    def _settled(self, x: Sparse) -> DeferredWeights:
        """The store with the active features brought up to date."""
        store, h = self.store, self.store.secondary
        views: Any = store, self, *([DeferredSecondary(store)] if h else [])
        (weights, trace, *rest), now = once(
            lambda: ([x.each(v.read) for v in views], store.now + 0)
        )
        return store._replace(
            weights=x.put(store.weights, weights),
            trace=x.put(store.trace, trace),
            stamp=x.replace_in(store.stamp, now),
            secondary=h and h._replace(weights=x.put(h.weights, *rest)),
        )


class DeferredSecondary(NamedTuple):
    """h. Only the vector that the trace has just taken in may be added to it."""

    store: DeferredWeights

    def read(self, pick: Pick) -> jax.Array:
        h, stamp = self.store.secondary, pick(self.store.stamp)
        own = pick(h.weights) * _look_up(h.shrunk, stamp)
        return own + pick(self.store.trace) * _look_up(h.earned, stamp)

    def add(self, x: Sparse, scale: Number) -> "DeferredSecondary":
        store, h = self.store, self.store.secondary
        shrunk = once(lambda: x.each(lambda pick: pick(h.weights) * h.shrunk[store.now]))
        return self.changed(
            weights=x.add_to(x.put(h.weights, shrunk), scale),
            shrunk=once(lambda: _start(h.shrunk, after(shrunk, store.now))),
            overlap=h.overlap + scale * x.dot(store.trace),
        )

    def added_to(self, _: Any, scale: Number) -> "DeferredSecondary":
        """h + scale·h."""
        h = self.store.secondary
        parts = {"shrunk": h.shrunk, "earned": h.earned, "overlap": h.overlap}
        return self.changed(**{name: x + _beside(scale, x) * x for name, x in parts.items()})

    def changed(self, **parts: jax.Array) -> "DeferredSecondary":
        return DeferredSecondary(
            self.store._replace(secondary=self.store.secondary._replace(**parts))
        )


def _look_up(table: jax.Array, stamp: jax.Array) -> jax.Array:
    return table.at[stamp].get(mode="clip")


def _start(decayed: jax.Array, now: jax.Array) -> jax.Array:
    return jnp.where(jax.lax.broadcasted_iota(jnp.uint32, decayed.shape, 0) == now, 1, decayed)


def _beside(scale: Number, table: jax.Array) -> jax.Array:
    return jnp.broadcast_to(scale, table.shape)
