"""Fitting the re-rankers on validation sessions, and keeping each only if it gains there."""

import logging
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mgmi.features.dataset.csr import Csr, offsets_of, slices
from mgmi.features.dataset.held_out import HeldOut
from mgmi.features.dataset.sessions import Sessions
from mgmi.features.dataset.targets import Targets
from mgmi.features.ranking.signals import Signals
from mgmi.model.base import Model
from mgmi.model.evaluation.metrics import (
    LIST_LENGTH,
    accuracy,
    found_in,
    list_accuracy,
    selection_metric,
)
from mgmi.model.nn.hardware import repeatable
from mgmi.model.ranking.ranker import Ranker, Retrieved
from mgmi.model.ranking.reranker import Reranker
from mgmi.model.training.optimiser import LazyAdam
from mgmi.model.training.trainer import to_ask

log = logging.getLogger("mgmi")

FEWEST_TARGETS, FEWEST_VISITORS = 1000, 100
HELD_OUT = 0.2
SHOWN_AGAIN = 0.3
"""The share of the examples that are shown a second time, with some of their inputs hidden."""
EPOCHS, LEAST_STEPS, BATCH, LEARNING_RATE = 4, 300, 128, 0.01
SMALL_BASKET, DRAWS, LONG_CONTEXTS = 5, 5, 8000
"""A cart is asked about while it is small. So each order is shown from a few items, several times
over, beside about this many of its ordinary targets."""


class Lesson(NamedTuple):
    """Predictions, and for each the items that would be right."""

    targets: Targets
    answers: Csr

    def at(self, rows: NDArray[np.int64]) -> Lesson:
        return Lesson(self.targets[rows], self.answers.take(rows))


class Examples(NamedTuple):
    inputs: Tensor
    """(examples, candidates, width)"""
    empty: Tensor
    """(examples, candidates) where there is no candidate."""
    right: Tensor
    """(examples, candidates) which candidates are answers."""


def fit_rerankers(model: Model, valid: HeldOut, seed: int) -> Ranker:
    """Learn from sessions that the frozen model has not seen. The latest of them are held out."""
    signals = Signals(model.history, None, model.item_vectors())
    with repeatable(seed, torch.device("cpu")):
        reranker = fit_for_clicks(model, signals, valid, seed)
        return Ranker(model, reranker, fit_for_visitors(model, signals, valid))


def fit_for_clicks(model: Model, signals: Signals, valid: HeldOut, seed: int) -> Reranker | None:
    targets = valid.targets
    usable = np.flatnonzero((targets.lengths > 0) & (targets.items >= 0))
    if len(usable) < FEWEST_TARGETS:
        log.info(f"No re-ranker: validation has {len(usable):,} targets of known items, and it "
                 f"needs {FEWEST_TARGETS:,}.")  # fmt: skip
        return None
    learned, checked = np.split(usable, [int(len(usable) * (1 - HELD_OUT))])
    reranker, random = Reranker(signals, model.places_unclicked), np.random.default_rng(seed)
    lessons = basket_lessons if model.history.baskets else click_lessons
    learn(reranker, examples(reranker, model, list(lessons(valid, learned, random))))
    before, after = Ranker(model, reranker).rank(targets[checked])[0]
    gain = selection_metric(accuracy(after)) - selection_metric(accuracy(before))
    verdict = "The re-ranker is kept" if gain > 0 else "No re-ranker"
    log.info(f"{verdict}: it changes P@20 + MRR@20 by {gain:+.2f} on held-out validation targets.")
    return reranker if gain > 0 else None


def click_lessons(
    valid: HeldOut, rows: NDArray[np.int64], random: np.random.Generator
) -> Iterator[Lesson]:
    """Yield these targets as they are, some with inputs hidden, and some with their type asked."""
    places = valid.places[rows]
    plain = Lesson(valid.targets[rows], slices(valid.log.clicks.indices, places, places + 1))
    yield plain
    if (hidden := plain.targets.hiding(0.6, random)) is not plain.targets:
        some = np.flatnonzero(random.random(len(rows)) < SHOWN_AGAIN)
        yield Lesson(hidden, plain.answers).at(some)
    if valid.log.events is not None and (types := valid.log.events[places]).any():
        asking = plain.targets.hiding(0.2, random).asking(types)
        yield Lesson(asking, plain.answers).at(np.flatnonzero(to_ask(types, random)))


