"""A store's files, held open: a rebuild of the folder then changes nothing for its reader."""

import json
import mmap
import os
import weakref
import zlib
from pathlib import Path
from typing import ClassVar, Generic, Self, TypeVar

from mgmi.features.errors import InputError
from mgmi.features.io.atomic import PENDING
from mgmi.features.io.frozen import Frozen

FORMAT_VERSION = 1


class Checksum(Frozen):
    bytes: int
    crc32: int


class Contents(Frozen):
    """The file that lists a folder's other files."""

    file_name: ClassVar[str]
    command: ClassVar[str]
    """The command that builds such a folder."""

    format_version: int = FORMAT_VERSION
    files: dict[str, Checksum]

    @classmethod
    def parse(cls, text: bytes, path: Path) -> Self:
        try:
            version = json.loads(text)["format_version"]
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}, and this mgmi reads version "
                    f"{FORMAT_VERSION}. Upgrade mgmi, or build the store again in a new folder."
                )
            return cls.model_validate_json(text)
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{path} is damaged, or is not a store's. Build the store again with "
                f"`{cls.command}`."
            ) from None


C = TypeVar("C", bound=Contents)


class StoreFiles(Generic[C]):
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
                raise self.damaged(name, "is missing")
            if os.fstat(self.descriptors[name]).st_size != expected.bytes:
                raise self.damaged(name, "has the wrong size")

    def path(self, name: str) -> str:
        """A path that leads to the open file. Its checksum is verified on first use."""
        if name not in self.descriptors:
            raise self.damaged(name, "is not in the manifest")
        path = f"/dev/fd/{self.descriptors[name]}"
        if name not in self.verified:
            if checksum(Path(path)) != self.manifest.files[name]:
                raise self.damaged(name, "has changed since it was written")
            self.verified.add(name)
        return path

    def read_manifest(self) -> bytes:
        descriptor = self.open_latest(self.kind.file_name)
        if descriptor is None:
            problem = f"has no {self.kind.file_name}" if self.folder.exists() else "does not exist"
            raise InputError(
                f"{self.folder} is not a store: it {problem}. Build one with `{self.kind.command}`."
            )
        with os.fdopen(descriptor, "rb") as file:
            return file.read()

    def open_latest(self, name: str) -> int | None:
        for path in (self.folder / PENDING / name, self.folder / name):
            try:
                return os.open(path, os.O_RDONLY)
            except (FileNotFoundError, NotADirectoryError):
                continue
        return None

    def damaged(self, name: str, problem: str) -> InputError:
        return InputError(
            f"the store {self.folder} is damaged: {name} {problem}. "
            f"Build it again with `{self.kind.command} --overwrite`."
        )


def checksum(path: Path) -> Checksum:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return Checksum(bytes=len(data), crc32=zlib.crc32(data))


def close_all(descriptors: dict[str, int]) -> None:
    while descriptors:
        os.close(descriptors.popitem()[1])
