"""The abbreviations of time zones, some of which mean one thing here and another there."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from mgmi.features.errors import InputError

ABBREVIATION = "(:[0-9]{2}(?:[.,][0-9]+)?(?:.?[AaPp][Mm])?) ([A-Za-z]{3,4})( [0-9]{4}|)$"
"""The end of a clock, the abbreviation after it, and any year after that."""
PLAIN_ZONES = [
    *("UTC", "Etc/GMT", "America/New_York", "America/Denver", "America/Los_Angeles"),
    *("America/Anchorage", "Pacific/Honolulu", "Europe/Lisbon", "Europe/Berlin", "Europe/Athens"),
    *("Europe/Moscow", "Africa/Johannesburg", "Asia/Hong_Kong", "Asia/Seoul", "Asia/Tokyo"),
    *("Australia/Perth", "Australia/Adelaide", "Australia/Sydney", "Pacific/Auckland"),
]
"""Zones whose abbreviations are taken without asking. BST, CST and IST are not among them."""
GERMAN = {"MEZ": "+0100", "MESZ": "+0200"}


def with_offsets(column: str, names: list[str], zone: str) -> str:
    """Return SQL for the texts with an offset for each abbreviation. `zone` settles their sense."""
    if not names:
        return column
    offsets = {name: offset for one in [*PLAIN_ZONES, zone] for name, offset in offsets_of(one)}
    offsets |= GERMAN
    unclear = [name for name in names if name not in offsets and name.endswith("T")]
    (winter, offset), (summer, _) = offsets_of(zone)
    if len(unclear) == 1 and winter == summer and not winter.isalpha():
        offsets[unclear.pop()] = offset  # The database has no letters for zones such as Singapore.
    if unclear:
        raise InputError(
            f'times end in "{unclear[0]}", which may name more than one zone. Give the zone that '
            "calls itself so with --time-zone, such as Europe/London for BST."
        )
    clock, name, year = (f"regexp_extract({column}, '{ABBREVIATION}', {n})" for n in (1, 2, 3))
    start = f"regexp_replace({column}, '{ABBREVIATION}', '')"
    cases = " ".join(
        f"WHEN '{one}' THEN ' {offsets[one]}'" for one in offsets if one in {"UTC", *names}
    )
    return f"coalesce({start} || {clock} || CASE upper({name}) {cases} END || {year}, {column})"


def offsets_of(zone: str) -> list[tuple[str, str]]:
    """Return a zone's abbreviations in winter and summer, with their offsets."""
    winter = datetime(2024, 1, 15, tzinfo=ZoneInfo(zone))
    return [(f"{day:%Z}", f"{day:%z}") for day in (winter, winter + timedelta(days=182))]
