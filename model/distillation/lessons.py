"""Sessions that a run makes up, with its answer after each of their clicks.

A run's signals have seen its real sessions, so its answers to those would give their next clicks
away. Made-up ones are as new to it as a visitor's, and the student never reads anyone's.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr, offsets_of
from mgmi.features.dataset.sessions import UNKNOWN, Sessions
from mgmi.features.dataset.targets import Targets
from mgmi.features.ranking.top_k import NONE
from mgmi.model.base import Model
from mgmi.model.evaluation.metrics import found_in
from mgmi.model.ranking.ranker import Ranker, Retrieved

CLICKS = 20
"""The student reads this many of a session's latest clicks."""
CANDIDATES = 128
"""The run's chances are a softmax over this many of its best items."""
KEPT = 48
"""An answer lists this many: the session's own items, and the likeliest of the others."""
JUMP = 0.1
"""The chance that a visitor's next click is none of the run's candidates."""


class Lessons(NamedTuple):
    targets: Targets
    items: NDArray[np.int32]
    """(targets, any number), padded with NONE."""
    chances: NDArray[np.float16]
    """Each one's chance to come next. What a row lacks of 1 is that of all other items."""

    def at(self, rows: NDArray[np.int64]) -> Lessons:
        return Lessons(self.targets[rows], self.items[rows], self.chances[rows])


def make_lessons(
    teacher: Ranker,
    count: int,
    random: np.random.Generator,
    advance: Callable[[int], None] = lambda lessons: None,
) -> Lessons:
    """Walk about `count` clicks, each drawn from the teacher's answer to those before it."""
    known = (teacher.model.history.sessions.lengths - 1).clip(1, CLICKS)
    lengths = random.choice(known, max(round(count / known.mean()), 1))
    offsets = offsets_of(lengths)
    clicks = random.choice(teacher.model.history.item_count, offsets[-1], p=openings(teacher.model))
    log = Sessions(Csr(offsets, clicks.astype(np.int32)))
    clicks, unknown = log.clicks.indices, np.full(offsets[-1], UNKNOWN, np.int32)
    targets = Targets.at(log, log.clicks.owners(), np.arange(len(clicks)) + 1, unknown, None)
    shape = len(targets), KEPT
    lessons = Lessons(targets, np.empty(shape, np.int32), np.empty(shape, np.float16))
    prefixes = np.zeros(len(lengths), np.int64)
    for step in range(lengths.max()):
        going = np.flatnonzero(lengths > step)
        rows = offsets[going] + step
        # Sessions that are the same so far share one answer.
        keys = prefixes[going] << 32 | clicks[rows]
        _, first, prefixes[going] = np.unique(keys, return_index=True, return_inverse=True)
        items, chances = answers(teacher, targets[rows[first]], advance)
        advance(len(rows) - len(first))
        drawn = draw(items, chances, prefixes[going], random)
        follows = (lengths[going] > step + 1) & (drawn != NONE)
        clicks[rows[follows] + 1] = drawn[follows]
        lessons.items[rows] = items[prefixes[going], :KEPT]
        lessons.chances[rows] = chances[prefixes[going], :KEPT]
    return lessons


def openings(model: Model) -> NDArray[np.float64]:
    """Return each item's chance to open a session. Rare ones get more than their share."""
    counts, selling = model.history.clicks_per_item, model.fallback.astype(np.float64)
    shares = (counts / counts.sum() + selling / selling.sum() + 0.1 / len(counts)) ** 0.75
    return shares / shares.sum()


def answers(
    teacher: Ranker, targets: Targets, advance: Callable[[int], None]
) -> tuple[NDArray[np.int32], NDArray[np.float16]]:
    """Return the teacher's candidates, the session's own first, and their chances."""
    shape = len(targets), CANDIDATES
    items, chances = np.empty(shape, np.int32), np.empty(shape, np.float16)

    def answer(part: Retrieved, rows: NDArray[np.int64]) -> None:
        teacher.rerank(part)
        top = part.scores.top(CANDIDATES)
        order = np.argsort(~found_in(top, part.targets.prefixes()), 1, kind="stable")
        items[rows] = top = np.take_along_axis(top, order, 1)
        scores = part.scores.at(top)
        odds = np.exp(scores - scores.max(1, keepdims=True, initial=-1e30))
        chances[rows] = odds * ((1 - JUMP) / odds.sum(1, keepdims=True).clip(1))
        advance(len(rows))

    teacher.each_part(targets, answer)
    return items, chances


def draw(
    items: NDArray[np.int32],
    chances: NDArray[np.float16],
    rows: NDArray[np.int64],
    random: np.random.Generator,
) -> NDArray[np.int32]:
    """Draw an item from each of these rows, or NONE with the chance that the row leaves over."""
    passed = chances.cumsum(1, np.float32)[rows] < random.random((len(rows), 1), np.float32)
    places = passed.sum(1)
    return np.where(places < CANDIDATES, items[rows, places % CANDIDATES], NONE)
