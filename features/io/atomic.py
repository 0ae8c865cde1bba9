"""Writing that is all or nothing: into a hidden draft, which a rename then makes public."""

import io
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from mgmi.features.errors import InputError
from mgmi.features.io.locks import LOCK, BusyError, locked
from mgmi.features.io.permissions import all_may_read, copy_folder_permissions, copy_permissions

if TYPE_CHECKING:
    import polars as pl

DRAFT = ".mgmi-draft"
PENDING = ".mgmi-next"
"""Inside a folder: a whole new version, whose entries are being moved into place."""
WORK_IN_PROGRESS = (DRAFT, LOCK)
"""What a folder holds while it is being written, and after a writer was killed."""


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yield a path to write. When the block ends well, that file replaces `path`.

    It keeps the permissions of the file that it replaces.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    with parents_of(path), ExitStack() as stack:
        clear_abandoned_drafts(path.parent)
        folder = None
        while not folder:
            with suppress(BusyError):  # Another writer took it for abandoned.
                name = f"{DRAFT}-{uuid.uuid4().hex}"
                folder = stack.enter_context(workspace(path.with_name(name), path))
        draft = folder / f"draft{path.suffix}"
        yield draft
        flush(draft)
        copy_permissions(path, draft)
        draft.replace(path)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder. When the block ends well, it becomes `path`, which must not exist."""
    path = path.resolve()
    hidden = path.with_name(f".{path.name}{DRAFT}")
    with parents_of(path), workspace(hidden, path, private=False) as folder:
        if path.exists():
            raise InputError(f"{path} exists already. Name another folder.")
        (draft := folder / "draft").mkdir()
        yield draft
        flush(draft)
        draft.rename(path)


@contextmanager
def new_version(path: Path, marker: str) -> Iterator[Path]:
    """Yield an empty folder, whose entries then replace those of the same names in `path`.

    They keep those entries' permissions, and other entries stay in place. One rename, to `PENDING`,
    decides between the old and the new version, so readers look there first. The entry named
    `marker` moves last.
    """
    if not path.exists():
        with new_folder(path) as draft:
            yield draft
        return
    # Spark's executors may be other users, so a draft is closed only if it has to be.
    with locked(path), workspace(path / DRAFT, path, private=not all_may_read(path)) as folder:
        move_pending(path, marker)
        (draft := folder / "draft").mkdir()
        yield draft
        flush(draft)
        copy_folder_permissions(path, draft)
        draft.rename(path / PENDING)
        move_pending(path, marker)


def read_entry(path: Path, name: str) -> bytes | None:
    """Read a file of the latest version of a folder, or return None if it has none."""
    for file in (path / PENDING / name, path / name):
        with suppress(FileNotFoundError, NotADirectoryError):
            return file.read_bytes()
    return None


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
def workspace(folder: Path, name: Path, private: bool = True) -> Iterator[Path]:
    """Hold an empty folder for a draft, closed to other users if private, and then remove it."""
    folder.mkdir(stat.S_IRWXU if private else 0o777, exist_ok=True)
    try:
        with locked(folder, name):
            try:
                empty(folder)  # A killed writer may have left its draft.
                yield folder
            finally:
                with suppress(OSError):
                    empty(folder)
    finally:
        with suppress(OSError):  # It stays if it holds another writer's lock.
            folder.rmdir()


def empty(folder: Path) -> None:
    for entry in folder.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        elif entry.name != LOCK:
            entry.unlink()


def clear_abandoned_drafts(folder: Path) -> None:
    """Remove the drafts of files whose writers were killed. A living writer holds its lock."""
    for draft in folder.glob(f"{DRAFT}-{'[0-9a-f]' * 32}"):
        if not draft.is_symlink():
            with suppress(BusyError, OSError), workspace(draft, draft):
                pass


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
    """Put a draft on the disk before its rename is, in case the power fails."""
    for entry in [path, *path.rglob("*")]:
        descriptor = os.open(entry, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def parquet_bytes(table: pl.DataFrame) -> bytes:
    """Return Parquet for Python to write, as Polars does not report a full disk as an OSError."""
    table.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()
