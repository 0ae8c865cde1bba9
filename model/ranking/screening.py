"""Exact lists for a few predictions: every item is scored roughly, and the best ones again."""

import numpy as np
import torch
from numpy.typing import NDArray

from mgmi.features.dataset.targets import Targets
from mgmi.features.kernels import njit
from mgmi.features.ranking.byte_table import ByteTable
from mgmi.features.ranking.top_k import NONE, top_items, top_of_listed
from mgmi.model.base import Model, Network
from mgmi.model.nn.batch import Batch
from mgmi.model.ranking.retrieval import ExactScores, Scores, write_at
from mgmi.model.ranking.scoring import scores_of

LEAST_VALUES = 1 << 19
"""A smaller table of keys stays in the processor's cache, and is read whole."""
MOST_ROWS = 64
"""More predictions than this share one reading of the whole table well enough."""
MOST_UNCLICKED = 1 / 4
"""All unclicked items are scored exactly, so they must be a small share."""
HEAVIEST = 256
"""Tempering them needs the total of the others, in which so many are exact."""


class Screen:
    """A network's keys in bytes."""

    def __init__(self, network: Network) -> None:
        self.network, self.keys = network, network.frozen_keys.numpy()
        self.table = ByteTable(self.keys)

    @classmethod
    def of(cls, model: Model) -> Screen | None:
        """Return a screen for the model, if it would gain from one."""
        if not isinstance(model, Network) or model.device.type != "cpu":
            return None
        keys = model.frozen_keys
        gains = keys.numel() >= LEAST_VALUES and len(model.unclicked) <= MOST_UNCLICKED * len(keys)
        return cls(model) if gains and keys.isfinite().all() else None

    @torch.inference_mode()
    def scores(self, targets: Targets) -> Scores:
        """Score some predictions, of which either all have a context or none has."""
        network, unclicked = self.network, self.network.history.unclicked_items
        if len(targets) <= MOST_ROWS and targets.stops[0] > targets.starts[0]:
            queries = network.queries(Batch(targets, network.device))
            vectors = np.ascontiguousarray(queries.vectors.numpy())
            if np.isfinite(vectors).all():
                scores = ScreenedScores(self, vectors, unclicked)
                scores.boost(queries.prefix.numpy(), queries.item.numpy(), queries.boost.numpy())
                if len(unclicked):
                    self.level_unclicked(scores)
                return scores
        return ExactScores(scores_of(network, targets), unclicked)

    def level_unclicked(self, scores: ScreenedScores) -> None:
        """Give the items that nobody has clicked the level that `Network.score` gives them."""
        scores.at(np.tile(scores.unclicked, (len(scores.matrix), 1)))
        if self.network.prior is not None:
            scores.matrix += self.network.prior.numpy()
        else:
            scores.at(top_items(scores.matrix, HEAVIEST))
            self.network.temper_unclicked(torch.from_numpy(scores.matrix))


class ScreenedScores(ExactScores):
    """The matrix holds rough scores, and each is replaced by the exact one before it is read."""

    def __init__(
        self, screen: Screen, vectors: NDArray[np.float32], unclicked: NDArray[np.int32]
    ) -> None:
        matrix, self.bounds = screen.table.products(vectors)
        super().__init__(matrix, unclicked)
        self.state = matrix, np.zeros(matrix.shape, np.bool_), vectors, screen.keys
        self.rewritten = np.empty((len(matrix), 0), np.int32)
        self.peaks = np.full(len(matrix), np.inf, np.float32)
        """No item but a rewritten one scores higher."""

    def boost(
        self, rows: NDArray[np.int64], items: NDArray[np.int64], boosts: NDArray[np.float32]
    ) -> None:
        add_boosts(*self.state, rows, items, boosts)

    def at(self, items: NDArray[np.int32]) -> NDArray[np.float32]:
        return exact_at(*self.state, np.ascontiguousarray(items))

    def top(self, k: int) -> NDArray[np.int32]:
        return exact_top(*self.state, self.bounds, self.rewritten, self.peaks, k)

    def rewrite(self, items: NDArray[np.int32], scores: NDArray[np.float32]) -> None:
        write_at(self.matrix, items, scores)
        write_at(self.state[1], items, items != NONE)  # Nothing is to replace the new scores.
        self.rewritten = np.concatenate([self.rewritten, items], 1)


Matrix = NDArray[np.float32]


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def exact_score(
    matrix: Matrix, exact: NDArray[np.bool_], vectors: Matrix, keys: Matrix, row: int, item: int
) -> np.float32:
    if not exact[row, item] and matrix[row, item] > -np.inf:
        query, key, total = vectors[row], keys[item], np.float32(0)
        for column in range(len(query)):
            total += query[column] * key[column]
        matrix[row, item], exact[row, item] = total, True
    return matrix[row, item]


@njit(cache=True, nogil=True)
def add_boosts(
    matrix: Matrix,
    exact: NDArray[np.bool_],
    vectors: Matrix,
    keys: Matrix,
    rows: NDArray[np.int64],
    items: NDArray[np.int64],
    boosts: NDArray[np.float32],
) -> None:
    for entry, row in enumerate(rows):
        own = exact_score(matrix, exact, vectors, keys, row, items[entry])
        matrix[row, items[entry]] = own + boosts[entry]


@njit(cache=True, nogil=True)
def exact_at(
    matrix: Matrix,
    exact: NDArray[np.bool_],
    vectors: Matrix,
    keys: Matrix,
    items: NDArray[np.int32],
) -> Matrix:
    scores = np.full(items.shape, -np.inf, np.float32)
    for row in range(len(items)):
        for place, item in enumerate(items[row]):
            if item != NONE:
                scores[row, place] = exact_score(matrix, exact, vectors, keys, row, np.int64(item))
    return scores


@njit(cache=True, nogil=True)
def exact_top(
    matrix: Matrix,
    exact: NDArray[np.bool_],
    vectors: Matrix,
    keys: Matrix,
    bounds: NDArray[np.float32],
    rewritten: NDArray[np.int32],
    peaks: NDArray[np.float32],
    k: int,
) -> NDArray[np.int32]:
    """Look deeper until no item that was not looked at can reach the k-th score."""
    top = top_of_listed(rewritten, exact_at(matrix, exact, vectors, keys, rewritten), k)
    for row in range(len(matrix) if k else 0):
        if top[row, -1] != NONE and matrix[row, top[row, -1]] > peaks[row]:
            continue  # The re-ranker has lifted enough items above all others.
        depth, one = k + k // 2 + 8, slice(row, row + 1)
        while True:
            items = top_items(matrix[one], depth)
            ceiling = matrix[row, items[0, -1]] + bounds[row]
            scores = exact_at(matrix[one], exact[one], vectors[one], keys, items)
            top[one] = top_of_listed(items, scores, k)
            if items[0, -1] == NONE or matrix[row, top[row, -1]] > ceiling:
                break
            depth *= 3
        peaks[row] = matrix[row, top[row, 0]]
    return top
