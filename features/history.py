"""All that a model may know at one moment."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mgmi.features.csr import Csr


@dataclass(frozen=True)
class History:
    """The sessions up to the end of a split, and the items known by then.

    Sessions and items keep the store's numbers: both are a leading range of them.
    """

    sessions: Csr
    """Each session's items, in click order."""
    is_target: NDArray[np.bool_]
    """For each entry of `sessions.indices`, whether it is to be predicted."""
    started_at: NDArray[np.int64] | None
    """Each session's start in microseconds since 1970 UTC; None for a log without times."""
    session_items: Csr
    """Each session's distinct items, ascending: the hyperedges."""
    item_sessions: Csr
    """Each item's sessions, ascending. Empty for an item that is only listed in the catalogue."""
    item_features: dict[str, Csr]
    """Each item's values of "price_level", "category" and any attribute. Unknown is an empty row.

    A price level is its own number. Other values are numbered by the first item that has them,
    so a number never depends on later splits. An item's main value comes first in its row.
    """

    @property
    def item_count(self) -> int:
        return self.item_sessions.rows

    @cached_property
    def clicks_per_item(self) -> NDArray[np.int64]:
        return np.bincount(self.sessions.indices, minlength=self.item_count)
