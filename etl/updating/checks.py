"""The signs of a broken export, on which an update changes nothing."""

from datetime import UTC, datetime, timedelta

import polars as pl

from mgmi.etl.job import Job
from mgmi.etl.reading.times import DAY
from mgmi.etl.sources.log import Log
from mgmi.features.errors import InputError
from mgmi.features.store.store import Store

LEAST_LEAP, LEAP_SHARE = 60 * DAY, 0.25
"""Times are far off if they lie further from the store's end than both that and this share of its
span."""
UNCHANGED = "Nothing was changed. Export it again or, if it is right, add --force."


def check_shape(job: Job, log: Log, new: Log) -> None:
    """Refuse files that lack what the store's sessions are made from, and note other gaps."""
    name, found = new.loaded.files[0].name, log.loaded.found
    if (new.has_times, new.by_user) != (log.has_times, log.by_user):
        part = "times" if new.has_times != log.has_times else "session ids"
        raise InputError(
            f"{name} and the store's earlier files differ: only one of them has {part}. Export it "
            "with the columns that they had."
        )
    for alias in ("user_id", "event", "price", "category"):
        if alias in found and alias not in new.loaded.found:
            job.note(f'{name} has no column "{found[alias]}", which the earlier files had.')


def check_events(job: Job, log: Log, name: str) -> None:
    """Refuse the table `new_clicks` if most of its items are unknown, or its times far off."""
    engine = job.engine
    engine.put("listed", log.catalog.filter(pl.col("time").is_null()).select("item_id").unique())
    known = "SELECT item_id FROM kept_offers WHERE item_id IS NOT NULL UNION FROM listed"
    [(events, unknown, example, middle)] = engine.fetch(
        f"SELECT count(*), count(stranger), min(stranger), quantile_disc(time, 0.5) FROM ("
        f"SELECT time, CASE WHEN item_id NOT IN ({known}) THEN item_id END AS stranger "
        "FROM new_clicks JOIN offers USING (offer))"
    )
    if 2 * unknown > events:
        raise InputError(
            f"{name} looks broken: {unknown:,} of its {events:,} new events are of items that "
            f'neither the store nor a catalogue has, such as "{example[:80]}". {UNCHANGED}'
        )
    if not log.has_times:
        return
    # Quantiles, so that a few wrong dates in the store cannot move its ends.
    first, last = engine.value("SELECT quantile_disc(time, [0.001, 0.999]) FROM kept_clicks")
    if abs(middle - last) > max(LEAST_LEAP, LEAP_SHARE * (last - first)):
        raise InputError(
            f"{name} looks broken: its new events lie around {day_of(middle)}, and the store ends "
            f"on {day_of(last)}. {UNCHANGED}"
        )


def check_catalog(store: Store, listed: pl.DataFrame) -> None:
    """Refuse a catalogue of the shop's size that names few of its items."""
    ids, items = listed["item_id"].unique(maintain_order=True), store.items["item_id"]
    known = ids.is_in(items.implode())
    if 2 * len(ids) > len(items) > 10 * known.sum():
        raise InputError(
            f"the catalogue looks broken: the store has only {known.sum():,} of its {len(ids):,} "
            f'items. It has ids such as "{ids.filter(~known)[0][:80]}", and the store such as '
            f'"{items[0][:80]}". {UNCHANGED}'
        )


def day_of(time: int) -> str:
    return f"{datetime.fromtimestamp(0, UTC) + timedelta(microseconds=time):%Y-%m-%d}"
