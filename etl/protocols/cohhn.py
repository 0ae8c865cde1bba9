"""The set-up of the CoHHN and MGMI-CEHCN papers, as the CoHHN authors' scripts behave."""

import polars as pl

from mgmi.etl.engines.engine import step
from mgmi.etl.job import Job
from mgmi.etl.protocols.filters import (
    drop_rare_items,
    drop_unseen_items,
    find_spans,
    hold_out,
)
from mgmi.etl.reading.times import DAY
from mgmi.etl.sources.log import Log, facts, prices_of
from mgmi.features.errors import InputError
from mgmi.features.items.price_levels import fit_categories

MIN_ITEM_EVENTS = 10
MAX_LENGTH = 20


def split(job: Job, log: Log) -> None:
    engine = job.engine
    keep_priced_items(job, log)
    if job.source == "amazon":
        job.keep("first_day", "after the reviewer's first day", day=DAY)
    drop_rare_items(job, MIN_ITEM_EVENTS)
    # Sessions were numbered from 1 before the rare items went, and keep those numbers.
    key = (
        "TRY_CAST(session_id AS BIGINT), session_id" if job.source == "diginetica" else "session_id"
    )
    engine.table("by_id", f"SELECT session_id FROM spans ORDER BY {key}", number="id_rank")
    highest = engine.value("SELECT max(id_rank) + 1 FROM by_id JOIN clicks USING (session_id)")
    job.keep("first_events", f"past a session's first {MAX_LENGTH} events", most=MAX_LENGTH)
    find_spans(job)
    sessions = "SELECT session_id FROM spans JOIN by_id USING (session_id) WHERE id_rank + 1"
    test_from = int(highest / 10 * 9)
    engine.view("testing", f"{sessions} >= {test_from}")
    training = engine.table(
        "training", f"{sessions} < {test_from} ORDER BY id_rank", number="place"
    )
    hold_out(job, training)
    drop_unseen_items(job)


def keep_priced_items(job: Job, log: Log) -> None:
    """Fix one price and category for each item, fit on all items, and drop what does not fit."""
    items = listed_items(log.catalog)
    if items.is_empty():
        items = logged_items(job)
    if items.is_empty():
        raise InputError(
            "the cohhn protocol needs a price and a category for each item, and no item has both. "
            "Add the file of products, or choose another --protocol."
        )
    job.engine.put("chosen", items.select("item_id"))
    job.keep("chosen_items", "item with no price or category")
    fitted = fit_categories(items.rename({"category": "category_id"}), clip=False)
    log.price_statistics = fitted.filter("own_statistics")
    items = items.join(log.price_statistics, left_on="category", right_on="category_id", how="semi")
    job.engine.put("chosen", items.select("item_id"))
    job.keep("chosen_items", "category of under 10 items, or of one price")
    descriptions = log.catalog.filter(~pl.col("name").is_in(["price", "category"]))
    log.catalog = pl.concat([facts(items.cast(pl.String)), descriptions])


def listed_items(catalog: pl.DataFrame) -> pl.DataFrame:
    """Each item's first row of the catalogue that has both a price and a category."""
    price, category = (catalog.filter(name=name) for name in ["price", "category"])
    rows = price.select("item_id", "row", price=pl.col("value").cast(pl.Float64)).join(
        category.select("row", category="value"), on="row", maintain_order="left_right"
    )
    return rows.unique("item_id", keep="first", maintain_order=True).drop("row")


def logged_items(job: Job) -> pl.DataFrame:
    """The same from the log, whose rows priced exactly 0 are dropped."""
    offers = job.engine.frame(step("first_offers"))
    offers = offers.with_columns(prices_of(job, offers["price_text"]).alias("price"))
    if not offers.is_empty():
        job.engine.put("zeros", offers.filter(price=0).select("price_text").unique())
        job.keep("not_free", "price of 0")
    first = offers.filter(pl.col("price") != 0).sort("first_row").unique("item_id", keep="first")
    return first.select("item_id", "price", "category")
