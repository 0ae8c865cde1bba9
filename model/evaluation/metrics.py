"""Accuracy from ranks, in percent. Rank 0 is a target that could not be scored: a miss."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

CUTOFFS = (10, 20)


def per_target(ranks: NDArray[np.integer]) -> dict[str, NDArray[np.floating]]:
    """Each target's part in P@K (the hit rate), MRR@K and NDCG@K."""
    values: dict[str, NDArray[np.floating]] = {}
    safe = np.maximum(ranks, 1)
    for cutoff in CUTOFFS:
        hit = 100.0 * ((ranks > 0) & (ranks <= cutoff))
        values[f"P@{cutoff}"] = hit
        values[f"MRR@{cutoff}"] = hit / safe
        values[f"NDCG@{cutoff}"] = hit / np.log2(safe + 1)
    return values


def accuracy(ranks: NDArray[np.integer]) -> dict[str, float]:
    """The count of targets and, if there are any, the mean of each measure."""
    means = {name: float(each.mean()) for name, each in per_target(ranks).items() if len(each)}
    return {"targets": len(ranks), **means}


def selection_metric(scores: Mapping[str, float]) -> float:
    """P@20 + MRR@20: the one number by which anything is chosen on validation."""
    return scores.get("P@20", 0.0) + scores.get("MRR@20", 0.0)
