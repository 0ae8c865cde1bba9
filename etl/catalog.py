"""The tables about items. An item is described only by the split in which it is first known."""

from dataclasses import dataclass

import polars as pl

from mgmi.etl.engine import step
from mgmi.etl.job import Job
from mgmi.etl.ordering import attribute_columns
from mgmi.etl.sources.log import Log, prices_of
from mgmi.features.manifest import SPLITS
from mgmi.features.price_levels import fit_categories, price_levels, with_edges

DESCRIPTIONS = ["title", "price", "category"]
KNOWN_PRICE = pl.col("price").is_finite() & (pl.col("price") > 0)


@dataclass(frozen=True)
class Catalog:
    items: pl.DataFrame
    attributes: pl.DataFrame
    categories: pl.DataFrame
    prices: pl.DataFrame
    offers: pl.DataFrame
    """The item number, price and level for each item and price text among the events."""
    attribute_names: list[str]


def describe_items(job: Job, log: Log, categories: pl.DataFrame | None) -> Catalog:
    """`categories` are the price statistics, where the protocol has fitted its own."""
    sightings = job.engine.frame(step("sightings", attributes=attribute_columns(log)))
    sightings = sightings.sort("first_seen").with_columns(price_text=pl.col("price").fill_null(""))
    sightings = sightings.with_columns(prices_of(job, sightings["price"]))
    if unknown := sightings.filter(pl.col("price_text") != "", ~KNOWN_PRICE.fill_null(False))[
        "events"
    ].sum():
        job.note(f"{unknown:,} events have a price that is not a positive number: it is unknown.")
    sightings = sightings.with_columns(pl.when(KNOWN_PRICE).then("price"))
    items = number_items(sightings, log.catalog, job.settings.protocol == "time")
    sightings = sightings.join(
        items.select("item_id", "item_num", "known_from"), on="item_id", maintain_order="left"
    )
    first = sightings.filter(pl.col("split_num") == pl.col("known_from"))
    listed = listed_facts(job, log.catalog, items)
    facts = all_facts(first, listed, log.attributes)
    prices = item_prices(first, listed)
    for name, column in [("title", "title"), ("category", "category_id")]:
        main = (
            facts.filter(name=name)
            .unique("item_num", keep="first")
            .select("item_num", pl.col("value").alias(column))
        )
        items = items.join(main, on="item_num", how="left", maintain_order="left")
    items = items.join(medians(prices), on="item_num", how="left", maintain_order="left")
    if categories is None:
        categories = fit_categories(items.filter(pl.col("train_events") > 0), clip=True)
    n = job.settings.price_levels
    assert n is not None

    def with_levels(rows: pl.DataFrame) -> pl.DataFrame:
        priced = rows.select("price", items["category_id"].gather(rows["item_num"]))
        return rows.with_columns(price_levels(priced, categories, n, job.settings.protocol))

    sold_at = [table.select("item_num", "price").drop_nulls() for table in (items, prices)]
    offers = sightings.unique(["item_id", "price_text"]).select(
        "item_id", "price_text", "item_num", "price"
    )
    if not offers["price"].count():
        offers = offers.with_columns(items["price"].gather(offers["item_num"]))
    main_category = (pl.col("name") == "category") & pl.struct(
        "item_num", "name"
    ).is_first_distinct()
    names = pl.Series(
        [*log.attributes, *log.catalog["name"].unique(maintain_order=True)], dtype=pl.String
    )
    return Catalog(
        items=with_levels(items).select(
            "item_id",
            "item_num",
            "title",
            "category_id",
            "price",
            "price_level",
            *(f"{split}_events" for split in SPLITS),
            known_from=pl.col("known_from").replace_strict(dict(enumerate(SPLITS))),
        ),
        attributes=facts.filter(pl.col("name") != "title", ~main_category),
        categories=with_edges(every_category(categories, items), n),
        prices=with_levels(
            pl.concat(sold_at).unique(maintain_order=True).sort("item_num", maintain_order=True)
        ),
        offers=with_levels(offers),
        attribute_names=[
            name for name in names.unique(maintain_order=True) if name not in DESCRIPTIONS
        ],
    )


