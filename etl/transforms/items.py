"""What is known of each item. Only the split in which an item is first known may describe it."""

import polars as pl

from mgmi.etl.engines.engine import step
from mgmi.etl.job import Job
from mgmi.etl.sources.log import LISTED, Log, prices_of
from mgmi.features.store.manifest import SPLITS

DESCRIPTIONS = ["title", "price", "category"]
"""The facts that are not attributes."""
LISTS = ["tags", "tag", "keywords"]
"""Attributes whose values commas and semicolons divide, besides the `|` that divides any."""
KNOWN_PRICE = pl.col("price").is_finite() & (pl.col("price") > 0)


def read_sightings(job: Job, log: Log) -> pl.DataFrame:
    """Return the events grouped by offer and split, in order of first sight."""
    rows = job.engine.frame(step("sightings"))
    rows = rows.sort("first_seen").with_columns(price_text=pl.col("price").fill_null(""))
    types = set(rows["event"].unique().str.to_lowercase())
    for name in dict.fromkeys(job.settings.events + job.settings.target_events):
        if name.lower() not in types:
            job.note(f'No kept event has the type "{name}". Check its spelling.')
    if log.price_statistics is not None:
        return rows.with_columns(price=pl.lit(None, pl.Float64), category=pl.lit(None, pl.String))
    rows = rows.with_columns(prices_of(job, rows["price"])).with_columns(
        pl.when(KNOWN_PRICE).then("price")
    )
    if unknown := rows.filter(pl.col("price_text") != "", pl.col("price").is_null())[
        "events"
    ].sum():
        job.note(f"Events whose price is not a positive number, and so unknown: {unknown:,}")
    return rows


def number_items(sightings: pl.DataFrame, listed: pl.Series) -> pl.DataFrame:
    """Number the items of train, then those only in the catalogue, then valid's, then test's."""
    counts = {
        f"{split}_events": pl.col("events") * (pl.col("split_num") == number)
        for number, split in enumerate(SPLITS)
    }
    by_item = sightings.with_columns(**counts).group_by("item_id", maintain_order=True)
    totals = by_item.agg(pl.sum(*counts), known_from=pl.min("split_num"))
    seen = totals.drop(*counts)
    only_listed = listed.sort().to_frame().with_columns(known_from=0)
    return (
        pl.concat([seen.filter(known_from=0), only_listed, seen], how="vertical_relaxed")
        .unique("item_id", keep="first", maintain_order=True)
        .join(totals.drop("known_from"), on="item_id", how="left", maintain_order="left")
        .with_columns(pl.col(*counts).fill_null(0), item_num=pl.int_range(pl.len(), dtype=pl.Int32))
    )


def of_items(rows: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """Return the rows about our items, with `item_num` and `known_from`."""
    numbers = items.select("item_id", "item_num", "known_from")
    return rows.join(numbers, on="item_id", maintain_order="left")


def listed_facts(job: Job, catalog: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """Return the catalogue's facts, without those dated after their item's first split."""
    listed = of_items(catalog.filter(pl.col("name") != LISTED), items)
    if listed["time"].count():
        ends = dict(job.engine.fetch("SELECT split_num, max(time) FROM positions GROUP BY 1"))
        late = pl.col("time") > pl.col("known_from").replace_strict(ends)
        listed = listed.filter(~late.fill_null(False))
    return listed.select("item_num", "name", "value")


def all_facts(
    first: pl.DataFrame, listed: pl.DataFrame, attributes: list[str], category_lists: bool
) -> pl.DataFrame:
    """Return each item's distinct facts but its price: the log's by frequency, then the listed.

    With `category_lists`, `a|b` is two categories, of which the first is the main one.
    """
    columns = {"category": "category"} | {a: f"attribute_{n}" for n, a in enumerate(attributes)}
    logged = [
        first.group_by("item_num", column, maintain_order=True)
        .agg(pl.sum("events"))
        .sort("events", descending=True, maintain_order=True)
        .select("item_num", name=pl.lit(name), value=column)
        for name, column in columns.items()
    ]
    name, value = pl.col("name"), pl.col("value")
    facts = pl.concat([*logged, listed.filter(name != "price")]).drop_nulls()
    if category_lists:  # macOS writes an accent as a character of its own.
        facts = facts.with_columns(value.str.normalize("NFC"))
    divided = pl.when(name.is_in(LISTS)).then(value.str.replace_all("[,;]", "|")).otherwise(value)
    whole = ["title"] if category_lists else DESCRIPTIONS
    several = (
        facts.filter(~name.is_in(whole))
        .with_columns(divided.str.split("|"))
        .explode("value")
        .with_columns(value.str.strip_chars())
    )
    facts = pl.concat([facts.filter(name.is_in(whole)), several.filter(value != "")])
    return facts.unique(maintain_order=True).sort("item_num", maintain_order=True)


def item_prices(first: pl.DataFrame, listed: pl.DataFrame, any_number: bool) -> pl.DataFrame:
    """Return how often each item had each price, by the log, or else by the catalogue."""
    logged = first.select("item_num", "price", "events").drop_nulls()
    listed = (
        listed.filter(name="price")
        .select("item_num", price=pl.col("value").cast(pl.Float64), events=1)
        .filter(KNOWN_PRICE | any_number)
        .join(logged, on="item_num", how="anti")
    )
    return pl.concat([logged, listed], how="vertical_relaxed").sort("item_num", "price")


def later_facts(sightings: pl.DataFrame) -> pl.DataFrame:
    """Return the log's price and categories of the listed items that are clicked after training.

    No model may read them, as these items are known from the start. A shop's rules need them.
    """
    split = pl.col("split_num")
    later = sightings.filter(split == split.min().over("item_num"), split > pl.col("known_from"))
    unlisted = later.select("item_num", name="category", value="category").clear()
    categories = all_facts(later, unlisted, [], category_lists=True)
    prices = median_prices(item_prices(later, unlisted, any_number=False))
    return prices.rename({"price": "later_price"}).join(
        categories.group_by("item_num").agg(later_categories="value"),
        on="item_num",
        how="full",
        coalesce=True,
    )


def median_prices(prices: pl.DataFrame) -> pl.DataFrame:
    events, is_only = pl.col("events"), prices["item_num"].is_unique()
    only, prices = prices.filter(is_only), prices.filter(~is_only)  # Most items have one price.
    past_half = 2 * events.cum_sum().over("item_num") - events.sum().over("item_num")
    middle = prices.with_columns(
        low=pl.when(past_half >= 0).then("price"), high=pl.when(past_half > 0).then("price")
    )
    medians = middle.group_by("item_num").agg(price=pl.min("low") / 2 + pl.min("high") / 2)
    return pl.concat([only.drop("events"), medians])
