"""The ranks that accuracy counts, found without scoring items that cannot reach a list."""

import numpy as np
import torch
from numpy.typing import NDArray

from mgmi.features.dataset.sessions import UNKNOWN
from mgmi.features.dataset.targets import Targets
from mgmi.features.ranking.top_k import ranks_of
from mgmi.model.base import Model
from mgmi.model.evaluation.metrics import CUTOFFS
from mgmi.model.nn.batch import Batch
from mgmi.model.ranking.ranker import Ranker, rank_targets
from mgmi.model.ranking.scoring import for_each_chunk

MOST_LEADERS = 1 / 4
"""With a larger share of the items, scoring the leaders first would save too little."""
UNSURE = -1


def listed_ranks(model: Model, targets: Targets) -> NDArray[np.int32]:
    """Return each target's rank among all items, with no re-ranker, or 0 past the longest list.

    Most targets are settled among the model's leaders: either too many of those are ahead, or the
    target is above all that another item could score.
    """
    leaders, history = model.leaders(), model.history
    ranks = np.full(len(targets), UNSURE, np.int32)
    informed = np.flatnonzero((targets.lengths > 0) & (targets.items >= 0))

    @torch.inference_mode()
    def settle(chunk: Targets, span: slice) -> None:
        assert leaders is not None
        chunk = Ranker(model).as_given(chunk, from_past=False)
        held = chunk.so_far() if history.baskets else chunk.prefixes()
        items = np.unique(np.concatenate([leaders, held.indices, chunk.items]))
        scored = model.score_among(Batch(chunk, model.device), items.astype(np.int64))
        scores, ceilings = (each.cpu().numpy() for each in scored)
        if history.baskets:
            scores[held.owners(), items.searchsorted(held.indices)] = -np.inf
        columns = items.searchsorted(chunk.items).astype(np.int32)
        among, own = ranks_of(scores, columns), scores[np.arange(len(chunk)), columns]
        missed = (among > max(CUTOFFS)) & ~np.isnan(own)  # Scoring all items reports a NaN.
        ranks[informed[span]] = np.where(missed | (own > ceilings), among, UNSURE)

    if leaders is not None and len(leaders) <= MOST_LEADERS * history.item_count:
        for_each_chunk(model, targets[informed], settle)
    ranks[targets.items == UNKNOWN] = 0
    unsure = np.flatnonzero(ranks == UNSURE)
    ranks[unsure] = rank_targets(model, targets[unsure])
    return ranks * (ranks <= max(CUTOFFS))
