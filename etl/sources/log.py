"""The log that every source yields, and the pieces of SQL that sources share."""

from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from mgmi.etl.job import Job
from mgmi.etl.reading.faults import Loaded
from mgmi.etl.reading.missing import MISSING, known
from mgmi.etl.reading.prices import read_prices
from mgmi.etl.reading.times import time_sql
from mgmi.features.errors import InputError
from mgmi.features.io.database import literal

CATALOG_SCHEMA = pl.Schema(
    {"item_id": pl.String, "row": pl.Int64, "name": pl.String, "value": pl.String, "time": pl.Int64}
)
LISTED = "bareid"
"""The name of the one fact about an item of which a catalogue gives nothing but the id."""
GUESTS = (
    *("-1", "-", "?", "guest", "anonymous", "anon", "unknown", "null", "nil", "none", "(none)"),
    *("nan", "n/a", "<na>", "undefined", "guest_user", "guest user", "anonymous_user"),
    *("anonymoususer", "anonymous user", "not_logged_in", "not logged in", "logged_out"),
    "00000000-0000-0000-0000-000000000000",
)
"""What trackers write, in any case, for a user or a session that they do not know."""
GIVEN_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev"], "valid"),
    **dict.fromkeys(["test", "testing"], "test"),
}
"""The words for each split, in a column or in a file's name."""
NO_TEXT = "CAST(NULL AS VARCHAR)"
TEXT_COLUMNS = [
    "excluded",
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
    """What is known of a log besides its rows, which are in the view `log`."""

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
    are_orders: bool = False
    """Whether the source itself says that a session is an order."""
    may_share_ids: bool = False
    """Whether several users may have the same session id."""
    row_order: str = "row_num"
    """SQL that orders the rows with the same time. Cleaning finds out."""
    has_full_times: bool = False
    """Whether the clock is finer than days. Cleaning finds out, unless a script is followed."""
    baskets: bool = False
    """Whether the sessions are orders. That is settled once they are split."""
    context_rows: int = 0
    """The events that a protocol has copied into further sessions, as their context."""
    date_order: Literal["dmy", "mdy"] | None = None
    """How dates that end with the year were read. Cleaning finds out."""
    price_edges: pl.DataFrame | None = None
    """The categories' statistics in the store that is being updated. They stay as they are."""
    repriced: list[str] = field(default_factory=list)
    """The items to which an update's catalogue gave a new price. It overrules the log's."""


def is_given(job: Job, log: Log) -> bool:
    """Whether the split is the one that came with the data."""
    settings = job.settings
    return (
        settings.protocol == "time" and log.has_split and not settings.changed("split", "test_days")
    )


def define_log(job: Job, time: str, rows: str = "raw", **columns: str) -> None:
    """Make the view `log`, from SQL for each of its columns. Those not given are null.

    `time` is in microseconds, and so is `stamp`, the row's own date where that is another.
    `excluded` is the reason why a row is not wanted, if it is not.
    """
    columns = dict.fromkeys(TEXT_COLUMNS, NO_TEXT) | {"stamp": time} | columns
    if job.settings.by_sequence and job.source != "events" and columns["user_id"] != NO_TEXT:
        columns["session_id"] = columns["user_id"]
    reasons = " ".join(f"WHEN {test} THEN '{why}'" for why, test in exclusions(job, time).items())
    if reasons:
        columns["excluded"] = f"coalesce({columns['excluded']}, CASE {reasons} END)"
    fields = ", ".join(f"{sql} AS {name}" for name, sql in columns.items())
    job.engine.view("log", f"SELECT row_num, row_hash, {time} AS time, {fields} FROM {rows}")


def exclusions(job: Job, time: str) -> dict[str, str]:
    """Return the ledger's reason, and an SQL test, for each filter that the user gave."""
    since, until = job.settings.period
    tests = {
        "fails --where": job.condition and f"NOT coalesce({job.condition}, false)",
        "before --since": since is not None and f"{time} < {since}",
        "after --until": until is not None and f"{time} >= {until}",
    }
    return {reason: test for reason, test in tests.items() if isinstance(test, str) and test}


def without_guests(job: Job, column: str, of_users: bool = True) -> str:
    """Return SQL for a column of `raw`, with null for the ids that stand for nobody.

    A user may also be such a word at any domain, as guest@example.com.

    0 may be one of them, or the first of ids that count up. It is nobody if it is far the busiest
    and 1 is missing; among users, either sign is enough. An update keeps the first verdict.
    """
    is_guest = among(f"split_part({column}, '@', 1)" if of_users else column, [*GUESTS, "0"])
    found = job.engine.fetch(f"SELECT DISTINCT {column} FROM raw WHERE {is_guest}")
    guests = sorted(name for (name,) in found if name != "0")
    if ("0",) in found and column not in job.zero_is_guest:
        rows = f"SELECT {column} AS id, count(*) AS events FROM raw GROUP BY 1"
        [(of_zero, of_one, most)] = job.engine.fetch(
            "SELECT max(CASE WHEN id = '0' THEN events END), "
            "max(CASE WHEN id = '1' THEN events END), "
            f"max(CASE WHEN id <> '0' THEN events END) FROM ({rows}) AS counted"
        )
        signs = [not of_one, most is not None and of_zero > 1.5 * most]
        job.zero_is_guest[column] = any(signs) if of_users else all(signs)
    guests += ["0"] * (("0",) in found and job.zero_is_guest[column])
    if guests:
        job.note(f'The id "{guests[0]}" is taken for a guest\'s, and so joins no events.')
    return known(column, (*MISSING, *guests))


def logged_titles(job: Job) -> pl.DataFrame:
    """Return the log's column `title` as facts, each dated so that it makes no item known early."""
    return facts(
        job.engine.frame(
            "SELECT item_id, title, min(time) AS time FROM log WHERE time IS NOT NULL "
            "GROUP BY item_id, title ORDER BY 3, 1, 2"
        )
    )


def times(job: Job, table: str, column: str) -> str:
    settings = job.settings
    return time_sql(job.engine.fetch, table, column, settings.time_format, settings.time_zone)


def chosen_events(job: Job, types: list[str]) -> list[str]:
    """Return the event types to read, of those that a source has. The first is the default."""
    chosen = [name.lower() for name in job.settings.events] or types[:1]
    if unknown := [name for name in chosen if name not in types]:
        raise InputError(f"--events {unknown[0]}: {job.source} has only {' and '.join(types)}.")
    return chosen


def among(column: str, values: list[str]) -> str:
    """Return SQL that tests for one of the values, in any case; or an empty text for none."""
    return f"lower({column}) IN ({', '.join(literal(v.lower()) for v in values)})" if values else ""


def facts(table: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each fact, from a table of text with a row for each item."""
    times = table["time"] if "time" in table.columns else None
    table = table.with_columns(time=pl.lit(times, pl.Int64), row=pl.int_range(pl.len()))
    long = table.unpivot(index=["item_id", "row", "time"], variable_name="name")
    long = long.drop_nulls(["item_id", "value"])
    return long.select(CATALOG_SCHEMA.names()).cast(CATALOG_SCHEMA)


def prices_of(job: Job, texts: pl.Series) -> pl.Series:
    """Return the number in each text, and note the texts that hold none."""
    numbers = read_prices(texts.drop_nulls().unique().sort(), job.settings.decimal, job.typed)
    if junk := [text for text, price in numbers.items() if price is None and text not in MISSING]:
        job.note(
            f'{len(junk):,} different prices, such as "{junk[0][:40]}", are unreadable: unknown.'
        )
    return texts.replace_strict(numbers, default=None, return_dtype=pl.Float64)
