"""Ranking signals: what a history says of each candidate for a prefix's next click."""

from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr, distinct_pairs
from mgmi.features.dataset.history import History
from mgmi.features.dataset.targets import Targets
from mgmi.features.kernels import njit, zeros
from mgmi.features.ranking.cooccurrence import COOCCURRENCE, gather_cooccurrence
from mgmi.features.ranking.groups.base import Group, Query
from mgmi.features.ranking.groups.events import EventSignals, PauseSignals
from mgmi.features.ranking.groups.likeness import LikenessSignals
from mgmi.features.ranking.groups.vectors import VectorSignals
from mgmi.features.ranking.groups.visitors import VisitorSignals
from mgmi.features.ranking.neighbours import Search, find_neighbours
from mgmi.features.ranking.profiles import profiles_of
from mgmi.features.ranking.top_k import NONE

OF_ITEM = (
    "clicks",
    "clicks_long",
    "clicks_medium",
    "clicks_short",
    "first_seen",
    "last_seen",
    "repeat_rate",
)
IN_SESSION = (
    "session_count",
    "session_place",
    "session_first",
    "followed_last_here",
    "same_category",
    "category_share",
    "price_near_last",
    "price_near_all",
    "dearer",
)
OF_PREFIX = (
    "length",
    "distinct_share",
    "double_clicks",
    "last_item_count",
    "last_item_clicks",
    "best_similarity",
    "total_similarity",
)
SIGNALS = COOCCURRENCE + OF_ITEM + IN_SESSION + OF_PREFIX
"""The names of the columns that every log has. No signal is negative."""

CANDIDATES = 128
FROM_VISITOR, MORE_FOR_VISITOR = 64, 32
"""A visitor's latest items are candidates too. Many are so already, and the rest get more room."""
HALF_LIVES = (1 / 4, 1 / 16, 1 / 64)
"""Of clicks_long, clicks_medium and clicks_short, as shares of the history's span."""

SEARCH = Search(count=100, recent=300, click_decay=0.75)


