"""The limits that a container or a batch job sets through Linux's control groups."""

import math
from collections.abc import Iterator
from pathlib import Path

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_MEMORY_FILES = (  # for versions 2 and 1: the limit, the usage, the file cache within that
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
_NO_LIMIT = 2**62  # version 1 has a larger number in place of "max"


def memory_left() -> Iterator[int]:
    """The bytes that each limit leaves."""
    for group in _groups("memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            limit = _read(group / limit_file)
            if limit.isdecimal() and int(limit) < _NO_LIMIT:
                counts = dict(line.split() for line in _read(group / "memory.stat").splitlines())
                cache = sum(int(counts.get(f"{prefix}{x}_file", 0)) for x in ("active", "inactive"))
                yield int(limit) - int(_read(group / usage_file) or 0) + cache


def cores_allowed() -> Iterator[int]:
    """The cores that each quota of processor time can keep busy."""
    for group in _groups("cpu"):
        of_version_1 = (_read(group / f"cpu.cfs_{name}_us") for name in ("quota", "period"))
        quota, period = _read(group / "cpu.max").split() or of_version_1
        if quota.isdecimal():  # no limit is "max" or -1
            yield math.ceil(int(quota) / int(period))


def _groups(controller: str) -> Iterator[Path]:
    """This process's groups and all above them. A container sees its own as the topmost."""
    for line in _read(_OWN_GROUPS).splitlines():
        _, controllers, own = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2 names none
            # Controllers may be mounted together, as cpu,cpuacct, and each has a link of its own.
            roots = {_GROUPS / controllers, _GROUPS / (controllers and controller)}
            for group in Path(own), *Path(own).parents:
                yield from (root / group.relative_to("/") for root in roots)


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
