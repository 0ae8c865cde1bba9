"""Why an item is on a list: the most telling thing that the run's history says of it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr, distinct_pairs
from mgmi.features.dataset.history import PURCHASES
from mgmi.features.dataset.sessions import NO_EVENT
from mgmi.features.dataset.targets import Targets
from mgmi.features.kernels import njit
from mgmi.features.ranking.profiles import PAST_CLICKS
from mgmi.features.ranking.top_k import NONE
from mgmi.model.base import Model, Network

ANCHORS = 10
"""A reason names one of so many latest items, of the session or else of the visitor."""
SESSIONS, SESSION_CLICKS = 300, 200
"""Only the latest sessions that hold such an item are read, and only their latest clicks."""
SELLING = 0.1
"""This share of the catalogue, by its sales of late, is selling now."""
CLOSE = 0.5
"""From this cosine on, the vectors of two items make them alike."""
NO_REASON = "next best"

Strengths = NDArray[np.floating | np.bool_]


class Reason(NamedTuple):
    text: str
    item: int = NONE
    """The item that the text ends with, if any."""


class Reasons:
    """Finds reasons in a frozen model's history. Each one is a fact of that history."""

    def __init__(self, model: Model, categories: NDArray[np.int32]) -> None:
        self.history = history = model.history
        self.categories = categories
        self.keys = model.frozen_keys.cpu().numpy() if isinstance(model, Network) else None
        self.orders = history.purchases()
        self.item_orders = distinct_pairs(
            self.orders.indices, self.orders.owners(), history.item_count
        )
        self.order_count = max(int(np.count_nonzero(self.orders.lengths)), 1)
        self.buys = np.array([False, *(name in PURCHASES for name in history.event_types)])
        self.sales = model.fallback
        self.selling = (self.sales > 0) & (self.sales >= np.quantile(self.sales, 1 - SELLING))

    def of(self, target: Targets, items: NDArray[np.int32]) -> list[Reason]:
        """Return a reason for each item of one prediction's list."""
        found: list[Reason | None] = [None] * len(items)
        for text, anchors, strengths in self.evidence(target, items) if len(items) else ():
            for place in np.flatnonzero(strengths.any(0)):
                anchor = int(anchors[strengths[:, place].argmax()])
                found[place] = found[place] or Reason(text, anchor)
            if all(found):
                break
        return [reason or Reason(NO_REASON) for reason in found]

    def evidence(
        self, target: Targets, items: NDArray[np.int32]
    ) -> Iterator[tuple[str, NDArray[np.int32], Strengths]]:
        """Yield each kind of reason, the most telling first, with the items that it may name and
        (those items, `items`) how strongly it holds. 0 is not at all."""
        history, nothing = self.history, np.array([NONE], np.int32)
        clicks, (past, bought) = target.so_far().indices, self.past(target)
        yield "you bought it before", nothing, np.isin(items, bought)[None]
        yield "seen in this session", nothing, np.isin(items, clicks)[None]
        yield "seen on an earlier visit", nothing, np.isin(items, past)[None]
        if history.baskets and len(clicks):
            clicks = target.unordered().clicks
        latest = (clicks if len(clicks) else past)[::-1].tolist()
        anchors = np.array(list(dict.fromkeys(latest))[:ANCHORS], np.int32)
        if not len(anchors):
            yield "selling now", nothing, self.sales[items][None] > 0
            return
        buying = history.baskets or not len(clicks) or target.asked[0] != NO_EVENT
        if not buying:
            yield "follows", anchors, self.following(anchors[:1], items)
        orders = self.orders, self.item_orders, self.order_count
        yield "bought with", anchors, together(anchors, items, *orders)
        if not history.baskets:
            yield "follows", anchors, self.following(anchors, items)
            sessions = history.session_items, history.item_sessions, len(history.log)
            yield "seen with", anchors, together(anchors, items, *sessions)
        yield "like", anchors, self.likeness(anchors, items)
        yield "selling now", nothing, self.selling[items][None]

    def past(self, target: Targets) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Return the items of the visitor's latest earlier clicks, and those that they bought."""
        if not (pasts := target.pasts):
            return target.clicks[:0], target.clicks[:0]
        sessions = pasts.timelines.sessions
        start, stop = sessions.clicks.offsets[[pasts.starts[0], pasts.stops[0]]]
        span = slice(max(start, stop - PAST_CLICKS), stop)
        items = sessions.clicks.indices[span]
        bought = np.full(len(items), self.history.baskets or self.buys.any())
        if sessions.events is not None and self.buys.any():
            bought = self.buys[sessions.events[span]]
        return items[items >= 0], items[bought]

    def following(self, anchors: NDArray[np.int32], items: NDArray[np.int32]) -> Strengths:
        """Count how often each item was the very next click, if that is more than by chance."""
        history = self.history
        counts, read = count_near(anchors, items, history.sessions, history.item_sessions, True)
        chance = history.clicks_per_item[items] / len(history.sessions.indices)
        return counts / read.clip(1) * (counts > read * chance)

    def likeness(self, anchors: NDArray[np.int32], items: NDArray[np.int32]) -> Strengths:
        """Items are alike if they share their main category, or if their vectors are close."""
        ours, theirs = self.categories[anchors, None], self.categories[items]
        alike = (ours == theirs) & (ours != NONE)
        if self.keys is None:
            return alike
        left, right = self.keys[anchors], self.keys[items]
        norms = np.outer(np.linalg.norm(left, axis=1), np.linalg.norm(right, axis=1))
        cosines = np.einsum("ad,id->ai", left, right) / norms.clip(1e-12)
        return (2 + cosines) * (alike | (cosines >= CLOSE))


def together(
    anchors: NDArray[np.int32], items: NDArray[np.int32], rows: Csr, holders: Csr, total: int
) -> Strengths:
    """Return the share of each anchor's rows that hold each item, if it is more than by chance."""
    counts, read = count_near(anchors, items, rows, holders, False)
    chance = (holders.offsets[items + 1] - holders.offsets[items]) / total
    return counts / read.clip(1) * (counts > read * chance)


@njit(cache=True, nogil=True)
def count_near(
    anchors: NDArray[np.int32], items: NDArray[np.int32], rows: Csr, holders: Csr, next_only: bool
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Count the items in the rows that hold each anchor, or only those right after it.

    Return the counts (anchors, items), and (anchors, 1) the number of chances that there were.
    """
    counts = np.zeros((len(anchors), len(items) + 1), np.int64)
    read = np.zeros((len(anchors), 1), np.int64)
    columns = np.zeros(len(holders.offsets), np.int32)
    for place, item in enumerate(items):
        columns[item] = place + 1
    for at, anchor in enumerate(anchors):
        last = holders.offsets[anchor + 1]
        for row in holders.indices[max(holders.offsets[anchor], last - SESSIONS) : last]:
            stop = rows.offsets[row + 1]
            start = max(rows.offsets[row], stop - SESSION_CLICKS)
            read[at, 0] += not next_only
            for entry in range(start + next_only, stop):
                if not next_only or rows.indices[entry - 1] == anchor:
                    counts[at, columns[rows.indices[entry]]] += 1
                    read[at, 0] += next_only
    return counts[:, 1:], read
