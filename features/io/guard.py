"""No output replaces an input.

A command declares its inputs with `reading`, and writes each file that a user names through
`new_output`. Files are compared as files, so links and other spellings of a path change nothing.
"""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from os import PathLike
from pathlib import Path

from mgmi.features.errors import InputError
from mgmi.features.io import hooks
from mgmi.features.io.atomic import new_file
from mgmi.features.io.folder import Input, Listing

INPUTS: ContextVar[tuple[Path, ...]] = ContextVar("inputs", default=())


@contextmanager
def reading(*inputs: str | PathLike[str] | None) -> Iterator[None]:
    """Declare files and folders as inputs within the block.

    A store, a tag folder or a run stands for its own files and the raw files behind it. Any other
    folder stands for all that lies in it.
    """
    token = INPUTS.set((*INPUTS.get(), *(Path(path) for path in inputs if path is not None)))
    try:
        yield
    finally:
        INPUTS.reset(token)


@contextmanager
def new_output(path: Path) -> Iterator[Path]:
    """Do as `new_file` does, for a path that a user has named."""
    check_output(path)
    with new_file(path) as draft:
        yield draft


def check_output(output: Path) -> None:
    """Refuse a path that is an input, or a file of any store, tag folder or run."""
    for path in INPUTS.get():
        if not listings_in(path) and overlaps(output, path):
            raise InputError(
                f"{output} would be written over or into {path}, which this command reads. "
                "Name another file."
            )
    if not output.exists():
        return
    for folder, listing in listings_around([output, *INPUTS.get()]):
        owner = f"the {listing.noun} {folder}"
        names = [listing.file_name, *listing.unlisted, *listing.crc32s()]
        if any(replaces(output, folder / name) for name in names):
            raise InputError(f"{output} would replace a file of {owner}. Name another file.")
        if any(is_raw_file(output, raw) for raw in listing.raw_files()):
            raise InputError(
                f"{output} would replace a file that {owner} was built from. Name another file."
            )


def keep_raw_files(inputs: Iterable[Input], draft: Path, out: Path) -> None:
    """Refuse a new version of the folder `out` if it would replace a file that it was read from."""
    for raw in inputs:
        if any(replaces(out / entry.name, Path(raw.name)) for entry in draft.iterdir()):
            raise InputError(
                f"{raw.name} is read to build {out}, which would replace it. Copy it elsewhere, or "
                "name another folder."
            )


def replaces(output: Path, file: Path) -> bool:
    """Say whether the output is the file, or a folder that holds it."""
    try:
        return output.samefile(file) or file.resolve().is_relative_to(output.resolve())
    except OSError:
        return False


def overlaps(output: Path, path: Path) -> bool:
    """Say whether the output replaces the path or, if that is a folder, changes what it holds."""
    if replaces(output, path):
        return True
    places = [output.resolve(), output.parent.resolve()]
    inside = any(place.is_relative_to(path.resolve()) for place in places)
    return inside or (output.exists() and any(replaces(output, file) for file in path.rglob("*")))


def is_raw_file(output: Path, raw: Input) -> bool:
    """Say whether a file is a raw input, by its path or its content: it may have moved or grown."""
    if replaces(output, Path(raw.name)):
        return True
    size = output.stat().st_size if output.is_file() else 0
    grown = size > raw.bytes and output.resolve().name == Path(raw.name).name
    if not size or (size != raw.bytes and not grown):
        return False
    digest = hashlib.sha256()
    with output.open("rb") as file:
        while block := file.read(min(2**20, raw.bytes - file.tell())):
            digest.update(block)
    return digest.hexdigest() == raw.sha256


def listings_around(paths: Iterable[Path]) -> Iterator[tuple[Path, Listing]]:
    """Yield the listed folders that are or hold these paths, and those in them, such as runs."""
    for folder in {each for path in paths for each in (path.resolve(), *path.resolve().parents)}:
        for listing in listings_in(folder):
            yield folder, listing
            for inner in folder.glob("*/*/"):
                yield from ((inner, found) for found in listings_in(inner))


def listings_in(folder: Path) -> list[Listing]:
    found = []
    for kind in (kind for kinds in hooks.listings for kind in kinds()):
        with suppress(OSError, InputError):  # There is none, or it is someone else's file.
            file = folder / kind.file_name
            found.append(kind.parse(file.read_bytes(), file))
    return found
