"""Opening a store's journal. For a store of format 1, which has none, its tables stand in."""

from pathlib import Path

import polars as pl

from mgmi.etl.engines.engine import step
from mgmi.etl.job import Job
from mgmi.etl.reading.faults import Loaded
from mgmi.etl.reading.files import InputFile
from mgmi.etl.sources.log import CATALOG_SCHEMA, Log, facts
from mgmi.etl.transforms.journal import STATE, TABLES, State, table_file
from mgmi.features.io.database import literal
from mgmi.features.store.store import Store


def has_journal(store: Store) -> bool:
    return STATE in store.manifest.files


def kept_state(store: Store) -> State:
    if has_journal(store):
        return State.model_validate_json(Path(store.file(STATE)).read_bytes())
    manifest, settings = store.manifest, store.manifest.settings
    [(by_user, has_full_times)] = store.sql(
        "SELECT bool_and(coalesce(starts_with(session_id, user_id || '#'), false)), "
        "bool_or(coalesce(time <> CAST(time AS DATE), false)) FROM clicks"
    ).rows()
    return State(
        files=[str(store.path)],
        ends=[manifest.counts.events + len(store.visits)],
        found={"item_id": str(settings["item"] or "item_id")},
        has_times=manifest.has_times,
        has_full_times=has_full_times,
        by_user=by_user,
        are_orders=manifest.baskets,
        may_share_ids=False,
        attributes=[],
        typed=True,
        roles={},
        events=settings["events"],  # type: ignore[arg-type]
        target_events=settings["target_events"],  # type: ignore[arg-type]
        dropped=manifest.counts.dropped,
        date_order=None,
        repriced=[],
    )


def open_journal(job: Job, store: Store, state: State, new: Log | None) -> Log:
    """Make `kept_clicks`, `kept_users` and `offers`. Any new files' tables become `new_clicks`,
    `new_users` and `new_offers`."""
    engine = job.engine
    for name in TABLES if new else ():
        engine.fetch(f"ALTER TABLE {name} RENAME TO new_{name}")
    if has_journal(store):
        for name in TABLES:
            engine.view(
                f"kept_{name}", f"FROM read_parquet({literal(store.file(table_file(name)))})"
            )
        catalog = pl.read_parquet(store.file(table_file("catalog")))
    else:
        events_from_tables(job, store, state, priced=not new or "price" in new.loaded.found)
        catalog = facts_from_tables(store)
    engine.table("offers", "FROM kept_offers")
    edges = store.categories.drop("edges")
    files = [InputFile(name, Path(name)) for name in state.files]
    return Log(
        Loaded(files, state.found, state.ends),
        catalog=catalog,
        baskets=store.manifest.baskets,
        price_edges=edges if edges["mean"].count() else None,
        **state.model_dump(include=set(Log.__annotations__)),
    )


def events_from_tables(job: Job, store: Store, state: State, priced: bool) -> None:
    """Without `priced`, the events' prices are taken for their items', and left to those."""
    engine = job.engine
    for name in ("events", "sessions", "items"):
        engine.view(f"old_{name}", f"FROM read_parquet({literal(store.file(f'{name}.parquet'))})")
    engine.put("old_visits", store.visits)
    price = f"replace(CAST(price AS VARCHAR), '.', {literal(job.settings.decimal or '.')})"
    values = {
        "session": "user_id" if state.by_user else "session_id",
        "price": price if priced else "CAST(NULL AS VARCHAR)",
    }
    engine.table("old_rows", step("rows_from_tables", **values), number="row_num")
    time = "time" if state.has_times else "row_num"
    engine.view("kept_clicks", f"SELECT row_num, session_id, {time} AS time, offer FROM old_rows")
    engine.view("kept_users", "SELECT row_num, user_id FROM old_rows WHERE user_id IS NOT NULL")
    fields = "offer, item_id, event, price, CAST(NULL AS VARCHAR) AS category"
    engine.view("kept_offers", f"SELECT DISTINCT {fields} FROM old_rows")


def facts_from_tables(store: Store) -> pl.DataFrame:
    """Return what the store knows of its items. A date keeps an item from being known early."""
    items = store.items.with_columns(
        time=pl.when(pl.col("known_from") != "train").then(pl.lit(0, pl.Int64))
    )
    main = items.select(
        "item_id", "time", "title", pl.col("price").cast(pl.String), category="category_id"
    )
    further = store.attributes.join(items, on="item_num", maintain_order="left")
    further = further.with_columns(row="item_num").select(CATALOG_SCHEMA.names())
    return pl.concat([facts(main), further.cast(CATALOG_SCHEMA)])
