"""How far the sweeps in a folder are."""

from collections.abc import Iterator
from pathlib import Path

from vfa_jax.results import ownership
from vfa_jax.results.arrays import count_missing
from vfa_jax.results.folder import Reader


def status(folder: Path) -> Iterator[str]:
    """Lines on what is done, what is missing and what is damaged."""
    with Reader(folder) as store:
        if not store.sweeps:
            store.check_holds_results()
        results = store.ran()
    layout, done = results.layout, int(results.ran.sum())
    missing = count_missing(layout, results.ran, list(store.sweeps.values()))
    total = done + missing
    word = "Unfinished" if missing else "Complete"
    yield f"{word}: {done:,} of {total:,} runs are done ({100 * done // max(total, 1)}%)."
    sizes = [f"{size:,} {dim}" for dim, size in zip(layout.keys, layout.shape, strict=True)]
    yield f"Grid: {' × '.join([*sizes, f'{len(layout.seeds):,} seed'])}"
    if missing and set(ownership.listed(store.parts, "state")) - store.damaged.keys():
        yield "Some of the missing runs are stored part of the way."
    for path, cause in store.damaged.items():
        yield f"Damaged, and not used: {path} ({cause})"
    if missing:
        yield "The same `vfa run` again carries on."
