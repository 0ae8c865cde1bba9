"""How much memory a build may use."""

import os
import re
from pathlib import Path

from mgmi.features.errors import InputError

UNITS = {"MB": 10**6, "GB": 10**9, "TB": 10**12, "MIB": 2**20, "GIB": 2**30, "TIB": 2**40}
LEAST = 200 * 10**6
CONTAINER_LIMITS = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]


def memory_limit(text: str | None) -> int:
    """Bytes, from text such as "2GB". By default half of what the machine or its container has."""
    if text is None:
        sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
        limits = [path.read_text().strip() for path in map(Path, CONTAINER_LIMITS) if path.exists()]
        return max(LEAST, min(sizes + [int(limit) for limit in limits if limit.isdigit()]) // 2)
    size = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([MGT])(I?)B?", text.strip().upper())
    limit = int(float(size[1]) * UNITS[f"{size[2]}{size[3]}B"]) if size else 0
    if limit < LEAST:
        raise InputError(f"--memory {text}: give a size of 200MB or more, such as 2GB.")
    return limit
