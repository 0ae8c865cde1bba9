"""Sessions that a model has not learned from, in that model's numbers."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.history import History
from mgmi.features.dataset.sessions import UNKNOWN, Sessions
from mgmi.features.dataset.targets import Targets, locate, without_robots
from mgmi.features.dataset.visitors import Pasts


@dataclass(frozen=True)
class HeldOut:
    """Some sessions of a later history. An item that the model does not know is UNKNOWN."""

    numbers: NDArray[np.int64]
    """Each session's number in that history."""
    log: Sessions
    wanted: NDArray[np.bool_]
    """Which clicks are targets."""
    pasts: Pasts | None

    @classmethod
    def of(
        cls,
        known: History,
        later: History,
        numbers: NDArray[np.int64],
        items: NDArray[np.int32] | None = None,
    ) -> HeldOut:
        """`items` gives `known`'s number for each item of `later`, if they are of two stores."""
        if items is None:
            items = np.arange(later.item_count, dtype=np.int32)
            items[known.item_count :] = UNKNOWN
        events = np.array([known.event_number(name) for name in ("", *later.event_types)], np.int8)
        if later.visits:  # A visit to a new item is there only if a later session clicks it.
            known_visits = np.flatnonzero(items[later.visits.clicks.indices] != UNKNOWN)
            later = replace(later, visits=later.visits.take(known_visits))
        pasts = later.pasts(numbers) if known.has_visitors else None
        if pasts:
            sessions = pasts.timelines.sessions.renumbered(items, events)
            pasts = replace(pasts, timelines=replace(pasts.timelines, sessions=sessions))
        wanted = later.is_target[later.sessions.entries(numbers)]
        return cls(numbers, later.log.take(numbers).renumbered(items, events), wanted, pasts)

    @classmethod
    def sample(cls, known: History, later: History, at_most: int) -> HeldOut:
        """Return the sessions that `later` adds to `known`, or a fixed sample of them with about
        `at_most` targets. This is for making choices, so robots are cut short."""
        wanted = without_robots(later.sessions, later.is_target)
        numbers = np.arange(known.sessions.rows, later.sessions.rows)
        count = wanted[len(known.is_target) :].sum()
        numbers = numbers[np.random.default_rng(0).random(len(numbers)) * count < at_most]
        return replace(
            cls.of(known, later, numbers), wanted=wanted[later.sessions.entries(numbers)]
        )

    @cached_property
    def targets(self) -> Targets:
        return Targets.to_score(self.log, self.wanted, self.pasts)

    @cached_property
    def places(self) -> NDArray[np.int64]:
        """Where each target stands among the clicks of `log`."""
        return locate(self.log.clicks, self.wanted)[0]

    @property
    def positions(self) -> NDArray[np.int64]:
        """Where each target stands in its session, from 0."""
        return self.places - self.log.clicks.offsets[self.targets.rows]

    def returning(self) -> NDArray[np.int64]:
        """Return the rows of the sessions whose visitor has an earlier one."""
        return np.flatnonzero(self.pasts.returning if self.pasts else [])

    def after(self, clicks: int, rows: NDArray[np.int64]) -> Targets:
        """Return a prediction for each of these sessions, from its first few clicks."""
        stops, unknown = (
            self.log.clicks.offsets[rows] + clicks,
            np.full(len(rows), UNKNOWN, np.int32),
        )
        targets = Targets.at(self.log, rows, stops, unknown, self.pasts)
        if targets.pasts and not clicks:  # When the session began is a target's own time.
            nobody = np.zeros(len(rows), np.bool_)
            return replace(targets, pasts=targets.pasts.hiding(nobody, ~nobody))
        return targets
