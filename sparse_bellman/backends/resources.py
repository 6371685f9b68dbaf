"""The memory and the CPUs that this process may use, and the refusal of work that cannot fit."""

import math
import os
import sys
from functools import cache

from sparse_bellman.backends import cgroups
from sparse_bellman.errors import ModelError


@cache
def get_memory_limit() -> float:
    """Return the smaller of physical memory and the cgroup limit in bytes; inf where unknown."""
    if not hasattr(os, "sysconf"):
        return math.inf
    physical_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(physical_bytes, cgroups.read_memory_limit())


def require_memory(byte_count: float, description: str, advice: str = "") -> None:
    """Raise ModelError if `byte_count` exceeds the memory limit. `description` is its subject."""
    if byte_count > (limit := get_memory_limit()):
        raise ModelError(
            f"{description} needs about {byte_count / 1e9:,.1f} GB of memory, and this process "
            f"may use {limit / 1e9:,.1f} GB; {advice or 'use a smaller model or a larger machine'}"
        )


def get_peak_memory(of_children: bool = False) -> int:
    """Return the peak resident bytes of this process, or of its largest terminated child."""
    import resource

    usage = resource.getrusage(resource.RUSAGE_CHILDREN if of_children else resource.RUSAGE_SELF)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def get_cpu_count() -> int:
    """Return the number of CPUs in the affinity mask, capped by the cgroup quota rounded up."""
    return math.ceil(min(os.process_cpu_count() or 1, _get_cpu_quota()))


@cache
def _get_cpu_quota() -> float:
    return cgroups.read_cpu_quota()
