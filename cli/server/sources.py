"""What the server reads again when it changes: the run, and the stock lists."""

import logging
import time
from multiprocessing.sharedctypes import RawArray
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mgmi.etl.inputs.id_list import read_ids
from mgmi.features.errors import InputError
from mgmi.features.store.manifest import MANIFEST
from mgmi.model.runs.live import promoted
from mgmi.model.runs.promotion import live_run
from mgmi.model.runs.record import RECORD
from mgmi.model.serving.recommender import Recommender

log = logging.getLogger("mgmi")

EMPTY_SECONDS = 60
"""A job that writes to `> stock.csv` leaves it empty until its query ends, so an empty list is
believed only after so long."""


def stamp(path: Path) -> object:
    """Return a value that changes whenever a file, or a file in a folder, does."""
    try:
        each = [path.stat(), *(file.stat() for file in sorted(path.rglob("*")))]
    except OSError:
        return None
    return [(it.st_ino, it.st_size, it.st_mtime_ns, it.st_ctime_ns) for it in each]


def just_emptied(path: Path) -> bool:
    try:
        status = path.stat()
    except OSError:
        return False
    return not status.st_size and time.time() - status.st_ctime < EMPTY_SECONDS


class RunSource:
    """A run's folder, or a store whose live run may change."""

    def __init__(self, path: Path) -> None:
        self.path, self.is_store = path, (path / MANIFEST).is_file()
        self.folder = path
        """That of the run which is being served."""
        self.seen: object = None

    def state(self, folder: Path) -> object:
        return folder, stamp(folder / RECORD)

    def wanted(self) -> Path:
        """Until a run is promoted, a new fit may be an experiment, and does not go live unasked."""
        return live_run(self.path) if self.is_store and promoted(self.path) else self.folder

    def has_changed(self) -> bool:
        """Say, once for each change, that another run is live or that this one was rewritten."""
        try:
            now = self.state(self.wanted())
        except (InputError, OSError) as error:
            now = str(error)
        before, self.seen = self.seen, now
        return now != before

    def load(self, latest: bool) -> Recommender:
        """Load the run and use it once, so that the workers inherit all that is made on first use.

        With `latest`, a store that has no promoted run means its latest fit.
        """
        folder = live_run(self.path) if latest and self.is_store else self.wanted()
        state = self.state(folder)
        recommender = Recommender.load(folder)
        ids, user = recommender.ids, next(iter(recommender.vocabulary.users), None)
        _ = recommender.vocabulary.usual_event, recommender.catalog.has_prices
        for items in ([], ids[:1], ids[:3]):
            recommender.recommend(items, user_id=user, explain=True)
            recommender.recommend(items, exclude=ids[3:200], explain=True)
        self.folder, self.seen = folder, state
        return recommender


class Stock:
    """The files of `--only` and `--exclude`, as marks in memory that the workers share."""

    def __init__(self, files: dict[str, Path], item: str | None, encoding: str) -> None:
        self.files, self.reading = files, (item, encoding)
        self.lists: dict[str, list[str]] = {}
        self.read_at: dict[str, object] = {}
        self.seen = {rule: stamp(path) for rule, path in files.items()}
        self.blocked: NDArray[np.bool_] | None = None

    def changed(self) -> list[str]:
        """Return the rules whose files have changed, and have stood still since the last call."""
        before, self.seen = self.seen, {rule: stamp(path) for rule, path in self.files.items()}
        return [
            rule
            for rule, now in self.seen.items()
            if before[rule] == now != self.read_at[rule] and not just_emptied(self.files[rule])
        ]

    def read(self, rule: str, recommender: Recommender) -> None:
        path = self.files[rule]
        self.read_at[rule] = stamp(path)
        ids = read_ids(path, recommender.numbers, *self.reading)
        if stamp(path) != self.read_at[rule]:
            raise InputError(
                f"{path} changed while it was being read. Write it under another name, and "
                "rename it."
            )
        self.lists[rule] = ids
        log.info(f"Read {len(ids):,} ids for --{rule} from {path}.")

    def mark(self, recommender: Recommender, anew: bool = False) -> None:
        """Write the marks for a run. With `anew`, the workers of an earlier run keep theirs."""
        if not self.files:
            return
        catalog = recommender.catalog
        filters = catalog.filters(self.lists.get("only"), self.lists.get("exclude"))
        if anew or self.blocked is None:
            self.blocked = np.frombuffer(RawArray("b", len(recommender.ids)), np.bool_)
        self.blocked[:] = filters.also_blocking(catalog.marking(filters.excluded)).blocked
