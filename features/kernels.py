"""Compiling loops with numba, and the scratch memory that they work in."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

SPARE: list[NDArray[np.uint8]] = []
"""Blocks of zeros that no kernel is using."""


def njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Do as `numba.njit`. With no writable cache folder, each process compiles for itself."""

    def compile_(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(**options)(function)  # noqa: TID251
        except RuntimeError:  # numba's "no locator available".
            options["cache"] = False
            return numba.njit(**options)(function)  # noqa: TID251

    return compile_


@contextmanager
def zeros[Number: np.generic](size: int, dtype: type[Number]) -> Iterator[NDArray[Number]]:
    """Lend an array of zeros to a kernel, which must leave it as it found it.

    A kernel touches few of its places. Clearing one for every item, on each request, would take
    longer than the kernel does.
    """
    length = size * np.dtype(dtype).itemsize
    try:
        block = SPARE.pop()
    except IndexError:
        block = np.zeros(length, np.uint8)
    if len(block) < length:
        block = np.zeros(length, np.uint8)
    yield block[:length].view(dtype)
    SPARE.append(block)
