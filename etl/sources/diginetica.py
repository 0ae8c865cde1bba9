"""The CIKM Cup 2016 files: views or purchases, products and their categories."""

import polars as pl

from mgmi.etl.job import Job
from mgmi.etl.reading.columns import Column, has_all
from mgmi.etl.reading.files import InputFile
from mgmi.etl.reading.layout import Layout
from mgmi.etl.reading.missing import known
from mgmi.etl.sources.log import Log, chosen_events, define_log, facts, prices_of, times
from mgmi.features.errors import InputError

ITEM = {"item_id": Column(("itemId",), is_id=True)}
EVENTS = ITEM | {
    "session_id": Column(("sessionId",), is_id=True),
    "timeframe": Column(("timeframe",)),
    "date": Column(("eventdate",)),
    "user_id": Column(("userId",), required=False, is_id=True),
    "order_id": Column(("ordernumber",), required=False),
}
PRODUCTS = ITEM | {"price": Column(("pricelog2",))}
CATEGORIES = ITEM | {"category": Column(("categoryId",), is_id=True)}
# A spreadsheet may have written `318.044` or `318044.0`, and a plain cast would round the first.
MILLISECONDS = """TRY_CAST(CASE
    WHEN regexp_matches(timeframe, '^[0-9]{1,12}$') THEN timeframe
    WHEN regexp_matches(timeframe, '^([0-9]{1,12}|[0-9]{1,3}([^0-9][0-9]{3}){1,3})([.,]00?)?$')
        THEN regexp_replace(timeframe, '[.,]00?$|[^0-9]', '', 'g')
END AS BIGINT)"""


def read(job: Job, files: list[InputFile]) -> Log:
    layouts = job.layouts(files, EVENTS | PRODUCTS | CATEGORIES)
    events = chosen_events(job, ["view", "purchase"])
    timelines = having(layouts, ITEM | {"session_id": EVENTS["session_id"]})
    logs = [layout for layout in timelines if event_of(layout) in events]
    if timelines and not logs:
        raise InputError(
            f"no file holds events of the type {events[0]}. Views are in train-item-views.csv, and "
            "--events purchase takes train-purchases.csv."
        )
    loaded = job.load(logs or layouts, EVENTS)
    date = times(job, "raw", "date")
    job.engine.table("first_days", f"SELECT session_id, min({date}) AS day FROM raw GROUP BY 1")
    define_log(
        job,
        f"coalesce(day, {date}) + {MILLISECONDS} * 1000",
        "raw LEFT JOIN first_days USING (session_id)",
        stamp=date,
        session_id=known("session_id"),
        user_id=known("user_id"),
        item_id="item_id",
        time_text=f"CASE WHEN {date} IS NULL THEN date ELSE timeframe END",
        event="CASE WHEN order_id IS NULL THEN 'view' ELSE 'purchase' END",
    )
    products = job.read_small(having(layouts, PRODUCTS), PRODUCTS)
    products = products.with_columns(price=(2 ** prices_of(job, products["price"])).cast(pl.String))
    categories = job.read_small(having(layouts, CATEGORIES), CATEGORIES)
    items = products.join(
        categories, on="item_id", how="full", coalesce=True, maintain_order="left_right"
    )
    return Log(loaded, catalog=facts(items))


def having(layouts: list[Layout], columns: dict[str, Column]) -> list[Layout]:
    return [layout for layout in layouts if has_all(columns, layout.header)]


def event_of(layout: Layout) -> str:
    return "view" if EVENTS["order_id"].find(layout.header) is None else "purchase"
