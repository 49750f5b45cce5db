"""Storing a sweep's work as it goes, so that little is lost if the process is."""

import contextlib
import hashlib
import json
import threading
import time
import uuid
from pathlib import Path

import numpy as np

from vfa_jax.results import atomic_files, ownership
from vfa_jax.results.arrays import Piece, Results, run_bytes
from vfa_jax.results.store import Store
from vfa_jax.sweeps.work import Work

# A unit can wait this long to be paused, and as long again to be stored if it ends instead.
SHORTEST_WAIT, LONGEST_WAIT, SHARE_OF_TIME = 2.0, 25.0, 0.02
_SMALL_BYTES = 2**22


class Journal:
    """Finished runs go to the store in pieces, and the state of unfinished ones beside them."""

    def __init__(self, store: Store, results: Results) -> None:
        self._store, self._results = store, results
        self._sweep = store.begin(results.layout)
        self._began = self._flushed = time.monotonic()
        self._unstored: list[np.ndarray] = []
        self._small: tuple[Path, np.ndarray] | None = None
        """The last piece, if it is so small that the next should take it in."""
        self._states: dict[Path, np.ndarray] = {}
        """For each file of state, the units that have nothing newer."""
        self._lock = threading.Lock()

    @property
    def patience(self) -> float:
        """The seconds for which work may go unstored."""
        elapsed = time.monotonic() - self._began
        return min(max(SHARE_OF_TIME * elapsed, SHORTEST_WAIT), LONGEST_WAIT)

    def finished(self, piece: Piece) -> None:
        """Notes runs that are in the results, for the next flush."""
        with self._lock:
            self._unstored.append(self._numbers(piece.cells, piece.seeds))

    def paused(self, work: Work) -> None:
        """Stores units in progress."""
        path = self._store.parts / f"{state_name(self._results)}-{uuid.uuid4().hex}.state"
        arrays = dict(zip(("cells", "seeds", "shares"), work[:3], strict=True))
        state = {f"state_{i}": x for i, x in enumerate(work.state)}
        atomic_files.write_arrays(path, arrays | {"room": np.array(work.room)} | state)
        self._supersede(units := self._numbers(work.cells[:, 0], work.seeds))
        with self._lock:
            self._states[path] = units

    def carry_on_from(self, stored: dict[Path, Work]) -> None:
        """Takes charge of these files, each of which goes once all its units are further on."""
        for path, work in stored.items():
            unfinished = ~self._results.ran[work.cells[:, 0], work.seeds]
            self._states[path] = self._numbers(work.cells[:, 0], work.seeds)[unfinished]

    def flush_if_due(self) -> None:
        if time.monotonic() - self._flushed > self.patience:
            self.flush()

    def flush(self) -> None:
        """Stores the runs that have finished since the last time."""
        self._flushed, count = time.monotonic(), len(self._unstored)
        if not count:
            return
        runs = new = np.concatenate(self._unstored[:count])
        if self._small:
            runs = np.concatenate([self._small[1], new])
        paths = [self._store.add(self._sweep, piece) for piece in self._results.pieces(runs)]
        if self._small:
            self._small[0].unlink(missing_ok=True)
        is_small = 0 < len(runs) * run_bytes(self._results.layout) < _SMALL_BYTES
        self._small = (paths[0], runs) if is_small else None
        with self._lock:
            del self._unstored[:count]
        self._supersede(new)

    def _supersede(self, runs: np.ndarray) -> None:
        with self._lock:
            self._states = {path: own[~np.isin(own, runs)] for path, own in self._states.items()}
            for path in [path for path, own in self._states.items() if not len(own)]:
                del self._states[path]
                path.unlink(missing_ok=True)

    def _numbers(self, cells: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        return cells * len(self._results.layout.seeds) + seeds


def state_name(results: Results) -> str:
    """A run's state serves only the same sweep, with the same versions and kind of device."""
    attributes = results.layout.attributes
    about = (
        attributes["config"],
        attributes["versions"],
        json.loads(attributes["hardware"])["backend"],
    )
    return hashlib.sha256(json.dumps(about).encode()).hexdigest()[:16]


def stored_states(store: Store, results: Results, wanted: np.ndarray) -> dict[Path, Work]:
    """The sweep's paused work that has a wanted run. Damaged files are reported."""
    found = {}
    for path in _states_named(store, state_name(results)):
        with contextlib.suppress(FileNotFoundError), store.noting_damage(path):
            arrays = atomic_files.read_arrays(path)
            cells, seeds, shares, room = map(arrays.pop, ("cells", "seeds", "shares", "room"))
            if wanted[cells[:, 0], seeds].any():
                found[path] = Work(cells, seeds, shares, tuple(arrays.values()), int(room))
    return found


def remove_states(store: Store, name: str = "*") -> None:
    """Removes the paused work with this `state_name`, or all."""
    for path in _states_named(store, name):
        ownership.remove(path)


def _states_named(store: Store, name: str) -> list[Path]:
    return [path for path in ownership.listed(store.parts, "state") if path.match(f"{name}-*")]
