"""The hour that local clocks show twice in autumn. The engines read all of it as the second."""

from datetime import datetime
from itertools import groupby, pairwise
from zoneinfo import ZoneInfo

import polars as pl

from mgmi.etl.job import Job
from mgmi.etl.reading.times import is_absolute

HOUR = 3_600 * 10**6
QUARTER = HOUR // 4
Row = tuple[int, int, bool]
"""A row's number, its time, and whether that may be an hour too late."""


def mend_repeated_hour(job: Job, row_order: str) -> None:
    """Move back those events of `clicks` that, by their neighbours, were in the first hour."""
    engine, zone = job.engine, ZoneInfo(job.settings.time_zone)
    quarters = engine.fetch(f"SELECT DISTINCT time - time % {QUARTER} FROM clicks WHERE time > 0")
    twice = [q for (q,) in quarters if q < 2**57 and datetime.fromtimestamp(q // 10**6, zone).fold]
    if not twice:
        return
    near = " OR ".join(f"time BETWEEN {q - 3 * HOUR} AND {q + 2 * HOUR}" for q in twice)
    rows = engine.fetch(f"""
        SELECT session_id, row_num, time,
            time - time % {QUARTER} IN ({", ".join(map(str, twice))})
                AND NOT {is_absolute("time_text")}
        FROM clicks JOIN (SELECT row_num, time_text FROM log) AS texts USING (row_num)
        WHERE {near}
        ORDER BY session_id, {row_order}
    """)
    nights = groupby(rows, lambda row: (row[0], datetime.fromtimestamp(row[2] // 10**6, zone).year))
    early = [n for _, night in nights for n in in_first_hour([row[1:] for row in night])]
    engine.put(
        "early", pl.DataFrame({"row_num": early}, {"row_num": pl.Int64}).with_columns(back=HOUR)
    )
    moved = "row_num, session_id, time - coalesce(back, 0) AS time, offer"
    engine.table("clicks", f"SELECT {moved} FROM clicks LEFT JOIN early USING (row_num)")


def in_first_hour(rows: list[Row]) -> list[int]:
    """Return the rows before the clock steps back; or all, if they follow on an earlier event."""
    unclear = [(number, time) for number, time, is_unclear in rows if is_unclear]
    for n, ((_, before), (_, after)) in enumerate(pairwise(unclear), 1):
        if after < before - QUARTER:
            return [number for number, _ in unclear[:n]]
    if not unclear:
        return []
    first, last = min(time for _, time in unclear), max(time for _, time in unclear)
    pauses = [(first - HOUR - time, True) for _, time, _ in rows if time < first]
    pauses += [(time - last, False) for _, time, _ in rows if time > last]
    return [number for number, _ in unclear] if pauses and min(pauses)[1] else []
