"""Numbering the sessions, and the events within each."""

from mgmi.etl.engines.engine import step
from mgmi.etl.job import Job
from mgmi.etl.sources.log import Log
from mgmi.etl.transforms.ties import sorted_sessions

SINGLE = "session of one event"
NO_TIME = "CAST(NULL AS BIGINT)"
BARE_SESSIONS = "sessions.parquet"


def order(job: Job, log: Log) -> None:
    """Make the tables `sessions` and `positions`, and the sessions' file without its lists."""
    engine = job.engine
    number_sessions(job)
    engine.table("owners", step("owners"))
    started = "started" if log.has_times else NO_TIME
    engine.export(step("sessions_table", started=started), job.scratch / BARE_SESSIONS)
    engine.drop("raw_rows", "spans", "users", "owners")
    number_events(job, log, settle_ties=job.settings.protocol == "time")


def number_sessions(job: Job) -> None:
    job.engine.table("sessions", step("sessions"), number="session_num")
    if not job.engine.value("SELECT count(*) FROM sessions WHERE split_num = 0"):
        raise job.nothing_left("no session is left for training")


def number_events(job: Job, log: Log, settle_ties: bool = True) -> None:
    """Replace the table `clicks` by `positions`."""
    engine = job.engine
    positions = step("basket_positions" if log.baskets else "positions", row_order=log.row_order)
    job.drop(SINGLE, job.rows + log.context_rows - engine.table("positions", positions))
    engine.drop("clicks")
    if (
        settle_ties
        and log.has_times
        and not log.baskets
        and (shuffled := sorted_sessions(job, log))
    ):
        engine.table("positions", step("shuffled_positions", shuffled=shuffled))
