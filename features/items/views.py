"""The views of an item that the M-G encoder can be given."""

import numpy as np

from mgmi.features.dataset.csr import Csr, distinct_pairs
from mgmi.features.dataset.history import History
from mgmi.features.errors import InputError

HOURS_IN_BAND = 4
MICROSECONDS_IN_HOUR = 3_600_000_000


def granularity(history: History, name: str) -> Csr:
    """Each item's values of a catalogue attribute, or of a view that follows from the clicks."""
    if name in history.item_features:
        return history.item_features[name]
    if name in DERIVED:
        return DERIVED[name](history)
    built_in = {"price_level", "price_band", "category", "title"}
    known = sorted({*history.item_features, *DERIVED} - built_in)
    raise InputError(f'there is no view "{name}". This store has: {", ".join(known)}.')


def frequency(history: History) -> Csr:
    """Return each item's band by its number of sessions: under 8, under 16, under 32 and so on."""
    sessions = np.maximum(history.item_sessions.lengths, 4)
    return Csr(np.arange(history.item_count + 1), np.log2(sessions).astype(np.int32) - 2)


def time_of_day(history: History) -> Csr:
    """The bands of the UTC day in which an item has at least its overall share of the clicks."""
    if history.started_at is None:
        raise InputError('the view "time_of_day" needs times, and this store has none.')
    count = 24 // HOURS_IN_BAND
    bands = history.started_at // (HOURS_IN_BAND * MICROSECONDS_IN_HOUR) % count
    cells = history.sessions.indices.astype(np.int64) * count + bands[history.sessions.owners()]
    clicks = np.bincount(cells, minlength=history.item_count * count).reshape(-1, count)
    # With ties included every band in use has an item, so a longer history never loses a value.
    usual = np.outer(clicks.sum(1), clicks.sum(0))
    items, favoured = np.nonzero((clicks > 0) & (clicks * clicks.sum() >= usual))
    return distinct_pairs(items, favoured, history.item_count)


DERIVED = {"frequency": frequency, "time_of_day": time_of_day}
"""The views that follow from the clicks. An attribute of such a name is called `catalog_NAME`."""
