"""What a run was asked to be, and how it came out. Reading these needs no torch."""

import logging
from dataclasses import dataclass
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import AwareDatetime

from mgmi.features.errors import InputError
from mgmi.features.io.atomic import read_entry
from mgmi.features.io.folder import Checksum, Listing
from mgmi.features.io.frozen import Frozen
from mgmi.features.store.manifest import MANIFEST
from mgmi.features.store.store import Store
from mgmi.model.runs.live import promoted
from mgmi.model.runs.scores import Accuracy, AsSaved, Scores, Task, TaskScores

log = logging.getLogger("mgmi")

RECORD, PLAN, TEST_RANKS = "run.json", "plan.json", "test_ranks.parquet"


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
    valid: AsSaved[Accuracy]


class Origin(Frozen):
    """The whole fit from which an updated run descends."""

    fit: str
    finished_at: AwareDatetime
    """Once a fit is pruned, a later one may take its name."""
    sessions: int
    """Those that it learned from."""
    test_p20: float | None


class Record(Plan, Listing):
    """A run's run.json. A folder that has one is a finished run."""

    file_name: ClassVar[str] = RECORD
    noun: ClassVar[str] = "run"
    remedy: ClassVar[str] = "Restore it, or delete that run and fit again."
    version_key: ClassVar[str] = "format"

    format: int = 2
    name: str
    made_by: Literal["fit", "compare", "update"]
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
    valid: AsSaved[Accuracy]
    """The model alone, before it learned from the validation period."""
    test: AsSaved[Scores] | None
    test_without_rerank: AsSaved[Scores] | None
    baselines: dict[str, AsSaved[Scores]]
    tasks: dict[Task, AsSaved[TaskScores]]
    """For the rest of a basket and a visitor's next session: the scores of the model's lists."""
    build: dict[str, Any]
    """The settings that the store was built with."""
    event_types: list[str]
    baskets: bool
    signals: list[str]
    """The signals that the re-rankers read besides those of every log."""
    origin: Origin | None = None
    """For a run that an update made."""
    checksums: dict[str, int]
    """The CRC-32 of each file."""

    @classmethod
    def migrate(cls, values: dict[str, Any], version: int) -> dict[str, Any]:
        """Upgrade a record of format 1. Its run saw item ids alone, and gets no later default."""
        settings: dict[str, Any] = dict.fromkeys(
            ["visitors", "event_types", "pauses", "bestsellers"], False
        )
        if "dim" in values["settings"]:  # A network.
            settings |= {"side_features": False, "repeat_floor": False}
        if values["model"] == "mgmi":
            settings["attention_width"] = 0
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
    def open(cls, path: str | PathLike[str]) -> Run:
        """Open a run, and say so if its store has changed since it was made.

        Args:
            path: A run's folder, or a store for its live run: the one that was promoted last or,
                if none was, its latest fit.

        Returns:
            The run, with its record read and no weights loaded.
        """
        path = Path(path)
        if (path / MANIFEST).is_file():
            run = promoted_run(path) or fits(path)[-1]
            log.info(f"Using the run {run.path}")
        else:
            run = cls.at(path)
        if run.is_of_earlier_build():
            log.warning(f"The run {run.path} is of an earlier build of its store.")
        return run

    @classmethod
    def at(cls, folder: Path) -> Run:
        """Open the run in this very folder."""
        if (folder / RECORD).is_file():
            return cls(folder, read_record(folder / RECORD))
        if (folder / PLAN).is_file():
            raise InputError(f"{folder} is an unfinished run. Finish it with mgmi fit --resume.")
        raise InputError(f"{folder} is neither a run nor a store. Make one with mgmi fit.")

    @property
    def store(self) -> Path | None:
        """The store that it lies in, if any."""
        for runs in (self.path.parent, self.path.resolve().parent):
            if runs.name == "runs" and (runs.parent / MANIFEST).is_file():
                return runs.parent
        return None

    def is_of_earlier_build(self) -> bool:
        """Say whether its store now has other data. A run needs no store, nor a sound one."""
        try:
            store = Store.open(self.store) if self.store else None
        except InputError, OSError:
            return False
        record = self.record
        return store is not None and not store.has_data_of(record.fingerprint, record.price_levels)

    def __fspath__(self) -> str:
        return str(self.path)

    def read(self, name: str) -> bytes:
        """Return the content of one of its files, having verified its checksum."""
        if (content := read_entry(self.path, name)) is None:
            raise Record.missing(self.path, name)
        self.record.verify(self.path, name, Checksum.of(content))
        return content


def promoted_run(store: Path) -> Run | None:
    if not (names := promoted(store)):
        return None
    if not ((folder := store / "runs" / names[-1]) / RECORD).is_file():
        raise InputError(
            f"the live run {folder} is missing. Restore it, or run mgmi promote {store} --back."
        )
    return Run.at(folder)


def fits(store: Path, warn: bool = True) -> list[Run]:
    """Return the runs that `mgmi fit` made, oldest first. There must be one."""
    runs = finished_runs(store, warn)
    if fitted := [run for run in runs if run.record.made_by == "fit"]:
        return fitted
    others = f", or name a run such as {runs[-1].path}" if runs else ""
    raise InputError(f"{store} has no finished fit. Run mgmi fit {store}{others}.")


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
    return Record.parse(read_entry(file.parent, file.name) or b"", file)
