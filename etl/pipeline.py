"""The one pipeline: a source's log to the tables and arrays of a store."""

from pathlib import Path

import numpy as np
import polars as pl

from mgmi.etl.engines.engine import step
from mgmi.etl.job import Job
from mgmi.etl.protocols import PROTOCOLS
from mgmi.etl.reading.files import InputFile
from mgmi.etl.sources import SOURCES
from mgmi.etl.sources.events import NO_TIMES
from mgmi.etl.sources.log import Log, among
from mgmi.etl.transforms.arrays import write_arrays
from mgmi.etl.transforms.baskets import are_baskets
from mgmi.etl.transforms.catalog import Catalog, make_catalog
from mgmi.etl.transforms.cleaning import find_usable, form_sessions
from mgmi.etl.transforms.journal import write_journal
from mgmi.etl.transforms.ordering import BARE_SESSIONS, NO_TIME, order
from mgmi.features.errors import InputError
from mgmi.features.io.atomic import parquet_bytes
from mgmi.features.store.manifest import SPLITS, Counts, Reading, SplitCounts


def read_events(job: Job, files: list[InputFile]) -> Log:
    """Read the files, up to the table `clicks` of their usable events."""
    log = SOURCES[job.source].read(job, files)
    if not log.has_times and "time_0" not in log.loaded.found:
        job.note(NO_TIMES)
    find_usable(job, log)
    return log


def make_sessions(job: Job, log: Log, folder: Path) -> None:
    """Take the usable events through the protocol, and keep a journal of them in the folder."""
    write_journal(job, log, folder)
    form_sessions(job, log)
    # Only the `time` protocol fills this table: the papers know nothing of users.
    job.engine.table("visits", step("no_visits"))
    PROTOCOLS[job.settings.protocol](job, log)
    if not job.is_update:  # A store of orders stays one, and so does a store of clicks.
        log.baskets = are_baskets(job, log)
    order(job, log)


def write_tables(job: Job, log: Log, folder: Path) -> tuple[Counts, list[str]]:
    """Fill the folder. Return its counts and the names of its attributes."""
    engine, settings = job.engine, job.settings
    catalog = make_catalog(job, log)
    engine.put("levelled_offers", catalog.offers)
    time = "time" if log.has_times else NO_TIME
    last_only = settings.protocol == "cohhn"
    target = "position = length - 1" if last_only else among("event", settings.target_events)
    if settings.by_sequence:
        target = "(split_num = 0 OR position = length - 1)"
    target = (target or "true") + " AND NOT repeated" * log.baskets
    engine.export(step("events_table", time=time, target=target), folder / "events.parquet")
    engine.export(step("visits_table", time=time), folder / "visits.parquet")
    sizes = engine.fetch("SELECT split_num, count(*) FROM sessions GROUP BY split_num")
    engine.close()
    write_arrays(folder, job.scratch / BARE_SESSIONS, catalog)
    schema = pl.Schema({"reason": pl.String, "rows": pl.Int64})
    tables = {"dropped": pl.DataFrame(list(job.dropped.items()), schema, orient="row")}
    for name in ["items", "attributes", "categories", "prices"]:
        tables[name] = getattr(catalog, name)
    for name, table in tables.items():
        (folder / f"{name}.parquet").write_bytes(parquet_bytes(table))
    counts = count(job, catalog, dict(sizes), folder)
    if not counts.splits["train"].targets:
        raise InputError("no training event after a session's first is among --target-events.")
    return counts, catalog.attribute_names


def describe_reading(job: Job, log: Log, folder: Path) -> Reading:
    """Say which column played which part, and what came of the times and the ids."""
    columns = {}
    for role in ["session", "user", "item", "time", "event", "price", "category", "split"]:
        names = [name for alias, name in log.loaded.found.items() if alias.split("_")[0] == role]
        columns[role] = " + ".join(names)
    if job.settings.by_sequence and columns["user"] and not job.settings.session:
        columns["session"] = "all of a user's events"
    elif log.by_user:
        columns["session"] = f"pauses of over {job.settings.gap or '30m'}"
    events = pl.read_parquet(folder / "events.parquet", columns=["time"], glob=False)["time"]
    first, last = (f"{time!s:.19}" if time else None for time in (events.min(), events.max()))
    items = pl.read_parquet(folder / "items.parquet", glob=False)
    return Reading(
        columns={role: name for role, name in columns.items() if name} | job.roles,
        first_time=first,
        last_time=last,
        sample_items=items.sort("train_events", descending=True, maintain_order=True)["item_id"][
            :3
        ].to_list(),
    )


def count(job: Job, catalog: Catalog, sessions: dict[int, int], folder: Path) -> Counts:
    is_target = np.load(folder / "arrays" / "is_target.npy", mmap_mode="r")
    splits, start = {}, 0
    for number, name in enumerate(SPLITS):
        events = int(catalog.items[f"{name}_events"].sum())
        splits[name] = SplitCounts(
            sessions=sessions.get(number, 0),
            events=events,
            targets=int(np.count_nonzero(is_target[start : start + events])),
            known_items=int(catalog.items["known_from"].is_in(SPLITS[: number + 1]).sum()),
        )
        start += events
    return Counts(
        rows_read=job.rows + sum(job.dropped.values()),
        dropped=job.dropped,
        events=job.rows,
        sessions=sum(sessions.values()),
        items=len(catalog.items),
        categories=catalog.items["category_id"].drop_nulls().n_unique(),
        splits=splits,
    )
