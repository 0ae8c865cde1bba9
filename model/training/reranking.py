"""Fitting the re-ranker on validation targets, and keeping it only if it gains there."""

import logging

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mgmi.features.dataset.targets import Targets
from mgmi.features.ranking.signals import CANDIDATES
from mgmi.features.ranking.top_k import NONE, ranks_of
from mgmi.model.base import Model
from mgmi.model.evaluation.metrics import accuracy, selection_metric
from mgmi.model.nn.hardware import repeatable
from mgmi.model.ranking.reranker import WIDTH, Reranker
from mgmi.model.ranking.scoring import for_each_chunk, scores_of
from mgmi.model.training.optimiser import LazyAdam

log = logging.getLogger("mgmi")

FEWEST_TARGETS = 1000
HELD_OUT = 0.2
EPOCHS, LEAST_STEPS, BATCH, LEARNING_RATE = 4, 300, 128, 0.01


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
    gain = selection_metric(accuracy(after)) - selection_metric(accuracy(before))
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
