"""Adding files to a store: they join its journal, and the steps of a build do the rest."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mgmi.etl.building import FRAME, describe_input, resource_errors, write_manifest
from mgmi.etl.engines.engine import DuckEngine, step
from mgmi.etl.engines.memory import memory_limit
from mgmi.etl.job import Job
from mgmi.etl.pipeline import make_sessions, read_events, write_tables
from mgmi.etl.reading.faults import Loaded
from mgmi.etl.settings import Settings
from mgmi.etl.sources.log import Log
from mgmi.etl.transforms.cleaning import drop_overlap
from mgmi.etl.transforms.journal import drop_forgotten
from mgmi.etl.transforms.ties import row_order
from mgmi.etl.updating.checks import check_catalog, check_columns, check_events, check_shape
from mgmi.etl.updating.inputs import new_files, read_listing
from mgmi.etl.updating.kept import kept_state, open_journal
from mgmi.features.errors import InputError
from mgmi.features.store.forgotten import Forgotten
from mgmi.features.store.store import Store

OFFER = ["item_id", "event", "price", "category"]
FACT = ["item_id", "name", "value"]


@dataclass(frozen=True)
class Added:
    """A store's next version, which is still a draft."""

    store: Store
    events: int
    """The usable events that the store did not have."""
    sessions: NDArray[np.int64]
    """The numbers of the sessions of which the store had no event."""


def add_files(
    store: Store, draft: Path, raw: object, catalog: object, memory: str | None, force: bool
) -> Added | None:
    """Write the store's next version into `draft`, or return None if the files bring no news."""
    manifest = store.manifest
    if manifest.protocol != "time":
        raise InputError(
            f"{store.path} has the {manifest.protocol} protocol, whose split is fixed. To update a "
            "store, build it with --protocol time, and with --split if the log has its own split."
        )
    settings, state = Settings.of(**manifest.settings), kept_state(store)
    (scratch := draft / "scratch").mkdir()
    files, listing = new_files(store, raw, catalog, scratch)
    if not files and not listing:
        return None
    as_read = state.model_dump(include={"events", "target_events"})
    as_read["time_format"] = settings.time_format or state.date_order
    with resource_errors(store.path), closing(DuckEngine(scratch, memory_limit(memory))) as engine:
        job = Job(engine, manifest.source, settings.model_copy(update=as_read), scratch)
        job.is_update, job.typed, job.roles = True, state.typed, dict(state.roles)
        job.zero_is_guest = dict(state.zero_is_guest)
        new = read_events(job, files) if files else None
        log = open_journal(job, store, state, new)
        first_row, earlier_catalog = log.loaded.ends[-1], log.catalog
        job.dropped = dict(Counter(state.dropped) + Counter(job.dropped))
        job.forgotten = Forgotten.of(store.path)
        if new:
            check_shape(log, new)
            check_columns(job, log, new, force)
            add_offers(job, log, new)
            log.catalog = with_facts(log.catalog, new.catalog)
        if listing:
            listed = read_listing(job, log, listing)
            if not force:
                check_catalog(store, listed)
            log.repriced = repriced(store, log, listed)
            log.catalog = with_facts(log.catalog, listed)
        events = add_events(job, log, new) if new else 0
        if not events and facts_of(log.catalog) == facts_of(earlier_catalog):
            return None
        if events and not force:
            check_events(job, log)
        join_journal(job, log, bool(new))
        make_sessions(job, log, draft)
        added = f"SELECT session_num FROM sessions WHERE first_row >= {first_row} ORDER BY 1"
        sessions = engine.frame(added)["session_num"].to_numpy().astype(np.int64)
        counts, attributes = write_tables(job, log, draft)
    if catalog is not None and manifest.source == "events":
        name = str(Path(catalog).resolve()) if isinstance(catalog, str | PathLike) else FRAME
        settings = settings.model_copy(update={"catalog": name})
    originals = {file.packed or file.path: file for file in files + listing}
    inputs = [*manifest.inputs, *map(describe_input, originals.values())]
    write_manifest(job, log, settings, inputs, counts, attributes, draft)
    return Added(Store.open(draft), events, sessions)


