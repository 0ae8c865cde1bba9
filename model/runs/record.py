"""What a run was asked to be, and how it came out. Reading these needs no torch."""

import logging
from dataclasses import dataclass
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import AwareDatetime

from mgmi.features.errors import InputError
from mgmi.features.io.folder import Checksum, Listing
from mgmi.features.io.frozen import Frozen

log = logging.getLogger("mgmi")

RECORD, PLAN, TEST_RANKS = "run.json", "plan.json", "test_ranks.parquet"

Scores = dict[str, Any]
"""`targets`, P@K, MRR@K and NDCG@K; for test, the same again for each kind of target."""


class Plan(Frozen):
    """All that decides a fit's result."""

    model: str
    recipe: Literal["fast", "paper"]
    seed: int
    settings: dict[str, Any]
    rerank: bool
    all_data: bool
    fingerprint: str
    """The store's."""
    price_levels: int
    code: str = ""
    """A hash of the source that fits it. Release 0.1.0 recorded none."""


class Epoch(Frozen):
    loss: float
    seconds: float
    valid: Scores


class Record(Plan, Listing):
    """A run's run.json. A folder that has one is a finished run."""

    file_name: ClassVar[str] = RECORD
    noun: ClassVar[str] = "run"
    remedy: ClassVar[str] = "Restore it, or delete that run and fit again."
    version_key: ClassVar[str] = "format"

    format: int = 2
    name: str
    made_by: Literal["fit", "compare"]
    source: str
    protocol: str
    versions: dict[str, str]
    finished_at: AwareDatetime
    learned_until: datetime | None
    """The time of the last event that it learned from. None for a log without times."""
    seconds: float
    train_targets_per_second: float | None
    epochs: list[Epoch]
    best_epoch: int | None
    """From 1."""
    reranked: bool
    valid: Scores
    """The model alone, before it learned from the validation period."""
    test: Scores | None
    test_without_rerank: Scores | None
    baselines: dict[str, Scores]
    tasks: dict[str, Scores]
    """For the rest of a basket and a visitor's next session: the scores of the model's lists."""
    build: dict[str, Any]
    """The settings that the store was built with."""
    event_types: list[str]
    baskets: bool
    signals: list[str]
    """The signals that the re-rankers read besides those of every log."""
    checksums: dict[str, int]
    """The CRC-32 of each file."""

    @classmethod
    def migrate(cls, values: dict[str, Any], version: int) -> dict[str, Any]:
        """A run of format 1 saw item ids alone, and no later default may reach it."""
        settings = {"visitors": False, "event_types": False, "pauses": False, "bestsellers": False}
        absent = {"tasks": {}, "build": {}, "event_types": [], "baskets": False, "signals": []}
        return values | absent | {"settings": values["settings"] | settings}

    def crc32s(self) -> dict[str, int]:
        return self.checksums

    @property
    def plan(self) -> Plan:
        return Plan(**{name: getattr(self, name) for name in Plan.model_fields})


@dataclass(frozen=True)
class Run:
    """A finished run."""

    path: Path
    record: Record

    @classmethod
    def open(cls, path: str | PathLike[str]) -> "Run":
        """`path` is a run, or a store, which means the run of its latest `mgmi fit`."""
        path = Path(path)
        if (path / RECORD).is_file():
            return cls(path, read_record(path / RECORD))
        if (path / PLAN).is_file():
            raise InputError(f"{path} is an unfinished run. Finish it with mgmi fit --resume.")
        if not (path / "manifest.json").is_file():
            raise InputError(f"{path} is neither a run nor a store. Make one with mgmi fit.")
        runs = finished_runs(path)
        fitted = [run for run in runs if run.record.made_by == "fit"]
        if not fitted:
            others = f", or name a run such as {runs[-1].path}" if runs else ""
            raise InputError(f"{path} has no finished fit. Run mgmi fit {path}{others}.")
        log.info(f"Using the run {fitted[-1].path}")
        return fitted[-1]

    def __fspath__(self) -> str:
        return str(self.path)

    def read(self, name: str) -> bytes:
        """One of its files, checked."""
        if not (self.path / name).is_file():
            raise Record.missing(self.path, name)
        content = (self.path / name).read_bytes()
        self.record.verify(self.path, name, Checksum.of(content))
        return content


def write_files(folder: Path, files: dict[str, bytes]) -> dict[str, int]:
    """Write a run's files, and return their checksums."""
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return {name: Checksum.of(content).crc32 for name, content in files.items()}


def finished_runs(store: Path, warn: bool = True) -> list[Run]:
    """Return a store's runs, oldest first. One whose record cannot be read is left out."""
    runs = []
    for file in sorted((store / "runs").glob(f"[!.]*/{RECORD}")):
        try:
            runs.append(Run(file.parent, read_record(file)))
        except (InputError, OSError) as error:
            if warn:
                log.warning(f"Left out the run {file.parent.name}: {error}")
    return sorted(runs, key=lambda run: run.record.finished_at)


def read_record(file: Path) -> Record:
    return Record.parse(file.read_bytes(), file)
