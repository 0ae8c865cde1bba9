"""Signals of how much a candidate is like the session's items, and like its visitor's."""

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr
from mgmi.features.dataset.history import History
from mgmi.features.kernels import zeros
from mgmi.features.ranking.groups.base import Query
from mgmi.features.ranking.profiles import LATELY
from mgmi.features.ranking.similarity import Sparse, affinities, similar_items

NEAREST = 128
"""The items that are kept as similar to each, by the sessions that they share."""
FROM_VISITOR = 64
CLICK_DECAY = 0.8
RECENT_HALF_LIFE = 1 / 16
"""As a share of the history's span."""


class LikenessSignals:
    """The mean similarity to the session's items, to its last item and to the visitor's items.

    The similarity of two items is the product of one's row of `left` and the other's of `right`.
    """

    def __init__(self, name: str, history: History, left: Sparse, right: Sparse) -> None:
        self.left, self.right, self.baskets = left, right, history.baskets
        self.width = int(right.indices.max(initial=0)) + 1
        self.sides = [
            "session",
            *["last"] * (not self.baskets),
            *["visitor"] * history.has_visitors,
        ]
        self.names = tuple(f"{name}_{side}" for side in self.sides)

    @classmethod
    def by_sessions(cls, history: History, recent: bool) -> LikenessSignals:
        """A long session says less of any two of its items, and so counts less."""
        weights = history.session_items.lengths**-0.5
        if recent:
            weights *= 0.5 ** np.minimum(history.session_ages / RECENT_HALF_LIFE, 20)
        near = similar_items(history.session_items, history.item_count, NEAREST, weights)
        name = "together_recent" if recent else "together"
        return cls(name, history, near, Sparse.identity(history.item_count))

    @classmethod
    def by_feature(cls, history: History, feature: str) -> LikenessSignals:
        vectors = Sparse.tf_idf(history.item_features[feature])
        return cls(f"like_{feature}", history, vectors, vectors)

    def fill(self, query: Query, out: NDArray[np.float32]) -> None:
        for column, side in enumerate(self.sides):
            if found := self.bags(side, query):
                with zeros(self.width, np.float32) as total:
                    sides = self.left, self.right, total
                    out[..., column] = affinities(*found, *sides, query.candidates)

    def bags(self, side: str, query: Query) -> tuple[Sparse, NDArray[np.int64]] | None:
        """Return weighted items, with weights that add up to 1, and each prediction's row."""
        items, rows = query.prefixes, np.arange(query.prefixes.rows)
        if side == "last":
            return Sparse.of(Csr(np.arange(len(rows) + 1), items.indices[query.lasts])), rows
        if side == "session":
            ages = query.lasts[items.owners()] - np.arange(len(items.indices))
            weights = (1.0 if self.baskets else CLICK_DECAY) ** ages
        elif profiles := query.profiles:
            offsets, entries = profiles.leading(FROM_VISITOR)
            items, rows = Csr(offsets, profiles.items.indices[entries]), profiles.rows
            weights = profiles.of_item[entries, LATELY]
        else:
            return None
        owners = items.owners()
        return Sparse.of(items, weights / np.bincount(owners, weights)[owners]), rows
