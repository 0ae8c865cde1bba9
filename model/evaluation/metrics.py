"""Accuracy from ranks, in percent. Rank 0 is a target that could not be scored: a miss."""

from typing import cast

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr
from mgmi.model.runs.scores import Accuracy, ListAccuracy, Measure

CUTOFFS: dict[int, tuple[Measure, Measure, Measure]] = {
    10: ("P@10", "MRR@10", "NDCG@10"),
    20: ("P@20", "MRR@20", "NDCG@20"),
}
LIST_LENGTH = 10
"""The length of a list that is held against a set of right items."""


def per_target(ranks: NDArray[np.integer]) -> dict[Measure, NDArray[np.floating]]:
    """Each target's part in P@K (the hit rate), MRR@K and NDCG@K."""
    values: dict[Measure, NDArray[np.floating]] = {}
    safe = np.maximum(ranks, 1)
    for cutoff, (precision, mrr, ndcg) in CUTOFFS.items():
        hit = 100.0 * ((ranks > 0) & (ranks <= cutoff))
        values[precision] = hit
        values[mrr] = hit / safe
        values[ndcg] = hit / np.log2(safe + 1)
    return values


def accuracy(ranks: NDArray[np.integer]) -> Accuracy:
    """Return the count of targets and, if there are any, the mean of each measure."""
    means = {name: float(each.mean()) for name, each in per_target(ranks).items() if len(each)}
    return cast(Accuracy, {"targets": len(ranks), **means})


def selection_metric(scores: Accuracy) -> float:
    """P@20 + MRR@20: the one number by which anything is chosen on validation."""
    return scores.get("P@20", 0.0) + scores.get("MRR@20", 0.0)


def found_in(lists: NDArray[np.int32], answers: Csr) -> NDArray[np.bool_]:
    """Return, for each place of each list, whether its item is among that row's answers."""
    listed = np.arange(len(lists))[:, None] << 32 | lists.clip(0)
    right = np.sort(np.append(answers.owners() << 32 | answers.indices, np.iinfo(np.int64).max))
    return (right[np.searchsorted(right, listed)] == listed) & (lists >= 0)


def list_accuracy(
    lists: NDArray[np.int32], answers: Csr, sizes: NDArray[np.integer] | None = None
) -> ListAccuracy:
    """Return the mean precision, recall and NDCG of lists of LIST_LENGTH items.

    `sizes` counts each row's distinct answers, where several of them may be UNKNOWN.
    """
    if sizes is None:
        sizes = answers.keep(answers.first_occurrences()).lengths
    hits, gains = found_in(lists, answers), 1 / np.log2(np.arange(LIST_LENGTH) + 2)
    ideal = gains.cumsum()[sizes.clip(max=LIST_LENGTH) - 1]
    return {
        "precision@10": 100 * float(np.mean(hits.sum(1) / LIST_LENGTH)),
        "recall@10": 100 * float(np.mean(hits.sum(1) / sizes)),
        "NDCG@10": 100 * float(np.mean(hits @ gains / ideal)),
    }
