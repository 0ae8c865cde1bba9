"""Baselines that only count clicks."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mgmi.features.dataset.history import History
from mgmi.model.base import Model
from mgmi.model.nn.batch import Batch
from mgmi.model.settings import Settings

LEADERS = 256
"""Enough of the most clicked items to fill a list, even without those of a large basket."""


class Pop(Model):
    """The most clicked items, whatever the session."""

    def __init__(self, settings: Settings, history: History) -> None:
        super().__init__(settings, history)
        self.most_clicked = self.popularity.topk(min(LEADERS, history.item_count)).indices.numpy()

    def from_clicks(self, clicks: Tensor, batch: Batch, columns: Tensor) -> Tensor:
        """Score items from their counts of clicks. `columns` places each entry of `batch.seen`."""
        return clicks.repeat(len(batch), 1)

    def score(self, batch: Batch) -> Tensor:
        return self.from_clicks(self.popularity, batch, batch.seen.item)

    def leaders(self) -> NDArray[np.integer]:
        return self.most_clicked

    def score_among(self, batch: Batch, items: NDArray[np.int64]) -> tuple[Tensor, Tensor]:
        # No other item has more clicks than the last of the leaders.
        clicks = self.popularity[batch.tensor(np.append(items, self.most_clicked[-1]))]
        columns = torch.searchsorted(batch.tensor(items), batch.seen.item)
        scores = self.from_clicks(clicks, batch, columns)
        return scores[:, :-1].contiguous(), scores[:, -1]


class SessionPop(Pop):
    """The session's own items by their count in it, then the most clicked."""

    def from_clicks(self, clicks: Tensor, batch: Batch, columns: Tensor) -> Tensor:
        scores = (clicks / (clicks.max() + 1)).repeat(len(batch), 1)
        scores[batch.seen.prefix, columns] += batch.seen.of_pair.bincount()
        return scores
