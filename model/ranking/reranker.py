"""A small network that reorders the best candidates of any model, from the ranking signals."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from mgmi.features.dataset.targets import Targets
from mgmi.features.kernels import njit
from mgmi.features.ranking.signals import Signals
from mgmi.features.ranking.top_k import NONE
from mgmi.model.nn.hardware import linear
from mgmi.model.ranking.retrieval import Scores

FROM_MODEL = 88
FROM_UNCLICKED = 8
"""The model's best among the items that nobody has clicked are candidates too."""

FROM_SCORES = 4
"""The inputs that come from the model's scores. The signals follow them."""
LOG_PLACES = np.log1p(np.arange(FROM_MODEL + 1))
HIDDEN = 64


class Shortlist(NamedTuple):
    items: NDArray[np.int32]
    """(targets, candidates), padded with NONE."""
    inputs: NDArray[np.float32]
    """(targets, candidates, width). The first column is the model's log-probability."""


class Reranker(nn.Module):
    """An MLP that corrects a model's log-probabilities. Its weights serve any later history."""

    centre: Tensor
    spread: Tensor

    def __init__(self, signals: Signals, leaves_unclicked: bool = False) -> None:
        """With `leaves_unclicked`, an item that nobody has clicked keeps the model's probability.

        Its signals are all 0, as those of dead stock are, so they would bury every new product.
        """
        super().__init__()
        self.leaves_unclicked = leaves_unclicked
        self.use(signals)
        self.width = FROM_SCORES + len(signals.names)
        self.register_buffer("centre", torch.zeros(self.width))
        self.register_buffer("spread", torch.ones(self.width))
        self.first, self.second = nn.Linear(self.width, HIDDEN), nn.Linear(HIDDEN, HIDDEN // 2)
        self.last = nn.Linear(HIDDEN // 2, 1, bias=False)

    def use(self, signals: Signals) -> None:
        self.signals = signals

    def forward(self, inputs: Tensor) -> Tensor:
        """(..., width) -> (...): a correction to the model's log-probability, added to it."""
        # Inputs are standardised by way of the weights, which are far fewer.
        first, second = self.first, self.second
        weights = first.weight / self.spread
        hidden = linear(inputs, weights, first.bias - weights @ self.centre).relu_()
        hidden = linear(hidden, second.weight, second.bias).relu_()
        return inputs.select(-1, 0) + F.linear(hidden, self.last.weight).squeeze(-1)

    def left_alone(self, items: NDArray[np.int32]) -> NDArray[np.bool_]:
        """Say which candidates are not to be re-ranked."""
        if not self.leaves_unclicked:
            return items == NONE
        return (items == NONE) | (self.signals.history.clicks_per_item[items] == 0)

    def shortlist(self, targets: Targets, scores: Scores) -> Shortlist:
        """Return the candidates and their inputs, for targets that have a context."""
        proposed = scores.top(FROM_MODEL)
        if len(self.signals.history.unclicked_items):
            proposed = np.hstack([proposed, scores.top_unclicked(FROM_UNCLICKED)])
        items, signals = self.signals(targets, proposed)
        inputs = np.empty((*items.shape, self.width), np.float32)
        describe_scores(items, scores.at(items), inputs)
        signals += 0.003
        inputs[..., FROM_SCORES:] = np.log(signals, out=signals)
        return Shortlist(items, inputs)

    @torch.inference_mode()
    def rerank(self, targets: Targets, scores: Scores) -> None:
        """Rewrite the scores of each prefix's candidates, above those of all other items.

        A score of -inf stays so.
        """
        items, inputs = self.shortlist(targets, scores)
        logits = self(torch.from_numpy(inputs)).numpy()
        if self.leaves_unclicked and len(self.signals.history.unclicked_items):
            own, alone = inputs[..., 0], self.left_alone(items)
            before, after = (
                np.logaddexp.reduce(each, 1, where=~alone, initial=-1e4, keepdims=True)
                for each in (own, logits)
            )
            logits = np.where(alone, own, logits + (before - after))
        least = np.where(items == NONE, np.inf, logits).min(1, keepdims=True)
        scores.rewrite(items, logits + (scores.at(items[:, :1]) + 1 - least))


@njit(cache=True, nogil=True)
def describe_scores(
    items: NDArray[np.int32], own: NDArray[np.float32], inputs: NDArray[np.float32]
) -> None:
    """Write each candidate's log-probability, the first one's, its probability and its place."""
    for row in range(len(items)):
        total, columns = 0.0, inputs[row]
        for place, score in enumerate(own[row]):
            if score == -np.inf:  # Filtered out, and brought back by the signals.
                items[row, place] = NONE
            gap = np.float32(-30 if score == -np.inf else max(score - own[row, 0], -30))
            columns[place, 0], columns[place, 2] = gap, np.exp(gap)
            total += columns[place, 2]
        for place in range(len(columns)):
            columns[place, 0] -= np.log(total)
            columns[place, 1] = -np.log(total)
            columns[place, 2] /= total
            columns[place, 3] = LOG_PLACES[min(place, FROM_MODEL)]
