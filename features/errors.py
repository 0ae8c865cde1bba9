"""The error for bad input, and making other errors and messages fit to be shown."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

CONTROLS = {
    code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"
}


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot drive a terminal."""
    return text.translate(CONTROLS)


def make_printable(record: logging.LogRecord) -> bool:
    """Apply `printable` to a log record. This is a filter, so it holds for every handler."""
    record.msg, record.args = printable(record.getMessage()), None
    return True


class InputError(Exception):
    """The input is bad. The message says what was found, where, and what to do."""

    def __str__(self) -> str:
        return printable(super().__str__())


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Say how to install an extra if the block's imports fail."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f'this needs {error.name}. In the mgmi folder, run: pip install ".[{name}]"'
        ) from None


@contextmanager
def interruptible() -> Iterator[None]:
    """Raise Ctrl-C as KeyboardInterrupt again, where DuckDB has made it a RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise
