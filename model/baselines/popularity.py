"""Baselines that only count clicks."""

from torch import Tensor

from mgmi.model.base import Model
from mgmi.model.nn.batch import Batch


class Pop(Model):
    """The most clicked items, whatever the session."""

    def score(self, batch: Batch) -> Tensor:
        return self.popularity.repeat(len(batch), 1)


class SessionPop(Model):
    """The session's own items by their count in it, then the most clicked."""

    def score(self, batch: Batch) -> Tensor:
        scores = (self.popularity / (self.popularity.max() + 1)).repeat(len(batch), 1)
        seen = batch.seen
        scores[seen.prefix, seen.item] += seen.of_pair.bincount()
        return scores
