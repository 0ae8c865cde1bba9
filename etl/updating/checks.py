"""The signs of a broken export, on which an update changes nothing."""

from datetime import UTC, datetime, timedelta

import polars as pl

from mgmi.etl.engines.engine import step
from mgmi.etl.job import Job
from mgmi.etl.reading.times import DAY
from mgmi.etl.sources.log import Log
from mgmi.features.errors import InputError
from mgmi.features.store.store import Store

LEAST_LEAP, LEAP_SHARE = 60 * DAY, 0.25
"""Times are far off if they lie further from the store's end than both that and this share of its
span."""
LEAST_EVENTS = 20
"""A file with fewer new events is judged only together with the others."""
LONGEST_SESSION, FEWEST_IN_ONE = DAY // 4, 100
"""So many events over so long, with no other session beside them, have lost their ids."""
UNCHANGED = "Nothing was changed. Export it again or, if it is right, add --force."


def check_shape(log: Log, new: Log) -> None:
    """Refuse files that lack what the store's sessions are made from."""
    name = new.loaded.files[0].name
    if (new.has_times, new.by_user) != (log.has_times, log.by_user):
        part = "times" if new.has_times != log.has_times else "session ids"
        raise InputError(
            f"{name} and the store's earlier files differ: only one of them has {part}. Export it "
            "with the columns that they had."
        )


def check_columns(job: Job, log: Log, new: Log, force: bool) -> None:
    """Refuse a file without the users or event types that the store has, and note other gaps."""
    found = log.loaded.found
    for file, aliases in zip(new.loaded.files, new.loaded.aliases, strict=True):
        for alias in ("user_id", "event", "price", "category"):
            if alias in found and alias not in aliases:
                gap = f'{file.name} has no column "{found[alias]}", which the earlier files had.'
                if alias in ("user_id", "event") and not force:
                    raise InputError(f"{gap} {UNCHANGED}")
                job.note(gap)


def check_events(job: Job, log: Log) -> None:
    """Refuse the table `new_clicks` if most items are unknown, times far off or sessions one, in
    all of it or in one file. A refused file stays in its folder, and the next day's must not carry
    it in."""
    engine = job.engine
    engine.put("listed", log.catalog.filter(pl.col("time").is_null()).select("item_id").unique())
    limits = {"least": LEAST_EVENTS, "longest": LONGEST_SESSION}
    parts = engine.fetch(step("export_signs", file=log.loaded.file_sql, **limits))
    if log.has_times:
        # Quantiles, so that a few wrong dates in the store cannot move its ends.
        first, last = engine.value("SELECT quantile_disc(time, [0.001, 0.999]) FROM kept_clicks")
        leap, reached = max(LEAST_LEAP, LEAP_SHARE * (last - first)), last
    for file, events, unknown, example, middle, is_one_session in parts:
        name = log.loaded.files[file].name
        if 2 * unknown > events:
            raise InputError(
                f"{name} looks broken: {unknown:,} of {events:,} new events are of items that "
                f'neither the store nor a catalogue has, such as "{example[:80]}". {UNCHANGED}'
            )
        if is_one_session and events >= FEWEST_IN_ONE:
            raise InputError(
                f"{name} looks broken: all its {events:,} new events have the same "
                f"{'user' if log.by_user else 'session'} id. {UNCHANGED}"
            )
        if log.has_times:
            if not last - leap <= middle <= reached + leap:
                raise InputError(
                    f"{name} looks broken: its new events lie around {day_of(middle)}, and the "
                    f"store ends on {day_of(last)}. {UNCHANGED}"
                )
            reached = max(reached, middle)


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