class Signals:
    """Everything here comes from one history, so it is frozen at that history's end."""

    def __init__(
        self,
        history: History,
        names: Collection[str] | None = None,
        vectors: NDArray[np.float32] | None = None,
    ) -> None:
        """`names` are those of a saved run. By default, all that the history gives rise to.

        `vectors` are those that a network has learned from it, one for each item.
        """
        self.history, clicks = history, history.sessions.indices
        self.event_sessions = history.sessions.owners().astype(np.int32)
        self.item_events = distinct_pairs(clicks, np.arange(len(clicks)), history.item_count)
        ages = history.session_ages
        self.recency = (0.5 ** (ages / HALF_LIVES[1])).astype(np.float32)
        self.of_item = item_signals(history, ages[self.event_sessions])
        self.category, self.level = (
            history.item_features[name].firsts(NONE) for name in ("category", "price_level")
        )
        found = groups(history, vectors) if names is None or names else ()
        self.groups = [each for each in found if names is None or each.names[0] in names]
        self.names = SIGNALS + tuple(name for group in self.groups for name in group.names)
        self.candidates = CANDIDATES + MORE_FOR_VISITOR * history.has_visitors

    def __call__(
        self, targets: Targets, proposed: NDArray[np.int32]
    ) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Return candidates (targets, `self.candidates`), padded with NONE, and their signals.

        They are the `proposed` items, in order, then the visitor's, then the prefix's own, then
        its neighbours'.
        """
        prefixes, history, profiles = targets.prefixes(), self.history, None
        near = find_neighbours(history, prefixes, targets.sessions, SEARCH)
        candidates = np.full((len(targets), self.candidates), NONE, np.int32)
        candidates[:, : proposed.shape[1]] = proposed
        if history.has_visitors and targets.pasts and targets.returning.any():
            profiles = profiles_of(targets.pasts, history.item_count, history.event_count)
            theirs = profiles.items.padded(FROM_VISITOR, NONE)
            candidates[:, -FROM_VISITOR:] = theirs[profiles.rows]
        values = np.zeros((*candidates.shape, len(self.names)), np.float32)
        stored = history.sessions, self.item_events, self.event_sessions, self.recency
        with zeros(history.item_count, np.int32) as slots, zeros(len(slots), np.int8) as age:
            gather_cooccurrence(prefixes, near, *stored, slots, age, candidates, values)
        of_items = self.of_item, self.category, self.level
        describe(prefixes, near.similarity, *of_items, candidates, values)
        query, start = Query(targets, prefixes, profiles, candidates), len(SIGNALS)
        for group in self.groups:
            group.fill(query, values[..., start : start + len(group.names)])
            start += len(group.names)
        return candidates, values


def groups(history: History, vectors: NDArray[np.float32] | None) -> Iterator[Group]:
    """Yield the groups of signals for which the history has the inputs."""
    if history.event_count:
        yield EventSignals(history)
    if history.has_pauses:
        yield PauseSignals()
    if history.has_visitors:
        yield VisitorSignals(history)
    if history.has_visitors or history.baskets:
        yield LikenessSignals.by_sessions(history, recent=False)
        yield LikenessSignals.by_sessions(history, recent=True)
    for feature in ("category", "title", "brand"):
        if feature in history.item_features and len(history.item_features[feature].indices):
            yield LikenessSignals.by_feature(history, feature)
    if vectors is not None:
        yield VectorSignals(vectors)


def item_signals(history: History, click_ages: NDArray[np.float64]) -> NDArray[np.float32]:
    """(items, OF_ITEM)"""
    clicks, counts = history.sessions.indices, history.clicks_per_item
    faded = [np.bincount(clicks, 0.5 ** (click_ages / life), len(counts)) for life in HALF_LIVES]
    first, last = np.zeros(len(counts)), np.ones(len(counts))
    np.maximum.at(first, clicks, click_ages)
    np.minimum.at(last, clicks, click_ages)
    repeat_rate = (counts - history.item_sessions.lengths + 0.5) / (counts + 3)
    return np.stack([counts, *faded, first.clip(max=1), last, repeat_rate], 1, dtype=np.float32)


@njit(cache=True, nogil=True, error_model="numpy")
def describe(
    prefixes: Csr,
    similarity: NDArray[np.float32],
    of_item: NDArray[np.float32],
    category: NDArray[np.int32],
    level: NDArray[np.int32],
    candidates: NDArray[np.int32],
    values: NDArray[np.float32],
) -> None:
    """Write the columns that come after the evidence."""
    for row in range(len(candidates)):
        prefix = prefixes.indices[prefixes.offsets[row] : prefixes.offsets[row + 1]]
        categories, levels, length = category[prefix], level[prefix], len(prefix)
        distinct = len(np.unique(prefix)) / length
        doubles, last = (prefix[1:] == prefix[:-1]).sum(), prefix[-1]
        last_count = (prefix == last).sum()
        best, total = similarity[row].max(), similarity[row].sum()
        for place, item in enumerate(candidates[row]):
            if item == NONE:
                break
            count = latest = followed = alike = closeness = near = 0.0
            for click in range(length):
                if prefix[click] == item:
                    count, latest = count + 1, 1 / (length - click)
                    followed += click > 0 and prefix[click - 1] == last
                alike += NONE != category[item] == categories[click]
                priced = level[item] != NONE and levels[click] != NONE
                near = 1 / (1 + abs(level[item] - levels[click])) if priced else 0.0
                closeness += near
            same = 1.0 * (NONE != category[item] == categories[-1])
            dearer = 1.0 * (NONE != levels[-1] < level[item])
            rest = (
                *(count, latest, 1.0 * (item == prefix[0]), followed),
                *(same, alike / length, near, closeness / length, dearer),
                *(float(length), distinct, float(doubles), float(last_count)),
                *(np.float64(of_item[last, 0]), np.float64(best), np.float64(total)),
            )
            for column in range(len(OF_ITEM)):
                values[row, place, len(COOCCURRENCE) + column] = of_item[item, column]
            for column, value in enumerate(rest):
                values[row, place, len(COOCCURRENCE) + len(OF_ITEM) + column] = value
