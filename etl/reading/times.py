"""Times as people write them, turned by SQL into microseconds since 1970 UTC."""

import re
from collections.abc import Callable
from typing import Any

from mgmi.etl.reading.zones import ABBREVIATION, with_offsets
from mgmi.features.errors import InputError
from mgmi.features.io.database import literal

Fetch = Callable[[str], list[tuple[Any, ...]]]
MICROSECONDS = {"s": 10**6, "ms": 10**3, "us": 1}
DAY = 86_400 * 10**6
SPREADSHEET_DAYS = (36_526, 55_000)
"""The years 2000 to 2050."""
EARLIEST = 10**8
"""Seconds. A smaller number, which would be before 1973, is not taken for a time."""

NUMBER = "^[0-9]+([.,][0-9]+)?$"
COMPACT = (
    "^((?:19|20)[0-9]{2})(0[1-9]|1[0-2])([0-3][0-9])"
    "(?:[T ]?([0-2][0-9]):?([0-5][0-9]):?([0-5][0-9])?Z?)?$"
)
MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
MONTH = f"({MONTHS.replace(' ', '|')})[a-z]*[.]?"
SHORT, YEAR, WEEKDAY = "([0-9]{1,2})", "([0-9]{4}|[0-9]{2})(?:[ ,T]|$)", "(?:[a-z]+,? )?"
YEAR_FIRST = f"^([0-9]{{4}})[-/.]{SHORT}[-/.]{SHORT}"
YEAR_LAST = f"^{SHORT}[-/.] ?{SHORT}[-/.] ?{YEAR}"
DAY_MONTH = f"(?i)^{WEEKDAY}{SHORT}[-. /]+{MONTH}[-, /]+{YEAR}"
MONTH_DAY = f"(?i)^{WEEKDAY}{MONTH} +{SHORT}(?:st|nd|rd|th)?,? {YEAR}"
SPACE = "[ \u00a0\u202f]?"
CLOCK = (
    f"(?i)[ T\u00a0]{SHORT}(:[0-9]{{2}})(:[0-9]{{2}}(?:[.,][0-9]+)?)?"
    f"{SPACE}(am|pm)?{SPACE}(?:z|utc|gmt)? ?([-+][0-9:]+)?$"
)
NAMES_ZONE = (
    "(?i)[0-9]z$|:[0-9]{2}([.,][0-9]+)?.?(am|pm)? ?"
    "(z|[a-z]{3,4}|[a-z]+/[a-z_/]+|(utc|gmt)? ?[-+][0-9:]+)( [0-9]{4})?$"
)


def time_sql(
    fetch: Fetch, table: str, column: str, time_format: str | None = None, zone: str = "UTC"
) -> str:
    """SQL for the times in a text column: null where one is unreadable.

    `time_format` is a strptime pattern, "dmy", "mdy", "excel", or a unit since 1970: "s", "ms",
    "us" or "ns". Without it the data decides. `zone` is that of times which name none.
    """
    if time_format in (*MICROSECONDS, "ns"):
        return epoch(column, time_format)
    if time_format == "excel":
        milliseconds = f"round(({number(column)} - 25569) * 86400000)"
        return in_zone(f"TRY_CAST({milliseconds} * 1000 AS BIGINT)", zone)
    if time_format and "%" in time_format:
        if "%Z" in time_format:  # The engines guess what BST means.
            column = with_offsets(column, abbreviations(fetch, table, column), zone)
            time_format = time_format.replace("%Z", "%z")
        time = f"epoch_us(try_strptime({column}, {literal(time_format)}))"
        if "%z" in time_format:
            return time
    else:
        rest = f"{table} WHERE ({iso(column)}) IS NULL"
        forms = other_forms(fetch, rest, column, time_format, zone)
        time = f"coalesce({', '.join([iso(column), *forms])})"
    if zone == "UTC":
        return time
    return f"CASE WHEN {is_absolute(column)} THEN {time} ELSE {in_zone(time, zone)} END"


def is_absolute(column: str) -> str:
    """Return SQL for whether a text is the same instant in any zone."""
    since_1970 = f"{matches(column, NUMBER)} AND NOT {matches(column, COMPACT)}"
    return f"({matches(column, NAMES_ZONE)} OR {since_1970})"


def abbreviations(fetch: Fetch, rows: str, column: str) -> list[str]:
    found = fetch(f"SELECT DISTINCT upper({part(column, ABBREVIATION, 2)}) FROM {rows}")
    return sorted(name for (name,) in found if name)


def iso(column: str) -> str:
    """The cast to TIMESTAMP is the faster, but would discard an offset, or a zone such as MEZ."""
    no_offset = (
        f"ends_with({column}, ' UTC') OR ends_with({column}, 'Z') AND NOT contains({column}, ' M') "
        f"OR strlen({column}) = 10 OR strlen({column}) = 19 AND {column} LIKE '%:__:__'"
    )
    return f"""CASE WHEN instr({column}, '-') = 5 AND strlen({column}) >= 8 THEN
        CASE WHEN {no_offset} THEN epoch_us(TRY_CAST({column} AS TIMESTAMP))
        WHEN NOT {matches(column, " [A-Za-z]{2,5}$")} THEN {instant(column)} END
    END"""


