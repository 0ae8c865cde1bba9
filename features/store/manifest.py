"""What a store says about itself: `manifest.json`."""

import hashlib
import json
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import JsonValue

from mgmi.features.errors import InputError
from mgmi.features.io.frozen import Frozen

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
Split = Literal["train", "valid", "test"]
SPLITS: tuple[Split, ...] = ("train", "valid", "test")


class Input(Frozen):
    name: str
    bytes: int
    sha256: str


class Checksum(Frozen):
    bytes: int
    crc32: int


class SplitCounts(Frozen):
    sessions: int
    events: int
    targets: int
    known_items: int
    """Items known by the end of this split."""


class Counts(Frozen):
    rows_read: int
    dropped: dict[str, int]
    """Rows by reason. With `events` they add up to `rows_read`."""
    events: int
    sessions: int
    items: int
    categories: int
    splits: dict[Split, SplitCounts]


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


class Manifest(Contents):
    file_name: ClassVar[str] = MANIFEST
    command: ClassVar[str] = "mgmi etl"

    source: str
    protocol: str
    price_levels: int
    """The n of the level formula. Levels are 0 to n - 1, or 0 to n under `cohhn`."""
    settings: dict[str, JsonValue]
    """Every setting of the build, as `mgmi.etl.build` takes them."""
    inputs: list[Input]
    counts: Counts
    has_times: bool
    attributes: list[str]
    notes: list[str]
    """What the build decided or found amiss."""
    versions: dict[str, str]

    @property
    def fingerprint(self) -> str:
        """A hash of all that decides the tables."""
        hashes = [file.sha256 for file in self.inputs]
        settings = self.settings | {"price_levels": self.price_levels, "catalog": None}
        decisive = [self.format_version, self.versions["mgmi"], self.source, settings, hashes]
        return hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()[:16]
