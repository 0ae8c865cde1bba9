"""What every source yields."""

from dataclasses import dataclass, field

import polars as pl

from mgmi.etl.job import Job
from mgmi.etl.reading.faults import Loaded
from mgmi.etl.reading.prices import read_prices
from mgmi.etl.reading.times import time_sql
from mgmi.features.errors import InputError
from mgmi.features.io.database import literal

CATALOG_SCHEMA = pl.Schema(
    {"item_id": pl.String, "row": pl.Int64, "name": pl.String, "value": pl.String, "time": pl.Int64}
)
NO_ITEM = ("NULL", "\\N", "undefined", "(not set)", "#N/A")
"""How databases, trackers and spreadsheets write a missing value. No item has such an id."""
MISSING = (*NO_ITEM, "NA", "N/A", "null", "None", "nan", "NaN")
TEXT_COLUMNS = [
    "session_id",
    "user_id",
    "item_id",
    "time_text",
    "event",
    "price",
    "category",
    "split",
]


@dataclass
class Log:
    """Goes with the view `log`, which `define_log` makes."""

    loaded: Loaded
    has_times: bool = True
    by_user: bool = False
    """Whether sessions are still to be cut from each user's events."""
    has_split: bool = False
    attributes: list[str] = field(default_factory=list)
    """The names of the columns `attribute_0`, `attribute_1` and so on."""
    catalog: pl.DataFrame = field(default_factory=CATALOG_SCHEMA.to_frame)
    """A row for each fact about an item, in file order: its "title", "price", "category" or other.

    A fact with a `time` was only known from then on, and does not make its item known.
    """
    price_statistics: pl.DataFrame | None = None
    """Set by a protocol that fits its own. Prices and categories are then the catalogue's alone."""
    has_full_times: bool = False
    """Whether the clock is finer than days. Cleaning finds out, under the `time` protocol."""
    baskets: bool = False
    """Whether the sessions are orders. That is settled once they are split."""


def define_log(job: Job, time: str, rows: str = "raw", **columns: str) -> None:
    """Make the view `log`, from SQL for each of its columns. Those not given are null.

    `time` is in microseconds, and so is `stamp`, the row's own date where that is another.
    """
    columns = dict.fromkeys(TEXT_COLUMNS, "CAST(NULL AS VARCHAR)") | {"stamp": time} | columns
    fields = ", ".join(f"{sql} AS {name}" for name, sql in columns.items())
    job.engine.view("log", f"SELECT row_num, row_hash, {time} AS time, {fields} FROM {rows}")


def times(job: Job, table: str, column: str) -> str:
    settings = job.settings
    return time_sql(job.engine.fetch, table, column, settings.time_format, settings.time_zone)


def chosen_events(job: Job, types: list[str]) -> list[str]:
    """Of a source whose files tell the types of their events. The first is the default."""
    chosen = [name.lower() for name in job.settings.events] or types[:1]
    if unknown := [name for name in chosen if name not in types]:
        raise InputError(f"--events {unknown[0]}: {job.source} has only {' and '.join(types)}.")
    return chosen


def known(column: str, missing: tuple[str, ...] = MISSING) -> str:
    """Null in place of the words for a missing value, which must not become an id."""
    return f"CASE WHEN {column} NOT IN ({', '.join(map(literal, missing))}) THEN {column} END"


def among(column: str, values: list[str]) -> str:
    """Whatever the case; empty for no values."""
    return f"lower({column}) IN ({', '.join(literal(v.lower()) for v in values)})" if values else ""


def facts(table: pl.DataFrame) -> pl.DataFrame:
    """A catalogue from a row for each item, whose columns besides `item_id` are text."""
    times = table["time"] if "time" in table.columns else None
    table = table.with_columns(time=pl.lit(times, pl.Int64), row=pl.int_range(pl.len()))
    long = table.unpivot(index=["item_id", "row", "time"], variable_name="name")
    long = long.drop_nulls(["item_id", "value"])
    return long.select(CATALOG_SCHEMA.names()).cast(CATALOG_SCHEMA)


def prices_of(job: Job, texts: pl.Series) -> pl.Series:
    """The number in each text."""
    numbers = read_prices(texts.drop_nulls().unique().sort(), job.settings.decimal, job.typed)
    if junk := [text for text, price in numbers.items() if price is None and text not in MISSING]:
        job.note(
            f'{len(junk):,} different prices, such as "{junk[0][:40]}", are unreadable: unknown.'
        )
    return texts.replace_strict(numbers, default=None, return_dtype=pl.Float64)
