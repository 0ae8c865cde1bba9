"""A made-up log in the Cosmetics layout, with tastes planted for a model to find."""

import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mgmi.features.dataset.csr import offsets_of, ranges
from mgmi.features.errors import InputError
from mgmi.features.io.atomic import new_file

FILE_NAME = "2019-Oct.csv"
START = int(datetime(2019, 10, 1, tzinfo=UTC).timestamp())
MONTH = 31 * 86_400
PIECE = 500_000
"""Rows made at a time, so that any size fits in memory."""
README_ITEMS = [5773203, 5773353]
ROWS_PER_SHOPPER = 22.8
"""Rows of the log for each session that puts two or more items in the cart."""


@dataclass(frozen=True)
class Shop:
    """Items on shelves: a shelf for each category, and on it the items from cheap to dear."""

    categories: int
    shelf: int
    items: pl.DataFrame


def sample(folder: str | PathLike[str], events: int = 80_000, seed: int = 0) -> Path:
    """Write a made-up log in the layout of the Cosmetics data.

    About a third of the rows are carts and purchases. Each session keeps to a price level across
    categories, and to one category across price levels. Some items go on sale during the month.

    Args:
        folder: Where to write it.
        events: The number of rows, 1,000 or more.
        seed: The same seed gives the same log.

    Returns:
        The path of the file written.
    """
    if events < 1_000 or seed < 0:
        raise InputError("a sample needs --events of 1,000 or more, and a --seed of 0 or more.")
    path = Path(folder) / FILE_NAME
    if path.exists():
        raise InputError(f"{path} exists already. Delete it, or name another folder.")
    rng = np.random.default_rng(seed)
    shop = make_shop(round(1_000 * (events / 80_000) ** 0.797), rng)
    pieces = -(-events // PIECE)
    with new_file(path) as draft, draft.open("wb") as file:
        for piece in range(pieces):
            rows = events * (piece + 1) // pieces - events * piece // pieces
            period = (START + MONTH * piece // pieces, START + MONTH * (piece + 1) // pieces)
            make_rows(shop, rows, period, rng).write_csv(file, include_header=piece == 0)
    return path


def make_shop(size: int, rng: np.random.Generator) -> Shop:
    categories = max(2, round(0.63 * size**0.5))
    shelf = max(10, size // categories)
    count = categories * shelf
    category, place = np.divmod(np.arange(count), shelf)
    # Logistic prices on a shelf spread its items evenly over the price levels.
    share = (place + 0.5) / shelf
    typical = rng.lognormal(2.0, 0.6, categories)[category]
    price = typical * (1 + 0.12 * np.log(share / (1 - share))).clip(0.1)
    ids = np.setdiff1d(5_700_000 + np.arange(2 * count), README_ITEMS)
    ids = rng.choice(ids, count, replace=False)
    ids[[shelf // 2, shelf // 2 + 1]] = README_ITEMS
    brand = pl.Series(rng.integers(0, max(5, count // 100), count))
    on_sale = rng.random(count) < 0.3
    items = pl.DataFrame(
        {
            "product_id": ids,
            "category_id": 1_487_580_004_800_000_000 + category * 16_777_259,
            "brand": ("brand" + brand.cast(pl.String)).scatter(np.arange(0, count, 3), None),
            "list_price": price,
            "sale_from": np.where(on_sale, START + rng.integers(0, MONTH, count), 2 * START),
        }
    )
    return Shop(categories, shelf, items)


def choose_items(
    shop: Shop, lengths: NDArray[np.int64], rng: np.random.Generator
) -> NDArray[np.int64]:
    """The items of sessions of the given lengths, end to end."""
    count = int(lengths.sum())
    category = np.repeat(rng.integers(0, shop.categories, len(lengths)), lengths)
    budget = np.repeat(rng.random(len(lengths)), lengths) + rng.normal(0, 0.015, count)
    whim = rng.random(count)
    category = np.where(whim < 0.35, rng.integers(0, shop.categories, count), category)
    budget = np.where(whim > 0.7, rng.random(count), budget)
    return category * shop.shelf + (budget * shop.shelf).astype(np.int64).clip(0, shop.shelf - 1)


def make_rows(
    shop: Shop, rows: int, period: tuple[int, int], rng: np.random.Generator
) -> pl.DataFrame:
    """Sessions that start in the period, in time order, with the real log's flaws."""
    shoppers = round(rows / ROWS_PER_SHOPPER)
    carts = np.concatenate([1 + rng.geometric(1 / 6.2, shoppers), np.ones(shoppers // 3, np.int64)])
    copies = rows // 20
    sessions = 4 * shoppers
    carts = np.pad(carts, (0, sessions - len(carts)))
    looks = rng.multinomial(rows - copies - carts.sum(), (carts + 2) / (carts + 2).sum())
    lengths = carts + looks
    session = np.repeat(np.arange(sessions), lengths)
    step = ranges(np.zeros(sessions, np.int64), lengths)
    # Shuffling within each session mixes its carts with its views.
    bought = (step < carts[session])[np.argsort(session + rng.random(len(session)))]
    rare = rng.random(len(session)) < 0.2
    item = choose_items(shop, lengths, rng)
    starts = rng.integers(*period, sessions)
    if period[0] == START:  # The month opens with the items that the README asks about.
        starts[0] = START
        item[np.flatnonzero(bought)[:2]] = [shop.shelf // 2, shop.shelf // 2 + 1]
    clock = offsets_of(rng.integers(1, 90, len(session)))
    time = starts[session] + clock[:-1] - clock[offsets_of(lengths)[session]]
    order = np.concatenate([np.arange(len(session)), rng.integers(0, len(session), copies)])
    order = order[np.argsort(time[order], kind="stable")]
    names = pl.Series([str(uuid.UUID(bytes=bytes(key))) for key in random_keys(sessions, rng)])
    kinds = pl.Series(["view", "remove_from_cart", "cart", "purchase"])
    sale = pl.when(pl.col("time") >= pl.col("sale_from")).then(0.93).otherwise(1.0)
    return (
        shop.items[item[order]]
        .with_columns(time=time[order])
        .select(
            event_time=pl.from_epoch("time").dt.strftime("%Y-%m-%d %H:%M:%S UTC"),
            event_type=kinds.gather((2 * bought + rare)[order]),
            product_id="product_id",
            category_id="category_id",
            category_code=pl.lit(None, pl.String),
            brand="brand",
            price=(pl.col("list_price") * sale).round(2),
            user_id=pl.Series(rng.integers(400_000_000, 600_000_000, sessions)[session[order]]),
            user_session=names.gather(session[order]),
        )
    )


def random_keys(count: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    return rng.integers(0, 256, (count, 16), np.uint8)
