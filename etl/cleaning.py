"""From the rows of a log to the table `clicks`: usable events, each in a session."""

from mgmi.etl.engine import step
from mgmi.etl.job import Job
from mgmi.etl.reading.faults import MAX_MALFORMED_SHARE
from mgmi.etl.reading.times import DAY, in_zone
from mgmi.etl.sources.log import Log
from mgmi.features.errors import InputError


def clean(job: Job, log: Log) -> None:
    loaded = log.loaded
    job.rows = loaded.rows_read
    if not job.rows:
        raise InputError(f"{loaded.files[0].name} has a header, and no rows.")
    job.drop("malformed row", loaded.malformed)
    job.drop("repeated header", loaded.headers)
    job.drop("other event type", loaded.unwanted)
    job.note_malformed(loaded)
    attributes = "".join(f", attribute_{n}" for n in range(len(log.attributes)))
    job.engine.view("checked", step("faults", has_times=log.has_times, attributes=attributes))
    job.engine.table("offers", step("offers", attributes=attributes))
    faults = job.engine.fetch(
        "SELECT fault, count(*), min(row_num) FROM checked WHERE fault IS NOT NULL "
        "GROUP BY fault ORDER BY fault"
    )
    for fault, rows, first in faults:
        if fault == "malformed row":
            report_bad_times(job, log, rows, first)
        job.drop(fault, rows)
    repeats_are_copies = job.settings.protocol == "time" and log.has_times and has_full_times(job)
    job.keep("distinct" if repeats_are_copies else "usable", "exact duplicate")
    if job.settings.protocol == "time" and not repeats_are_copies and len(loaded.files) > 1:
        file = " ".join(f"WHEN row_num < {end} THEN {n}" for n, end in enumerate(loaded.ends))
        date = "clicks.time" if log.has_times else "0"
        job.keep("overlapping", "exact duplicate", file=f"CASE {file} END", date=date)
    if log.by_user:
        job.engine.table("clicks", step("cut_at_pauses", gap=job.settings.gap_microseconds))


def has_full_times(job: Job) -> bool:
    """Whether any time is not midnight. With dates only, equal rows are real repeats."""
    day, zone = f"time - time % {DAY}", job.settings.time_zone
    midnights = f"{day}, {in_zone(day, zone)}, {in_zone(f'{day} + {DAY}', zone)}"
    late = f"time NOT IN ({midnights}) AND NOT regexp_matches(time_text, '[ T]00:00:00[^.]')"
    return bool(job.engine.fetch(f"SELECT 1 FROM log WHERE {late} LIMIT 1"))


def report_bad_times(job: Job, log: Log, rows: int, first: int) -> None:
    text = job.engine.value(f"SELECT time_text FROM log WHERE row_num = {first}")
    place = log.loaded.file_of(first).place_of(text)
    message = f"Rows with an unreadable time: {rows:,}, first {text[:80]!r} at {place}."
    if rows + log.loaded.malformed > MAX_MALFORMED_SHARE * log.loaded.rows_read:
        raise InputError(f"{message} That is over 1%. Check --time, or give --time-format.")
    job.note(message)
