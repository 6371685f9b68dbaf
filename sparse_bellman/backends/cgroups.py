"""Read the limits of this process's Linux control groups, in versions 1 and 2.

Slurm and systemd set a limit on an ancestor of the process's cgroup, and a container mounts only
a subtree. So the effective limit is the minimum from the process's cgroup up to the mount point.
"""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_PROCESS_DIRECTORY = Path("/proc/self")


def read_memory_limit() -> float:
    """Return the hard memory limit in bytes, or inf."""
    limits = (
        _read_text(directory / name).strip()
        for directory in _find_directories("memory")
        for name in ("memory.max", "memory.limit_in_bytes")
    )
    return min((int(limit) for limit in limits if limit.isdecimal()), default=math.inf)


def read_cpu_quota() -> float:
    """Return the CPU bandwidth limit as a number of CPUs, or inf."""
    quotas = [math.inf]
    for directory in _find_directories("cpu"):
        names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
        match [field for name in names for field in _read_text(directory / name).split()]:
            case [quota, period] if quota.isdecimal():  # "max" and "-1" mean unlimited.
                quotas.append(int(quota) / int(period))
    return min(quotas)


def _find_directories(controller: str) -> Iterator[Path]:
    """Yield the directories of the process's cgroups and of their visible ancestors."""
    for line in _read_text(_PROCESS_DIRECTORY / "cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        cgroup = PurePosixPath(name)
        for root, mount_point in _find_mounts(controller if controllers else None):
            for ancestor in cgroup, *cgroup.parents:
                if ancestor.is_relative_to(root):
                    yield Path(mount_point, ancestor.relative_to(root))


def _find_mounts(controller: str | None) -> Iterator[tuple[str, str]]:
    """Yield (root cgroup, mount point) for a version 1 `controller`, or for version 2 if None."""
    for line in _read_text(_PROCESS_DIRECTORY / "mountinfo").splitlines():
        mount, separator, options = line.partition(" - cgroup " if controller else " - cgroup2 ")
        if separator and (not controller or controller in options.split()[-1].split(",")):
            root, mount_point = mount.split()[3:5]
            yield root, mount_point


def _read_text(path: Path) -> str:
    """Return the file's text, or "" where the platform or the controller does not provide it."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
