"""A small network that reorders the best candidates of any model, from the ranking signals."""

import logging
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from mgmi.features.history import History
from mgmi.features.selection import NONE, ranks_of, top_items
from mgmi.features.signals import CANDIDATES, SIGNALS, Signals
from mgmi.features.targets import Targets
from mgmi.model.base import Model
from mgmi.model.hardware import linear, repeatable
from mgmi.model.metrics import accuracy, merit
from mgmi.model.optimiser import LazyAdam
from mgmi.model.scoring import for_each_chunk, scores_of

log = logging.getLogger("mgmi")

FROM_MODEL = 88
FROM_UNCLICKED = 8
"""The model's best among the items that nobody has clicked are candidates too."""

FEWEST_TARGETS = 1000
HELD_OUT = 0.2
WIDTH = len(SIGNALS) + 4
HIDDEN = 64
EPOCHS, LEAST_STEPS, BATCH, LEARNING_RATE = 4, 300, 128, 0.01


class Shortlist(NamedTuple):
    items: NDArray[np.int32]
    """(targets, candidates), padded with NONE."""
    inputs: NDArray[np.float32]
    """(targets, candidates, WIDTH). The first column is the model's log-probability."""


class Reranker(nn.Module):
    """Its weights are fitted once. Its signals come from whichever history it is given."""

    centre: Tensor
    spread: Tensor

    def __init__(self, history: History) -> None:
        super().__init__()
        self.use(history)
        self.register_buffer("centre", torch.zeros(WIDTH))
        self.register_buffer("spread", torch.ones(WIDTH))
        self.first, self.second = nn.Linear(WIDTH, HIDDEN), nn.Linear(HIDDEN, HIDDEN // 2)
        self.last = nn.Linear(HIDDEN // 2, 1, bias=False)

    def use(self, history: History) -> None:
        self.signals = Signals(history)
        self.unclicked = np.flatnonzero(history.clicks_per_item == 0).astype(np.int32)

    def forward(self, inputs: Tensor) -> Tensor:
        """(..., WIDTH) -> (...): a correction to the model's log-probability, added to it."""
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
        inputs = np.empty((*items.shape, WIDTH), np.float32)
        inputs[..., 0], inputs[..., 1], inputs[..., 2] = gap + top, top, np.exp(gap + top)
        inputs[..., 3] = np.log1p(np.minimum(np.arange(items.shape[1]), FROM_MODEL))
        signals += 0.003
        inputs[..., 4:] = np.log(signals, out=signals)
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


def fit_reranker(model: Model, targets: Targets, seed: int) -> Reranker | None:
    """Learn from targets that the frozen model has not seen. The latest are held out, and if the
    re-ranker does not gain on those, there is none."""
    targets = targets[(targets.lengths > 0) & (targets.items >= 0)]
    if len(targets) < FEWEST_TARGETS:
        log.info(f"No re-ranker: validation has {len(targets):,} targets of known items, and it "
                 f"needs {FEWEST_TARGETS:,}.")  # fmt: skip
        return None
    cut = int(len(targets) * (1 - HELD_OUT))
    with repeatable(seed, torch.device("cpu")):
        reranker = Reranker(model.history)
        learn(reranker, *examples(reranker, model, targets[:cut]))
    before, after = np.empty((2, len(targets) - cut), np.int32)

    def rank(part: Targets, rows: slice) -> None:
        scores = scores_of(model, part)
        before[rows] = ranks_of(scores, part.items)
        reranker.rerank(part, scores)
        after[rows] = ranks_of(scores, part.items)

    for_each_chunk(model, targets[cut:], rank)
    gain = merit(accuracy(after)) - merit(accuracy(before))
    verdict = "The re-ranker is kept" if gain > 0 else "No re-ranker"
    log.info(f"{verdict}: it changes P@20 + MRR@20 by {gain:+.2f} on held-out validation targets.")
    return reranker if gain > 0 else None


def examples(reranker: Reranker, model: Model, targets: Targets) -> tuple[Tensor, Tensor, Tensor]:
    """Inputs, which places are empty, and the target's place: NONE where it is no candidate."""
    inputs = torch.empty(len(targets), CANDIDATES, WIDTH, dtype=torch.float16)
    empty = np.empty((len(targets), CANDIDATES), np.bool_)
    answers = np.empty(len(targets), np.int64)

    def fill(part: Targets, rows: slice) -> None:
        shortlist = reranker.shortlist(part, scores_of(model, part))
        is_target = shortlist.items == part.items[:, None]
        inputs[rows], empty[rows] = torch.from_numpy(shortlist.inputs), shortlist.items == NONE
        answers[rows] = np.where(is_target.any(1), is_target.argmax(1), NONE)

    for_each_chunk(model, targets, fill)
    return inputs, torch.from_numpy(empty), torch.from_numpy(answers)


def learn(reranker: Reranker, inputs: Tensor, empty: Tensor, answers: Tensor) -> None:
    """Softmax cross-entropy over each target's candidates."""
    usable = (answers != NONE).nonzero()[:, 0]
    if not len(usable):
        return

    def shuffled() -> Tensor:
        return usable[torch.randperm(len(usable))]

    some = shuffled()[:2000]
    sample = inputs[some][~empty[some]].float()
    reranker.centre.copy_(sample.mean(0))
    reranker.spread.copy_(sample.std(0, correction=0).clamp(min=0.3))
    nn.init.zeros_(reranker.last.weight)
    steps = max(EPOCHS * len(usable) // BATCH, LEAST_STEPS)
    order = torch.cat([shuffled() for _ in range(EPOCHS)])
    optimiser = LazyAdam(reranker, weight_decay=0.05, decoupled=True)
    for step, rows in enumerate(order.tensor_split(min(steps, len(order)))):
        logits = reranker(inputs[rows].float()).masked_fill(empty[rows], -torch.inf)
        F.cross_entropy(logits, answers[rows]).backward()
        optimiser.step(LEARNING_RATE * min((step + 1) / 20, 1 - step / steps))
