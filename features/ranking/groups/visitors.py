"""Signals from the earlier sessions of a session's visitor."""

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import distinct_pairs
from mgmi.features.dataset.history import History
from mgmi.features.dataset.sessions import UNKNOWN
from mgmi.features.ranking.groups.base import Query, sum_by_item
from mgmi.features.ranking.profiles import OF_VISITOR, OF_VISITOR_ITEM


class VisitorSignals:
    def __init__(self, history: History) -> None:
        types = [f"visitor_event_{name}" for name in history.event_types[: history.event_count]]
        self.names = (
            *("visitors", "return_rate", "visitor_away", "visitor_known_share"),
            *OF_VISITOR,
            *OF_VISITOR_ITEM,
            *types,
        )
        self.of_item = item_signals(history)

    def fill(self, query: Query, out: NDArray[np.float32]) -> None:
        out[..., :2] = self.of_item[query.candidates]
        if not (profiles := query.profiles) or not (pasts := query.targets.pasts):
            return
        whole, by_item = np.split(out[..., 4:], [len(OF_VISITOR)], 2)
        whole[:] = profiles.of_visitor[profiles.rows, None]
        sum_by_item(profiles.items, profiles.rows, profiles.of_item, query.candidates, by_item)
        out[..., 2] = 1 + pasts.away[:, None]
        owners = query.prefixes.owners()
        clicks = profiles.rows[owners] << 32 | query.prefixes.indices
        known = np.isin(clicks, profiles.items.owners() << 32 | profiles.items.indices, kind="sort")
        out[..., 3] = (np.bincount(owners, known) / query.prefixes.lengths)[:, None]


def item_signals(history: History) -> NDArray[np.float32]:
    """Return each item's visitors, and the share of its sessions in which one came back to it."""
    assert history.log.visitors is not None
    visitors = history.log.visitors[history.item_sessions.indices]
    items, visitors = (
        history.item_sessions.owners()[visitors != UNKNOWN],
        visitors[visitors != UNKNOWN],
    )
    sessions = np.bincount(items, minlength=history.item_count)
    distinct = distinct_pairs(items, visitors, history.item_count).lengths
    return np.stack([distinct, (sessions - distinct + 0.5) / (sessions + 5)], 1, dtype=np.float32)
