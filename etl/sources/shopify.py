"""Shopify's exports of orders and of products, as its admin pages write them."""

import polars as pl

from mgmi.etl.job import Job
from mgmi.etl.reading.columns import Column, has_all, plain
from mgmi.etl.reading.files import InputFile
from mgmi.etl.reading.layout import Layout
from mgmi.etl.reading.missing import known
from mgmi.etl.sources.log import (
    Log,
    chosen_events,
    define_log,
    facts,
    logged_titles,
    prices_of,
    times,
)

ORDERS = {
    "session_id": Column(("Name",), is_id=True),
    "time_text": Column(("Created at",)),
    "title": Column(("Lineitem name",), is_id=True),
    "item_id": Column(("Lineitem sku",), required=False, is_id=True),
    "price": Column(("Lineitem price",), required=False),
    "user_id": Column(("Email", "Customer ID"), required=False, is_id=True),
    "cancelled": Column(("Cancelled at",), required=False),
}
PRODUCTS = {
    "handle": Column(("Handle", "URL handle")),
    "title": Column(("Title",)),
    "item_id": Column(("Variant SKU", "SKU"), required=False, is_id=True),
    "price": Column(("Variant Price", "Price"), required=False),
    "category": Column(("Type", "Custom Product Type"), required=False),
    "taxonomy": Column(("Product Category", "Standardized Product Type"), required=False),
    "brand": Column(("Vendor",), required=False),
    "tags": Column(("Tags",), required=False),
    "status": Column(("Status",), required=False),
} | {f"option_{n}": Column((f"Option{n} Value",), required=False) for n in (1, 2, 3)}
PRICED = PRODUCTS | {"price": Column(PRODUCTS["price"].names)}
"""The export of the inventory has handles and titles too, but no prices."""
OF_PRODUCT = ["title", "category", "taxonomy", "brand", "tags", "status"]
"""These stand only on a product's first row."""


def read(job: Job, files: list[InputFile]) -> Log:
    chosen_events(job, ["purchase"])
    layouts = job.layouts(files, ORDERS | {f"product_{n}": c for n, c in PRODUCTS.items()})
    orders = [layout for layout in layouts if has_all(ORDERS, layout.header)] or layouts
    products = [layout for layout in layouts if has_all(PRICED, layout.header)]
    loaded = job.load(orders, ORDERS)
    if others := [one.file.name for one in layouts if one not in orders + products]:
        job.note(f"Not read, as neither orders nor products: {', '.join(others)}")
    fill_order_lines(job, loaded.found)
    define_log(
        job,
        times(job, "lines", "time_text"),
        "lines",
        excluded="CASE WHEN cancelled IS NOT NULL THEN 'cancelled order' END",
        item_id="coalesce(item_id, title)",
        user_id=f"lower({known('user_id')})",
        event="'purchase'",
        **{name: name for name in ["session_id", "time_text", "price", "title"]},
    )
    log = Log(loaded, are_orders=True, catalog=logged_titles(job))
    if products:
        log.catalog = pl.concat([read_products(job, products), log.catalog])
    elif not job.is_update:
        job.note("No products_export file was given, so items have no category, vendor or tags.")
    return log


def fill_order_lines(job: Job, found: dict[str, str]) -> None:
    """Make the table `lines`, in which every line has what stands only on its order's first."""
    fields = [
        alias
        if alias == "session_id" or plain(found.get(alias, "")).startswith("lineitem")
        else f"coalesce({alias}, max({alias}) OVER (PARTITION BY session_id)) AS {alias}"
        for alias in ORDERS | found
    ]
    job.engine.table("lines", f"SELECT row_num, row_hash, {', '.join(fields)} FROM raw")


def read_products(job: Job, layouts: list[Layout]) -> pl.DataFrame:
    """Return the facts of each variant. One with no SKU is known by its name, as in orders."""
    rows = job.read_small(layouts, PRODUCTS)
    rows = rows.with_columns(pl.col(OF_PRODUCT).forward_fill().over("handle"))
    is_variant = pl.any_horizontal(pl.col("item_id", "price", "option_1").is_not_null())
    is_variant &= pl.any_horizontal(pl.col("item_id", "title").is_not_null())  # Not a total.
    options = pl.concat_str("^option_.$", separator=" / ", ignore_nulls=True)
    variant = options.replace(["Default Title", ""], None)
    name = pl.concat_str("title", variant, separator=" - ", ignore_nulls=True)
    rows = rows.filter(is_variant).with_columns(title=name)
    sold = job.engine.frame("SELECT DISTINCT item_id FROM log")["item_id"].implode()
    # An order keeps the SKU that its product had at the time, which may have been none.
    by_name = pl.col("title").is_in(sold) & ~pl.col("item_id").is_in(sold).fill_null(False)
    rows = rows.with_columns(
        item_id=pl.when(by_name).then("title").otherwise(pl.coalesce("item_id", "title")),
        category=pl.coalesce("category", pl.col("taxonomy").replace("Uncategorized", None)),
        price=prices_of(job, rows["price"]).cast(pl.String),
    )
    is_on_sale = pl.col("status").fill_null("active").str.to_lowercase() == "active"
    rows = rows.filter(is_on_sale | pl.col("item_id").is_in(sold))
    return facts(rows.select("item_id", "title", "price", "category", "brand", "tags"))
