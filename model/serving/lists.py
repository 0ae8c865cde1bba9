"""From scores to each prediction's list, by its own rules."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr, offsets_of
from mgmi.features.dataset.targets import Targets
from mgmi.features.kernels import njit
from mgmi.features.ranking.top_k import NONE
from mgmi.model.ranking.retrieval import Scores
from mgmi.model.serving.rules import Filters

DEPTH = 4
"""With a cap on each category, this many times k items are looked at in a round."""


class Lists(NamedTuple):
    """(predictions, k) arrays, best first. Where fewer than k items are left, the rest is NONE."""

    items: NDArray[np.int32]
    scores: NDArray[np.float32]


def rule_out(scores: Scores, targets: Targets, filters: Sequence[Filters]) -> None:
    """Apply the filters that come before the re-ranker. Predictions that share a mask, share its
    work."""
    sharing = defaultdict(list)
    for row, each in enumerate(filters):
        if each.blocked is not None:
            sharing[id(each.blocked)].append(row)
    for rows in sharing.values():
        blocked = filters[rows[0]].blocked
        assert blocked is not None
        scores.block(blocked, None if len(rows) == len(filters) else np.array(rows))
    if any(lengths := [len(each.excluded) for each in filters]):
        excluded = np.concatenate([each.excluded for each in filters])
        scores.exclude(Csr(offsets_of(np.array(lengths)), excluded))
    if any(marked := [each.exclude_seen for each in filters]):
        seen = targets.so_far()
        scores.exclude(seen.keep(np.repeat(marked, seen.lengths)))


def best_lists(
    scores: Scores,
    sizes: NDArray[np.int64],
    unwanted: NDArray[np.int32],
    filters: Sequence[Filters],
    categories: NDArray[np.int32],
) -> Lists:
    """Take each prediction's best items, passing over its `unwanted` one and full categories.

    `categories` has each item's. An item that has none is never passed over for it.
    """
    width, count = int(sizes.max()), len(categories)
    caps = np.array([min(each.per_category or count, count) for each in filters])
    lists = Lists(
        np.full((len(sizes), width), NONE, np.int32), np.zeros((len(sizes), width), np.float32)
    )
    depth = min(width * (DEPTH if any(each.per_category for each in filters) else 1) + 1, count)
    missing = sizes.copy()
    while True:
        top = scores.top(depth)
        extend(lists, missing, sizes, top, scores.at(top), unwanted, caps, categories)
        if depth == count or not len(short := missing.nonzero()[0]):
            return lists
        # Look further down, with all that can no longer be taken out of the way.
        scores.exclude(Csr(offsets_of((top != NONE).sum(1)), top[top != NONE]))
        for row in short:
            held = categories[lists.items[row, : sizes[row] - missing[row]]]
            names, counts = np.unique(held[held != NONE], return_counts=True)
            scores.block(np.isin(categories, names[counts >= caps[row]]), np.array([row]))


@njit(cache=True, nogil=True)
def extend(
    lists: Lists,
    missing: NDArray[np.int64],
    sizes: NDArray[np.int64],
    ranked: NDArray[np.int32],
    scores: NDArray[np.float32],
    unwanted: NDArray[np.int32],
    caps: NDArray[np.int64],
    categories: NDArray[np.int32],
) -> None:
    """Add to each list those of its `ranked` items that pass, and count `missing` down."""
    for row in range(len(sizes)):
        for place, item in enumerate(ranked[row]):
            if item == NONE or not missing[row]:
                missing[row] = 0
                break
            held, alike = sizes[row] - missing[row], 0
            if caps[row] <= held and categories[item] != NONE:
                for other in lists.items[row, :held]:
                    alike += categories[other] == categories[item]
            if item != unwanted[row] and alike < caps[row]:
                lists.items[row, held], lists.scores[row, held] = item, scores[row, place]
                missing[row] -= 1
