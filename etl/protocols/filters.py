"""The steps that protocols share."""

from mgmi.etl.engines.engine import step
from mgmi.etl.job import Job
from mgmi.etl.transforms.ordering import SINGLE


def find_spans(job: Job) -> int:
    """Make the table `spans`, of the sessions with two or more events, and count them.

    The others are entered as dropped: the next step must join `spans`.
    """
    sessions = job.engine.table("spans", step("spans"), number="place")
    events = job.engine.value("SELECT CAST(sum(length) AS BIGINT) FROM spans")
    job.drop(SINGLE, job.rows - (events or 0))
    return sessions


def drop_rare_items(job: Job, least: int) -> None:
    """Drop sessions of one event, then items with fewer events than `least`."""
    find_spans(job)
    job.keep("spanned", SINGLE)
    job.keep("frequent_items", f"item with under {least} events", counted="true", least=least)


def hold_out(job: Job, training: int, reason: str = SINGLE) -> None:
    """Split by the tables `training` and `testing`. The last tenth of training validates."""
    job.engine.table("splits", step("hold_out", valid_from=training - training // 10))
    job.keep("assign_splits", reason)


def drop_unseen_items(job: Job) -> None:
    job.keep("frequent_items", "test item not seen in training", counted="split_num < 2", least=1)
