"""The stored sessions that are most like a prefix."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr
from mgmi.features.dataset.history import History
from mgmi.features.kernels import njit, zeros
from mgmi.features.ranking.top_k import largest


class Search(NamedTuple):
    """How neighbours are found and weighed."""

    count: int  # type: ignore[assignment]  # It hides tuple.count.
    """How many neighbours to keep."""
    recent: int
    """Only each item's latest sessions are looked at, this many, which bounds a search's cost."""
    jaccard: bool = False
    """Jaccard similarity of the item sets; otherwise their cosine."""
    click_decay: float = 1.0
    """A click of the prefix counts this much less than the one after it."""


class Neighbours(NamedTuple):
    """(prefixes, count) arrays, in no order. An empty place has similarity 0."""

    sessions: NDArray[np.int32]
    similarity: NDArray[np.float32]


def find_neighbours(
    history: History,
    prefixes: Csr,
    before: NDArray[np.int64],
    search: Search,
    session_weights: NDArray[np.float32] | None = None,
) -> Neighbours:
    """Each prefix's nearest among the sessions numbered below `before`. Ties go to the later one.

    `session_weights`, one for each stored session, multiplies its similarity.
    """
    found = Neighbours(
        np.zeros((prefixes.rows, search.count), np.int32),
        np.zeros((prefixes.rows, search.count), np.float32),
    )
    sizes = history.session_items.offsets
    weights = np.empty(0, np.float32) if session_weights is None else session_weights
    _, recent, jaccard, decay = search
    stored = *history.item_sessions, sizes, weights
    with zeros(len(sizes) - 1, np.float32) as overlap:
        fill(*prefixes, before, *stored, recent, jaccard, decay, overlap, *found)
    return found


@njit(cache=True, nogil=True, error_model="numpy")
def fill(
    offsets: NDArray[np.int64],
    clicks: NDArray[np.int32],
    before: NDArray[np.int64],
    item_offsets: NDArray[np.int64],
    item_sessions: NDArray[np.int32],
    session_offsets: NDArray[np.int64],
    session_weights: NDArray[np.float32],
    recent: int,
    jaccard: bool,
    click_decay: float,
    overlap: NDArray[np.float32],
    sessions: NDArray[np.int32],
    similarity: NDArray[np.float32],
) -> None:
    met = np.empty(min(len(clicks) * recent, len(overlap)) + 1, np.int32)
    keys = np.empty(len(met), np.int64)
    values = np.empty(1, np.float32)
    bits = values.view(np.int32)
    for row in range(len(offsets) - 1):
        prefix = clicks[offsets[row] : offsets[row + 1]]
        size = found = 0
        for place in range(len(prefix)):
            item = prefix[place]
            if occurs(item, prefix[place + 1 :]):
                continue
            size += 1
            weight = max(click_decay ** (len(prefix) - 1 - place), 1e-12)
            holders = item_sessions[item_offsets[item] : item_offsets[item + 1]]
            stop = np.searchsorted(holders, before[row])
            for session in holders[max(stop - recent, 0) : stop]:
                met[found] = session
                found += overlap[session] == 0
                overlap[session] += weight
        for place in range(found):
            session = met[place]
            shared, other = (
                overlap[session],
                session_offsets[session + 1] - session_offsets[session],
            )
            overlap[session] = 0
            values[0] = shared / (size + other - shared if jaccard else np.sqrt(size * other))
            if len(session_weights):
                values[0] *= session_weights[session]
            # Positive floats sort as their bits do, so one integer orders by value, then session.
            keys[place] = np.int64(bits[0]) << 32 | session
        for place, key in enumerate(largest(keys[:found], sessions.shape[1])):
            bits[0] = key >> 32
            sessions[row, place], similarity[row, place] = key & 0xFFFFFFFF, values[0]


@njit(cache=True, nogil=True)
def occurs(item: int, items: NDArray[np.int32]) -> bool:
    for other in items:  # noqa: SIM110 - numba has no generators
        if other == item:
            return True
    return False
