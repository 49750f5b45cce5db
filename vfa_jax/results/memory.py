"""How much main memory this process may still take."""

import psutil

from vfa_jax.results import cgroups


def free_memory() -> int:
    """Bytes that are free on the machine, and within the limits of a container or batch job."""
    return max(0, min([psutil.virtual_memory().available, *cgroups.memory_left()]))


def in_words(size: float) -> str:
    """A number of bytes, for a message."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"
