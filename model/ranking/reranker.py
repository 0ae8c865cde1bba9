"""A small network that reorders the best candidates of any model, from the ranking signals."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mgmi.features.dataset.targets import Targets
from mgmi.features.ranking.signals import Signals
from mgmi.features.ranking.top_k import NONE, top_items
from mgmi.model.nn.hardware import linear

FROM_MODEL = 88
FROM_UNCLICKED = 8
"""The model's best among the items that nobody has clicked are candidates too."""

FROM_SCORES = 4
"""The inputs that come from the model's scores. The signals follow them."""
HIDDEN = 64


class Shortlist(NamedTuple):
    items: NDArray[np.int32]
    """(targets, candidates), padded with NONE."""
    inputs: NDArray[np.float32]
    """(targets, candidates, width). The first column is the model's log-probability."""


class Reranker(nn.Module):
    """Its weights are fitted once. It reads whichever history's signals it is given."""

    centre: Tensor
    spread: Tensor

    def __init__(self, signals: Signals) -> None:
        super().__init__()
        self.use(signals)
        self.width = FROM_SCORES + len(signals.names)
        self.register_buffer("centre", torch.zeros(self.width))
        self.register_buffer("spread", torch.ones(self.width))
        self.first, self.second = nn.Linear(self.width, HIDDEN), nn.Linear(HIDDEN, HIDDEN // 2)
        self.last = nn.Linear(HIDDEN // 2, 1, bias=False)

    def use(self, signals: Signals) -> None:
        self.signals = signals
        self.unclicked = np.flatnonzero(signals.history.clicks_per_item == 0).astype(np.int32)

    def forward(self, inputs: Tensor) -> Tensor:
        """(..., width) -> (...): a correction to the model's log-probability, added to it."""
        # Inputs are standardised by way of the weights, which are far fewer.
        weights = self.first.weight / self.spread
        hidden = linear(inputs, weights, self.first.bias - weights @ self.centre).relu_()
        hidden = linear(hidden, self.second.weight, self.second.bias).relu_()
        return inputs[..., 0] + self.last(hidden)[..., 0]

    def shortlist(self, targets: Targets, scores: NDArray[np.float32]) -> Shortlist:
        """For targets that have a context."""
        proposed = top_items(scores, FROM_MODEL)
        if len(self.unclicked):
            best = top_items(scores.take(self.unclicked, 1), FROM_UNCLICKED)
            proposed = np.hstack([proposed, np.where(best == NONE, NONE, self.unclicked[best])])
        items, signals = self.signals(targets, proposed)
        own = np.take_along_axis(scores, items, 1)
        items[own == -np.inf] = NONE  # Filtered out, and brought back by the signals.
        gap = np.subtract(own, own[:, :1], out=np.full_like(own, -30), where=items != NONE)
        gap = np.maximum(gap, -30)
        top = -np.log(np.exp(gap).sum(1, keepdims=True))
        inputs = np.empty((*items.shape, self.width), np.float32)
        inputs[..., 0], inputs[..., 1], inputs[..., 2] = gap + top, top, np.exp(gap + top)
        inputs[..., 3] = np.log1p(np.minimum(np.arange(items.shape[1]), FROM_MODEL))
        signals += 0.003
        inputs[..., FROM_SCORES:] = np.log(signals, out=signals)
        return Shortlist(items, inputs)

    @torch.inference_mode()
    def rerank(self, targets: Targets, scores: NDArray[np.float32]) -> None:
        """Rewrite the scores of each prefix's candidates, above those of all other items.

        A score of -inf stays so.
        """
        rows = np.flatnonzero(targets.lengths > 0)
        if len(rows):
            informed = scores if len(rows) == len(scores) else scores[rows]
            items, inputs = self.shortlist(targets[rows], informed)
            logits = self(torch.from_numpy(inputs)).numpy()
            row, place = np.nonzero(items != NONE)
            least = np.where(items == NONE, np.inf, logits).min(1)
            lift = scores[rows, items[:, 0]] + 1 - least
            scores[rows[row], items[row, place]] = logits[row, place] + lift[row]
