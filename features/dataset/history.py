"""All that a model may know at one moment."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr, distinct_pairs
from mgmi.features.dataset.sessions import NO_EVENT, Sessions
from mgmi.features.dataset.visitors import Pasts, Timelines

PURCHASES = frozenset({
    "purchase", "purchases", "purchased", "buy", "bought", "order", "orders", "ordered", "sale",
    "transaction", "order completed", "checkout_completed",
})  # fmt: skip
"""What shops call the type of event in which an item is bought."""


@dataclass(frozen=True)
class History:
    """The sessions up to the end of a split, and the items known by then.

    Sessions and items keep the store's numbers: both are a leading range of them.
    """

    log: Sessions
    is_target: NDArray[np.bool_]
    """For each click, whether it is to be predicted."""
    started_at: NDArray[np.int64] | None
    """Each session's start in microseconds since 1970 UTC; None for a log without times."""
    session_items: Csr
    """Each session's distinct items, ascending: the hyperedges."""
    item_sessions: Csr
    """Each item's sessions, ascending. Empty for an item that is only listed in the catalogue."""
    item_features: dict[str, Csr]
    """Each item's values of "price_level", "category" and any attribute. Unknown is an empty row.

    A price level is its own number. Other values are numbered by the first item that has them,
    so a number never depends on later splits. An item's main value comes first in its row.
    """
    visits: Sessions | None = None
    """The visitors' sessions of one event."""
    event_types: tuple[str, ...] = ()
    """The name of each type of event, from type 1. With only one, `log` has no events."""
    baskets: bool = False
    """Whether the sessions are orders: sets of items."""
    has_pauses: bool = False
    """Whether the time before a click is an input."""

    def __post_init__(self) -> None:
        # Read-only like a store's mapped arrays, so that each kernel is compiled for one type.
        for array in (*self.sessions, *self.session_items, *self.item_sessions):
            array.flags.writeable = False

    @classmethod
    def of(
        cls,
        log: Sessions,
        item_features: dict[str, Csr],
        is_target: NDArray[np.bool_],
        started_at: NDArray[np.int64] | None = None,
    ) -> History:
        """Derive both incidences from the sessions."""
        owners, items = log.clicks.owners(), log.clicks.indices
        return cls(
            log=log,
            is_target=is_target,
            started_at=started_at,
            session_items=distinct_pairs(owners, items, len(log)),
            item_sessions=distinct_pairs(items, owners, item_features["category"].rows),
            item_features=item_features,
        )

    def without_last_clicks(self) -> History:
        kept = np.ones(len(self.sessions.indices), np.bool_)
        kept[self.sessions.offsets[1:] - 1] = False
        log = Sessions(self.sessions.keep(kept))
        return History.of(log, self.item_features, self.is_target[kept], self.started_at)

    def keeping(self, visitors: bool, event_types: bool, pauses: bool) -> History:
        """Return this history without the inputs that a model is not to have."""
        history = replace(self, has_pauses=self.has_pauses and pauses)
        if not visitors:
            history = replace(history, log=replace(history.log, visitors=None), visits=None)
        if not event_types:
            visits = history.visits and replace(history.visits, events=None)
            log = replace(history.log, events=None)
            history = replace(history, log=log, visits=visits, event_types=())
        if not history.has_pauses and not history.has_visitors:
            history = replace(history, log=replace(history.log, times=None))
        return history

    def with_features_of(self, earlier: History) -> History:
        """Unknown for every feature that no item of `earlier` had."""
        features = dict(self.item_features)
        for name, values in self.item_features.items():
            if not len(earlier.item_features[name].indices):
                features[name] = values.keep(np.zeros(len(values.indices), np.bool_))
        return replace(self, item_features=features)

    @property
    def sessions(self) -> Csr:
        """Each session's items, in click order."""
        return self.log.clicks

    @property
    def has_visitors(self) -> bool:
        return self.log.visitors is not None

    @property
    def event_count(self) -> int:
        """The types of event that tell clicks apart."""
        return 0 if self.log.events is None else len(self.event_types)

    @cached_property
    def timelines(self) -> Timelines:
        return Timelines.of(self.log.followed_by(self.visits) if self.visits else self.log)

    def pasts(self, sessions: NDArray[np.int64]) -> Pasts | None:
        """Return what each of these sessions may see of its visitor: those that ended before it."""
        if self.log.visitors is None:
            return None
        began = sessions if self.started_at is None else self.started_at[sessions]
        return self.timelines.before(self.log.visitors[sessions], began)

    def event_number(self, name: str) -> int:
        """Return the number of a type of event, or NO_EVENT if the types tell nothing of it."""
        known = self.log.events is not None and name in self.event_types
        return self.event_types.index(name) + 1 if known else NO_EVENT

    def purchases(self) -> Csr:
        """Return each session's purchased items, ascending. Most sessions may have none."""
        bought = np.array([False, *(name in PURCHASES for name in self.event_types)])
        if self.log.events is not None and bought.any():
            clicks = self.sessions.keep(bought[self.log.events])
            return distinct_pairs(clicks.owners(), clicks.indices, clicks.rows)
        every = self.baskets or bought.any()
        return self.session_items.keep(np.full(len(self.session_items.indices), every))

    @property
    def item_count(self) -> int:
        return self.item_sessions.rows

    @cached_property
    def clicks_per_item(self) -> NDArray[np.int64]:
        return np.bincount(self.sessions.indices, minlength=self.item_count)

    @cached_property
    def unclicked_items(self) -> NDArray[np.int32]:
        """The items that only the catalogue lists."""
        return np.flatnonzero(self.clicks_per_item == 0).astype(np.int32)

    @cached_property
    def clock(self) -> int | None:
        """The present moment, if the sessions' times tell their ages.

        A date far past all the others counts as the latest of them.
        """
        if (times := self.started_at) is None:
            return None
        middle, late = np.quantile(times, [0.5, 0.99], method="lower")
        now = times[times <= late + 2 * (late - middle)].max()
        return int(now) if now > middle else None

    @cached_property
    def ages(self) -> tuple[NDArray[np.int64], float]:
        """Each session's age, by the clock or else in sessions, and the history's span.

        One wrong date cannot stretch the span: it is twice the median age.
        """
        ages = np.arange(self.sessions.rows)[::-1]
        if self.started_at is not None and self.clock is not None:
            ages = np.maximum(self.clock - self.started_at, 0)
        return ages, max(2 * float(np.median(ages)), 1)

    @property
    def session_ages(self) -> NDArray[np.float64]:
        """Each session's age as a share of the history's span."""
        ages, span = self.ages
        return ages / span