def add_offers(job: Job, log: Log, new: Log) -> None:
    """Add the new files' offers to `offers`. `renumbered` has the number that each gets there."""
    execute = job.engine.fetch
    for name in new.attributes:
        if name not in log.attributes:
            execute(f"ALTER TABLE offers ADD COLUMN attribute_{len(log.attributes)} VARCHAR")
            log.attributes.append(name)
    fields = [*OFFER, *(f"attribute_{n}" for n in range(len(log.attributes)))]
    theirs = {name: f"attribute_{n}" for n, name in enumerate(new.attributes)}
    values = [*OFFER, *(theirs.get(name, "CAST(NULL AS VARCHAR)") for name in log.attributes)]
    names = {
        "fields": ", ".join(fields),
        "values": ", ".join(f"{sql} AS {name}" for sql, name in zip(values, fields, strict=True)),
    }
    job.engine.table("renumbered", step("renumbered_offers", **names))
    execute(f"INSERT INTO offers SELECT offer, {names['fields']} FROM renumbered WHERE is_new")


def add_events(job: Job, log: Log, new: Log) -> int:
    """Leave in `new_clicks` the events that the journal lacks, numbered after its own."""
    engine, loaded, first_row = job.engine, log.loaded, log.loaded.ends[-1]
    # Without times, a row's place in the files stands for its time.
    later = 0 if log.has_times else engine.value("SELECT max(time) + 1 FROM kept_clicks")
    job.rows += engine.value("SELECT count(*) FROM kept_clicks")
    engine.table("clicks", step("renumbered_clicks", first_row=first_row, later=later))
    engine.table("users", f"SELECT row_num + {first_row} AS row_num, user_id FROM new_users")
    drop_forgotten(job)
    read = engine.table("new_clicks", "FROM clicks")
    engine.table("new_users", "FROM users")

    ends = [*loaded.ends, *(first_row + end for end in new.loaded.ends)]
    log.loaded = Loaded(loaded.files + new.loaded.files, new.loaded.found | loaded.found, ends)
    log.has_full_times |= new.has_full_times
    log.may_share_ids |= new.may_share_ids
    log.date_order = log.date_order or new.date_order
    # Without full times, whole runs of a session's rows are compared, so a run needs one user.
    of_run = f"max(user_id) OVER (PARTITION BY session_id, {log.loaded.file_sql})"
    rows = step("shared_sessions", user="user_id" if log.has_full_times else of_run)
    if shared := engine.table("clicks", rows):
        drop_overlap(replace(job, rows=shared, dropped={}), log)
        once = "FROM new_clicks SEMI JOIN clicks USING (row_num) ORDER BY row_num"
        job.drop("exact duplicate", read - engine.table("new_clicks", once))
    return engine.value("SELECT count(*) FROM new_clicks")


def join_journal(job: Job, log: Log, has_new: bool) -> None:
    """Make the tables `clicks` and `users` as one reading of all the files would leave them."""
    engine = job.engine
    job.rows = engine.table("clicks", "FROM kept_clicks")
    engine.table("users", "FROM kept_users")
    if has_new:
        job.rows += engine.value("INSERT INTO clicks FROM new_clicks")
        engine.fetch("INSERT INTO users FROM new_users SEMI JOIN new_clicks USING (row_num)")
    log.row_order = row_order(job, log)


def with_facts(catalog: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """Return the catalogue with what is now said of an item in place of what was. Dated facts,
    which come from the log, only add to it."""
    said = new.filter(pl.col("time").is_null())
    stays = catalog.join(said, on=["item_id", "name"], how="anti", maintain_order="left")
    facts = pl.concat([stays, new]).sort("time", nulls_last=False, maintain_order=True)
    return facts.filter(pl.col("time").is_null() | pl.struct(FACT).is_first_distinct())


def facts_of(catalog: pl.DataFrame) -> int:
    """Return a hash of what a catalogue says, whatever its order."""
    return int(catalog.select(FACT).hash_rows().to_numpy().sum())


def repriced(store: Store, log: Log, listed: pl.DataFrame) -> list[str]:
    """Add to the repriced items those of the store whose price the new catalogue changes."""
    prices = listed.filter(name="price").join(log.catalog, on=FACT, how="anti")
    changed = prices.join(store.items, on="item_id", how="semi")["item_id"]
    return sorted({*log.repriced, *changed})
