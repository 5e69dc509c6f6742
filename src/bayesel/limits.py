"""Refuses, before it is attempted, what cannot fit in memory."""

import os
import sys
from functools import cache
from pathlib import Path

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_ASSUMED_ON_WINDOWS = 2**37


def require_memory(size: float, what: str) -> None:
    """Raise a ValueError if ``what``, of ``size`` bytes, is more than this process could ever hold."""
    if size > 2**26 and size > (limit := memory_limit()):
        raise ValueError(f"{what} would need {in_units(size)} of memory, but there is only {in_units(limit)}")


def memory_limit() -> int:
    """Return the least of the machine's memory, its container's limit and this process's."""
    if sys.platform == "win32":
        return _ASSUMED_ON_WINDOWS
    import resource

    own = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min([_machine_limit(), *(limit for limit in own if limit != resource.RLIM_INFINITY)])


@cache
def _machine_limit() -> int:
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    container = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(physical, int(container)) if container.isdigit() else physical


def in_units(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
