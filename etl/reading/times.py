"""Times as people write them, turned by SQL into microseconds since 1970 UTC."""

from collections.abc import Callable
from typing import Any

from mgmi.features.database import literal
from mgmi.features.errors import InputError

Fetch = Callable[[str], list[tuple[Any, ...]]]
MICROSECONDS = {"s": 10**6, "ms": 10**3, "us": 1, "ns": 1e-3}
DAY = 86_400 * 10**6
NUMBER = "^[0-9]+([.,][0-9]+)?$"
COMPACT = (
    "^((?:19|20)[0-9]{2})(0[1-9]|1[0-2])([0-3][0-9])(?:T?([0-2][0-9])([0-5][0-9])([0-5][0-9])Z?)?$"
)
YEAR_FIRST = "^([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})"
YEAR_LAST = "^([0-9]{1,2})[-/.] ?([0-9]{1,2})[-/.] ?([0-9]{4}|[0-9]{2})(?:[ ,T]|$)"
MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
MONTH = f"({MONTHS.replace(' ', '|')})[a-z]*[.]?"
DAY_MONTH = (
    f"(?i)^(?:[a-z]+,? )?([0-9]{{1,2}})[-. /]+{MONTH}[-, /]+([0-9]{{4}}|[0-9]{{2}})(?:[ ,]|$)"
)
MONTH_DAY = f"(?i)^(?:[a-z]+,? )?{MONTH} +([0-9]{{1,2}})(?:st|nd|rd|th)?,? ([0-9]{{4}})(?:[ ,]|$)"
CLOCK = "(?i)[ T]([0-9]{1,2})(:[0-9]{2})(:[0-9]{2}(?:[.,][0-9]+)?)? ?(am|pm)? ?(z|utc|gmt)? ?([-+][0-9:]+)?$"
OFFSET = "(?i):[0-9]{2}([.,][0-9]+)? ?(am|pm)? ?(z|utc|gmt|[-+][0-9:]+)+$"


def time_sql(
    fetch: Fetch, table: str, column: str, time_format: str | None = None, zone: str = "UTC"
) -> str:
    """SQL for the times in a text column: null where one is unreadable.

    `time_format` is a strptime pattern, "dmy", "mdy", "excel", or a unit since 1970: "s", "ms",
    "us" or "ns". Without it the data decides. `zone` is that of times which name none.
    """
    if time_format in MICROSECONDS:
        return epoch(column, time_format)
    if time_format == "excel":
        days = f"TRY_CAST(replace({column}, ',', '.') AS DOUBLE) - 25569"
        return in_zone(f"TRY_CAST(round(({days}) * 86400000) AS BIGINT) * 1000", zone)
    if time_format and "%" in time_format:
        parsed = f"epoch_us(try_strptime({column}, {literal(time_format)}))"
        return parsed if "%z" in time_format.lower() else in_zone(parsed, zone)
    # The cast to TIMESTAMP is the faster, but would discard an offset.
    in_utc = f"strlen({column}) = 19 AND {column} LIKE '%:__:__' OR ends_with({column}, ' UTC') OR ends_with({column}, 'Z')"
    quick = f"CASE WHEN {in_utc} THEN epoch_us(TRY_CAST({column} AS TIMESTAMP)) ELSE {instant(column)} END"
    iso = f"CASE WHEN instr({column}, '-') = 5 THEN {quick} END"
    forms = [iso, *other_forms(fetch, f"{table} WHERE ({iso}) IS NULL", column, time_format)]
    time = f"coalesce({', '.join(forms)})"
    if zone != "UTC":
        absolute = f"{matches(column, OFFSET)} OR {matches(column, NUMBER)} AND NOT {matches(column, COMPACT)}"
        time = f"CASE WHEN {absolute} THEN {time} ELSE {in_zone(time, zone)} END"
    return time


