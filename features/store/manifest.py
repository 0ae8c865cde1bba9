"""What a store says about itself: `manifest.json`."""

import hashlib
import json
from typing import ClassVar, Literal

from pydantic import JsonValue

from mgmi.features.io.folder import Contents
from mgmi.features.io.frozen import Frozen

MANIFEST = "manifest.json"
Split = Literal["train", "valid", "test"]
PAPER_PROTOCOLS = ("cohhn", "srgnn", "leave-one-out")
"""These repeat a published set-up, in which every target counts and users are unknown."""
SPLITS: tuple[Split, ...] = ("train", "valid", "test")
DECISIVE_ARRAYS = ("sessions.offsets", "sessions.indices", "is_target", "started_at")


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


class Reading(Frozen):
    """How the log was read, for its owner to check."""

    columns: dict[str, str]
    """For each part, such as "session" or "time", the column that played it."""
    first_time: str | None
    last_time: str | None
    sample_items: list[str]


class Manifest(Contents):
    file_name: ClassVar[str] = MANIFEST
    command: ClassVar[str] = "mgmi etl"
    noun: ClassVar[str] = "store"
    remedy: ClassVar[str] = "Build the store again with `mgmi etl --overwrite`."
    unlisted: ClassVar[tuple[str, ...]] = ("live.json", "daily.json", "forgotten.json")

    format_version: int = 2
    source: str
    protocol: str
    """What made the split: `given` if it came with the data, and else the setting."""
    price_levels: int
    """The n of the level formula. Levels are 0 to n - 1, or 0 to n under `cohhn`."""
    settings: dict[str, JsonValue]
    """Every setting of the build, as `mgmi.etl.build` takes them."""
    counts: Counts
    has_times: bool
    baskets: bool = False
    """Whether the sessions are orders, whose items have no order."""
    reading: Reading | None = None
    attributes: list[str]
    notes: list[str]
    """What the build decided or found amiss."""
    versions: dict[str, str]

    @property
    def known_at_test(self) -> Split:
        """The last split that may be learned from, or consulted, when test is scored."""
        return "train" if self.protocol == "leave-one-out" else "valid"

    @property
    def fingerprint(self) -> str:
        """A hash of all that decides the tables."""
        hashes = [file.sha256 for file in self.inputs]
        settings = self.settings | {"price_levels": self.price_levels, "catalog": None}
        decisive = [self.format_version, self.versions["mgmi"], self.source, settings, hashes]
        if self.format_version > 1:  # Other code may read the same files in another way.
            decisive += [self.files[f"arrays/{name}.npy"].crc32 for name in DECISIVE_ARRAYS]
        return hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()[:16]
