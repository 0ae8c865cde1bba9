"""Reading the sessions of `--sessions` a batch at a time, cleaned as `mgmi etl` cleans a log."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from mgmi.etl.engines.engine import DuckEngine
from mgmi.etl.inputs.remembered import PLAIN, settings_of_file, settings_of_source
from mgmi.etl.job import Job
from mgmi.etl.reading.columns import has_all
from mgmi.etl.reading.files import InputFile, find_files, frame_file
from mgmi.etl.settings import Settings
from mgmi.etl.sources import SOURCES, events
from mgmi.etl.sources.log import Log
from mgmi.etl.transforms.cleaning import clean
from mgmi.etl.transforms.ordering import NO_TIME
from mgmi.features.errors import InputError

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
    build = {**build, "events": build.get("events") or SOURCES[job.source].events}
    if job.source != "events" and not set(given) & {"session", "user", "gap", "time", "event"}:
        job.settings = settings_of_source(build, given)
        try:
            return SOURCES[job.source].read(job, files)
        except InputError:
            if not has_all(PLAIN, job.layouts(files[:1], PLAIN)[0].header):
                raise
    job.source = "events"
    job.settings = settings_of_file(job, files[0], build, given)
    log = events.read(job, files)
    if not log.has_times and not log.loaded.has_lists:  # A list is in order as it stands.
        job.note(events.NO_TIMES)
    return log
