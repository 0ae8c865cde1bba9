"""From the rows of a log to the table `clicks`: usable events, each in a session."""

from itertools import pairwise

from mgmi.etl.engines.engine import step
from mgmi.etl.job import Job
from mgmi.etl.reading.faults import MAX_MALFORMED_SHARE
from mgmi.etl.reading.times import DAY, in_zone
from mgmi.etl.sources.log import Log, among
from mgmi.etl.transforms.journal import date_order, drop_forgotten
from mgmi.etl.transforms.repeated_hour import mend_repeated_hour
from mgmi.etl.transforms.ties import row_order
from mgmi.etl.transforms.users import separate_strangers
from mgmi.features.errors import InputError


def clean(job: Job, log: Log) -> None:
    """Take both steps below. Between them, a store keeps its journal."""
    find_usable(job, log)
    form_sessions(job, log)


def find_usable(job: Job, log: Log) -> None:
    """Make the tables `clicks`, `offers` and `users`, and enter the rows that are left out."""
    job.open_ledger(log.loaded)
    find_offers(job, log)
    log.has_full_times = not job.settings.follows_a_script and log.has_times and has_full_times(job)
    copies = find_copies(job) if log.has_full_times else 0
    rows = "checked ANTI JOIN copies USING (row_num)" if copies else "checked"
    kept = job.engine.table("clicks", step("usable", rows=rows))
    if kept + copies != job.rows:  # Else no row has a fault, which spares a pass.
        drop_faults(job, log)
    job.drop("exact duplicate", job.rows - kept)
    log.row_order = row_order(job, log)
    if log.has_full_times and job.settings.time_zone != "UTC":
        mend_repeated_hour(job, log.row_order)
    job.engine.table("users", "SELECT row_num, user_id FROM log WHERE user_id IS NOT NULL")
    drop_forgotten(job)
    log.date_order = date_order(job)


def form_sessions(job: Job, log: Log) -> None:
    """Leave each event of `clicks` once, under the id of its own session."""
    if log.may_share_ids and not log.by_user:
        separate_strangers(job, log)
    if not job.settings.follows_a_script and len(log.loaded.files) > 1:
        drop_overlap(job, log)
    if log.by_user and not job.settings.by_sequence:
        job.engine.table("clicks", step("cut_at_pauses", gap=job.settings.gap_microseconds))


def drop_overlap(job: Job, log: Log) -> None:
    """Drop the events that an earlier file holds too."""
    engine, file = job.engine, log.loaded.file_sql
    if not log.has_full_times:
        job.keep("overlapping", "exact duplicate", file=file, date="time" if log.has_times else "0")
        return
    spans = sorted(engine.fetch(f"SELECT min(time), max(time) FROM clicks GROUP BY {file}"))
    overlap = any(start <= end for (_, end), (start, _) in pairwise(spans))
    if overlap and (copies := engine.table("copies", step("in_earlier_file", file=file))):
        engine.table("clicks", "SELECT * FROM clicks ANTI JOIN copies USING (row_num)")
        job.drop("exact duplicate", copies)


def find_offers(job: Job, log: Log) -> None:
    """Make the view `checked`, and the table `offers`, in which no two share a number."""
    attributes = [f"attribute_{n}" for n in range(len(log.attributes))]
    fields = ["item_id", "event", "price", "category", *attributes]
    # DuckDB's quick hash confuses texts such as SHOE-012-SIZE-40 and its like. MD5 does not.
    for hashed in (fields, [f"md5({field})" for field in fields]):
        checked = step("faults", has_times=log.has_times, fields=", ".join(hashed))
        job.engine.view("checked", checked)
        offers = job.engine.table(
            "offers", step("offers", fields=", ".join(fields), hashed=", ".join(hashed))
        )
        if offers == job.engine.value("SELECT count(DISTINCT offer) FROM offers"):
            return
    raise AssertionError("two offers share a number")


def find_copies(job: Job) -> int:
    """Count the rows that repeat an earlier one. If there are any, they are the table `copies`."""
    return job.engine.table("copies", step("copies")) if job.engine.find_suspects() else 0


def drop_faults(job: Job, log: Log) -> None:
    faults = job.engine.fetch(
        "SELECT fault, count(*), min(row_num) FROM checked WHERE fault IS NOT NULL "
        "GROUP BY fault ORDER BY fault"
    )
    for fault, rows, first in faults:
        if fault == "malformed row":
            report_bad_times(job, log, rows, first)
        job.drop(fault, rows)


def has_full_times(job: Job) -> bool:
    """Whether any time is not midnight. With dates only, equal rows are real repeats."""
    day, zone = f"time - time % {DAY}", job.settings.time_zone
    midnights = f"{day}, {in_zone(day, zone)}, {in_zone(f'{day} + {DAY}', zone)}"
    late = f"time NOT IN ({midnights}) AND NOT regexp_matches(time_text, '[ T]00:00:00[^.]')"
    return bool(job.engine.fetch(f"SELECT 1 FROM log WHERE {late} LIMIT 1"))


def report_bad_times(job: Job, log: Log, rows: int, first: int) -> None:
    refuse_other_header(job, log)
    text = job.engine.value(f"SELECT time_text FROM log WHERE row_num = {first}")
    place = log.loaded.file_of(first).place_of(text)
    message = f"Rows with an unreadable time: {rows:,}, first {text[:80]!r} at {place}."
    if rows + log.loaded.malformed > MAX_MALFORMED_SHARE * log.loaded.rows_read:
        raise InputError(f"{message} That is over 1%. Check --time, or give --time-format.")
    job.note(message)


def refuse_other_header(job: Job, log: Log) -> None:
    """A true repeat of the header is gone by now. One that differs shows as an unreadable time."""
    names = sorted(job.headers)
    named = f"{among('time_text', names)} OR {among('item_id', names)}"
    row = job.engine.value(f"SELECT min(row_num) FROM log WHERE time IS NULL AND ({named})")
    if row is not None:
        raise InputError(
            f"{log.loaded.file_of(row).name} has a second header that differs from its first, so "
            "the rows after it may have other columns. Save each part as a file of its own."
        )