def basket_lessons(
    valid: HeldOut, rows: NDArray[np.int64], random: np.random.Generator
) -> Iterator[Lesson]:
    """Yield parts of the baskets that hold these targets, with the rest of each as the answers."""

    def rest(log: Sessions, baskets: NDArray[np.int64], at: NDArray[np.int64]) -> Lesson:
        items, ends = log.clicks.indices, log.clicks.offsets[baskets + 1]
        targets = Targets.at(log, baskets, at, items[at], valid.pasts)
        return Lesson(targets.hiding(0.4, random), slices(items, at, ends))

    some = rows[random.random(len(rows)) * len(rows) < LONG_CONTEXTS]
    yield rest(valid.log, valid.targets.rows[some], valid.places[some])
    baskets, clicks = np.unique(valid.targets.rows[rows]), valid.log.clicks
    for _ in range(min(DRAWS, -(-len(rows) // len(baskets)))):
        given = random.integers(1, np.minimum(clicks.lengths[baskets], SMALL_BASKET + 1))
        yield rest(valid.log.shuffled(random), baskets, clicks.offsets[baskets] + given)


def fit_for_visitors(model: Model, signals: Signals, valid: HeldOut) -> Reranker | None:
    """Fit the re-ranker for a returning visitor who has not clicked yet."""
    returning = valid.returning()
    if len(returning) < FEWEST_VISITORS:
        if model.history.has_visitors:
            log.info(
                f"No re-ranker for a visitor's next session: validation has {len(returning):,} "
                f"sessions of returning visitors, and it needs {FEWEST_VISITORS:,}."
            )
        return None
    learned, checked = np.split(returning, [int(len(returning) * (1 - HELD_OUT))])
    reranker = Reranker(signals, model.places_unclicked)
    clicks, events = valid.log.clicks, valid.log.events
    lessons = [Lesson(valid.after(0, learned), clicks.take(learned))]
    for event in range(1, model.history.event_count + 1):
        answers = clicks.keep(np.asarray(events == event)).take(learned)
        asking = Lesson(lessons[0].targets.asking(event), answers)
        lessons.append(asking.at(np.flatnonzero(answers.lengths)))
    learn(reranker, examples(reranker, model, lessons))
    tops = Ranker(model, None, reranker).rank(valid.after(0, checked), LIST_LENGTH)[1]
    before, after = (list_accuracy(top, clicks.take(checked))["NDCG@10"] for top in tops)
    verdict = "is kept" if after > before else "is left out"
    log.info(
        f"The re-ranker for a visitor's next session {verdict}: it changes NDCG@10 by "
        f"{after - before:+.2f} on held-out validation sessions."
    )
    return reranker if after > before else None


def examples(reranker: Reranker, model: Model, lessons: list[Lesson]) -> Examples:
    sizes = offsets_of(np.array([len(lesson.targets) for lesson in lessons]))
    shape = sizes[-1], reranker.signals.candidates
    inputs = torch.empty(*shape, reranker.width, dtype=torch.float16)
    empty, right = np.ones(shape, np.bool_), np.zeros(shape, np.bool_)

    def fill(first: int, answers: Csr, part: Retrieved, rows: NDArray[np.int64]) -> None:
        if part.informed:
            shortlist = reranker.shortlist(part.targets, part.scores)
            inputs[first + rows] = torch.from_numpy(shortlist.inputs).half()
            empty[first + rows] = reranker.left_alone(shortlist.items)
            right[first + rows] = found_in(shortlist.items, answers.take(rows))

    for first, (targets, answers) in zip(sizes, lessons, strict=False):
        Ranker(model).each_part(targets, partial(fill, first, answers))
    return Examples(inputs, torch.from_numpy(empty), torch.from_numpy(right & ~empty))


def learn(reranker: Reranker, examples: Examples) -> None:
    """Minimise the softmax cross-entropy over each example's candidates."""
    inputs, empty, right = examples
    usable = right.any(1).nonzero()[:, 0]
    if not len(usable):
        return

    def shuffled() -> Tensor:
        return usable[torch.randperm(len(usable))]

    some = shuffled()[:2000]
    sample = inputs[some][~empty[some]].float()
    reranker.centre.copy_(sample.mean(0))
    spread = sample.std(0, correction=0)
    # An input that never varied has taught nothing, and must not count if it varies later.
    reranker.spread.copy_(spread.clamp(min=0.3).masked_fill(spread == 0, torch.inf))
    nn.init.zeros_(reranker.last.weight)
    steps = max(EPOCHS * len(usable) // BATCH, LEAST_STEPS)
    order = torch.cat([shuffled() for _ in range(EPOCHS)])
    # The fewer the examples, the more the weights are held back.
    optimiser = LazyAdam(reranker, weight_decay=(LEAST_STEPS / steps) ** 2, decoupled=True)
    for step, rows in enumerate(order.tensor_split(min(steps, len(order)))):
        logits = reranker(inputs[rows].float()).masked_fill(empty[rows], -torch.inf)
        # An example with many answers counts more than one with few, but not that many times.
        weights = right[rows] * right[rows].sum(1, keepdim=True).rsqrt()
        surprise = -logits.log_softmax(1).masked_fill(empty[rows], 0)
        ((weights * surprise).sum() / weights.sum()).backward()
        optimiser.step(LEARNING_RATE * min((step + 1) / 20, 1 - step / steps))
