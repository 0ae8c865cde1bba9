"""A store's diary of updates, `daily.json`: how each live run did on the day that followed it."""

import logging
from datetime import date
from pathlib import Path

from pydantic import AwareDatetime, TypeAdapter, ValidationError

from mgmi.features.errors import InputError
from mgmi.features.io.atomic import read_entry
from mgmi.features.io.database import literal
from mgmi.features.io.frozen import Frozen

DAILY = "daily.json"


class Day(Frozen):
    """An update that brought new sessions. Scores are in percent."""

    day: date | None
    """When the middle one of them began, in UTC. None for a log without times."""
    updated_at: AwareDatetime
    run: str
    """The run that was live, and is scored."""
    fit: str
    """The whole fit from which that run descends."""
    sessions: int
    targets: int
    """Those that were scored: on a large day, a sample."""
    p20: float
    p20_low: float
    p20_high: float
    """The ends of its 95% interval."""
    mrr20: float
    new_run: str
    gain: float | None
    """The new run's P@20 + MRR@20 less the live one's, on the sessions held back from it."""
    margin: float | None
    """Half the width of that gain's 95% interval. Both are None if too few could be held back."""
    promoted: bool


DAYS = TypeAdapter(list[Day])
COLUMNS = {
    "day": "DATE",
    "updated_at": "TIMESTAMPTZ",
    **dict.fromkeys(["run", "fit"], "VARCHAR"),
    **dict.fromkeys(["sessions", "targets"], "BIGINT"),
    **dict.fromkeys(["p20", "p20_low", "p20_high", "mrr20"], "DOUBLE"),
    "new_run": "VARCHAR",
    **dict.fromkeys(["gain", "margin"], "DOUBLE"),
    "promoted": "BOOLEAN",
}


def read_days(store: Path) -> list[Day]:
    """Return the days, oldest first. A damaged diary is refused, so that no update replaces it."""
    try:
        return DAYS.validate_json(read_entry(store, DAILY) or b"[]")
    except ValidationError:
        raise InputError(f"{store / DAILY} is damaged. Restore it, or delete it.") from None


def shown_days(store: Path) -> list[Day]:
    """Return the days for a reader, whose other work a damaged diary must not stop."""
    try:
        return read_days(store)
    except InputError as error:
        logging.getLogger("mgmi").warning(f"Left out the daily figures: {error}")
        return []


def write_days(draft: Path, days: list[Day]) -> None:
    (draft / DAILY).write_bytes(DAYS.dump_json(days, indent=2))


def daily_view(store: Path) -> str:
    """Return the statement that creates the SQL view `daily`."""
    columns = ", ".join(
        f"CAST(entry ->> '{key}' AS {kind}) AS {key}" for key, kind in COLUMNS.items()
    )
    days = literal(DAYS.dump_json(shown_days(store)).decode())
    return (
        f"CREATE VIEW daily AS SELECT {columns} "
        f"FROM unnest(CAST(CAST({days} AS JSON) AS JSON[])) AS entries(entry)"
    )
