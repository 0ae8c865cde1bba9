"""The order of events that have the same time, where the file's own order would mislead."""

import polars as pl

from mgmi.etl.engines.engine import step
from mgmi.etl.job import Job
from mgmi.etl.sources.log import Log

SAMPLE_ROWS = 5_000
BACKWARD_SHARE = 0.95
SORTED_SHARE = 0.8
"""Of tied steps that go one way in item id. Real click logs show 57 to 64%."""
ORDERS_SHARE = 0.5
"""Of events that are tied with the one before. Sequences with more are made of orders."""
ENOUGH_TIES = 30
LONG = 4
"""Tied steps. By chance, one session in 120 that has so many rises throughout."""
VERY_LONG = 40
"""Tied steps. Even shoppers who follow a list sorted by id seldom do so for this long."""
NEARLY_SORTED = 0.9
"""Of a very long session's steps. A spreadsheet's sort differs from ours on some ids."""


def row_order(job: Job, log: Log) -> str:
    """Return SQL that orders rows as they happened: backwards in a file that is newest first."""
    loaded = log.loaded
    if job.settings.follows_a_script or job.settings.ties != "auto" or not log.has_times:
        return "row_num"
    starts = [0, *loaded.ends[:-1]]
    sample_end = loaded.by_file([start + SAMPLE_ROWS for start in starts])
    steps = job.engine.fetch(step("directions", file=loaded.file_sql, sample_end=sample_end))
    backward = sorted(file for file, *counts in steps if is_newest_first(loaded.has_lists, *counts))
    if not backward or log.are_orders:
        return "row_num"
    job.note(
        f"{loaded.files[backward[0]].name} is newest first, so events with the same time are read "
        "from the bottom up. --ties file keeps the file's order."
    )
    spans = enumerate(zip(starts, loaded.ends, strict=True))
    return loaded.by_file(
        [
            f"{start + end - 1} - row_num" if n in backward else "row_num"
            for n, (start, end) in spans
        ]
    )


def is_newest_first(lists: bool, down: int, up: int, down_in_file: int, up_in_file: int) -> bool:
    """Steps within sessions tell. Only if there are none do the steps between sessions count.

    Those say nothing of a row's own list of items.
    """
    if down + up:
        return down >= BACKWARD_SHARE * (down + up)
    return down_in_file >= 3 and not up_in_file and not lists


def sorted_sessions(job: Job, log: Log) -> str:
    """Return an SQL condition for the sessions whose ties a hash must order; empty for none.

    A model learns a sort by item id happily, and its scores become fiction.
    """
    if job.settings.ties != "auto":
        return "true" * (job.settings.ties == "hash")
    ties = job.engine.frame(step("tied_steps"))
    steps = pl.col("steps")
    ways = [way for up in map(pl.col, ["up_as_text", "up_as_numbers"]) for way in (up, steps - up)]
    if (total := ties["steps"].sum()) < ENOUGH_TIES:
        return ""
    if job.settings.by_sequence and log.has_full_times and total > ORDERS_SHARE * job.rows:
        job.note(
            f"{total / job.rows:.0%} of the events share an instant with the one before, as an "
            "order's lines do, so a seeded hash orders them. --ties file keeps the file's order."
        )
        return "true"
    share = ties.select(pl.max_horizontal(way.sum() for way in ways)).item() / total
    if share > SORTED_SHARE:
        job.note(
            f"Events with the same time are sorted by item id ({share:.0%} of {total:,} steps go "
            "one way), so a seeded hash orders them. --ties file keeps the file's order."
        )
        return "true"
    ties = ties.with_columns(is_sorted=pl.any_horizontal(way == steps for way in ways))
    suspect = (steps >= VERY_LONG) & pl.col("is_sorted")
    nearly = (steps >= VERY_LONG) & pl.any_horizontal(way >= NEARLY_SORTED * steps for way in ways)
    if 20 * ties.filter(nearly)["steps"].sum() > total:  # Too many to be such shoppers.
        suspect |= nearly
    if is_partly_sorted(ties, ways):
        # A short session may rise by chance or by the sort, so none of them keeps its order.
        suspect |= (steps < LONG) | pl.col("is_sorted")
    if (suspects := ties.filter(suspect).select("session_num")).is_empty():
        return ""
    job.note(
        f"In {len(suspects):,} of {len(ties):,} sessions, events with the same time are or may be "
        "sorted by item id, so a seeded hash orders them. --ties file keeps the file's order."
    )
    job.engine.put("sorted_sessions", suspects)
    return "session_num IN (SELECT session_num FROM sorted_sessions)"


def is_partly_sorted(ties: pl.DataFrame, ways: list[pl.Expr]) -> bool:
    """Whether far more long sessions go one way throughout than the others' steps would explain.

    If a share p of the other sessions' steps rise, about p^n of the sessions with n steps do.
    """
    steps = pl.col("steps")
    long = ties.filter(steps >= LONG)
    for way in ways:
        others = long.filter(way < steps)
        rising = others.select(way.sum() / steps.sum()).item() if len(others) else 0.5
        expected = long.select((rising**steps).sum()).item()
        if len(long) - len(others) > 2 * expected + max(3, 0.02 * len(long)):
            return True
    return False
