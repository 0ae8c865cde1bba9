"""Taking users out of a store's tables, arrays and journal. Splits and item numbers stay."""

import logging
import shutil
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from mgmi.etl.building import resource_errors
from mgmi.etl.engines.engine import DuckEngine, Engine, step
from mgmi.etl.engines.memory import memory_limit
from mgmi.etl.job import Job
from mgmi.etl.pipeline import count
from mgmi.etl.settings import Settings
from mgmi.etl.transforms.arrays import write_arrays
from mgmi.etl.transforms.catalog import Catalog
from mgmi.etl.transforms.journal import FORGOTTEN_USER, STATE, table_file
from mgmi.etl.transforms.ordering import BARE_SESSIONS
from mgmi.etl.updating.kept import has_journal, kept_state
from mgmi.features.errors import InputError
from mgmi.features.io.atomic import parquet_bytes
from mgmi.features.io.database import literal
from mgmi.features.io.folder import checksum
from mgmi.features.store.manifest import MANIFEST, SPLITS, Manifest
from mgmi.features.store.store import Store


@dataclass(frozen=True)
class Removed:
    """What a store held of some users."""

    users: list[str]
    """Those of them that it knew."""
    sessions: pl.DataFrame
    """The rows of its table `sessions`."""
    manifest: Manifest
    """The store's, without them."""


def remove_users(store: Store, draft: Path, user_ids: list[str]) -> Removed:
    """Write into `draft` the store without these users, unless it holds nothing of them."""
    (scratch := draft / "scratch").mkdir()
    manifest = store.manifest
    with resource_errors(store.path), closing(DuckEngine(scratch, memory_limit(None))) as engine:
        open_tables(engine, store)
        engine.put("forgotten", pl.DataFrame({"user_id": user_ids}, {"user_id": pl.String}))
        engine.table("theirs", step("their_session_ids"))
        engine.table("gone", step("their_sessions"))
        sessions = engine.frame("FROM gone")
        owners = " UNION ".join(f"SELECT user_id FROM {t}" for t in ("gone", "visits", "users"))
        found = engine.frame(f"FROM forgotten SEMI JOIN ({owners}) USING (user_id)")["user_id"]
        if not engine.value(
            f"SELECT count(user_id) FROM ({owners} UNION SELECT user_id FROM sessions)"
        ):
            logging.getLogger("mgmi").warning(
                f"{store.path} has no users' ids, so no session could be told as theirs. If the "
                "log names users, build it again with --overwrite and --user COLUMN."
            )
        words = [*user_ids, *sessions["session_id"]]
        notes = [note for note in manifest.notes if not any(word in note for word in words)]
        if len(found) or notes != manifest.notes:
            job = Job(engine, manifest.source, Settings.of(**manifest.settings), scratch)
            manifest = rewrite(job, store, draft, sessions).model_copy(update={"notes": notes})
            (draft / MANIFEST).write_bytes(manifest.model_dump_json(indent=2).encode() + b"\n")
    shutil.rmtree(scratch)
    return Removed(found.to_list(), sessions, manifest)


def open_tables(engine: Engine, store: Store) -> None:
    files = {name: f"{name}.parquet" for name in ("sessions", "events")}
    if has_journal(store):
        files |= {name: table_file(name) for name in ("clicks", "users")}
    else:
        engine.view("clicks", "SELECT 0 AS row_num, '' AS session_id LIMIT 0")
        engine.view("users", "SELECT 0 AS row_num, '' AS user_id LIMIT 0")
    for name, file in files.items():
        engine.view(name, f"FROM read_parquet({literal(store.file(file))})")
    engine.put("visits", store.visits)


def rewrite(job: Job, store: Store, draft: Path, gone: pl.DataFrame) -> Manifest:
    """Write every file of the store but its manifest, which is returned."""
    engine, manifest = job.engine, store.manifest
    left = {
        number: manifest.counts.splits[name].sessions - len(gone.filter(split=name))
        for number, name in enumerate(SPLITS)
    }
    if not left[0]:
        raise InputError(f"no training session of {store.path} would be left. Delete the store.")
    job.rows, job.dropped = manifest.counts.events, dict(manifest.counts.dropped)
    job.drop(FORGOTTEN_USER, int(gone["length"].sum()))
    stays = "SELECT session_num FROM sessions ANTI JOIN gone USING (session_num) ORDER BY 1"
    engine.table("numbers", stays, number="later_num")
    renumbered = "SELECT * EXCLUDE (later_num{}) REPLACE (CAST(later_num AS INT) AS session_num)"
    joined = "JOIN numbers USING (session_num) ORDER BY later_num"
    engine.export(
        f"{renumbered.format('')} FROM events {joined}, position", draft / "events.parquet"
    )
    engine.export(
        f"{renumbered.format(', items')} FROM sessions {joined}", job.scratch / BARE_SESSIONS
    )
    theirs = "user_id IN (FROM forgotten)"
    engine.export(f"FROM visits WHERE NOT {theirs}", draft / "visits.parquet")
    catalog = without_clicks(store, gone)
    write_arrays(draft, job.scratch / BARE_SESSIONS, catalog)
    schema = pl.Schema({"reason": pl.String, "rows": pl.Int64})
    dropped = pl.DataFrame(list(job.dropped.items()), schema, orient="row")
    for name, table in {"items": catalog.items, "dropped": dropped}.items():
        (draft / f"{name}.parquet").write_bytes(parquet_bytes(table))
    if has_journal(store):
        rewrite_journal(engine, store, draft)
    for name in manifest.files:
        if not (draft / name).exists():
            shutil.copyfile(store.file(name), draft / name)
    changes = {
        "format_version": Manifest.model_fields["format_version"].default,
        "counts": count(job, catalog, left, draft),
        "files": {name: checksum(draft / name) for name in [*manifest.files, "visits.parquet"]},
    }
    return manifest.model_copy(update=changes)


def without_clicks(store: Store, gone: pl.DataFrame) -> Catalog:
    """Return the store's tables about items, with these sessions' events no longer counted."""
    items = store.items
    for split in SPLITS:
        clicks = gone.filter(split=split).select(item_id="items").explode("item_id")
        counts = items.join(
            clicks.group_by("item_id").len(), "item_id", "left", maintain_order="left"
        )
        items = items.with_columns(pl.col(f"{split}_events") - counts["len"].fill_null(0))
    tables = store.attributes, store.categories, store.prices
    return Catalog(
        items.cast(store.items.schema), *tables, pl.DataFrame(), store.manifest.attributes
    )


def rewrite_journal(engine: Engine, store: Store, draft: Path) -> None:
    (draft / STATE).parent.mkdir()
    rows = engine.table("their_rows", step("their_rows"))
    others = "ANTI JOIN their_rows USING (row_num)"
    engine.export(f"FROM clicks {others} ORDER BY row_num", draft / table_file("clicks"))
    users = f"FROM users {others} WHERE user_id NOT IN (FROM forgotten) ORDER BY row_num"
    engine.export(users, draft / table_file("users"))
    state = kept_state(store)
    dropped = state.dropped | {FORGOTTEN_USER: state.dropped.get(FORGOTTEN_USER, 0) + rows}
    state = state.model_copy(update={"dropped": dropped})
    (draft / STATE).write_bytes(state.model_dump_json(indent=2).encode())
