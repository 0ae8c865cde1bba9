"""From predictions to scores, in the same stages for evaluation and for serving."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr, offsets_of, ranges
from mgmi.features.dataset.sessions import Sessions
from mgmi.features.dataset.targets import CONTEXT, Targets
from mgmi.features.ranking.profiles import profiles_of
from mgmi.features.ranking.signals import Signals
from mgmi.features.ranking.top_k import ranks_of
from mgmi.model.base import Model
from mgmi.model.ranking.reranker import Reranker
from mgmi.model.ranking.retrieval import ExactScores, Scores
from mgmi.model.ranking.scoring import for_each_chunk, scores_of
from mgmi.model.ranking.screening import Screen

if TYPE_CHECKING:  # It needs faiss.
    from mgmi.model.ranking.index import ItemIndex


class Retrieved(NamedTuple):
    """The model's scores, and the predictions as the model was given them."""

    targets: Targets
    """Either all have a context, or none has."""
    scores: Scores
    from_past: bool
    """Whether the visitors' latest items stood in for the clicks."""

    @property
    def informed(self) -> bool:
        """Whether the model had anything to go on. Otherwise these are the bestsellers."""
        return bool(self.targets.stops[0] > self.targets.starts[0])


@dataclass(frozen=True)
class Ranker:
    """A frozen model, with the re-rankers that were fitted for it."""

    model: Model
    reranker: Reranker | None = None
    visitor_reranker: Reranker | None = None
    """For a returning visitor who has not clicked yet."""
    index: ItemIndex | Screen | None = None
    """It proposes candidates, in place of a score for every item. `rank` never uses it."""

    def on(self, model: Model) -> Ranker:
        """Return the same re-rankers on a model of a later history, reading that one's signals."""
        signals = None
        for reranker in filter(None, [self.reranker, self.visitor_reranker]):
            signals = signals or Signals(
                model.history, reranker.signals.names, model.item_vectors()
            )
            reranker.use(signals)
        return replace(self, model=model, index=None)

    def each_part(
        self, targets: Targets, work: Callable[[Retrieved, NDArray[np.int64]], None]
    ) -> None:
        """Score the targets in chunks, and call `work` with each and its rows of `targets`."""

        def score(chunk: Targets, span: slice) -> None:
            rows, returns = np.arange(span.start, span.stop), (chunk.lengths == 0) & chunk.returning
            for some, their_rows, from_past in split(chunk, rows, returns):
                given = self.as_given(some, from_past)
                for part, at, _ in split(given, their_rows, given.lengths > 0):
                    work(self.retrieve(part, from_past), at)

        for_each_chunk(self.model, targets, score)

    def as_given(self, targets: Targets, from_past: bool) -> Targets:
        """Return the predictions with the contexts that the model is to read."""
        if from_past:
            targets = targets.with_contexts(self.latest_items(targets))
        return targets.unordered() if self.model.history.baskets else targets

    def retrieve(self, targets: Targets, from_past: bool) -> Retrieved:
        history = self.model.history
        scores = (
            self.index.scores(targets)
            if self.index
            else ExactScores(scores_of(self.model, targets), history.unclicked_items)
        )
        if history.baskets and not from_past:  # The rest of a basket is never what it holds.
            scores.exclude(targets.so_far())
        return Retrieved(targets, scores, from_past)

    def latest_items(self, targets: Targets) -> Sessions:
        """Return a session for each visitor, of their items, the most telling one last."""
        assert targets.pasts
        profiles = profiles_of(targets.pasts, self.model.history.item_count, 0)
        lengths = np.minimum(profiles.items.lengths, CONTEXT)[profiles.rows]
        firsts = profiles.items.offsets[profiles.rows]
        entries = np.repeat(firsts + lengths - 1, lengths) - ranges(0 * lengths, lengths)
        return Sessions(Csr(offsets_of(lengths), profiles.items.indices[entries]))

    def rerank(self, retrieved: Retrieved) -> None:
        """Rewrite the scores of the best candidates, if there is a re-ranker for such targets."""
        reranker = self.visitor_reranker if retrieved.from_past else self.reranker
        if reranker and retrieved.informed:
            reranker.rerank(retrieved.targets, retrieved.scores)

    def rank(
        self, targets: Targets, k: int = 0, advance: Callable[[int], None] = lambda targets: None
    ) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Return each target's rank (stages, targets) and the best items (stages, targets, k).

        The first stage is the model's own, and any second one the re-rankers'. Rank 0 is a target
        that the model does not know.
        """
        stages = 2 if self.reranker or self.visitor_reranker else 1
        ranks = np.empty((stages, len(targets)), np.int32)
        tops = np.empty((stages, len(targets), k), np.int32)

        def rank(part: Retrieved, rows: NDArray[np.int64]) -> None:
            assert isinstance(part.scores, ExactScores)
            for stage in range(stages):
                if stage:
                    self.rerank(part)
                ranks[stage, rows] = ranks_of(part.scores.matrix, part.targets.items)
                tops[stage, rows] = part.scores.top(k)
            advance(len(rows))

        replace(self, index=None).each_part(targets, rank)
        return ranks, tops


def split(
    targets: Targets, rows: NDArray[np.int64], marked: NDArray[np.bool_]
) -> Iterator[tuple[Targets, NDArray[np.int64], bool]]:
    """Yield the marked targets and the others, with their rows and their mark, if there are any."""
    if np.count_nonzero(marked) in (0, len(marked)):
        yield targets, rows, bool(marked[0])
    else:
        yield targets[~marked], rows[~marked], False
        yield targets[marked], rows[marked], True


def rank_targets(model: Model, targets: Targets) -> NDArray[np.int32]:
    """Return each target's rank among all the model's items, with no re-ranker."""
    return Ranker(model).rank(targets)[0][0]