def other_forms(fetch: Fetch, rows: str, column: str, order: str | None, zone: str) -> list[str]:
    """SQL for those forms, besides ISO 8601, that occur in the rows."""
    size = number(column)
    counts = f"SELECT count({column}), count({size}), max({size}) FROM {rows}"
    [(count, numbers, largest)] = fetch(counts)
    if not count:
        return []
    if numbers == count and largest > EARLIEST and not re.match(COMPACT, f"{largest:.0f}"):
        return [epoch(column)]
    column = with_offsets(column, abbreviations(fetch, rows, column), zone)

    def most(pattern: str, value: str) -> str:
        return f"max(CASE WHEN {matches(column, pattern)} THEN {value} END)"

    first, second, third = (f"TRY_CAST({part(column, YEAR_LAST, n)} AS INT)" for n in (1, 2, 3))
    not_compact = f"CASE WHEN NOT {matches(column, COMPACT)} THEN {size} END"
    [(largest, example, most_first, most_second)] = fetch(
        f"SELECT {most(NUMBER, not_compact)}, {most(YEAR_LAST, column)}, "
        f"{most(YEAR_LAST, first)}, {most(YEAR_LAST, second)} FROM {rows}"
    )
    if largest and SPREADSHEET_DAYS[0] < largest < SPREADSHEET_DAYS[1]:
        raise InputError(
            f"a time such as {largest:g} may count a spreadsheet's days, or seconds. "
            "Say which with --time-format excel or --time-format s."
        )
    forms = [iso(column), epoch(column) if largest and largest >= EARLIEST else compact(column)]
    if example:
        # Of `24-03-14`, the part that takes the most values is not the year.
        spreads = f"count(DISTINCT {third}) > count(DISTINCT {first}) AND max({third}) <= 31"
        if order is None and fetch(f"SELECT {spreads} FROM {rows}")[0][0]:
            raise InputError(
                f'the date in "{example}" may start with its year. Say how to read it with '
                "--time-format: dmy, mdy, or a pattern such as '%y-%m-%d %H:%M'."
            )
        if order is None and (most_first > 12) == (most_second > 12):
            raise InputError(
                f'the date in "{example}" may be day first or month first, and the other rows do '
                "not settle it. Say which with --time-format dmy or --time-format mdy."
            )
        day_first = order == "dmy" if order else most_first > 12
        forms.append(dated(column, YEAR_LAST, 3, *((2, 1) if day_first else (1, 2))))
    forms += [dated(column, YEAR_FIRST, 1, 2, 3), dated(column, DAY_MONTH, 3, 2, 1)]
    return [*forms, dated(column, MONTH_DAY, 3, 1, 2)]


def epoch(column: str, unit: str | None = None) -> str:
    """With no unit, the size tells: any time from 1977 to 5000 has just one reading."""
    size = number(column)
    scaled = {
        name: f"TRY_CAST(round({size} * {factor}) AS BIGINT)"
        for name, factor in MICROSECONDS.items()
    }
    scaled["ns"] = f"TRY_CAST({column} AS BIGINT) // 1000"
    by_size = (
        f"CASE WHEN {size} < {EARLIEST} THEN NULL "
        f"WHEN {size} < 1e11 THEN {scaled['s']} WHEN {size} < 1e14 THEN {scaled['ms']} "
        f"WHEN {size} < 1e17 THEN {scaled['us']} ELSE {scaled['ns']} END"
    )
    return f"CASE WHEN {matches(column, NUMBER)} THEN {scaled[unit] if unit else by_size} END"


def compact(column: str) -> str:
    year, month, day, *clock = (part(column, COMPACT, n) for n in range(1, 7))
    hms = " || ':' || ".join(f"lpad({field}, 2, '0')" for field in clock)
    text = f"{year} || '-' || {month} || '-' || {day} || ' ' || {hms}"
    return f"CASE WHEN {matches(column, COMPACT)} THEN {instant(text)} END"


def dated(column: str, pattern: str, *groups: int) -> str:
    """Rewrite as ISO 8601 a date whose year, month and day are these groups of the pattern."""
    year, month, day = (part(column, pattern, n) for n in groups)
    if MONTH in pattern:
        month = f"CAST((instr('{MONTHS}', lower({month})) + 3) // 4 AS VARCHAR)"
    century = f"CASE WHEN length({year}) = 4 THEN '' WHEN {year} < '70' THEN '20' ELSE '19' END"
    rest = f"CASE WHEN {matches(column, pattern + '$')} THEN '' ELSE {time_of_day(column)} END"
    text = f"{century} || {year} || '-' || {month} || '-' || {day} || {rest}"
    return f"CASE WHEN {matches(column, pattern)} THEN {instant(text)} END"


def time_of_day(column: str) -> str:
    hour, minute, second, half, offset = (part(column, CLOCK, n) for n in range(1, 6))
    hour = f"TRY_CAST({hour} AS INT)"
    hour = f"""CASE lower({half})
        WHEN 'am' THEN {hour} % 12 WHEN 'pm' THEN {hour} % 12 + 12 ELSE {hour}
    END"""
    second = f"CASE WHEN {second} = '' THEN ':00' ELSE replace({second}, ',', '.') END"
    return f"' ' || CAST({hour} AS VARCHAR) || {minute} || {second} || {offset}"


def instant(text: str) -> str:
    return f"epoch_us(TRY_CAST({text} AS TIMESTAMPTZ))"


def in_zone(wall_clock: str, zone: str) -> str:
    if zone == "UTC":
        return wall_clock
    return f"epoch_us(make_timestamp({wall_clock}) AT TIME ZONE {literal(zone)})"


def number(column: str) -> str:
    return f"TRY_CAST(replace({column}, ',', '.') AS DOUBLE)"


def matches(column: str, pattern: str) -> str:
    return f"regexp_matches({column}, '{pattern}')"


def part(column: str, pattern: str, group: int) -> str:
    return f"regexp_extract({column}, '{pattern}', {group})"
