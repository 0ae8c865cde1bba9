"""Folders that list their own files: the format's version, the checksums, and what damage means.

Stores, tag folders and runs are all of this kind.
"""

import json
import mmap
import os
import weakref
import zlib
from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar, Self

from mgmi.features.errors import InputError
from mgmi.features.io.atomic import PENDING
from mgmi.features.io.frozen import Frozen


class Checksum(Frozen):
    bytes: int
    crc32: int

    @classmethod
    def of(cls, content: Content) -> Self:
        return cls(bytes=len(content), crc32=zlib.crc32(content))


Content = bytes | mmap.mmap


class Input(Frozen):
    """A raw file that a folder was built from."""

    name: str
    bytes: int
    sha256: str


class Listing(Frozen):
    """The JSON file that says what a folder is, and lists its other files.

    Each kind of folder has a version of its own: the default of its `version_key` field. To change
    a format, raise that default and add a step to the subclass's `migrate`.
    """

    file_name: ClassVar[str]
    noun: ClassVar[str]
    """What messages call such a folder."""
    remedy: ClassVar[str]
    """The sentence that says what to do about damage."""
    version_key: ClassVar[str]
    unlisted: ClassVar[tuple[str, ...]] = ()
    """Files of the folder's own that outlast its versions, and so have no checksum here."""

    @classmethod
    def migrate(cls, values: dict[str, Any], version: int) -> dict[str, Any]:
        """Turn the values of a file of `version` into those of the next version.

        Leave the version key alone: it goes on saying how the folder's files were written.
        """
        return values

    @abstractmethod
    def crc32s(self) -> dict[str, int]:
        """Return the checksum that each file was written with, by its path in the folder."""

    def raw_files(self) -> list[Input]:
        """Return the files that the folder was built from."""
        return []

    @classmethod
    def parse(cls, text: bytes, path: Path) -> Self:
        """Read the text of the file at `path`, which may be of any version up to the present."""
        latest = cls.model_fields[cls.version_key].default
        try:
            values = json.loads(text)
            if (written := values[cls.version_key]) > latest:
                raise InputError(
                    f"{path} has format version {written}, and this mgmi reads a {cls.noun} up to "
                    f"version {latest}. Upgrade mgmi."
                )
            for version in range(max(written, 1), latest):
                values = cls.migrate(values, version)
            return cls.model_validate(values)
        except ValueError, LookupError, TypeError, RecursionError:
            raise cls.damaged(path.parent, path.name, f"is not a {cls.noun}'s JSON") from None

    def verify(self, folder: Path, name: str, found: Checksum) -> None:
        """Refuse a file that is not as it was written."""
        if found.crc32 != self.crc32s().get(name):
            raise self.damaged(folder, name, "has changed since it was written")

    @classmethod
    def damaged(cls, folder: Path, name: str, problem: str) -> InputError:
        return InputError(f"{folder / name} is damaged: it {problem}. {cls.remedy}")

    @classmethod
    def missing(cls, folder: Path, name: str) -> InputError:
        return InputError(f"the {cls.noun} {folder} is damaged: {name} is missing. {cls.remedy}")


class Contents(Listing):
    """The listing of a folder that is rebuilt in place: a store or a tag folder."""

    command: ClassVar[str]
    """The command that builds such a folder."""
    version_key: ClassVar[str] = "format_version"

    format_version: int
    files: dict[str, Checksum]
    inputs: list[Input]

    def crc32s(self) -> dict[str, int]:
        return {name: file.crc32 for name, file in self.files.items()}

    def raw_files(self) -> list[Input]:
        return self.inputs


class StoreFiles[C: Contents]:
    """A folder's files, held open, so that a rebuild changes nothing for their reader."""

    def __init__(self, folder: Path, kind: type[C]) -> None:
        self.kind = kind
        self.folder = folder
        self.descriptors: dict[str, int] = {}
        self.verified: set[str] = set()
        weakref.finalize(self, close_all, self.descriptors)
        # A rebuild may land while the files are being opened. The manifest then differs.
        text = None
        while text != (latest := self.read_manifest()):
            text = latest
            self.manifest = kind.parse(text, folder / kind.file_name)
            close_all(self.descriptors)
            for name in self.manifest.files:
                if (descriptor := self.open_latest(name)) is not None:
                    self.descriptors[name] = descriptor
        for name, expected in self.manifest.files.items():
            if name not in self.descriptors:
                raise kind.missing(folder, name)
            if os.fstat(self.descriptors[name]).st_size != expected.bytes:
                raise kind.damaged(folder, name, "has the wrong size")

    def path(self, name: str) -> str:
        """Return a path that leads to the open file. Its checksum is verified on first use."""
        if name not in self.descriptors:
            raise self.kind.missing(self.folder, name)
        path = f"/dev/fd/{self.descriptors[name]}"
        if name not in self.verified:
            self.manifest.verify(self.folder, name, checksum(Path(path)))
            self.verified.add(name)
        return path

    def read_manifest(self) -> bytes:
        descriptor = self.open_latest(self.kind.file_name)
        if descriptor is None:
            problem = f"has no {self.kind.file_name}" if self.folder.exists() else "does not exist"
            raise InputError(
                f"{self.folder} is not a {self.kind.noun}: it {problem}. "
                f"Build one with `{self.kind.command}`."
            )
        with os.fdopen(descriptor, "rb") as file:
            return file.read()

    def open_latest(self, name: str) -> int | None:
        for path in (self.folder / PENDING / name, self.folder / name):
            try:
                return os.open(path, os.O_RDONLY)
            except FileNotFoundError, NotADirectoryError:
                continue
        return None


def checksum(path: Path) -> Checksum:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return Checksum.of(data)


def close_all(descriptors: dict[str, int]) -> None:
    while descriptors:
        os.close(descriptors.popitem()[1])
