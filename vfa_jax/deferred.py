"""Weights and an eligibility trace whose dense operations are put off, exactly.

With sparse features, z ← cz and w ← w + cz touch every weight, although a step reads only a few.
Here each feature is stamped with the step at which it was last active, and two short tables say
what has become of a unit of trace since each recent step:

    z[i] = trace[i] · decayed[stamp[i]]
    w[i] = weights[i] + trace[i] · earned[stamp[i]]

The dense operations then change only the tables. When those are full, every feature is brought up
to date. With tables of about √d entries a step costs about √d, and no term is dropped.

`DeferredWeights` and `DeferredTrace` stand in for the two arrays, so the update rules are the same.
They are views of one store: a rule must use whichever it got last.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from vfa_jax.fields import Number
from vfa_jax.loops import rarely
from vfa_jax.native import after, once
from vfa_jax.vectors import Pick, Sparse

WORTHWHILE = 1024
"""From this many weights on, putting the work off is faster than doing it."""


class DeferredWeights(NamedTuple):
    """w, and the store that both views share."""

    weights: jax.Array
    trace: jax.Array
    stamp: jax.Array
    decayed: jax.Array
    earned: jax.Array
    now: jax.Array

    @classmethod
    def of(cls, weights: jax.Array, lanes: tuple[int, ...]) -> "DeferredWeights":
        """These weights, with a trace of zeros."""
        shape = weights.shape[: weights.ndim - len(lanes)]
        table = jnp.zeros((16 * math.ceil(math.sqrt(math.prod(shape)) / 6), *lanes))
        stamp = jnp.zeros(shape, jnp.uint32)
        return cls(weights, jnp.zeros_like(weights), stamp, table, table, jnp.uint32(0))

    def dense(self) -> jax.Array:
        """w as an array."""
        return self.read(lambda whole: whole)

    def read(self, pick: Pick) -> jax.Array:
        return pick(self.weights) + pick(self.trace) * _look_up(self.earned, pick(self.stamp))

    def add(self, x: Sparse, scale: Number) -> "DeferredWeights":
        return self._replace(weights=x.add_to(self.weights, scale))

    def with_room(self) -> "DeferredWeights":
        """The same w and z, with room in the tables for another step."""

        def renew(full: DeferredWeights) -> DeferredWeights:
            weights = once(full.dense)
            trace = once(lambda: DeferredTrace(full).read(lambda whole: whole))
            stamp, earned, now = map(jnp.zeros_like, (full.stamp, full.earned, full.now))
            return DeferredWeights(weights, trace, stamp, _start(earned, now), earned, now)

        return rarely(self.now == len(self.earned) - 1, renew, self)


class DeferredTrace(NamedTuple):
    """z."""

    store: DeferredWeights

    def read(self, pick: Pick) -> jax.Array:
        return pick(self.store.trace) * _look_up(self.store.decayed, pick(self.store.stamp))

    def times(self, scale: Number) -> "DeferredTrace":
        """Starts a step."""
        now = self.store.now + 1
        decayed = once(lambda: _start(self.store.decayed * _beside(scale, self.store.decayed), now))
        return DeferredTrace(self.store._replace(decayed=decayed, now=now))

    def add(self, x: Sparse, scale: Number) -> "DeferredTrace":
        store = self._settled(after(scale, x))
        return DeferredTrace(store._replace(trace=x.add_to(store.trace, scale)))

    def replace(self, x: Sparse, value: Number) -> "DeferredTrace":
        store = self._settled(x)
        return DeferredTrace(store._replace(trace=x.replace_in(store.trace, value)))

    def added_to_weights(self, scale: Number) -> DeferredWeights:
        """w + scale·z."""
        store = self.store
        return store._replace(earned=store.earned + _beside(scale, store.earned) * store.decayed)

    def _settled(self, x: Sparse) -> DeferredWeights:
        """The store with the active features brought up to date."""
        store = self.store
        weights, trace, now = once(lambda: (x.each(store.read), x.each(self.read), store.now + 0))
        return store._replace(
            weights=x.put(store.weights, weights),
            trace=x.put(store.trace, trace),
            stamp=x.replace_in(store.stamp, now),
        )


def _look_up(table: jax.Array, stamp: jax.Array) -> jax.Array:
    return table.at[stamp].get(mode="clip")


def _start(decayed: jax.Array, now: jax.Array) -> jax.Array:
    return jnp.where(jax.lax.broadcasted_iota(jnp.uint32, decayed.shape, 0) == now, 1, decayed)


def _beside(scale: Number, table: jax.Array) -> jax.Array:
    return jnp.broadcast_to(scale, table.shape)
