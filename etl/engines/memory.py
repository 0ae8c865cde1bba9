"""How much memory a build may use."""

import re

from mgmi.features.errors import InputError
from mgmi.features.io.machine import usable_memory

UNITS = {"MB": 10**6, "GB": 10**9, "TB": 10**12, "MIB": 2**20, "GIB": 2**30, "TIB": 2**40}
LEAST = 200 * 10**6


def memory_limit(text: str | None) -> int:
    """Return the bytes of a text such as "2GB", or by default half of the usable memory."""
    if text is None:
        return max(LEAST, usable_memory() // 2)
    size = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([MGT])(I?)B?", text.strip().upper())
    limit = int(float(size[1]) * UNITS[f"{size[2]}{size[3]}B"]) if size else 0
    if limit < LEAST:
        raise InputError(f"--memory {text}: give a size of 200MB or more, such as 2GB.")
    return limit
