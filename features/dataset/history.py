"""All that a model may know at one moment."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr, distinct_pairs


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

    def __post_init__(self) -> None:
        # Read-only like a store's mapped arrays, so that each kernel is compiled for one type.
        for array in (*self.sessions, *self.session_items, *self.item_sessions):
            array.flags.writeable = False

    @classmethod
    def of(
        cls,
        sessions: Csr,
        item_features: dict[str, Csr],
        is_target: NDArray[np.bool_],
        started_at: NDArray[np.int64] | None = None,
    ) -> "History":
        """Derive both incidences from the sessions."""
        owners, items = sessions.owners(), sessions.indices
        return cls(
            sessions=sessions,
            is_target=is_target,
            started_at=started_at,
            session_items=distinct_pairs(owners, items, sessions.rows),
            item_sessions=distinct_pairs(items, owners, item_features["category"].rows),
            item_features=item_features,
        )

    def without_last_clicks(self) -> "History":
        kept = np.ones(len(self.sessions.indices), np.bool_)
        kept[self.sessions.offsets[1:] - 1] = False
        sessions = self.sessions.keep(kept)
        return History.of(sessions, self.item_features, self.is_target[kept], self.started_at)

    def with_features_of(self, earlier: "History") -> "History":
        """Unknown for every feature that no item of `earlier` had."""
        features = dict(self.item_features)
        for name, values in self.item_features.items():
            if not len(earlier.item_features[name].indices):
                features[name] = values.keep(np.zeros(len(values.indices), np.bool_))
        return replace(self, item_features=features)

    @property
    def item_count(self) -> int:
        return self.item_sessions.rows

    @cached_property
    def clicks_per_item(self) -> NDArray[np.int64]:
        return np.bincount(self.sessions.indices, minlength=self.item_count)

    @cached_property
    def session_ages(self) -> NDArray[np.float64]:
        """Each session's age, by the clock where there is one, as a share of the history's span.

        One wrong date cannot stretch the span: it is twice the median age, and a date far past all
        the others counts as the latest of them.
        """
        ages = np.arange(self.sessions.rows)[::-1]
        if (times := self.started_at) is not None:
            middle, late = np.quantile(times, [0.5, 0.99], method="lower")
            now = times[times <= late + 2 * (late - middle)].max()
            if now > middle:
                ages = np.maximum(now - times, 0)
        return ages / max(2 * float(np.median(ages)), 1)
