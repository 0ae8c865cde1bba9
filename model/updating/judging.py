"""Scoring runs on sessions that they have not seen, and telling when a whole fit is due."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.held_out import HeldOut
from mgmi.features.dataset.history import History
from mgmi.features.dataset.targets import without_robots
from mgmi.model.evaluation.bootstrap import seed_margin
from mgmi.model.evaluation.metrics import per_target
from mgmi.model.ranking.ranker import Ranker
from mgmi.model.runs.daily import Day
from mgmi.model.runs.record import Origin

HELD_BACK = 0.2
"""The latest share of the new sessions, on which the new run is judged."""
MOST_SCORED, MOST_HELD_BACK = 10_000, 4_000
"""About this many targets at most, which bounds the cost of a large day."""
WEEK, DECLINE, GROWTH = 7, 0.1, 1.5
"""A whole fit is due if P@20 over so many updates is down by this share, or if the store has grown
to so many times the sessions."""


@dataclass(frozen=True)
class Ranks:
    """Where a run ranked some targets."""

    ranks: NDArray[np.int32]
    sessions: NDArray[np.int64]
    """The session of each."""

    @classmethod
    def of(cls, ranker: Ranker, later: History, sessions: NDArray[np.int64]) -> Ranks:
        held = HeldOut.of(ranker.model.history, later, sessions)
        wanted = without_robots(later.sessions, later.is_target)[later.sessions.entries(sessions)]
        targets = replace(held, wanted=wanted).targets
        return cls(ranker.rank(targets)[0][-1], sessions[targets.rows])


def to_score(history: History, new: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the new sessions, or on a large day a fixed sample of them."""
    targets = (history.sessions.lengths[new] - 1).sum()
    return new[np.random.default_rng(0).random(len(new)) * targets < MOST_SCORED]


def to_hold_back(history: History, new: NDArray[np.int64]) -> NDArray[np.int64]:
    latest_first = new[::-1][: int(HELD_BACK * len(new))]
    targets = history.sessions.lengths[latest_first] - 1
    return np.sort(latest_first[targets.cumsum() - targets < MOST_HELD_BACK])


def gain_of(new: Ranks, live: Ranks) -> tuple[float, float] | tuple[None, None]:
    """Return the gain in P@20 + MRR@20 on the same targets, and half its 95% interval.

    The targets of a session are alike, so sessions are the trials, and it takes two.
    """
    _, owners, counts = np.unique(new.sessions, return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return None, None
    after, before = per_target(new.ranks), per_target(live.ranks)
    gains = after["P@20"] + after["MRR@20"] - before["P@20"] - before["MRR@20"]
    errors = (np.bincount(owners, gains) - gains.mean() * counts) / counts.mean()
    return float(gains.mean()), seed_margin([(float(errors.std(ddof=1)), len(counts))])


def drift(origin: Origin, days: list[Day], sessions: int) -> str | None:
    """Return why a whole fit is now worthwhile, if it is."""
    days = [day for day in days if day.fit == origin.fit and day.updated_at > origin.finished_at]
    week = max(1, min(WEEK, len(days) // 2))
    if len(days) > 1 or (days and origin.test_p20 is not None):
        then, then_margin = pooled(days[:week]) if origin.test_p20 is None else (origin.test_p20, 0)
        now, margin = pooled(days[-week:])
        if now + np.hypot(margin, then_margin) < (1 - DECLINE) * then:
            return f"P@20 has fallen from {then:.1f} to {now:.1f} since the fit {origin.fit}"
    if sessions > GROWTH * origin.sessions:
        return (
            f"the store has {sessions:,} sessions, and the fit {origin.fit} had {origin.sessions:,}"
        )
    return None


def pooled(days: list[Day]) -> tuple[float, float]:
    """Return P@20 over some days' targets, and half its 95% interval."""
    weights = np.array([day.targets for day in days]) / sum(day.targets for day in days)
    margins = np.array([day.p20_high - day.p20_low for day in days]) / 2
    return float(weights @ [day.p20 for day in days]), float(np.linalg.norm(weights * margins))
