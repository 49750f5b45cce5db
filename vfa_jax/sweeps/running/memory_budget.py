"""The memory of one device, shared among the threads that launch work on it."""

import contextlib
import threading
from collections.abc import Iterator

import jax


class MemoryBudget:
    """Bytes that programs may take at once. It shrinks whenever it proves too large."""

    def __init__(self, size: int, threads: int) -> None:
        self._size, self._threads = size, threads
        self._taken = 0
        self._changed = threading.Condition()

    @property
    def share(self) -> int:
        """What each thread may take without keeping another waiting."""
        return self._size // self._threads

    @contextlib.contextmanager
    def taking(self, size: int) -> Iterator[None]:
        """Waits until this much is free, or all is."""
        with self._changed:
            self._changed.wait_for(lambda: not self._taken or self._taken + size <= self._size)
            self._taken += size
        try:
            yield
        finally:
            with self._changed:
                self._taken -= size
                self._changed.notify_all()

    def back_off(self) -> None:
        """Halves what is taken now, which was too much."""
        with self._changed:
            self._size = min(self._size, self._taken // 2)

    def is_all_for(self, size: int) -> bool:
        """Whether nothing has been able to run beside something of this size."""
        return self._size < size == self._taken


def is_out_of_memory(error: BaseException) -> bool:
    """Whether the host or a device could not allocate."""
    failed = isinstance(error, jax.errors.JaxRuntimeError)
    text = str(error).lower()
    return isinstance(error, MemoryError) or (
        failed and ("resource_exhausted" in text or "out of memory" in text)
    )
