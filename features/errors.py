"""The one error that means "your input, not our bug", and others made plain."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Bad input. The message says what was found, where, and what to do."""


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around the imports of an optional part: say how to install what is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f'this needs {error.name}. In the mgmi folder, run: pip install ".[{name}]"'
        ) from None


@contextmanager
def interruptible() -> Iterator[None]:
    """DuckDB turns Ctrl-C into a plain RuntimeError. Turn it back."""
    try:
        yield
    except RuntimeError as error:
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise
