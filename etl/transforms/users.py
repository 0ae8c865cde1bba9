"""Keeping strangers apart when they share a session id."""

from mgmi.etl.engines.engine import step
from mgmi.etl.job import Job
from mgmi.etl.sources.log import Log


def separate_strangers(job: Job, log: Log) -> None:
    """Give each user a session of their own under an id that several users have."""
    engine = job.engine
    # With dates only, two users of one day may be hours apart.
    values = {"has_times": log.has_full_times, "gap": job.settings.gap_microseconds}
    if not (shared := engine.table("shared", step("shared_ids", **values))):
        return
    logins = engine.value("SELECT count(*) FROM shared WHERE is_login")
    # Where ids are mostly reused, one that looks like a login is two strangers by chance.
    condition = "NOT is_login" if 2 * logins >= shared else "true"
    if reused := engine.table("reused", f"SELECT session_id FROM shared WHERE {condition}"):
        example = engine.value("SELECT min(session_id) FROM reused")
        job.note(
            f'Session ids that several users share: {reused:,}, such as "{example}". '
            "Each of those users has a session of their own."
        )
        job.keep("one_user_each", "no user, under a session id that users share")
