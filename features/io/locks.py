"""One writer at a time for a folder, also across machines that share it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mgmi.features.errors import InputError

LOCK = ".mgmi-lock"


class BusyError(InputError):
    """Another process holds the folder."""


@contextmanager
def locked(folder: Path, name: Path | None = None) -> Iterator[None]:
    """Be the only writer of a folder, or refuse. The lock ends when its process does.

    It is on a file that is open for writing, since NFS passes only such locks to its server.
    """
    file = folder / LOCK
    busy = BusyError(f"another mgmi is writing {name or folder}. Wait for it to end.")
    try:
        descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o666)
    except FileNotFoundError:  # Its last holder has just removed the folder.
        raise busy from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise busy from None
        if not is_open(file, descriptor):
            raise busy
        try:
            yield
        finally:
            if is_open(file, descriptor):
                file.unlink()
    finally:
        os.close(descriptor)


def is_open(file: Path, descriptor: int) -> bool:
    """Say whether the path still leads to the open file. A holder removes it on leaving."""
    try:
        return os.path.samestat(os.fstat(descriptor), file.stat())
    except FileNotFoundError:
        return False
