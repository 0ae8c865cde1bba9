"""The store's tables about items."""

from dataclasses import dataclass

import polars as pl

from mgmi.etl.job import Job
from mgmi.etl.sources.log import LISTED, Log
from mgmi.etl.transforms.items import (
    DESCRIPTIONS,
    all_facts,
    item_prices,
    later_facts,
    listed_facts,
    median_prices,
    number_items,
    of_items,
    read_sightings,
)
from mgmi.features.errors import InputError
from mgmi.features.items.price_levels import fit_categories, price_levels, with_edges
from mgmi.features.store.manifest import SPLITS

ITEM_COLUMNS = ["item_id", "item_num", "title", "category_id", "price", "price_level"]


@dataclass(frozen=True)
class Catalog:
    items: pl.DataFrame
    attributes: pl.DataFrame
    categories: pl.DataFrame
    prices: pl.DataFrame
    offers: pl.DataFrame
    """The event type, item number, price and level of each offer among the events."""
    attribute_names: list[str]


def make_catalog(job: Job, log: Log) -> Catalog:
    protocol, n = job.settings.protocol, job.price_levels
    sightings = read_sightings(job, log)
    # The papers' scripts rank only the items that their sessions hold.
    undated = log.catalog.filter(pl.col("time").is_null() & (not job.settings.follows_a_script))
    items = number_items(sightings, undated["item_id"].unique())
    if not job.is_update:
        check_listed(job, sightings["item_id"], log.catalog.filter(pl.col("time").is_null()))
    sightings = of_items(sightings, items)
    first = sightings.filter(pl.col("split_num") == pl.col("known_from"))
    listed = listed_facts(job, log.catalog, items)
    facts = all_facts(first, listed, log.attributes, log.price_statistics is None)
    logged = first.filter(~pl.col("item_id").is_in(log.repriced))
    prices = item_prices(logged, listed, any_number=log.price_statistics is not None)
    items = described(items, facts, median_prices(prices))
    fitted = log.price_statistics if log.price_edges is None else log.price_edges
    if fitted is None:
        fitted = fit_categories(items.filter(pl.col("train_events") > 0), clip=True)

    def with_levels(rows: pl.DataFrame) -> pl.DataFrame:
        priced = rows.select("price", items["category_id"].gather(rows["item_num"]))
        return rows.with_columns(price_levels(priced, fitted, n, protocol))

    counts = [f"{split}_events" for split in SPLITS]
    known_from = pl.col("known_from").replace_strict(dict(enumerate(SPLITS)))
    items = with_levels(items).select(*ITEM_COLUMNS, *counts, known_from)
    names = dict.fromkeys([*log.attributes, *log.catalog["name"].unique(maintain_order=True)])
    return Catalog(
        items=items.join(later_facts(sightings), on="item_num", how="left", maintain_order="left"),
        attributes=further_facts(facts),
        categories=with_edges(every_category(fitted, items), n),
        prices=with_levels(median_first(items, prices)),
        offers=with_levels(offers(sightings, items)),
        attribute_names=[name for name in names if name not in (*DESCRIPTIONS, LISTED)],
    )


def check_listed(job: Job, clicked: pl.Series, catalog: pl.DataFrame) -> None:
    """Report the clicked items that the catalogue lacks, as when it writes 7 for 007."""
    clicked = clicked.unique(maintain_order=True)
    unlisted = clicked.filter(~clicked.is_in(catalog["item_id"].unique().implode()))
    if catalog.is_empty() or unlisted.is_empty():
        return
    examples = f'such as "{unlisted[0]}". Its first is "{catalog["item_id"][0]}".'
    if len(unlisted) < len(clicked):
        job.note(f"Clicked items not in the catalogue: {len(unlisted):,}, {examples}")
    else:
        cure = "Name its column of the log's ids with --catalog-item."
        raise InputError(
            f"the catalogue has none of the clicked items, {examples} "
            + (cure if job.catalog else "Give the file of products that goes with this log.")
        )


def described(items: pl.DataFrame, facts: pl.DataFrame, medians: pl.DataFrame) -> pl.DataFrame:
    def main(name: str, column: str) -> pl.DataFrame:
        first = facts.filter(name=name).unique("item_num", keep="first")
        return first.select("item_num", pl.col("value").alias(column))

    for table in (main("title", "title"), main("category", "category_id"), medians):
        items = items.join(table, on="item_num", how="left", maintain_order="left")
    return items


def further_facts(facts: pl.DataFrame) -> pl.DataFrame:
    """Return all facts but titles and main categories, which the table of items has."""
    is_main = pl.struct("item_num", "name").is_first_distinct()
    return facts.filter(pl.col("name") != "title", ~is_main | (pl.col("name") != "category"))


def median_first(items: pl.DataFrame, prices: pl.DataFrame) -> pl.DataFrame:
    rows = pl.concat([table.select("item_num", "price") for table in (items, prices)])
    return rows.drop_nulls().unique(maintain_order=True).sort("item_num", maintain_order=True)


def offers(sightings: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """In a log with no prices of its own, an event has its item's."""
    rows = sightings.select("offer", "event", "item_num", "price").unique()
    if rows["price"].count():
        return rows
    return rows.with_columns(items["price"].gather(rows["item_num"]))


def every_category(fitted: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """Return the statistics of the whole catalogue and of each category, which may borrow those."""
    whole = fitted.filter(pl.col("category_id").is_null())
    used = items.select("category_id").drop_nulls().unique()
    unfitted = used.join(fitted, on="category_id", how="anti")
    if len(whole):
        unfitted = unfitted.join(whole.drop("category_id"), how="cross")
    unfitted = unfitted.with_columns(priced_items=0, own_statistics=False)
    rows = [whole, fitted.join(used, on="category_id", how="semi"), unfitted]
    return pl.concat(rows, how="diagonal_relaxed").sort("category_id", nulls_last=False)
