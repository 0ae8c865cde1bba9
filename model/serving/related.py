"""For each item, a list of others: those related to it, and those bought with it."""

import tempfile
from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr, offsets_of
from mgmi.features.dataset.sessions import Sessions
from mgmi.features.dataset.targets import Targets
from mgmi.features.ranking.similarity import Sparse, similar_items
from mgmi.features.ranking.top_k import NONE
from mgmi.model.base import Network
from mgmi.model.progress import progress_bar
from mgmi.model.serving.bulk import batch_size
from mgmi.model.serving.recommender import Recommender
from mgmi.model.serving.rules import Filters

CANDIDATES = 100
"""An item's related items are chosen from so many that are recommended after it, or from k."""
PRIOR = 0.3
"""Added to each item's total share, which is 1 on average, so that obscure items do not lead."""
SHRINK = 2.0
"""Two rare items that shared one order by chance must not lead each other's lists."""
CAPPED_DEPTH = 1000
"""With a cap on each category, an item's list is chosen from so many of those bought with it."""


def related_items(recommender: Recommender, k: int, filters: Filters) -> Iterator[Sparse]:
    """Yield the lists of all the items, in order and in parts.

    What comes after any click is partly what comes after every click. So an item's share of one
    list is divided by its total share of all lists, and the score is the logarithm of that.
    """
    count, depth, cap = len(recommender.ids), recommender.size(max(k, CANDIDATES)), None
    if filters.per_category:  # As loose as still leaves k that pass the real one.
        cap = filters.per_category * (depth // k)
    size, totals = batch_size(depth), np.zeros(count)
    with tempfile.TemporaryFile() as file, progress_bar("Finding related items", count) as advance:
        found = np.memmap(file, [("item", np.int32), ("share", np.float32)], shape=(count, depth))
        for start in range(0, count, size):
            part = np.arange(start, min(start + size, count), dtype=np.int32)
            items, shares = after_each(recommender, part, depth, filters._replace(per_category=cap))
            found["item"][part], found["share"][part] = items, shares
            totals += np.bincount(items.clip(0).ravel(), np.exp(shares).ravel(), count)
            advance(len(part))
        usual = np.log(totals + PRIOR).astype(np.float32)
        for start in range(0, count, size):
            items, shares = (found[name][start : start + size] for name in ("item", "share"))
            scores = shares - usual[items]
            order = np.argsort(-scores, axis=1, kind="stable")
            items = np.take_along_axis(items, order, 1)
            scores = np.take_along_axis(scores, order, 1)
            lists = Sparse(
                offsets_of((items != NONE).sum(1)), items[items != NONE], scores[items != NONE]
            )
            yield leading(lists, k, filters.per_category, recommender.catalog.main)


def after_each(
    recommender: Recommender, clicks: NDArray[np.int32], k: int, filters: Filters
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Return the list after each one click, and the logarithm of each item's share of it."""
    targets = Targets.after(Sessions(Csr(np.arange(len(clicks) + 1), clicks)))
    items, scores, _ = recommender.best(targets, k, filters._replace(exclude_seen=True))
    ranker = recommender.artifacts.ranker
    if not ranker.reranker and not isinstance(ranker.model, Network):  # Counts, and not logits.
        scores = np.log(scores.clip(1e-9))
    scores = np.where(items == NONE, -np.inf, scores - scores[:, :1])
    return items, scores - np.log(np.exp(scores).sum(1, keepdims=True).clip(1))


def bought_together(recommender: Recommender, k: int, filters: Filters) -> Iterator[Sparse]:
    """Rank by the cosine of the orders that hold each item. A long order counts less."""
    purchases, catalog = recommender.artifacts.model.history.purchases(), recommender.catalog
    allowed = ~catalog.marking(filters.excluded)
    if filters.blocked is not None:
        allowed &= ~filters.blocked
    depth = max(k, CAPPED_DEPTH) if filters.per_category else k
    weights = purchases.lengths.clip(1) ** -0.5
    lists = similar_items(purchases, len(allowed), depth, weights, allowed, SHRINK)
    yield leading(lists, k, filters.per_category, catalog.main)


def leading(lists: Sparse, k: int, cap: int | None, categories: NDArray[np.int32]) -> Sparse:
    """Return the first k of each list, with at most `cap` of a category."""
    rows, passes = Csr(lists.offsets, lists.indices), np.ones(len(lists.indices), np.bool_)
    owners = rows.owners()
    if cap:
        entries = pl.DataFrame({"list": owners, "category": categories[lists.indices]})
        early = pl.int_range(pl.len()).over("list", "category") < cap
        passes = entries.select(early | (pl.col("category") == NONE)).to_series().to_numpy()
    passed = offsets_of(passes)
    kept = passes & (passed[:-1] - passed[rows.offsets[owners]] < k)
    return Sparse(*rows.keep(kept), lists.values[kept])
