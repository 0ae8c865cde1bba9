"""The small network, and how it learns from lessons."""

import math
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mgmi.features.dataset.history import History
from mgmi.features.ranking.top_k import NONE
from mgmi.model.base import unit
from mgmi.model.distillation.lessons import Lessons
from mgmi.model.nn.batch import Batch, Pairs
from mgmi.model.nn.row_products import row_products
from mgmi.model.training.optimiser import LazyAdam

WIDTH, HIDDEN = 128, 32
AGES = 10
"""Clicks older than this are alike, and so are sessions longer than this."""
SCALE = 12.0
BIAS_SCALE = 8.0
"""An item's bias is a logit, and has much further to go than a weight does."""

EPOCHS, BATCH, LEAST_STEPS, NEGATIVES, LEARNING_RATE = 2, 1024, 100, 512, 0.005
WARM_UP = 0.05
NEVER = -1e4
"""A logit that counts for nothing. Unlike -inf, it may be multiplied by a chance of 0."""


class Student(nn.Module):
    """A session's query is a weighted sum of its clicks' vectors. A small layer gives each click
    its weight and a boost for its own item, from its age and its likeness to the other clicks."""

    def __init__(self, history: History, keys: Tensor | None = None) -> None:
        """`keys` are the vectors that the items start from."""
        super().__init__()
        self.history, count = history, history.item_count
        keys = unit(torch.randn(count, WIDTH) if keys is None else keys)
        self.width = width = keys.shape[1]
        bias = torch.tensor(history.clicks_per_item == 0)[:, None] * (-3 / BIAS_SCALE)
        self.keys = nn.Parameter(torch.cat([keys, bias], 1))
        """Each item's key, and then its bias."""
        self.as_click = nn.Parameter(torch.zeros(count, width))
        """What an item's vector as a click adds to its key."""
        self.from_click = nn.Linear(3 * width, HIDDEN, bias=False)
        self.by_place = nn.Parameter(torch.randn(AGES * AGES, HIDDEN) * 0.1)
        self.terms = nn.Linear(HIDDEN, 2, bias=False)
        self.log_scales = nn.Parameter(torch.zeros(AGES))

    def forward(self, clicks: Tensor, pairs: Pairs) -> tuple[Tensor, Tensor]:
        """(pairs, width) -> queries (prefixes, width), and a boost for each pair"""
        ages = pairs.age.clamp(max=AGES - 1) * (not self.history.baskets)
        bands = (pairs.lengths - 1).clamp(max=AGES - 1)
        mean = pairs.sum(clicks) / pairs.lengths[:, None]
        last = mean if self.history.baskets else clicks[pairs.age == 0]
        likeness = [clicks * pairs.of_prefixes(each * SCALE) for each in (last, mean)]
        hidden = self.from_click(torch.cat([clicks, *likeness], 1))
        hidden = hidden + self.by_place.index_select(0, pairs.of_prefixes(bands) * AGES + ages)
        weights, boosts = self.terms(hidden.relu()).unbind(1)
        queries = unit(pairs.sum(clicks * weights.sigmoid()[:, None]))
        return queries * (SCALE * self.log_scales.exp()).index_select(0, bands)[:, None], boosts

    def loss(self, lessons: Lessons, negatives: Tensor, correction: Tensor) -> Tensor:
        """Return the cross-entropy over each lesson's items and, as one more, all the others.

        The distinct `negatives` stand for those others, each exp(`correction`) times.
        """
        batch = Batch(lessons.targets, torch.device("cpu"))
        pairs, listed = batch.pairs, torch.from_numpy(lessons.items).long()
        clicked, empty = pairs.of_clicks(batch.items), listed == NONE
        wanted = clicked, negatives, listed.clamp(min=0).view(-1)
        items, places = torch.cat(wanted).unique(return_inverse=True)
        of_clicks, of_negatives, of_listed = places.split(list(map(len, wanted)))
        keys, of_listed = F.embedding(items, self.keys, sparse=True), of_listed.view_as(listed)

        as_clicks = F.embedding(clicked, self.as_click, sparse=True)
        queries, boosts = self(keys.index_select(0, of_clicks)[:, :-1] + as_clicks, pairs)
        queries = F.pad(queries, (0, 1), value=BIAS_SCALE)
        boosts = pairs.sum((pairs.of_prefixes(listed) == clicked[:, None]) * boosts[:, None])
        own = (row_products(queries, keys, of_listed) + boosts).masked_fill(empty, NEVER)

        others = torch.addmm(correction, queries, keys.index_select(0, of_negatives).T)
        columns = torch.full_like(items, NONE)
        columns[of_negatives] = torch.arange(len(negatives))
        row, place = ((columns[of_listed] != NONE) & ~empty).nonzero().T
        others[row, columns[of_listed[row, place]]] = NEVER  # It is among the lesson's own.

        chances = torch.from_numpy(lessons.chances).float()
        others = others.logsumexp(1, keepdim=True)
        # A tiny catalogue may have no others.
        rest = (1 - chances.sum(1, keepdim=True)).clamp(min=0) * (others > NEVER / 2)
        return F.cross_entropy(torch.cat([own, others], 1), torch.cat([chances, rest], 1))


def learn(
    student: Student,
    lessons: Lessons,
    random: np.random.Generator,
    epochs: int = EPOCHS,
    advance: Callable[[int], None] = lambda lessons: None,
) -> None:
    """Train the student, with a learning rate that warms up and then falls to 0."""
    shares = np.sqrt(student.history.clicks_per_item + 0.1)
    shares /= shares.sum()
    correction = torch.tensor(-np.log(1 - (1 - shares) ** NEGATIVES), dtype=torch.float32)
    order = np.concatenate([random.permutation(len(lessons.items)) for _ in range(epochs)])
    steps = min(max(math.ceil(len(order) / BATCH), LEAST_STEPS), len(order))
    drawn = torch.from_numpy(random.choice(len(shares), (steps, NEGATIVES), p=shares))
    optimiser = LazyAdam(student, weight_decay=0.0)
    for step, rows in enumerate(np.array_split(order, steps)):
        negatives, done = drawn[step].unique(), (step + 0.5) / steps
        student.loss(lessons.at(rows), negatives, correction[negatives]).backward()
        optimiser.step(LEARNING_RATE * min(done / WARM_UP, 1 - done))
        advance(len(rows))