def other_forms(fetch: Fetch, rows: str, column: str, order: str | None) -> list[str]:
    """SQL for those forms, besides ISO 8601, that occur in the rows."""

    def of(pattern: str, value: str = column) -> str:
        return f"max(CASE WHEN {matches(column, pattern)} THEN {value} END)"

    first, second = (f"TRY_CAST({part(column, YEAR_LAST, n)} AS INT)" for n in (1, 2))
    size = f"TRY_CAST(replace({column}, ',', '.') AS DOUBLE)"
    plain_size = f"CASE WHEN NOT {matches(column, COMPACT)} THEN {size} END"
    [(count, numbers, largest)] = fetch(
        f"SELECT count({column}), count({size}), max({size}) FROM {rows}"
    )
    if not count:
        return []
    if numbers == count and largest > 10**8 and not 1.9e13 < largest < 2.1e13:
        return [epoch(column)]
    [(largest, example, most_first, most_second)] = fetch(
        f"SELECT {of(NUMBER, plain_size)}, {of(YEAR_LAST)}, {of(YEAR_LAST, first)}, "
        f"{of(YEAR_LAST, second)} FROM {rows}"
    )
    if largest and 36_526 < largest < 55_000:
        raise InputError(
            f"a time such as {largest:g} may count a spreadsheet's days, or seconds. "
            "Say which with --time-format excel or --time-format s."
        )
    forms = [compact(column) if largest is None else epoch(column)]
    forms += [dated(column, YEAR_FIRST, 1, 2, 3), dated(column, DAY_MONTH, 3, 2, 1)]
    forms += [dated(column, MONTH_DAY, 3, 1, 2)]
    if example:
        if order is None and (most_first > 12) == (most_second > 12):
            raise InputError(
                f'the date in "{example}" may be day first or month first, and the other rows do '
                "not settle it. Say which with --time-format dmy or --time-format mdy."
            )
        day_first = order == "dmy" if order else most_first > 12
        forms.append(dated(column, YEAR_LAST, 3, *((2, 1) if day_first else (1, 2))))
    return forms


def epoch(column: str, unit: str | None = None) -> str:
    """With no unit, the size tells: any time from 1974 to 5000 has just one reading."""
    size = f"TRY_CAST(replace({column}, ',', '.') AS DOUBLE)"
    whole = f"TRY_CAST({column} AS BIGINT)"
    scaled = {
        name: f"TRY_CAST(round({size} * {factor}) AS BIGINT)"
        for name, factor in MICROSECONDS.items()
    }
    scaled["ns"] = f"{whole} // 1000"
    by_size = (
        f"CASE WHEN {size} < 1e11 THEN {scaled['s']} WHEN {size} < 1e14 THEN {scaled['ms']} "
        f"WHEN {size} < 1e17 THEN {scaled['us']} ELSE {scaled['ns']} END"
    )
    return f"CASE WHEN {matches(column, NUMBER)} THEN {scaled[unit] if unit else by_size} END"


def compact(column: str) -> str:
    year, month, day, *clock = (part(column, COMPACT, n) for n in range(1, 7))
    hms = " || ':' || ".join(f"lpad({field}, 2, '0')" for field in clock)
    text = f"{year} || '-' || {month} || '-' || {day} || ' ' || {hms}"
    return f"CASE WHEN {matches(column, COMPACT)} THEN {instant(text)} END"


def dated(column: str, pattern: str, *groups: int) -> str:
    """Rewrite as ISO 8601 a date whose year, month and day are the given groups of the pattern."""
    year, month, day = (part(column, pattern, n) for n in groups)
    if MONTH in pattern:
        month = f"CAST((instr('{MONTHS}', lower({month})) + 3) // 4 AS VARCHAR)"
    year = (
        f"CASE WHEN length({year}) = 4 THEN '' WHEN {year} < '70' THEN '20' ELSE '19' END || {year}"
    )
    date = f"{year} || '-' || {month} || '-' || {day}"
    hour, minute, second, half, _, offset = (part(column, CLOCK, n) for n in range(1, 7))
    hour = f"TRY_CAST({hour} AS INT)"
    hour = f"CASE lower({half}) WHEN 'am' THEN {hour} % 12 WHEN 'pm' THEN {hour} % 12 + 12 ELSE {hour} END"
    second = f"CASE WHEN {second} = '' THEN ':00' ELSE replace({second}, ',', '.') END"
    clock = f"' ' || CAST({hour} AS VARCHAR) || {minute} || {second} || {offset}"
    text = f"{date} || CASE WHEN {matches(column, pattern + '$')} THEN '' ELSE {clock} END"
    return f"CASE WHEN {matches(column, pattern)} THEN {instant(text)} END"


def instant(text: str) -> str:
    return f"epoch_us(TRY_CAST({text} AS TIMESTAMPTZ))"


def in_zone(wall_clock: str, zone: str) -> str:
    if zone == "UTC":
        return wall_clock
    return f"epoch_us(make_timestamp({wall_clock}) AT TIME ZONE {literal(zone)})"


def matches(column: str, pattern: str) -> str:
    return f"regexp_matches({column}, '{pattern}')"


def part(column: str, pattern: str, group: int) -> str:
    return f"regexp_extract({column}, '{pattern}', {group})"
