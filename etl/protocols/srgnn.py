"""The set-up of STAMP, NARM, SR-GNN and most later work."""

from fractions import Fraction

from mgmi.etl.engines.engine import step
from mgmi.etl.job import Job
from mgmi.etl.protocols.filters import drop_rare_items, drop_unseen_items, find_spans, hold_out
from mgmi.etl.reading.times import DAY
from mgmi.etl.sources.log import Log
from mgmi.features.errors import InputError

MIN_ITEM_EVENTS = 5


def split(job: Job, log: Log) -> None:
    if not log.has_times:
        raise InputError("the srgnn protocol splits by date, and the log has none. Give --time.")
    engine = job.engine
    engine.table("dates", step("session_dates"))
    drop_rare_items(job, MIN_ITEM_EVENTS)
    find_spans(job)
    days = 1 if job.source == "yoochoose" else 7
    sessions = "FROM spans JOIN dates USING (session_id)"
    test_after = engine.value(f"SELECT max(date) {sessions}") - days * DAY
    engine.view("testing", f"SELECT session_id {sessions} WHERE date > {test_after}")
    earlier = (
        f"SELECT session_id, length {sessions} WHERE date < {test_after} ORDER BY date, opened"
    )
    training = engine.table("training", earlier, number="place")
    if not training:
        raise InputError(
            f"the srgnn protocol tests on the last {days * 24} hours, and no session is earlier. "
            "Give a longer log, or choose another --protocol."
        )
    hold_out(job, training, "session at the date of the split")
    drop_unseen_items(job)
    if (fraction := Fraction(job.settings.fraction)) < 1:
        keep_latest(job, fraction)


def keep_latest(job: Job, fraction: Fraction) -> None:
    """Keep the fewest latest training sessions that hold this share of the targets."""
    latest_first = job.engine.frame("SELECT length FROM training ORDER BY place DESC")
    targets = (latest_first["length"] - 1).cum_sum()
    older = len(targets) - 1 - (targets < int(targets[-1] * fraction)).sum()
    latest = f"SELECT session_id FROM training WHERE place >= {older} ORDER BY place"
    training = job.engine.table("training", latest, number="place")
    hold_out(job, training, "before the latest fraction of training")
