"""A model's scores, as the later stages read them: the best items, or the scores of given ones."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr
from mgmi.features.kernels import njit
from mgmi.features.ranking.top_k import NONE, top_among, top_items


class Scores(ABC):
    """The score of every item for some predictions, which need not all have been worked out.

    Filters come first, then the re-ranker, and then `top` is the answer. An item that must not be
    recommended has -inf.
    """

    @abstractmethod
    def block(self, blocked: NDArray[np.bool_], rows: NDArray[np.int64] | None = None) -> None:
        """Rule out the marked items, (items,), for these predictions or for all."""

    @abstractmethod
    def exclude(self, items: Csr) -> None:
        """Rule out a few items for each prediction."""

    @abstractmethod
    def top(self, k: int) -> NDArray[np.int32]:
        """Return (predictions, k): the best items first, and NONE only where no more are left."""

    @abstractmethod
    def top_unclicked(self, k: int) -> NDArray[np.int32]:
        """Do as `top` does, among the items that nobody has clicked."""

    @abstractmethod
    def at(self, items: NDArray[np.int32]) -> NDArray[np.float32]:
        """Return the scores of (predictions, any number) items. NONE has -inf."""

    @abstractmethod
    def rewrite(self, items: NDArray[np.int32], scores: NDArray[np.float32]) -> None:
        """Give new scores to (predictions, any number) items, distinct in each row, or NONE."""


class ExactScores(Scores):
    """Every score, worked out."""

    def __init__(self, matrix: NDArray[np.float32], unclicked: NDArray[np.int32]) -> None:
        self.matrix, self.unclicked = matrix, unclicked

    def block(self, blocked: NDArray[np.bool_], rows: NDArray[np.int64] | None = None) -> None:
        penalty = np.where(blocked, np.float32(-np.inf), np.float32(0))
        self.matrix[slice(None) if rows is None else rows] += penalty

    def exclude(self, items: Csr) -> None:
        self.matrix[items.owners(), items.indices] = -np.inf

    def top(self, k: int) -> NDArray[np.int32]:
        return top_items(self.matrix, k)

    def top_unclicked(self, k: int) -> NDArray[np.int32]:
        return top_among(self.matrix, self.unclicked, k)

    def at(self, items: NDArray[np.int32]) -> NDArray[np.float32]:
        scores = self.matrix[np.arange(len(items))[:, None], items]
        scores[items == NONE] = -np.inf
        return scores

    def rewrite(self, items: NDArray[np.int32], scores: NDArray[np.float32]) -> None:
        write_at(self.matrix, items, scores)


@njit(cache=True, nogil=True)
def write_at(matrix: NDArray[Any], items: NDArray[np.int32], values: NDArray[Any]) -> None:
    for row in range(len(items)):
        for place, item in enumerate(items[row]):
            if item != NONE:
                matrix[row, item] = values[row, place]
