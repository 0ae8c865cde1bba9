"""The set-up of SASRec and of most results on Amazon's reviews: each user's last item is test."""

from mgmi.etl.engines.engine import step
from mgmi.etl.job import Job
from mgmi.etl.protocols.filters import find_spans
from mgmi.etl.sources.log import Log
from mgmi.etl.transforms.ordering import SINGLE, number_events, number_sessions
from mgmi.features.errors import InputError


def split(job: Job, log: Log) -> None:
    """Make a session for each split of each sequence, with the earlier events as context."""
    engine = job.engine
    find_spans(job)
    job.keep("all_in_training", SINGLE)
    if not engine.value("SELECT count(*) FROM spans WHERE length > 2"):
        raise InputError(
            "the leave-one-out protocol holds out the last two events of each user, and no user "
            "has three. Check --user, or choose another --protocol."
        )
    engine.table("owners", step("owners"))
    # Which event is a user's last depends on the ties, so those are settled first.
    number_sessions(job)
    number_events(job, log)
    log.context_rows = engine.table("clicks", step("leave_one_out")) - job.rows
    engine.table("users", "SELECT DISTINCT row_num, user_id FROM clicks WHERE user_id IS NOT NULL")
    engine.table("clicks", "SELECT row_num, session_id, time, offer, split_num FROM clicks")
    log.row_order = "row_num"
