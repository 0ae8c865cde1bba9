"""A visitor's past, summed up for each item that they have had."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr, slices
from mgmi.features.dataset.sessions import DAY, NO_EVENT
from mgmi.features.dataset.visitors import Pasts
from mgmi.features.kernels import njit, zeros

OF_VISITOR_ITEM = (
    "visitor_lately",
    "visitor_just_now",
    "visitor_by_days",
    "visitor_sessions_with",
    "visitor_share",
    "visitor_share_since",
    "visitor_clicks",
    "visitor_session_place",
    "visitor_click_place",
    "visitor_days_since",
)
"""The first columns of a profile's entries. The clicks of each event type follow them."""
LATELY, JUST_NOW, BY_DAYS, SESSIONS, SHARE, SINCE, CLICKS, PLACE, CLICK_PLACE, DAYS = range(10)
OF_VISITOR = ("visitor_sessions", "visitor_items", "visitor_repeat_rate", "visitor_last_length")

PAST_CLICKS = 4000
"""Only a visitor's latest clicks are read, which bounds the work however long their past."""
LATELY_SESSIONS, JUST_NOW_SESSIONS, HALF_LIFE_DAYS = 6.0, 1.5, 45.0
"""The half-lives of the first three columns."""


class Profiles(NamedTuple):
    """A row for each distinct past."""

    items: Csr
    """The items of each, by falling `visitor_lately`."""
    of_item: NDArray[np.float32]
    """(entries of `items`, OF_VISITOR_ITEM and event types)"""
    of_visitor: NDArray[np.float32]
    """(rows, OF_VISITOR)"""
    rows: NDArray[np.int64]
    """The row of each prediction."""

    def leading(self, count: int) -> Csr:
        """Return, for each row, where its first `count` items stand in `items`."""
        starts = self.items.offsets[:-1]
        stops = np.minimum(self.items.offsets[1:], starts + count)
        return slices(np.arange(len(self.of_item), dtype=np.int32), starts, stops)


def profiles_of(pasts: Pasts, item_count: int, event_types: int) -> Profiles:
    """Sum up each distinct past once. The targets of one session share theirs."""
    timelines = pasts.timelines
    stops, first, rows = np.unique(
        pasts.stops * pasts.returning, return_index=True, return_inverse=True
    )
    starts = np.minimum(pasts.starts[first], stops)
    offsets, clicks = timelines.sessions.clicks
    room = int(np.minimum(offsets[stops] - offsets[starts], min(PAST_CLICKS, item_count)).sum())
    items = Csr(np.zeros(len(stops) + 1, np.int64), np.empty(room, np.int32))
    of_item = np.empty((room, len(OF_VISITOR_ITEM) + event_types), np.float32)
    of_visitor = np.zeros((len(stops), len(OF_VISITOR)), np.float32)
    events = timelines.sessions.events if event_types else None
    events = np.empty(0, np.int8) if events is None else events
    day = float(DAY) if timelines.timed else np.inf
    stored = offsets, clicks, events, timelines.ended
    with zeros(item_count, np.int32) as slots:
        sum_up(starts, stops, *stored, day, slots, *items, of_item, of_visitor)
    used = items.offsets[-1]
    return Profiles(Csr(items.offsets, items.indices[:used]), of_item[:used], of_visitor, rows)


@njit(cache=True, nogil=True, error_model="numpy")
def sum_up(
    starts: NDArray[np.int32],
    stops: NDArray[np.int32],
    offsets: NDArray[np.int64],
    clicks: NDArray[np.int32],
    events: NDArray[np.int8],
    ended: NDArray[np.int64],
    day: float,
    slots: NDArray[np.int32],
    item_offsets: NDArray[np.int64],
    items: NDArray[np.int32],
    of_item: NDArray[np.float32],
    of_visitor: NDArray[np.float32],
) -> None:
    """Read each past from its latest click backwards. Ages run from its latest session."""
    sums = np.empty((PAST_CLICKS + 1, of_item.shape[1]), np.float32)
    met, oldest = np.empty(PAST_CLICKS + 1, np.int32), np.empty(PAST_CLICKS + 1, np.int32)
    fading, totals = np.empty(3, np.float32), np.empty(3, np.float32)
    for row in range(len(starts)):
        end = offsets[stops[row]]
        floor = max(offsets[starts[row]], end - PAST_CLICKS)
        found = sessions = pairs = 0
        totals[:] = 0
        while offsets[stops[row] - sessions] > floor:
            session = stops[row] - 1 - sessions
            days = (ended[stops[row] - 1] - ended[session]) / day
            fading[LATELY] = 0.5 ** min(sessions / LATELY_SESSIONS, 60)
            fading[JUST_NOW] = 0.5 ** min(sessions / JUST_NOW_SESSIONS, 60)
            fading[BY_DAYS] = 0.5 ** min(days / HALF_LIFE_DAYS, 60)
            totals += fading
            for click in range(offsets[session + 1] - 1, max(offsets[session], floor) - 1, -1):
                item = clicks[click]
                if item < 0:
                    continue
                if not slots[item]:
                    found += 1
                    slots[item], met[found], oldest[found] = found, item, -1
                    sums[found] = 0
                    sums[found, PLACE], sums[found, DAYS] = 1 / (1 + sessions), 1 + days
                    sums[found, CLICK_PLACE] = 1 / (end - click)
                slot = slots[item]
                sums[slot, CLICKS] += 1
                if len(events) and events[click] != NO_EVENT:
                    sums[slot, DAYS + events[click]] += 1
                if oldest[slot] != sessions:
                    oldest[slot], pairs = sessions, pairs + 1
                    sums[slot, SESSIONS] += 1
                    for column in range(3):
                        sums[slot, column] += fading[column]
            sessions += 1
        at = item_offsets[row]
        item_offsets[row + 1] = at + found
        for place in np.argsort(-sums[1 : found + 1, LATELY], kind="mergesort"):
            slot = place + 1
            for column in range(3):
                sums[slot, column] /= totals[column]
            sums[slot, SHARE] = sums[slot, SESSIONS] / sessions
            sums[slot, SINCE] = sums[slot, SESSIONS] / (oldest[slot] + 1)
            items[at], slots[met[slot]] = met[slot], 0
            for column in range(sums.shape[1]):
                of_item[at, column] = sums[slot, column]
            at += 1
        if found:
            of_visitor[row, 0], of_visitor[row, 1] = sessions, found
            of_visitor[row, 2] = 1 - found / pairs
            of_visitor[row, 3] = end - offsets[stops[row] - 1]
