"""Sessions as arrays: the one form that a store, a batch, a bulk file and a request all take."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr, offsets_of

UNKNOWN = -1
"""In place of an item that a model does not know, of a visitor, or of a pause."""

NO_EVENT = 0
"""In place of an event type. The types are numbered from 1."""

NO_TIME = np.iinfo(np.int64).min
SECOND = 1_000_000
DAY = 86_400 * SECOND

Index = slice | NDArray[Any]
GA4_EVENTS = {"view_item": "view", "add_to_cart": "cart", "purchase": "purchase"}
"""What a store and its runs call Google Analytics' types of event."""


@dataclass(frozen=True)
class Sessions:
    """Each session's clicks, with whatever else is known of them. All but `clicks` is optional."""

    clicks: Csr
    """Each session's items, in click order."""
    events: NDArray[np.int8] | None = None
    """Each click's event type, or NO_EVENT."""
    times: NDArray[np.int64] | None = None
    """Each click's time in microseconds since 1970 UTC, or NO_TIME."""
    visitors: NDArray[np.int32] | None = None
    """Each session's visitor, or UNKNOWN."""

    def __len__(self) -> int:
        return self.clicks.rows

    def head(self, rows: int) -> Sessions:
        """Return the first sessions, with no copy."""
        return self._part(self.clicks.head(rows), slice(self.clicks.offsets[rows]), slice(rows))

    def take(self, rows: NDArray[np.integer]) -> Sessions:
        """Return the given sessions, in the given order."""
        return self._part(self.clicks.take(rows), self.clicks.entries(rows), rows)

    def keep(self, clicks: NDArray[np.bool_]) -> Sessions:
        """Return the same sessions with only the marked clicks."""
        return self._part(self.clicks.keep(clicks), clicks, slice(None))

    def shuffled(self, random: np.random.Generator) -> Sessions:
        """Return the same sessions, each with its clicks in a random order."""
        order = np.argsort(self.clicks.owners() + random.random(len(self.clicks.indices)))
        return self._part(Csr(self.clicks.offsets, self.clicks.indices[order]), order, slice(None))

    def followed_by(self, other: Sessions) -> Sessions:
        """Return these sessions and then the others, with the parts that both have."""

        def both(part: Callable[[Sessions], NDArray[Any] | None]) -> NDArray[Any] | None:
            ours, theirs = part(self), part(other)
            return None if ours is None or theirs is None else np.concatenate([ours, theirs])

        offsets = offsets_of(np.concatenate([self.clicks.lengths, other.clicks.lengths]))
        return Sessions(
            Csr(offsets, np.concatenate([self.clicks.indices, other.clicks.indices])),
            both(lambda each: each.events),
            both(lambda each: each.times),
            both(lambda each: each.visitors),
        )

    def renumbered(self, items: NDArray[np.int32], events: NDArray[np.int8]) -> Sessions:
        """Return the sessions in another model's numbers: item `n` becomes `items[n]`."""
        clicks = Csr(self.clicks.offsets, items[self.clicks.indices])
        return replace(
            self, clicks=clicks, events=None if self.events is None else events[self.events]
        )

    @cached_property
    def pauses(self) -> NDArray[np.float32] | None:
        """The seconds before each click: UNKNOWN for a session's first, or without both times."""
        if self.times is None:
            return None
        timed = self.times != NO_TIME
        pauses = np.full(len(timed) + 1, UNKNOWN, np.float32)
        pauses[1:-1] = np.where(timed[1:] & timed[:-1], np.diff(self.times).clip(0) / SECOND, -1)
        pauses[self.clicks.offsets] = UNKNOWN
        return pauses[:-1]

    def spans(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return when each session began and ended. Without times, its number stands for both."""
        if self.times is None:
            return np.arange(len(self)), np.arange(len(self))
        firsts = self.clicks.offsets[:-1]
        return np.minimum.reduceat(self.times, firsts), np.maximum.reduceat(self.times, firsts)

    def _part(self, clicks: Csr, entries: Index, rows: Index) -> Sessions:
        return Sessions(
            clicks,
            None if self.events is None else self.events[entries],
            None if self.times is None else self.times[entries],
            None if self.visitors is None else self.visitors[rows],
        )
