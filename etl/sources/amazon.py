"""The McAuley lab's Amazon reviews, of the 2014, 2018 or 2023 edition, with their metadata."""

import re

from mgmi.etl.job import Job
from mgmi.etl.reading.columns import Column
from mgmi.etl.reading.files import InputFile
from mgmi.etl.reading.times import DAY
from mgmi.etl.sources.amazon_meta import read_metadata
from mgmi.etl.sources.log import Log, chosen_events, define_log, times
from mgmi.features.errors import InputError

COLUMNS = {
    "user_id": Column(("reviewerID", "user_id")),
    "item_id": Column(("parent_asin", "asin")),
    "time_text": Column(("unixReviewTime", "timestamp")),
}
REVIEW = re.compile(rb'(?<!\\)"(unixReviewTime|timestamp)"\s*:')
"""By its time: the metadata of 2023 has a `user_id` too, for each video."""


def read(job: Job, files: list[InputFile]) -> Log:
    chosen_events(job, ["review"])
    reviews = [file for file in files if REVIEW.search(file.head(2**16).replace(b"\0", b""))]
    if not reviews:
        raise InputError(
            f"{files[0].name} holds no reviews. Name a folder with the reviews file and its "
            "meta_ file, as JSON Lines."
        )
    loaded = job.load(job.layouts(reviews, COLUMNS), COLUMNS)
    time = times(job, "raw", "time_text")
    day = f"CAST(CAST(make_timestamp(({time}) // {DAY} * {DAY}) AS DATE) AS VARCHAR)"
    # The cohhn protocol cuts a reviewer's one session itself.
    session = "user_id" if job.settings.protocol == "cohhn" else f"user_id || '/' || {day}"
    define_log(job, time, session_id=session, event="'review'", **{name: name for name in COLUMNS})
    log = Log(loaded)
    if metadata := [file for file in files if file not in reviews]:
        log.catalog = read_metadata(job, metadata)
    elif not job.is_update:
        job.note("No meta_ file was given, so items have no price, category or title.")
    return log
