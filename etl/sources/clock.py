"""Which columns of a log tell its times, and whether they are times at all."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from mgmi.etl.job import Job
from mgmi.etl.reading.columns import Column, plain
from mgmi.etl.reading.faults import Loaded
from mgmi.etl.reading.layout import Layout
from mgmi.etl.reading.times import COMPACT, DAY, EARLIEST, NUMBER, SPREADSHEET_DAYS, matches, number
from mgmi.etl.sources.log import times
from mgmi.etl.sources.names import TIME
from mgmi.features.errors import InputError

TIME_LIKE = re.compile(r"(?i:time|date|stamp|(^|[ _-])(at|ts)$)|[a-z]At$")
TIME_OF_DAY = "^[0-9]{1,2}:[0-9]{2}"
UNITS = [1, 10**3, 10**6, 60 * 10**6, 3_600 * 10**6, DAY]
"""The steps in which a clock may tick, in microseconds."""
AGREEING = 0.99


@dataclass(frozen=True)
class Clock:
    """SQL for a row's time, as written and in microseconds."""

    text: str = "time_0"
    time: str = "row_num"
    has_times: bool = False
    is_position: bool = False
    """Whether the column only orders the events within a session."""


def other_clocks(layouts: Sequence[Layout], columns: dict[str, Column]) -> dict[str, Column]:
    """Return the further columns whose names suggest a time, if a usual one is there."""
    header = layouts[0].header
    if columns["time_0"].find(header) is None:
        return {}
    taken = {column.name_in(header) for column in columns.values()}
    names = [n for n in header if TIME_LIKE.search(n) and n not in taken and header.count(n) == 1]
    names.sort(key=lambda name: not is_usual(name))
    return {f"clock_{n}": Column((name,), required=False) for n, name in enumerate(names[:6])}


def find_clock(job: Job, loaded: Loaded) -> Clock:
    """Choose among the loaded columns of times. Those not chosen leave `loaded.found`."""
    found = loaded.found
    parts = [alias for alias in found if alias.startswith("time_")]
    others = {alias: found.pop(alias) for alias in list(found) if alias.startswith("clock_")}
    if not parts:
        return Clock()
    usual = [*parts, *(alias for alias, name in others.items() if is_usual(name))]
    if others and (pair := date_and_time(job, usual, found | others)):
        found["time_0"], found["time_1"] = ((found | others)[alias] for alias in pair)
        parts, others = pair, {}
    text = time_text(job, parts)
    if len(parts) == 1 and not job.settings.time_format and are_small_numbers(job, text):
        if not usual[1:]:
            job.note(
                f'The column "{found["time_0"]}" holds small numbers, which only order each '
                "session. Sessions stay in the file's order. For seconds, add --time-format s."
            )
            return Clock(text, "place", is_position=True)
        text, found["time_0"] = usual[1], others.pop(usual[1])
    clock = Clock(text, times(job, "raw", text), has_times=True)
    for alias, name in others.items():
        with suppress(InputError):  # A column that cannot be read is no rival.
            rival = Clock(alias, times(job, "raw", alias), has_times=True)
            if is_finer(job, rival, clock, is_usual(name)):
                clock, found["time_0"] = rival, name
    return clock


def is_usual(name: str) -> bool:
    return plain(name) in map(plain, TIME)


def date_and_time(job: Job, aliases: list[str], names: dict[str, str]) -> list[str]:
    """Return the column of dates and that of times of day, if the log has them apart."""
    dates = [alias for alias in aliases if plain(names[alias]).endswith("date")]
    for alias in aliases if dates else []:
        if alias != dates[0] and all_rows(job, alias, matches(alias, TIME_OF_DAY), share=True):
            return [dates[0], alias]
        if alias != dates[0] and are_small_numbers(job, alias):
            date, time = names[dates[0]], names[alias]
            raise InputError(
                f'the column "{time}" holds small numbers. If they are times of day, such as '
                f"200000 for 20:00:00, give --time {date},{time}. If not, give --time {date}."
            )
    return []


def time_text(job: Job, parts: list[str]) -> str:
    """Return SQL for one text from a time; a date and a time; or a year, a month and a day."""
    if len(parts) != 2:
        return " || '-' || ".join(parts)
    date, clock = parts
    if all_rows(job, clock, matches(clock, "^[0-9]{1,6}$"), share=True):  # H, HHMM or HHMMSS.
        width = job.engine.value(f"SELECT max(length({clock})) FROM raw")
        digits = f"rpad(lpad({clock}, {min(6, width + width % 2)}, '0'), 6, '0')"
        clock = " || ':' || ".join(f"substr({digits}, {at}, 2)" for at in (1, 3, 5))
    return f"(replace({date}, ' 00:00:00', '') || ' ' || {clock})"


def are_small_numbers(job: Job, column: str) -> bool:
    """Whether the column counts something, and does not hold dates such as 20240713 or 45486."""
    size = number(column)
    if not all_rows(job, column, f"{matches(column, NUMBER)} AND {size} < {EARLIEST}"):
        return False
    largest = job.engine.value(f"SELECT max({size}) FROM raw")
    is_date = SPREADSHEET_DAYS[0] < largest < SPREADSHEET_DAYS[1]
    return not is_date and not all_rows(job, column, matches(column, COMPACT), share=True)


def all_rows(job: Job, column: str, condition: str, share: bool = False) -> bool:
    """Whether the column has values, and all meet the condition; with `share`, most do."""
    filled = f"FROM raw WHERE {column} IS NOT NULL"
    if share:
        met = f"avg(CASE WHEN {condition} THEN 1 ELSE 0 END)"
        return (job.engine.value(f"SELECT {met} {filled}") or 0) > 0.5
    unmet = job.engine.fetch(f"SELECT 1 {filled} AND NOT ({condition}) LIMIT 1")
    return not unmet and bool(job.engine.fetch(f"SELECT 1 {filled} LIMIT 1"))


def is_finer(job: Job, rival: Clock, clock: Clock, is_usual: bool) -> bool:
    """Whether the rival tells the same moments in smaller steps.

    One with an unusual name may be the time of something else, and replaces only whole dates.
    """
    agree = f"count(CASE WHEN abs(ours - theirs) < {DAY * 3 // 2} THEN 1 END)"
    ticks = [
        f"max({side} % {unit}) - min({side} % {unit})"
        for side in ("ours", "theirs")
        for unit in UNITS
    ]
    both = f"SELECT {clock.time} AS ours, {rival.time} AS theirs FROM raw"
    [(rows, agreeing, *spreads)] = job.engine.fetch(
        f"SELECT count(ours), {agree}, {', '.join(ticks)} FROM ({both}) AS both_clocks"
    )
    ours, theirs = spreads[: len(UNITS)].count(0), spreads[len(UNITS) :].count(0)
    is_coarse = is_usual or ours >= len(UNITS) - 1  # Local midnights move by an hour in summer.
    return bool(rows) and agreeing >= AGREEING * rows and theirs < ours and is_coarse
