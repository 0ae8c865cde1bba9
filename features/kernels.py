"""Compiling loops with numba, also where no folder can hold the compiled code."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def njit(**options: Any) -> Callable[[Function], Any]:
    """Do as `numba.njit`. With no writable cache folder, each process compiles for itself."""

    def compile_(function: Function) -> Any:
        try:
            return numba.njit(**options)(function)  # noqa: TID251
        except RuntimeError:  # numba's "no locator available".
            options["cache"] = False
            return numba.njit(**options)(function)  # noqa: TID251

    return compile_
