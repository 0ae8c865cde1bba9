"""Price levels: where a price stands among those of its category, on a logistic curve."""

import math

import polars as pl

MIN_ITEMS = 10
OUTLIER_IQRS = 3
STATISTICS = ["mean", "deviation", "least", "greatest"]
SLOPE = math.pi / math.sqrt(3)


def fit_categories(items: pl.DataFrame, *, clip: bool) -> pl.DataFrame:
    """The statistics of each category, from one `category_id` and `price` for each item.

    The row with no `category_id` is the whole catalogue. It stands in for a category of under ten
    priced items or with no spread, and `own_statistics` is then false.
    """
    priced = items.select("category_id", "price").drop_nulls("price")
    whole = priced.with_columns(category_id=pl.lit(None, pl.String))
    priced = pl.concat([priced.drop_nulls("category_id"), whole])
    if clip:
        priced = clip_outliers(priced)
    # A sorted list per category fixes the order of each sum, whatever the number of threads.
    prices = pl.col("price").list
    fitted = (
        priced.group_by("category_id")
        .agg(pl.col("price").sort())
        .select(
            "category_id",
            priced_items=prices.len().cast(pl.Int32),
            mean=prices.mean(),
            deviation=prices.std(),
            least=prices.min(),
            greatest=prices.max(),
        )
    )
    own = (pl.col("priced_items") >= MIN_ITEMS) & (pl.col("greatest") > pl.col("least"))
    return (
        fitted.sort("category_id", nulls_last=False)
        .with_columns(own_statistics=own | pl.col("category_id").is_null())
        .with_columns(
            pl.when("own_statistics").then(name).otherwise(pl.first(name)) for name in STATISTICS
        )
    )


def clip_outliers(priced: pl.DataFrame) -> pl.DataFrame:
    """Move each far outlier to the nearest ordinary price of its category."""

    def fences(logs: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
        low, high = logs.quantile(0.25, "linear"), logs.quantile(0.75, "linear")
        return low - OUTLIER_IQRS * (high - low), high + OUTLIER_IQRS * (high - low)

    price = pl.col("price")
    low, high = fences(price.log())
    # Where most items share one price, quartiles of the items would call all others outliers.
    distinct_low, distinct_high = fences(price.log().unique())
    bounds = priced.group_by("category_id").agg(
        low=pl.when(high > low).then(low).otherwise(distinct_low),
        high=pl.when(high > low).then(high).otherwise(distinct_high),
    )
    ordinary = pl.when(price.log().is_between("low", "high")).then(price)
    return priced.join(bounds, on="category_id", nulls_equal=True).select(
        "category_id",
        price.clip(ordinary.min().over("category_id"), ordinary.max().over("category_id")),
    )


def curve(price: pl.Expr) -> pl.Expr:
    return 1 / (1 + (-SLOPE * (price - pl.col("mean")) / pl.col("deviation")).exp())


def price_levels(rows: pl.DataFrame, categories: pl.DataFrame, n: int, protocol: str) -> pl.Series:
    """The level of each row's `price` in its `category_id`; null where the price is unknown."""
    statistics = categories.select("category_id", *STATISTICS)
    whole = statistics.filter(pl.col("category_id").is_null())
    rows = (
        rows.select("category_id", "price")
        .join(statistics, on="category_id", how="left", maintain_order="left")
        .with_columns(pl.col(name).fill_null(pl.lit(whole[name].max())) for name in STATISTICS)
    )
    low, high = curve(pl.col("least")), curve(pl.col("greatest"))
    share = (curve(pl.col("price")) - low) / (high - low)
    share = (
        pl.when(pl.col("greatest") == pl.col("least")).then(0 * pl.col("price")).otherwise(share)
    )
    top = n if protocol == "cohhn" else n - 1
    return rows.select(price_level=(n * share).floor().clip(0, top).cast(pl.Int32)).to_series()


def price_bands(items: pl.DataFrame) -> pl.DataFrame:
    """Return `item_num` and `value`: the price on one scale for all categories, by half octaves."""
    band = (2 * pl.col("price").log(2)).floor().clip(-16, 63) + 16
    return items.select("item_num", value=band.cast(pl.Int32, strict=False))


def with_edges(categories: pl.DataFrame, n: int) -> pl.DataFrame:
    """Add `edges`: the prices at which levels 1 to n - 1 begin."""
    low, high = curve(pl.col("least")), curve(pl.col("greatest"))
    height = low + (high - low) * pl.col("level") / n
    edges = (
        categories.with_row_index()
        .filter(pl.col("greatest") > pl.col("least"))
        .join(pl.DataFrame({"level": pl.int_range(1, n, eager=True)}), how="cross")
        .with_columns(
            edges=pl.col("mean") + pl.col("deviation") / SLOPE * (height / (1 - height)).log()
        )
        .group_by("index")
        .agg(pl.col("edges").sort())
    )
    rows = categories.drop("edges", strict=False).with_row_index()
    return rows.join(edges, on="index", how="left", maintain_order="left").drop("index")
