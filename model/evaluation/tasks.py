"""Scores for a shop's other two lists: the rest of a basket, and a visitor's next session."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr, ranges
from mgmi.features.dataset.held_out import HeldOut
from mgmi.features.dataset.history import PURCHASES, History
from mgmi.features.dataset.targets import Targets
from mgmi.features.ranking.bestsellers import bestsellers
from mgmi.features.ranking.profiles import OF_VISITOR_ITEM, PLACE, SESSIONS, profiles_of
from mgmi.features.ranking.similarity import Sparse, products, similar_items
from mgmi.features.ranking.top_k import top_items
from mgmi.model.evaluation.metrics import LIST_LENGTH, list_accuracy
from mgmi.model.ranking.ranker import Ranker
from mgmi.model.ranking.scoring import CELLS
from mgmi.model.runs.scores import Task, TaskScores

GIVEN = 3
"""The items of a basket from which its rest is predicted. A store has them in a random order."""
COSINES = 1 << 24
"""The cosine baseline keeps about this many pairs of items: all of them, on a small catalogue."""

Baseline = Callable[[Targets], NDArray[np.float32]]


def score_tasks(
    name: str, ranker: Ranker, test: HeldOut, clicks: Csr, baskets: bool
) -> dict[Task, TaskScores]:
    """Score the tasks that apply. `clicks` are the test sessions, with no item unknown.

    `baskets` says whether their store has them as baskets, and so in a random order.
    """
    history = ranker.model.history
    tasks: dict[Task, TaskScores] = {}
    sizes = clicks.keep(clicks.first_occurrences()).lengths
    large = np.flatnonzero((sizes > GIVEN) & baskets & history.baskets)
    if not len(large) and not len(test.returning()):
        return {}
    baselines = Baselines(history)

    def best(targets: Targets) -> NDArray[np.int32]:
        return ranker.rank(targets, LIST_LENGTH)[1][-1]

    def scored(
        lists: dict[str, NDArray[np.int32]], rows: NDArray[np.int64], given: int
    ) -> TaskScores:
        sessions = test.log.clicks.take(rows)
        rest = sessions.keep(ranges(0 * rows, sessions.lengths) >= given)
        each = {key: list_accuracy(top, rest, sizes[rows] - given) for key, top in lists.items()}
        return {"sessions": len(rows), "lists": each}

    if len(large):
        targets = test.after(GIVEN, large)
        lists = {name: best(targets)}
        if targets.returning.any():
            lists[f"{name}, no visitor"] = best(replace(targets, pasts=None))
            lists["own most-bought"] = baselines.best(baselines.own, targets)
        lists["cosine"] = baselines.best(baselines.cosine(), targets)
        lists["bestsellers"] = baselines.best(baselines.selling, targets)
        tasks["rest_of_basket"] = scored(lists, large, GIVEN)
    if len(returning := test.returning()):
        targets = test.after(0, returning)
        lists = {name: best(targets), "own most-bought": baselines.best(baselines.own, targets)}
        lists["bestsellers"] = baselines.best(baselines.selling, targets)
        tasks["next_session"] = scored(lists, returning, 0)
    return tasks


class Baselines:
    """Lists that take a few lines to write, and are hard to beat. Bestsellers break their ties."""

    def __init__(self, history: History) -> None:
        self.history = history
        places = np.argsort(np.argsort(bestsellers(history)))
        self.bestsellers = (places / history.item_count).astype(np.float32)

    def best(self, baseline: Baseline, targets: Targets) -> NDArray[np.int32]:
        """Return the baseline's list for each target, without the items that were given."""
        lists = []
        for part in targets.chunks(max(CELLS // self.history.item_count, 1)):
            scores, given = baseline(part), part.so_far()
            scores[given.owners(), given.indices] = -np.inf
            lists.append(top_items(scores, LIST_LENGTH))
        return np.concatenate(lists)

    def selling(self, targets: Targets) -> NDArray[np.float32]:
        return np.tile(self.bestsellers, (len(targets), 1))

    def own(self, targets: Targets) -> NDArray[np.float32]:
        """Rank a visitor's items by their purchases, then their sessions, then the latest."""
        history, scores = self.history, self.selling(targets)
        assert targets.pasts
        profiles = profiles_of(targets.pasts, history.item_count, history.event_count)
        types = np.array([name in PURCHASES for name in history.event_types[: history.event_count]])
        bought = profiles.of_item[:, len(OF_VISITOR_ITEM) :] @ types
        ties = self.bestsellers[profiles.items.indices], *profiles.of_item.T[[PLACE, SESSIONS]]
        places = 1 + np.argsort(np.lexsort([*ties, bought]))
        items = profiles.items.take(profiles.rows)
        scores[items.owners(), items.indices] = places[profiles.items.entries(profiles.rows)]
        return scores

    def cosine(self) -> Baseline:
        """Sum each item's cosines with the given ones, over the baskets that hold them."""
        count = self.history.item_count
        near = similar_items(self.history.session_items, count, max(COSINES // count, 100))
        return lambda targets: (
            products(Sparse.of(targets.prefixes()), near, count) + 1e-6 * self.bestsellers
        )
