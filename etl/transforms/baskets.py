"""Telling a log of orders from a log of clicks."""

from mgmi.etl.job import Job
from mgmi.etl.sources.log import Log

INSTANT_SHARE = 0.95
ENOUGH_SESSIONS = 10


def are_baskets(job: Job, log: Log) -> bool:
    """Whether the sessions are orders, whose lines stand in no order worth learning."""
    if log.are_orders and job.settings.ties == "auto" and job.settings.protocol == "time":
        return True
    if job.settings.ties != "auto" or job.settings.protocol != "time" or not log.has_full_times:
        return job.settings.ties == "basket"
    [(sessions, instants)] = job.engine.fetch(
        "SELECT count(*), count(CASE WHEN started = ended THEN 1 END) FROM spans"
    )
    if sessions < ENOUGH_SESSIONS or instants < INSTANT_SHARE * sessions:
        return False
    job.note(
        f"{instants / sessions:.0%} of the sessions are one instant, so they are read as orders: "
        "baskets, whose items have no order. --ties file keeps the order of their lines."
    )
    return True