def number_items(sightings: pl.DataFrame, catalog: pl.DataFrame, with_listed: bool) -> pl.DataFrame:
    """Clicked in train, then only listed in the catalogue, then first seen in valid, then in test."""
    counts = {
        f"{split}_events": pl.col("events").filter(pl.col("split_num") == number).sum()
        for number, split in enumerate(SPLITS)
    }
    seen = sightings.group_by("item_id", maintain_order=True).agg(
        known_from=pl.min("split_num"), **counts
    )
    listed = (
        catalog.filter(pl.col("time").is_null() & with_listed)
        .select("item_id", known_from=0)
        .sort("item_id")
    )
    seen_first = seen.select("item_id", "known_from")
    items = pl.concat([seen_first.filter(known_from=0), listed, seen_first], how="vertical_relaxed")
    return (
        items.unique("item_id", keep="first", maintain_order=True)
        .join(seen.drop("known_from"), on="item_id", how="left", maintain_order="left")
        .with_columns(pl.col(*counts).fill_null(0), item_num=pl.int_range(pl.len(), dtype=pl.Int32))
    )


def listed_facts(job: Job, catalog: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """The catalogue's facts about our items, without those that came after an item's first split."""
    listed = catalog.join(
        items.select("item_id", "item_num", "known_from"), on="item_id", maintain_order="left"
    )
    if listed["time"].count():
        ends = dict(
            job.engine.fetch("SELECT split_num, max(time) FROM detailed GROUP BY split_num")
        )
        listed = listed.filter(
            pl.col("time").fill_null(-(2**62)) <= pl.col("known_from").replace_strict(ends)
        )
    return listed.select("item_num", "name", "value")


def all_facts(first: pl.DataFrame, listed: pl.DataFrame, attributes: list[str]) -> pl.DataFrame:
    """Each item's distinct facts but its price: the log's by frequency, then the catalogue's."""
    columns = {"category": "category"} | {
        name: f"attribute_{n}" for n, name in enumerate(attributes)
    }
    logged = [
        first.group_by("item_num", column, maintain_order=True)
        .agg(pl.sum("events"))
        .sort("events", descending=True, maintain_order=True)
        .select("item_num", name=pl.lit(name), value=column)
        for name, column in columns.items()
    ]
    facts = pl.concat([*logged, listed.filter(pl.col("name") != "price")]).drop_nulls()
    value = pl.col("value")
    several = (
        pl.when(pl.col("name").is_in(DESCRIPTIONS))
        .then(pl.concat_list(value))
        .when(pl.col("name").is_in(["tags", "tag", "keywords"]))
        .then(value.str.extract_all("[^|,;]+"))
        .otherwise(value.str.extract_all("[^|]+"))
    )
    facts = facts.with_columns(value=several).explode("value").with_columns(value.str.strip_chars())
    return (
        facts.filter(value != "").unique(maintain_order=True).sort("item_num", maintain_order=True)
    )


def item_prices(first: pl.DataFrame, listed: pl.DataFrame) -> pl.DataFrame:
    """How often each item had each price: by the log, or else by the catalogue."""
    logged = first.select("item_num", "price", "events").drop_nulls()
    listed = listed.filter(name="price").select(
        "item_num", price=pl.col("value").cast(pl.Float64), events=1
    )
    listed = listed.filter(KNOWN_PRICE).join(logged, on="item_num", how="anti")
    return pl.concat([logged, listed], how="vertical_relaxed").sort("item_num", "price")


def medians(prices: pl.DataFrame) -> pl.DataFrame:
    events, price = pl.col("events"), pl.col("price")
    prices = prices.with_columns(
        ahead=2 * events.cum_sum().over("item_num") - events.sum().over("item_num")
    )
    low, high = price.filter(pl.col("ahead") >= 0).min(), price.filter(pl.col("ahead") > 0).min()
    return prices.group_by("item_num").agg(price=low / 2 + high / 2)


def every_category(fitted: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """The whole catalogue, then each category of an item: one with no fit has the catalogue's."""
    whole = fitted.filter(pl.col("category_id").is_null())
    unfitted = (
        items.select("category_id").drop_nulls().unique().join(fitted, on="category_id", how="anti")
    )
    borrowed = whole.drop("category_id").with_columns(priced_items=0, own_statistics=False)
    unfitted = unfitted.join(borrowed, how="cross") if len(whole) else unfitted
    return pl.concat([fitted, unfitted], how="diagonal_relaxed").sort(
        "category_id", nulls_last=False
    )
