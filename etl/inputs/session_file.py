"""Reading the sessions of `--sessions` a batch at a time, cleaned as `mgmi etl` cleans a log."""

import glob
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import polars as pl

from mgmi.etl.engines.engine import DuckEngine
from mgmi.etl.job import Job
from mgmi.etl.reading.columns import Column, pick
from mgmi.etl.reading.files import InputFile, find_files
from mgmi.etl.reading.layout import Layout
from mgmi.etl.settings import Settings
from mgmi.etl.sources import events
from mgmi.etl.transforms.cleaning import clean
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
SELECT session_num, session_id, item_id
FROM sessions LEFT JOIN clicks USING (session_id) LEFT JOIN offers USING (offer)
ORDER BY session_num, time, {row_order}
"""


class SessionFile:
    """Sessions in the order of their first rows."""

    def __init__(self, job: Job, files: list[InputFile]) -> None:
        self.engine = job.engine
        spread = [a_row_for_each_click(job, file) for file in files]
        log = events.read(job, spread)
        if not log.has_times and set(spread) & set(files):  # A list is in order as it stands.
            job.note(events.NO_TIMES)
        clean(job, log)
        for reason, rows in job.dropped.items():
            job.note(f"Dropped, {reason}: {rows:,} rows")
        # A session is answered even if none of its rows has an item.
        named = SESSIONS.format(rows="clicks" if log.by_user else "log")
        self.count = self.engine.table("sessions", named, number="session_num")
        self.engine.table("ordered", ORDERED.format(row_order=log.row_order))

    def batches(self, size: int) -> Iterator[pl.DataFrame]:
        """`session_id`, and `items` in click order."""
        for start in range(0, self.count, size):
            wanted = f"session_num BETWEEN {start} AND {start + size - 1}"
            rows = self.engine.frame(f"FROM ordered WHERE {wanted}")
            yield rows.group_by("session_id", maintain_order=True).agg(
                items=pl.col("item_id").drop_nulls()
            )


@contextmanager
def open_sessions(path: Path, settings: Settings) -> Iterator[SessionFile]:
    with (
        tempfile.TemporaryDirectory(prefix="mgmi-") as folder,
        closing(DuckEngine(Path(folder), MEMORY)) as engine,
    ):
        engine.connection.execute(f"SET threads = least({THREADS}, current_setting('threads'))")
        job = Job(engine, "events", settings, Path(folder))
        try:
            yield SessionFile(job, find_files(path, job.scratch))
        except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
            raise InputError(
                f"{path} could not be put in order in {folder}. Make room there, or set TMPDIR. "
                + str(error).splitlines()[0]
            ) from None


def a_row_for_each_click(job: Job, file: InputFile) -> InputFile:
    """The file itself, or if it has a list `items` for each session, those lists spread out."""
    of_log = events.log_columns(job.settings)
    columns = {
        "session_id": of_log.get("session_0", Column(("session_id",))),
        "items": Column(("items", "item_ids")),
    }
    [layout] = job.layouts([file], columns | {"item_id": of_log["item_id"]})
    has_item = of_log["item_id"].find(layout.header) is not None
    if has_item or columns["items"].find(layout.header) is None:
        return file
    spread = file.copy_in(job.scratch)
    items = "coalesce(nullif(CAST(items AS VARCHAR[]), []), [NULL])"
    name = identifier(columns["session_id"].names[0])
    try:
        rows = lists(job, layout, columns)
        job.engine.export(
            f"SELECT session_id AS {name}, unnest({items}) AS item_id FROM {rows}", spread.path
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
    return f"(SELECT {names['session_id']} AS session_id, {items} AS items FROM {table})"
