"""What a store's tables say of its sessions besides their items: event types, times and visitors.

Training alone decides which of these there are, so that no later split can shape a model.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr
from mgmi.features.dataset.history import PURCHASES
from mgmi.features.dataset.sessions import NO_EVENT, UNKNOWN, Sessions

MOST_EVENT_TYPES = 7
"""Purchases and the commonest others are told apart, and the rest are unknown."""


@dataclass(frozen=True)
class Inputs:
    """All of a store's sessions, and its visits in order of time."""

    log: Sessions
    visits: Sessions | None
    event_types: tuple[str, ...]
    user_ids: pl.Series
    """Each visitor's id."""


def read_inputs(
    clicks: Csr,
    training: int,
    events: pl.LazyFrame,
    users: pl.Series,
    visits: pl.DataFrame,
    timed: bool,
) -> Inputs:
    """Read the event types, times and visitors that go with a store's clicks.

    `training` counts the training sessions. `visits` has `item_num`, and no unknown item.
    """
    names = events.select(pl.col("event").cast(pl.Categorical)).collect()["event"]
    types = commonest(names.head(int(clicks.offsets[training])))
    times = microseconds(events.select("time").collect()["time"]) if timed else None
    log = Sessions(clicks, event_numbers(names, types), times)
    if not users.head(training).count():
        return Inputs(log, None, types, users.clear())
    visits = visits if timed else visits.clear()  # Without a time, a visit has no place.
    ids, visitors = number_visitors(pl.concat([users, visits["user_id"]]))
    singles = Sessions(
        Csr(np.arange(len(visits) + 1), visits["item_num"].to_numpy()),
        event_numbers(visits["event"], types),
        microseconds(visits["time"]) if timed else None,
        visitors[len(users) :],
    )
    return Inputs(Sessions(clicks, log.events, times, visitors[: len(users)]), singles, types, ids)


def commonest(names: pl.Series) -> tuple[str, ...]:
    counts = names.drop_nulls().value_counts(name="count")
    counts = counts.group_by(pl.col("event").cast(pl.String).str.to_lowercase()).sum()
    counts = counts.sort("count", "event", descending=[True, False])
    kept = sorted(counts["event"], key=lambda name: name not in PURCHASES)[:MOST_EVENT_TYPES]
    return tuple(name for name in counts["event"] if name in kept)


def event_numbers(names: pl.Series, types: tuple[str, ...]) -> NDArray[np.int8] | None:
    """Number the events, whatever their case. With under two types, there is nothing to tell."""
    if len(types) < 2:
        return None
    found = [name for name in names.drop_nulls().unique() if name.lower() in types]
    numbers = {name: types.index(name.lower()) + 1 for name in found}
    if not numbers:
        return np.full(len(names), NO_EVENT, np.int8)
    return names.replace_strict(numbers, default=NO_EVENT, return_dtype=pl.Int8).to_numpy()


def number_visitors(users: pl.Series) -> tuple[pl.Series, NDArray[np.int32]]:
    """Return the distinct ids, and each row's place among them, or UNKNOWN."""
    ids = users.drop_nulls().unique(maintain_order=True)
    return ids, numbers_in(ids, users)


def numbers_in(vocabulary: pl.Series, values: pl.Series) -> NDArray[np.int32]:
    """Return each value's place in the vocabulary, or UNKNOWN."""
    places = vocabulary.is_not_null().arg_true().cast(pl.Int32)
    numbers = values.replace_strict(
        vocabulary.drop_nulls(), places, default=None, return_dtype=pl.Int32
    )
    return numbers.fill_null(UNKNOWN).to_numpy(writable=True)


def microseconds(times: pl.Series) -> NDArray[np.int64]:
    return times.dt.epoch("us").to_numpy()
