"""A replay buffer: a ring of the latest transitions, one packed row each."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from vfa_jax.compiler.loops import Scratch
from vfa_jax.compiler.rows import write_row
from vfa_jax.replay.packing import Packing
from vfa_jax.schema.fields import Number, PyTree
from vfa_jax.updates.deep_q import Batch
from vfa_jax.updates.experience import Experience
from vfa_jax.updates.targets import Stretch
from vfa_jax.values.features import Space


class Ring(NamedTuple):
    """The rows, and how many transitions were ever added. Number t is in row t mod its length."""

    rows: Scratch
    added: jax.Array


class Replay(NamedTuple):
    """A buffer's shape. Transitions come `environments` at a time, one from each in order."""

    space: Space
    capacity: int
    environments: int = 1

    @property
    def length(self) -> int:
        """The rows of the ring. Those about to be written are never read, as `Scratch` needs."""
        return self.capacity + self.environments

    def init(self) -> Ring:
        """An empty buffer."""
        return Ring(
            Scratch(jnp.zeros((self.length, self._packing.words), jnp.uint32)), jnp.int32(0)
        )

    def size(self, ring: Ring) -> jax.Array:
        """How many transitions can be drawn."""
        return jnp.minimum(ring.added, self.capacity)

    def add(self, ring: Ring, experience: Experience) -> Ring:
        """With one more transition from each environment."""
        new, first = self._packing.pack(experience), ring.added % self.length
        if self.environments == 1:
            rows = write_row(ring.rows.rows, first, new[0])
        else:
            rows = ring.rows.rows.at[(first + jnp.arange(self.environments)) % self.length].set(new)
        return Ring(Scratch(rows), ring.added + self.environments)

    def draw(self, ring: Ring, key: jax.Array, count: int) -> jax.Array:
        """The ages of uniformly drawn transitions. The latest has age 0."""
        # Threefry, since a CPU does not vectorize Philox's wide products.
        key = jax.random.wrap_key_data(jax.random.key_data(key)[:2], impl="threefry2x32")
        return jax.random.randint(key, (count,), 0, jnp.maximum(self.size(ring), 1), jnp.int32)

    def row_or_age(self, ring: Ring, other: Any) -> jax.Array:
        """The row of an age, and equally the age of a row."""
        return (ring.added - 1 - other) % self.length

    def read(self, ring: Ring, ages: jax.Array) -> Experience:
        """The transitions of these ages."""
        rows = ring.rows.rows.at[self.row_or_age(ring, ages)].get(mode="promise_in_bounds")
        return self._packing.unpack(rows)

    def batch(self, ring: Ring, ages: jax.Array, discount: Number, n: int = 1) -> Batch:
        """Up to n steps from each of these: fewer where the episode or the buffer ends first."""
        first = last = self.read(ring, ages)
        so_far = Stretch(first.rewards, jnp.where(first.terminated, 0, discount))

        def extend(state: tuple[Any, ...], _: None) -> tuple[tuple[Any, ...], None]:
            ages, last, so_far = state
            goes_on = ~(last.terminated | last.truncated) & (ages >= self.environments)
            ages = jnp.where(goes_on, ages - self.environments, ages)
            step = self.read(ring, ages)
            gamma = jnp.where(goes_on, jnp.where(step.terminated, 0, discount), 1)
            return (
                ages,
                step,
                so_far.then(Stretch(jnp.where(goes_on, step.rewards, 0), gamma)),
            ), None

        if n > 1:
            (_, last, so_far), _ = jax.lax.scan(extend, (ages, last, so_far), length=n - 1)
        return Batch(first.observations, first.actions, *so_far, last.next_observations)  # type: ignore[call-arg]

    @property
    def _packing(self) -> Packing:
        def transition(observation: PyTree, number: Any, flag: Any, action: Any) -> Experience:
            return Experience(observation, number, observation, flag, flag, action)

        scalars = (jax.ShapeDtypeStruct((), jnp.result_type(t)) for t in (float, bool, jnp.int32))
        as_bits = self.space.binary and not self.space.presumed
        binary = jax.tree.map(lambda _: as_bits, self.space.example)
        return Packing(
            transition(self.space.example, *scalars), transition(binary, False, False, False)
        )
