"""Reading the sessions of `--sessions` a batch at a time, cleaned as `mgmi etl` cleans a log."""

import glob
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from mgmi.etl.engines.engine import DuckEngine
from mgmi.etl.inputs.remembered import PLAIN, remember
from mgmi.etl.job import Job
from mgmi.etl.reading.columns import Column, has_all, pick
from mgmi.etl.reading.files import InputFile, find_files, frame_file
from mgmi.etl.reading.layout import Layout
from mgmi.etl.settings import Settings
from mgmi.etl.sources import SOURCES, events
from mgmi.etl.sources.log import Log
from mgmi.etl.transforms.cleaning import clean
from mgmi.etl.transforms.ordering import NO_TIME
from mgmi.features.errors import InputError
from mgmi.features.io.database import identifier, literal

MEMORY = 500 * 10**6
"""Bytes. Past this, reading spills to a temporary folder."""
THREADS = 4
"""At most. Each needs about a quarter of that memory."""

SESSIONS = """
SELECT session_id FROM {rows} WHERE session_id IS NOT NULL
GROUP BY session_id ORDER BY min(row_num)
"""
ORDERED = """
SELECT session_num, session_id, user_id, item_id, event,
    make_timestamp({time}) AT TIME ZONE 'UTC' AS time
FROM sessions LEFT JOIN clicks USING (session_id) LEFT JOIN offers USING (offer)
LEFT JOIN users USING (row_num)
ORDER BY session_num, clicks.time, {row_order}
"""


class SessionFile:
    """Sessions in the order of their first rows."""

    def __init__(self, job: Job, log: Log) -> None:
        self.engine = job.engine
        clean(job, log)
        for reason, rows in job.dropped.items():
            job.note(f"Dropped, {reason}: {rows:,} rows")
        # A session is answered even if none of its rows has an item.
        named = SESSIONS.format(rows="clicks" if log.by_user else "log")
        self.count = self.engine.table("sessions", named, number="session_num")
        time = "clicks.time" if log.has_times else NO_TIME
        self.engine.table("ordered", ORDERED.format(time=time, row_order=log.row_order))

    def batches(self, size: int) -> Iterator[pl.DataFrame]:
        """Yield `session_id`, its latest `user_id`, and `items`: its clicks in order."""
        clicks = pl.struct("item_id", "event", "time").filter(pl.col("item_id").is_not_null())
        for start in range(0, self.count, size):
            wanted = f"session_num BETWEEN {start} AND {start + size - 1}"
            rows = self.engine.frame(f"FROM ordered WHERE {wanted}")
            yield rows.group_by("session_id", maintain_order=True).agg(
                pl.col("user_id").last(ignore_nulls=True), items=clicks
            )


@contextmanager
def open_sessions(
    sessions: object, source: str, build: Mapping[str, Any], given: dict[str, Any]
) -> Iterator[SessionFile]:
    """Read a path or a frame as a run's log was read, but with the `given` settings."""
    with (
        tempfile.TemporaryDirectory(prefix="mgmi-") as folder,
        closing(DuckEngine(Path(folder), MEMORY)) as engine,
    ):
        engine.connection.execute(f"SET threads = least({THREADS}, current_setting('threads'))")
        job = Job(engine, source, Settings.of(**given), Path(folder))
        try:
            if isinstance(sessions, str | PathLike):
                files = find_files(Path(sessions), job.scratch)
            else:
                files = [frame_file(sessions, job.scratch, "sessions")]
            yield SessionFile(job, read_log(job, files, build, given))
        except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
            raise InputError(
                f"the sessions could not be put in order in {folder}. Make room there, or set "
                "TMPDIR. " + str(error).splitlines()[0]
            ) from None


def read_log(
    job: Job, files: list[InputFile], build: Mapping[str, Any], given: dict[str, Any]
) -> Log:
    """Read files in the layout of the run's source, or else as anyone's own log."""
    if job.source != "events" and not set(given) & {"session", "user", "gap", "time", "event"}:
        remember(job, files[0], build, given)
        try:
            return SOURCES[job.source].read(job, files)
        except InputError:
            if not has_all(PLAIN, job.layouts(files[:1], PLAIN)[0].header):
                raise
    job.source = "events"
    remember(job, files[0], build, given)
    spread = [a_row_for_each_click(job, file) for file in files]
    log = events.read(job, spread)
    if not log.has_times and set(spread) & set(files):  # A list is in order as it stands.
        job.note(events.NO_TIMES)
    return log


def a_row_for_each_click(job: Job, file: InputFile) -> InputFile:
    """The file itself, or if it has a list `items` for each session, those lists spread out."""
    of_log = events.log_columns(job.settings)
    columns = {
        "session_id": of_log.get("session_0", Column(("session_id",))),
        "items": Column(("items", "item_ids")),
        "user_id": of_log["user_id"],
    }
    [layout] = job.layouts([file], columns | {"item_id": of_log["item_id"]})
    has_item = of_log["item_id"].find(layout.header) is not None
    if has_item or columns["items"].find(layout.header) is None:
        return file
    spread = file.copy_in(job.scratch)
    items = "coalesce(nullif(CAST(items AS VARCHAR[]), []), [NULL])"
    ids = [
        f"{alias} AS {identifier(columns[alias].names[0])}" for alias in ("session_id", "user_id")
    ]
    try:
        rows = lists(job, layout, columns)
        job.engine.export(
            f"SELECT {', '.join(ids)}, unnest({items}) AS item_id FROM {rows}", spread.path
        )
    except duckdb.InvalidInputException as error:
        raise InputError(f"{file.name} cannot be read. {str(error).splitlines()[0]}") from None
    except duckdb.ConversionException:
        raise InputError(
            f'{file.name} has a column of items that are not lists such as ["a", "b"]. Give it '
            "those, or a row for each click with session_id and item_id."
        ) from None
    return spread


def lists(job: Job, layout: Layout, columns: dict[str, Column]) -> str:
    """SQL for the rows. The usual reader joins a list by `|`, which an id may hold."""
    if layout.kind == "delimited":
        job.note_malformed(job.engine.load("lists", [layout], columns))
        return "lists"
    places = pick(columns, layout.header, layout.file.name)
    names = {alias: identifier(layout.header[place]) for alias, place in places.items()}
    source = f"{literal(glob.escape(str(layout.file.path.resolve())))}, hive_partitioning = false"
    types = ", ".join(f"{name}: 'VARCHAR'" for name in names.values())
    table = f"read_json({source}, compression = 'uncompressed', columns = {{{types}}})"
    items = f"CAST({names['items']} AS JSON)"
    if layout.kind == "parquet":
        table, items = f"read_parquet({source})", names["items"]
    ids = f"{names['session_id']} AS session_id, {names.get('user_id', 'NULL::VARCHAR')} AS user_id"
    return f"(SELECT {ids}, {items} AS items FROM {table})"
