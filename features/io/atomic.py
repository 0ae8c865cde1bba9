"""Writing that is all or nothing: into a hidden draft, which a rename then makes public."""

import fcntl
import io
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from mgmi.features.errors import InputError

if TYPE_CHECKING:
    import polars as pl

DRAFT = ".mgmi-draft"
PENDING = ".mgmi-next"
"""Inside a folder: a whole new version, whose entries are being moved into place."""


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yield a path to write. When the block ends well, that file replaces `path`."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    with parents_of(path):
        try:
            yield draft
            flush(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder. When the block ends well, it becomes `path`, which must not exist."""
    path = path.resolve()
    with parents_of(path), draft_folder(path.with_name(f".{path.name}{DRAFT}"), path) as draft:
        if path.exists():
            raise InputError(f"{path} exists already. Name another folder.")
        yield draft
        flush(draft)
        draft.rename(path)


@contextmanager
def new_version(path: Path, marker: str) -> Iterator[Path]:
    """Yield an empty folder, whose entries then replace those of the same names in `path`.

    Other entries of `path` stay in place. One rename, to `PENDING`, decides between the old and
    the new version, so readers look there first. The entry named `marker` moves last.
    """
    if not path.exists():
        with new_folder(path) as draft:
            yield draft
        return
    with locked(path), draft_folder(path / DRAFT, path) as draft:
        move_pending(path, marker)
        yield draft
        flush(draft)
        draft.rename(path / PENDING)
        move_pending(path, marker)


def move_pending(path: Path, marker: str) -> None:
    pending = path / PENDING
    if not pending.exists():
        return
    for entry in sorted(pending.iterdir(), key=lambda entry: entry.name == marker):
        if (path / entry.name).is_dir():
            shutil.rmtree(path / entry.name)
        entry.replace(path / entry.name)
    pending.rmdir()


@contextmanager
def locked(folder: Path, name: Path | None = None) -> Iterator[None]:
    """Be the only writer of a folder, or refuse. The lock ends when its process does."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            ours = os.path.samestat(os.fstat(descriptor), folder.stat())
        except (BlockingIOError, FileNotFoundError):
            ours = False
        if not ours:
            raise InputError(f"another mgmi is writing {name or folder}. Wait for it to end.")
        yield
    finally:
        os.close(descriptor)


@contextmanager
def draft_folder(draft: Path, name: Path) -> Iterator[Path]:
    """A locked folder, cleared of what a killed writer left, and removed if the block fails."""
    draft.mkdir(exist_ok=True)
    with locked(draft, name):
        for entry in draft.iterdir():
            if entry.is_dir():
                shutil.rmtree(entry)
            else:
                entry.unlink()
        try:
            yield draft
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            raise


@contextmanager
def parents_of(path: Path) -> Iterator[None]:
    """Make the missing folders above `path`, and take them away again if the block fails."""
    missing = [parent for parent in path.parents if not parent.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        with suppress(OSError):
            for parent in missing:
                parent.rmdir()
        raise


def flush(path: Path) -> None:
    """Reach the disk before the rename does, in case the power fails."""
    for entry in [path, *path.rglob("*")]:
        descriptor = os.open(entry, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def parquet_bytes(table: "pl.DataFrame") -> bytes:
    """To be written by Python, because Polars does not report a full disk as an OSError."""
    table.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()
