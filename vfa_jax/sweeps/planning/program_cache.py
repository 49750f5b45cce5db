"""The compiled programs that a process keeps, by signature. Each takes tens of megabytes."""

import collections
import functools
import threading
from collections.abc import Callable, Collection, Hashable
from typing import Any

MOST_KEPT, MOST_UNUSED_OWN = 128, 4

_lock = threading.Lock()
_kept: collections.OrderedDict[Any, dict[Hashable, Any]] = collections.OrderedDict()


def kept[T](make: Callable[..., T]) -> Callable[..., T]:
    """A function of a signature and more, which threads call once between them."""

    @functools.wraps(make)
    def once(signature: Any, *arguments: Any) -> T:
        with _lock:
            made = _kept.setdefault(signature._replace(device=None), {})
            _kept.move_to_end(signature._replace(device=None))
            if len(_kept) > MOST_KEPT:
                _kept.popitem(last=False)
            key = make, signature.device, *arguments
            making = made.setdefault((key, "lock"), threading.Lock())
        with making:
            if key not in made:
                made[key] = make(signature, *arguments)
        return made[key]

    return once


def forget_old_code(in_use: Collection[Any]) -> None:
    """Drops all but the latest few programs of users' code. Each edit leaves one behind."""
    with _lock:
        unused = [x for x in _kept if x.code.digests and x.code not in in_use]
        for signature in unused[:-MOST_UNUSED_OWN]:
            del _kept[signature]
