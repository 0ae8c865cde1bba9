"""The RecSys Challenge 2015 files: clicks, and buys with their prices."""

import re

import polars as pl

from mgmi.etl.job import Job
from mgmi.etl.reading.columns import Column
from mgmi.etl.reading.files import InputFile
from mgmi.etl.reading.layout import Layout
from mgmi.etl.reading.missing import known
from mgmi.etl.sources.log import Log, chosen_events, define_log, facts, prices_of, times
from mgmi.features.errors import InputError

CLICKS = ["session_id", "time", "item_id", "category"]
BUYS = ["session_id", "time", "item_id", "price", "quantity"]
COLUMNS = {
    "session_id": Column(("session_id",), is_id=True),
    "time_text": Column(("time", "timestamp")),
    "item_id": Column(("item_id",), is_id=True),
    "category": Column(("category",), required=False, is_id=True),
    "price": Column(("price",), required=False),
}
IS_CATEGORY = (
    "strlen(category) = 1 AND category BETWEEN '1' AND '9' OR category IN ('10', '11', '12')"
)
"""The other values mean a special offer, a brand, or nothing."""


def read(job: Job, files: list[InputFile]) -> Log:
    # The challenge's test sessions, and their answers, are not part of the log.
    files = [file for file in files if not re.search(r"(-test|solution)\.dat", file.name)] or files
    bought = [file for file in files if "buy" in file.name.rpartition("/")[2].lower()]
    buys = job.layouts(bought, COLUMNS, BUYS)
    clicks = job.layouts([file for file in files if file not in bought], COLUMNS, CLICKS)
    events = chosen_events(job, ["view", "purchase"])
    logs = clicks * ("view" in events) + buys * ("purchase" in events)
    if not logs:
        raise InputError(
            f"no file holds events of the type {events[0]}. Views are in yoochoose-clicks.dat, and "
            "--events purchase takes yoochoose-buys.dat."
        )
    loaded = job.load(logs, COLUMNS)
    define_log(
        job,
        times(job, "raw", "time_text"),
        session_id=known("session_id"),
        item_id="item_id",
        time_text="time_text",
        event="CASE WHEN price IS NULL THEN 'view' ELSE 'purchase' END",
        price="price",
        category=f"CASE WHEN {IS_CATEGORY} THEN category END",
    )
    log = Log(loaded)
    if buys and "purchase" not in events:
        log.catalog = prices_paid(job, buys)
    return log


def prices_paid(job: Job, buys: list[Layout]) -> pl.DataFrame:
    """Return the prices with their times, so that a later purchase prices no item of training."""
    job.note_malformed(job.engine.load("buys", buys, COLUMNS))
    time = times(job, "buys", "time_text")
    paid = job.engine.frame(f"SELECT item_id, price, {time} AS time FROM buys").drop_nulls()
    return facts(paid.with_columns(prices_of(job, paid["price"]).cast(pl.String)))
