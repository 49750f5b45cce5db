"""One machine's share of a sweep. It follows from the config alone, so shards need not meet."""

import re
from typing import NamedTuple

import numpy as np

from vfa_jax.schema.errors import ConfigError
from vfa_jax.sweeps.planning.batches import LANES
from vfa_jax.sweeps.planning.plan import Plan


class Shard(NamedTuple):
    """Share `number` of `count`, counted from 0."""

    number: int
    count: int  # type: ignore[assignment]

    @classmethod
    def parse(cls, given: str | tuple[int, int] | None) -> "Shard":
        text = "/".join(map(str, given)) if isinstance(given, tuple | list) else given
        found = re.fullmatch(
            r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", "0/1" if text is None else str(text)
        )
        if not found or int(found[1]) >= int(found[2]):
            raise ConfigError(
                f"shard: must be i/n with i from 0 to n − 1, as in 0/4, not {given!r}"
            )
        return cls(int(found[1]), int(found[2]))

    def runs(self, plan: Plan) -> np.ndarray:
        """Its runs, as (cells, seeds). They are dealt in turn, so that the shares cost alike."""
        seeds = len(plan.config.seeds)
        mine, dealt = np.zeros((np.prod(plan.grid.shape, dtype=int), seeds), bool), 0
        for case in plan.cases:
            together = max(LANES) if case.agent.shares_trajectories else 1
            groups = np.arange(case.size, dtype=np.int32) // together
            turns = dealt + groups[:, None] * seeds + np.arange(seeds, dtype=np.int32)
            mine[plan.grid.cells(case)[:, 0]] = turns % self.count == self.number
            dealt = int(turns[-1, -1]) + 1
        return mine
