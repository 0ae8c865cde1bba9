"""What a store keeps so that it can grow without its raw files: the folder `journal/`.

It holds the usable events as they were read, before any is cut into a session or a split. An update
adds to them and runs the same steps as a build, and so gives what one build from all files would.
"""

import re
from pathlib import Path
from typing import Literal

import polars as pl
from pydantic import Field

from mgmi.etl.engines.engine import step
from mgmi.etl.job import Job
from mgmi.etl.reading.times import YEAR_LAST, part
from mgmi.etl.sources.log import Log, is_given
from mgmi.features.io.atomic import parquet_bytes
from mgmi.features.io.frozen import Frozen

JOURNAL = "journal"
STATE = f"{JOURNAL}/state.json"
FORGOTTEN_USER = "forgotten user"
TABLES = {
    "clicks": "SELECT row_num, session_id, time, offer FROM clicks",
    "users": "SELECT row_num, user_id FROM users",
    "offers": "SELECT * FROM offers ORDER BY offer",
}


class State(Frozen):
    """What reading has found out about the log. `Log`, `Loaded` and `Job` say what each means."""

    files: list[str]
    ends: list[int]
    found: dict[str, str]
    has_times: bool
    has_full_times: bool
    by_user: bool
    are_orders: bool
    may_share_ids: bool
    attributes: list[str]
    typed: bool
    roles: dict[str, str]
    events: list[str]
    target_events: list[str]
    """These two settings, with the types named as the source names them."""
    dropped: dict[str, int]
    """The rows that were left out of the journal."""
    date_order: Literal["dmy", "mdy"] | None
    """How dates such as 03/04/2024 were read. One day's file may not settle it."""
    repriced: list[str]
    zero_is_guest: dict[str, bool] = Field(default_factory=dict)


def write_journal(job: Job, log: Log, folder: Path) -> None:
    """Keep the tables `clicks`, `users` and `offers`, and the catalogue's facts.

    Nothing is kept under a paper's protocol or a given split, to which no day can be added.
    """
    (folder / JOURNAL).mkdir()  # Even if empty, it replaces an earlier build's.
    if job.settings.protocol != "time" or is_given(job, log):
        return
    for name, rows in TABLES.items():
        job.engine.export(rows, folder / table_file(name))
    (folder / table_file("catalog")).write_bytes(parquet_bytes(log.catalog))
    state = State(
        files=[file.name for file in log.loaded.files],
        ends=log.loaded.ends,
        found=log.loaded.found,
        has_times=log.has_times,
        has_full_times=log.has_full_times,
        by_user=log.by_user,
        are_orders=log.are_orders,
        may_share_ids=log.may_share_ids,
        attributes=log.attributes,
        typed=job.typed,
        roles=job.roles,
        events=job.settings.events,
        target_events=job.settings.target_events,
        dropped=job.dropped,
        date_order=log.date_order,
        repriced=log.repriced,
        zero_is_guest=job.zero_is_guest,
    )
    (folder / STATE).write_bytes(state.model_dump_json(indent=2).encode())


def table_file(name: str) -> str:
    return f"{JOURNAL}/{name}.parquet"


def date_order(job: Job) -> Literal["dmy", "mdy"] | None:
    """Return the order in which the view `log` has read dates that end with the year, if any."""
    texts = "FROM log WHERE time IS NOT NULL"
    first = job.engine.fetch(f"SELECT time_text {texts} LIMIT 1")
    if job.settings.time_format or not first or not re.match(YEAR_LAST, first[0][0] or ""):
        return None
    is_day = f"TRY_CAST({part('time_text', YEAR_LAST, 1)} AS INT) > 12"
    return "dmy" if job.engine.fetch(f"SELECT 1 {texts} AND {is_day} LIMIT 1") else "mdy"


def drop_forgotten(job: Job) -> None:
    """Take the users whom the store has forgotten out of `clicks` and `users`."""
    engine = job.engine
    if not job.forgotten.digests:
        return
    found = job.forgotten.among(engine.frame("SELECT DISTINCT user_id FROM users")["user_id"])
    if found:
        engine.put("forgotten", pl.DataFrame({"user_id": found}))
        before = engine.value("SELECT count(*) FROM clicks")
        job.drop(FORGOTTEN_USER, before - engine.table("clicks", step("not_forgotten")))
        engine.table("users", "SELECT * FROM users ANTI JOIN forgotten USING (user_id)")
