"""What is to be predicted, and the clicks that each prediction may see."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr, offsets_of, ranges, slices
from mgmi.features.dataset.history import History

CONTEXT = 50
"""A prediction sees at most this many of its session's latest clicks."""

ROBOT = 500
"""A session is taken for a robot's past this many clicks, unless long sessions are common."""

UNKNOWN = -1
"""In place of an item that a model does not know."""

FUTURE = np.iinfo(np.int64).max
"""The number of a session that comes after all stored ones."""


@dataclass(frozen=True)
class Targets:
    """Target `t` is `items[t]`, to be predicted from `clicks[starts[t]:stops[t]]`."""

    clicks: NDArray[np.int32]
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    items: NDArray[np.int32]
    sessions: NDArray[np.int64]
    """The number of each target's session. Only stored sessions before it may be consulted."""

    @classmethod
    def to_learn(cls, sessions: Csr, wanted: NDArray[np.bool_], stride: int = 1) -> "Targets":
        """The wanted events of stored sessions. In a long session the context's start moves in
        jumps of `stride`, so that many targets share one pass over the clicks."""
        events, owners = locate(sessions, wanted)
        first = sessions.offsets[owners]
        excess = np.maximum(events - first - CONTEXT, 0)
        starts = first + -(-excess // stride) * stride
        return cls(sessions.indices, starts, events, sessions.indices[events], owners)

    @classmethod
    def to_score(cls, sessions: Csr, wanted: NDArray[np.bool_]) -> "Targets":
        """The wanted events of later sessions. UNKNOWN clicks are skipped, as in serving, so a
        context may be empty; an UNKNOWN target stays, to be counted as a miss."""
        events, owners = locate(sessions, wanted)
        known = sessions.indices != UNKNOWN
        known_before = offsets_of(known)
        stops = known_before[events]
        starts = np.maximum(known_before[sessions.offsets[owners]], stops - CONTEXT)
        future = np.full(len(events), FUTURE)
        return cls(sessions.indices[known], starts, stops, sessions.indices[events], future)

    @classmethod
    def after(cls, sessions: Csr) -> "Targets":
        """The click that is yet to come in each session."""
        stops = sessions.offsets[1:]
        starts = np.maximum(sessions.offsets[:-1], stops - CONTEXT)
        unknown = np.full(sessions.rows, UNKNOWN, np.int32)
        return cls(sessions.indices, starts, stops, unknown, np.full(sessions.rows, FUTURE))

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: slice | NDArray[np.integer | np.bool_]) -> "Targets":
        return Targets(
            self.clicks, self.starts[rows], self.stops[rows], self.items[rows], self.sessions[rows]
        )

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.stops - self.starts

    def prefixes(self) -> Csr:
        """Each target's context, in click order."""
        return slices(self.clicks, self.starts, self.stops)

    def chunks(self, size: int) -> Iterator["Targets"]:
        for start in range(0, len(self), size):
            yield self[start : start + size]


def later_targets(known: History, later: History, at_most: int) -> Targets:
    """The targets of the sessions that `later` adds to `known`, or about `at_most` of them, from a
    fixed sample of those sessions. This is for making choices, so robots are cut short."""
    later = replace(later, is_target=without_robots(later.sessions, later.is_target))
    sessions = np.arange(known.sessions.rows, later.sessions.rows)
    count = later.is_target[len(known.is_target) :].sum()
    sessions = sessions[np.random.default_rng(0).random(len(sessions)) * count < at_most]
    return Targets.to_score(*known_clicks(known, later, sessions))


def without_robots(sessions: Csr, wanted: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """`wanted`, less the tails of sessions so long that one could outweigh all the others."""
    lengths = sessions.lengths
    limit = max(ROBOT, 10 * int(np.quantile(lengths, 0.9, method="lower")))
    long, wanted = np.flatnonzero(lengths > limit), wanted.copy()
    wanted[ranges(sessions.offsets[long] + limit, lengths[long] - limit)] = False
    return wanted


def known_clicks(
    known: History, later: History, sessions: NDArray[np.int64]
) -> tuple[Csr, NDArray[np.bool_]]:
    """Sessions of `later`, with UNKNOWN for the items that `known` lacks, and their targets."""
    offsets, items = later.sessions.take(sessions)
    clicks = Csr(offsets, np.where(items < known.item_count, items, UNKNOWN))
    return clicks, later.is_target[later.sessions.entries(sessions)]


def locate(sessions: Csr, wanted: NDArray[np.bool_]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The wanted events that are not the first of their session, and those sessions."""
    events = np.flatnonzero(wanted)
    owners = np.searchsorted(sessions.offsets, events, side="right") - 1
    later = events > sessions.offsets[owners]
    return events[later], owners[later]
