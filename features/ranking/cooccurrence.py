"""What stored sessions say of the items that might follow a prefix. The loops behind signals."""

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr
from mgmi.features.kernels import njit
from mgmi.features.ranking.neighbours import Neighbours
from mgmi.features.ranking.top_k import NONE, largest

COOCCURRENCE = (
    "neighbours",
    "neighbours_recent",
    "neighbours_next",
    "follows_last",
    "follows_last_recent",
    "follows_last_two",
    "precedes_last",
    "near_last",
    "near_earlier",
)
SIMILAR, RECENT, NEXT, FOLLOWS, FOLLOWS_RECENT, TWO, PRECEDES, NEAR, EARLIER = range(
    len(COOCCURRENCE)
)

# These bound the work for a prefix, however large the log or long a session.
OCCURRENCES = 600
CLICKS_BACK = 5
REACH = 4
NEIGHBOUR_CLICKS = 200


@njit(cache=True, nogil=True, error_model="numpy")
def gather_cooccurrence(
    prefixes: Csr,
    neighbours: Neighbours,
    sessions: Csr,
    item_events: Csr,
    event_sessions: NDArray[np.int32],
    recency: NDArray[np.float32],
    slots: NDArray[np.int32],
    age: NDArray[np.int8],
    candidates: NDArray[np.int32],
    evidence: NDArray[np.float32],
) -> None:
    """Fill the places of `candidates` that hold NONE, with the prefix's own items and then the
    best supported others, and write the first columns of `evidence` for all of them.

    `slots` and `age` are scratch, with a zero for each item.
    """
    reached = (
        neighbours.sessions.shape[1] * NEIGHBOUR_CLICKS + CLICKS_BACK * OCCURRENCES * 2 * REACH
    )
    room = min(reached + candidates.shape[1], len(slots)) + 1
    sums, met = np.empty((room, len(COOCCURRENCE)), np.float32), np.empty(room, np.int32)
    for row in range(len(candidates)):
        prefix = prefixes.indices[prefixes.offsets[row] : prefixes.offsets[row + 1]]
        for place, item in enumerate(prefix):
            age[item] = len(prefix) - place  # From 1, for the last click.
        met[0] = 0
        similar, similarity = neighbours.sessions[row], neighbours.similarity[row]
        add_neighbours(similar, similarity, age, sessions, recency, sums, slots, met)
        add_surroundings(prefix, sessions, item_events, event_sessions, recency, sums, slots, met)
        complete(candidates[row], prefix, sums, slots, met)
        for place, item in enumerate(candidates[row]):
            if item != NONE:
                for column in range(len(COOCCURRENCE)):
                    evidence[row, place, column] = sums[abs(slots[item]), column]
        for item in met[1 : met[0] + 1]:
            slots[item] = 0
        for item in prefix:
            age[item] = 0


@njit(cache=True, nogil=True, inline="always")
def slot_of(
    item: int, sums: NDArray[np.float32], slots: NDArray[np.int32], met: NDArray[np.int32]
) -> int:
    """An item's row of `sums`, begun at 0 when it is first met. `met[0]` counts the rows."""
    if not slots[item]:
        met[0] += 1
        slots[item], met[met[0]] = met[0], item
        for column in range(len(COOCCURRENCE)):
            sums[met[0], column] = 0
    return slots[item]


@njit(cache=True, nogil=True)
def fetch(
    numbers: NDArray[np.int32], sessions: Csr, recency: NDArray[np.float32]
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float32]]:
    """These sessions' starts, stops and recency. Read together, their cache misses overlap, which
    halves the time of the loops below."""
    stops = sessions.offsets[numbers + 1]
    _ = sessions.indices[stops - 1]  # Brings their clicks into the cache too.
    return sessions.offsets[numbers], stops, recency[numbers]


