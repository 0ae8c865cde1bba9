"""What is to be predicted, and what each prediction may see."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr, offsets_of, ranges, slices
from mgmi.features.dataset.sessions import NO_EVENT, NO_TIME, UNKNOWN, Index, Sessions
from mgmi.features.dataset.visitors import FUTURE, Pasts

CONTEXT = 50
"""A prediction sees at most this many of its session's latest clicks."""

ROBOT = 500
"""A session is taken for a robot's past this many clicks, unless long sessions are common."""


@dataclass(frozen=True)
class Targets:
    """Target `t` is `items[t]`, to be predicted from `clicks[starts[t]:stops[t]]`."""

    log: Sessions
    rows: NDArray[np.int64]
    """Each target's session in `log`."""
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    items: NDArray[np.int32]
    sessions: NDArray[np.int64]
    """The number of each target's session. Only stored sessions before it may be consulted."""
    asked: NDArray[np.int8]
    """The type of event that each prediction is asked for, or NO_EVENT for whatever comes next."""
    pasts: Pasts | None = None
    """The earlier sessions of each target's visitor."""

    @classmethod
    def to_learn(
        cls, log: Sessions, wanted: NDArray[np.bool_], stride: int = 1, pasts: Pasts | None = None
    ) -> Targets:
        """Return the wanted events of stored sessions. `pasts` has a row for each session.

        In a long session the context's start moves in jumps of `stride`, so that many targets
        share one pass over the clicks.
        """
        events, rows = locate(log.clicks, wanted)
        first = log.clicks.offsets[rows]
        excess = np.maximum(events - first - CONTEXT, 0)
        starts = first + -(-excess // stride) * stride
        items, plain = log.clicks.indices[events], np.zeros(len(rows), np.int8)
        return cls(log, rows, starts, events, items, rows, plain, pasts and pasts[rows])

    @classmethod
    def to_score(
        cls, log: Sessions, wanted: NDArray[np.bool_], pasts: Pasts | None = None
    ) -> Targets:
        """Return the wanted events of later sessions. `pasts` has a row for each session.

        UNKNOWN clicks are skipped, as in serving, so a context may be empty. An UNKNOWN target
        stays, to be counted as a miss.
        """
        events, rows = locate(log.clicks, wanted)
        return cls.at(log, rows, events, log.clicks.indices[events], pasts)

    @classmethod
    def after(cls, log: Sessions, pasts: Pasts | None = None) -> Targets:
        """Return the click that is yet to come in each session."""
        unknown = np.full(len(log), UNKNOWN, np.int32)
        return cls.at(log, np.arange(len(log)), log.clicks.offsets[1:], unknown, pasts)

    @classmethod
    def at(
        cls,
        log: Sessions,
        rows: NDArray[np.int64],
        stops: NDArray[np.int64],
        items: NDArray[np.int32],
        pasts: Pasts | None,
    ) -> Targets:
        """Return predictions from the known clicks of `rows` that lie before `stops`."""
        if not (known := log.clicks.indices != UNKNOWN).all():
            log, stops = log.keep(known), offsets_of(known)[stops]
        starts = np.maximum(log.clicks.offsets[rows], stops - CONTEXT)
        future, plain = np.full(len(rows), FUTURE), np.zeros(len(rows), np.int8)
        return cls(log, rows, starts, stops, items, future, plain, pasts and pasts[rows])

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, at: Index) -> Targets:
        places = self.rows[at], self.starts[at], self.stops[at]
        pasts = self.pasts and self.pasts[at]
        return Targets(self.log, *places, self.items[at], self.sessions[at], self.asked[at], pasts)

    @property
    def clicks(self) -> NDArray[np.int32]:
        return self.log.clicks.indices

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.stops - self.starts

    @property
    def returning(self) -> NDArray[np.bool_]:
        """Whether each target's visitor has an earlier session."""
        return self.pasts.returning if self.pasts else np.zeros(len(self), np.bool_)

    def prefixes(self) -> Csr:
        """Return each target's context, in click order."""
        return slices(self.clicks, self.starts, self.stops)

    def so_far(self) -> Csr:
        """Return all the clicks before each target, those before its context included."""
        return slices(self.clicks, self.log.clicks.offsets[self.rows], self.stops)

    def chunks(self, size: int) -> Iterator[Targets]:
        for start in range(0, len(self), size):
            yield self[start : start + size]

    def asking(self, events: int | NDArray[np.int8]) -> Targets:
        return replace(self, asked=np.full(len(self), events, np.int8))

    def with_contexts(self, log: Sessions) -> Targets:
        """Return the same predictions, each from its own row of `log`."""
        new = Targets.after(log)
        return replace(self, log=new.log, rows=new.rows, starts=new.starts, stops=new.stops)

    def unordered(self) -> Targets:
        """Return the same predictions from baskets: distinct items, in an order of their own.

        That order is a hash of the items, so no model's answer can depend on the given one.
        """
        held = self.so_far()
        keys = held.owners() << 32 | held.indices.astype(np.int64) * 2_654_435_761 & 0xFFFFFFFF
        keys, first = np.unique(keys, return_index=True)
        offsets = offsets_of(np.bincount(keys >> 32, minlength=len(self)))
        return self.with_contexts(Sessions(Csr(offsets, held.indices[first])))

    def shuffled(self, random: np.random.Generator) -> Targets:
        """Return targets to learn at the same places of each session, with its clicks reordered."""
        log = self.log.shuffled(random)
        asked = self.asked
        if log.events is not None:
            asked = log.events[self.stops] * (asked != NO_EVENT)
        return replace(self, log=log, items=log.clicks.indices[self.stops], asked=asked)

    def hiding(self, chance: float, random: np.random.Generator) -> Targets:
        """Hide each session's event types, its times and its visitor, each with this chance.

        A model that has learned so answers with whatever it is given.
        """
        log = self.log
        if log.events is None and log.times is None and not self.pasts:
            return self
        events, times, visitors = random.random((3, len(log))) < chance
        if log.events is not None:
            hidden = np.repeat(events, log.clicks.lengths)
            log = replace(log, events=np.where(hidden, np.int8(NO_EVENT), log.events))
        if log.times is not None:
            hidden = np.repeat(times, log.clicks.lengths)
            log = replace(log, times=np.where(hidden, NO_TIME, log.times))
        pasts = self.pasts and self.pasts.hiding(visitors[self.rows], times[self.rows])
        return replace(self, log=log, pasts=pasts)


def without_robots(sessions: Csr, wanted: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return `wanted`, less the tails of sessions so long that one could outweigh all others."""
    lengths = sessions.lengths
    limit = max(ROBOT, 10 * int(np.quantile(lengths, 0.9, method="lower")))
    long, wanted = np.flatnonzero(lengths > limit), wanted.copy()
    wanted[ranges(sessions.offsets[long] + limit, lengths[long] - limit)] = False
    return wanted


def locate(sessions: Csr, wanted: NDArray[np.bool_]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the wanted events that are not the first of their session, and those sessions."""
    events = np.flatnonzero(wanted)
    owners = np.searchsorted(sessions.offsets, events, side="right") - 1
    later = events > sessions.offsets[owners]
    return events[later], owners[later]
