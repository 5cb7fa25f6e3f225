"""The memory and CPUs available to this process, within the limits of its cgroups."""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from reduce_cli.config import Settings

LIBRARY_BYTES = 350_000_000  # the interpreter, its libraries and the reader's buffers
DEFAULT_MEMORY_FRACTION = 0.5  # the rest is for the page cache and the other commands of a pipeline
CGROUP_MEMBERSHIP_PATH = Path("/proc/self/cgroup")
CGROUP_MOUNT_PATH = Path("/sys/fs/cgroup")


def get_memory_limit(settings: Settings) -> int:
    """Return `settings.memory` in bytes, or by default half of what the machine or its container has."""
    if settings.memory:
        return settings.memory
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for directory in _iter_cgroup_directories("memory"):
        limits += _read_limits(directory, "memory.max", "memory.high", "memory.limit_in_bytes")
    return int(min(limits) * DEFAULT_MEMORY_FRACTION)


def get_cpu_count() -> int:
    """Return the number of CPUs that the affinity mask and every CPU quota allow."""
    cpu_counts = [os.process_cpu_count() or 1]
    for directory in _iter_cgroup_directories("cpu"):
        match _read_limits(directory, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:  # without a quota, only the period is a number
                cpu_counts.append(math.ceil(quota / period))
    return min(cpu_counts)


def _iter_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield the directory of this process's cgroup for `controller`, and those of its ancestors.

    A container may mount its own cgroup as the root, in which case only that directory exists.
    """
    for line in _read_text(CGROUP_MEMBERSHIP_PATH).splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        root = CGROUP_MOUNT_PATH / controller if controllers else CGROUP_MOUNT_PATH  # v1, or v2
        cgroup = PurePosixPath(name.lstrip("/"))
        yield from (root / ancestor for ancestor in (cgroup, *cgroup.parents))


def _read_limits(directory: Path, *file_names: str) -> list[int]:
    """Read the numbers in the files that exist, without "max" and "-1", which mean no limit."""
    tokens = (token for name in file_names for token in _read_text(directory / name).split())
    return [int(token) for token in tokens if token.isdigit()]


def _read_text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
