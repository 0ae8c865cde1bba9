"""What replaces a file or a folder is for the same readers."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from operator import and_
from pathlib import Path


def copy_permissions(old: Path, new: Path) -> None:
    """Give `new` the owner, group, mode and access list of `old`, if that exists."""
    if not old.exists():
        return
    status = old.stat()
    mode = stat.S_IMODE(status.st_mode)
    shutil.copystat(old, new)
    os.utime(new)
    try:
        os.chown(new, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
    except OSError:  # The group's rights must not pass to another group.
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    new.chmod(mode)


def all_may_read(folder: Path) -> bool:
    """Say whether every user may read a folder's entries, and theirs."""
    entries = [*folder.glob("[!.]*"), *folder.glob("[!.]*/[!.]*")]
    return all(entry.stat().st_mode & stat.S_IROTH for entry in entries if entry.exists())


def copy_folder_permissions(old: Path, new: Path) -> None:
    """Copy permissions for each entry under `new`. One that replaces none gets the strictest."""
    pairs = [(old / entry.relative_to(new), entry) for entry in new.rglob("*")]
    modes = [before.stat().st_mode for before, _ in pairs if before.is_file()]
    allowed = reduce(and_, modes, 0o777) | stat.S_IRWXU
    for before, entry in pairs:
        if before.exists():
            copy_permissions(before, entry)
        elif entry.is_file():
            entry.chmod(stat.S_IMODE(entry.stat().st_mode) & allowed)


@contextmanager
def same_mode(path: Path) -> Iterator[None]:
    """Put back the mode of a file that a library replaces within the block."""
    mode = stat.S_IMODE(path.stat().st_mode) if path.is_file() else None
    yield
    if mode is not None and stat.S_IMODE(path.stat().st_mode) != mode:
        path.chmod(mode)
