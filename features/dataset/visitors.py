"""Each visitor's sessions in order of time, and the part of them that a prediction may see."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.sessions import SECOND, UNKNOWN, Index, Sessions

FUTURE = np.iinfo(np.int64).max
"""A moment, or the number of a session, that comes after all stored ones."""


@dataclass(frozen=True)
class Timelines:
    """The sessions that have a visitor, sorted by visitor and then by their end."""

    sessions: Sessions
    ended: NDArray[np.int64]
    moments: NDArray[np.int64]
    """The distinct values of `ended`, ascending."""
    keys: NDArray[np.int64]
    """Each session's visitor in the high half, and its place in `moments` in the low one."""
    timed: bool
    """Whether `ended` holds times. If not, it holds the sessions' numbers."""

    @classmethod
    def of(cls, sessions: Sessions) -> Timelines:
        assert sessions.visitors is not None
        known = np.flatnonzero(sessions.visitors != UNKNOWN)
        moments, places = np.unique(sessions.spans()[1][known], return_inverse=True)
        keys = sessions.visitors[known].astype(np.int64) << 32 | places
        order = np.argsort(keys, kind="stable")
        in_order = replace(sessions, times=None).take(known[order])
        return cls(
            in_order, moments[places[order]], moments, keys[order], sessions.times is not None
        )

    def before(self, visitors: NDArray[np.int32], began: NDArray[np.int64]) -> Pasts:
        """Return each visitor's sessions that ended before the moment beside them."""
        first = visitors.astype(np.int64) << 32
        starts = np.searchsorted(self.keys, first)
        stops = np.searchsorted(self.keys, first | np.searchsorted(self.moments, began))
        away = np.full(len(visitors), UNKNOWN, np.float32)
        dated = (stops > starts) & (began != FUTURE) & self.timed
        away[dated] = (began[dated] - self.ended[stops[dated] - 1]) / SECOND
        return Pasts(self, starts.astype(np.int32), stops.astype(np.int32), away)


@dataclass(frozen=True)
class Pasts:
    """Prediction `p` may see the sessions `starts[p]:stops[p]` of the timelines."""

    timelines: Timelines
    starts: NDArray[np.int32]
    stops: NDArray[np.int32]
    away: NDArray[np.float32]
    """The seconds from the last of them to the present session, or UNKNOWN."""

    def __getitem__(self, rows: Index) -> Pasts:
        return Pasts(self.timelines, self.starts[rows], self.stops[rows], self.away[rows])

    @property
    def returning(self) -> NDArray[np.bool_]:
        return self.stops > self.starts

    def hold(self, items: NDArray[np.int32]) -> NDArray[np.bool_]:
        """Say whether each past, all of it, has the item beside it."""
        offsets, clicks = self.timelines.sessions.clicks
        keys = np.sort(clicks.astype(np.int64) << 32 | np.arange(len(clicks)))
        of_item = items.astype(np.int64) << 32
        first, last = (
            np.searchsorted(keys, of_item | offsets[at]) for at in (self.starts, self.stops)
        )
        return (last > first) & (items != UNKNOWN)

    def hiding(self, whole: NDArray[np.bool_], times: NDArray[np.bool_]) -> Pasts:
        """Return these pasts as if some visitors, and some sessions' times, were unknown."""
        away = np.where(whole | times, np.float32(UNKNOWN), self.away)
        return Pasts(self.timelines, self.starts, np.where(whole, self.starts, self.stops), away)
