"""This process's surroundings: the processors and memory that it may use, and its variables."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

MEMBERSHIP = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")


def usable_cpus() -> int:
    """Return the processors that this process may run on, or its CPU quota if that is less."""
    return cpu_quota() or visible_cpus()


def visible_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cpu_quota() -> int | None:
    """Return the quota in whole processors, or None if it is no tighter than what is visible."""
    counts = []
    for folder in cgroup_folders("cpu"):
        version_1 = numbers_in(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if (limit := numbers_in(folder, "cpu.max") or version_1) and limit[0] > 0:
            counts.append(math.ceil(limit[0] / limit[1]))
    return min((count for count in counts if count < visible_cpus()), default=None)


def usable_memory() -> int:
    """Return the machine's memory in bytes, or this process's limit if that is less."""
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for folder in cgroup_folders("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            sizes += numbers_in(folder, name)
    return min(sizes)


def cgroup_folders(controller: str) -> Iterator[Path]:
    """Yield this process's cgroup, of version 1 or 2, and all above it: each one's limits hold."""
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                root = CGROUPS / controller if controllers else CGROUPS
                own = PurePosixPath(path.lstrip("/"))
                yield from (root / group for group in (own, *own.parents))


def numbers_in(folder: Path, *names: str) -> list[int]:
    """Return the numbers in some files, or none if a file is missing or says "max"."""
    try:
        return [int(word) for name in names for word in (folder / name).read_text().split()]
    except OSError, ValueError:
        return []


@contextmanager
def default_variable(name: str, value: str) -> Iterator[None]:
    """Set an environment variable within a block, unless it is set already."""
    added = name not in os.environ
    os.environ.setdefault(name, value)
    try:
        yield
    finally:
        if added:
            os.environ.pop(name, None)