@njit(cache=True, nogil=True, error_model="numpy")
def add_neighbours(
    similar: NDArray[np.int32],
    similarity: NDArray[np.float32],
    age: NDArray[np.int8],
    sessions: Csr,
    recency: NDArray[np.float32],
    sums: NDArray[np.float32],
    slots: NDArray[np.int32],
    met: NDArray[np.int32],
) -> None:
    clicks, total = sessions.indices, (similarity * similarity).sum()
    starts, stops, recent = fetch(similar, sessions, recency)
    for place, stop in enumerate(stops):
        if not similarity[place]:
            continue
        weight = similarity[place] ** 2 / total
        start = max(starts[place], stop - NEIGHBOUR_CLICKS)
        anchor, youngest = start, 127  # The neighbour's click of the latest item that both hold.
        for event in range(start, stop):
            if 0 < age[clicks[event]] < youngest:
                anchor, youngest = event, age[clicks[event]]
        for event in range(start, stop):
            slot = slot_of(clicks[event], sums, slots, met)
            sums[slot, SIMILAR] += weight
            sums[slot, RECENT] += weight * recent[place]
            if event > anchor:
                sums[slot, NEXT] += weight / ((event - anchor) * youngest)


@njit(cache=True, nogil=True, error_model="numpy")
def add_surroundings(
    prefix: NDArray[np.int32],
    sessions: Csr,
    item_events: Csr,
    event_sessions: NDArray[np.int32],
    recency: NDArray[np.float32],
    sums: NDArray[np.float32],
    slots: NDArray[np.int32],
    met: NDArray[np.int32],
) -> None:
    """What was clicked around the latest occurrences of the prefix's last few items."""
    clicks = sessions.indices
    before_last = prefix[-2] if len(prefix) > 1 else NONE
    for back in range(min(len(prefix), CLICKS_BACK)):
        item = prefix[len(prefix) - 1 - back]
        events = item_events.indices[item_events.offsets[item] : item_events.offsets[item + 1]]
        events = events[-(OCCURRENCES // (1 + 2 * back)) :]
        share = 1 / (len(events) + 1)
        starts, stops, recent = fetch(event_sessions[events], sessions, recency)
        for place, event in enumerate(events):
            start, stop = starts[place], stops[place]
            for other in range(max(start, event - REACH), min(stop, event + REACH + 1)):
                if other == event:
                    continue
                slot = slot_of(clicks[other], sums, slots, met)
                sums[slot, EARLIER if back else NEAR] += share / (abs(other - event) * max(back, 1))
                if back == 0 and other == event - 1:
                    sums[slot, PRECEDES] += share
                elif back == 0 and other == event + 1:
                    sums[slot, FOLLOWS] += share
                    sums[slot, FOLLOWS_RECENT] += recent[place]
                    sums[slot, TWO] += event > start and clicks[event - 1] == before_last


@njit(cache=True, nogil=True)
def complete(
    candidates: NDArray[np.int32],
    prefix: NDArray[np.int32],
    sums: NDArray[np.float32],
    slots: NDArray[np.int32],
    met: NDArray[np.int32],
) -> None:
    """Pack the given candidates, once each, and add to them. A chosen item's slot is negated."""
    held = 0
    for item in np.concatenate((candidates, prefix[::-1])):
        if item != NONE and slots[item] >= 0 and held < len(candidates):
            slots[item] = -slot_of(item, sums, slots, met)
            candidates[held] = item
            held += 1
    candidates[held:] = NONE
    support, keys, others = np.empty(1, np.float32), np.empty(met[0], np.int64), 0
    for slot in range(1, met[0] + 1):
        support[0] = sums[slot, SIMILAR] + sums[slot, NEAR] + sums[slot, EARLIER]
        keys[others] = np.int64(support.view(np.int32)[0]) << 32 | met[slot]
        others += slots[met[slot]] > 0
    for place, key in enumerate(largest(keys[:others], len(candidates) - held)):
        candidates[held + place] = key & 0xFFFFFFFF
