"""Numbering the sessions, and the events within each."""

from mgmi.etl.engines.engine import step
from mgmi.etl.job import Job
from mgmi.etl.protocols.filters import SINGLE
from mgmi.etl.sources.log import Log
from mgmi.features.errors import InputError

SORTED_SHARE = 0.8
"""Of tied steps that go one way in item id. Real click logs show 57 to 64%."""
ENOUGH_TIES = 30
ROUNDED = "(^|[|])[0-9]([.,][0-9]+)?[eE][+][0-9]{2}($|[|#])"
"""An id such as 1.48758E+18, alone or as a part of a session's key."""
NO_TIME = "CAST(NULL AS BIGINT)"
BARE_SESSIONS = "sessions.parquet"


def order(job: Job, log: Log) -> None:
    """Make the tables `sessions` and `positions`, and the sessions' file without its lists."""
    engine = job.engine
    engine.table("sessions", step("sessions"), number="session_num")
    if not engine.value("SELECT count(*) FROM sessions WHERE split_num = 0"):
        raise job.nothing_left("no session is left for training")
    rounded = f"session_id LIKE '%+%' AND regexp_matches(session_id, '{ROUNDED}')"
    example = engine.value(f"SELECT min(session_id) FROM sessions WHERE {rounded}")
    refuse_rounded("session_id", example)
    started = "started" if log.has_times else NO_TIME
    engine.export(step("sessions_table", started=started), job.scratch / BARE_SESSIONS)
    engine.drop("raw_rows", "spans", "users")
    positions = step("basket_positions" if log.baskets else "positions")
    job.drop(SINGLE, job.rows - engine.table("positions", positions))
    engine.drop("clicks")
    by_clock = job.settings.protocol == "time" and log.has_times and not log.baskets
    if by_clock and ties_need_shuffling(job):
        engine.table("positions", step("shuffled_positions"))


def ties_need_shuffling(job: Job) -> bool:
    """A model learns a sort order happily, and its scores become fiction."""
    if job.settings.ties != "auto":
        return job.settings.ties == "hash"
    [(steps, *rising)] = job.engine.fetch(step("tied_steps"))
    if steps < ENOUGH_TIES:
        return False
    share = max(max(up, steps - up) for up in rising) / steps
    if share > SORTED_SHARE:
        job.note(
            f"Events with the same time are sorted by item id ({share:.0%} of {steps:,} steps go "
            "one way), so a seeded hash orders them. --ties file keeps the file's order."
        )
    return share > SORTED_SHARE


def refuse_rounded(column: str, example: object) -> None:
    if example:
        raise InputError(
            f'the {column} "{example}" is a rounded number, in which different ids fall together. '
            "A spreadsheet, or a column of floats, does that. Export the ids again, as text."
        )
