"""The best few of many scores, and the rank of one, without sorting."""

import numpy as np
from numpy.typing import NDArray

from mgmi.features.kernels import njit

NONE = -1
"""In place of an item, where fewer than k are left."""

LANES = 1008
"""Not a power of two, at which a lane's scores would compete for one place in the cache."""


@njit(cache=True, nogil=True)
def top_items(scores: NDArray[np.float32], k: int) -> NDArray[np.int32]:
    """(rows, k): each row's best columns, best first. A tie goes to the lower column.

    A score of -inf is never chosen.
    """
    top = np.full((len(scores), k), NONE, np.int32)
    # Columns are dealt into lanes. Each lane's peak is found in one vectorised pass, and no score
    # below the k-th highest peak can be among the best, so only about k lanes are read again.
    width = scores.shape[1]
    peaks, keys = np.empty(min(max(LANES, 2 * k), width), np.float32), np.empty(width, np.int64)
    lanes, peak_bits = len(peaks), peaks.view(np.int32)
    for row in range(len(scores) if k and width else 0):
        values, bits = scores[row], scores[row].view(np.int32)
        floor, held = np.finfo(np.float32).min, 0
        peaks[:] = -np.inf
        for start in range(0, width, lanes):
            block = values[start : start + lanes]
            for lane in range(len(block)):
                peaks[lane] = block[lane] if block[lane] > peaks[lane] else peaks[lane]
        for lane in range(lanes):
            keys[lane] = key_of(peak_bits[lane], lane)
        floor = max(floor, peaks[column_of(largest(keys[:lanes], k).min())])
        for lane in range(lanes):
            for column in range(lane, width if peaks[lane] >= floor else 0, lanes):
                if values[column] >= floor:
                    keys[held] = key_of(bits[column], column)
                    held += 1
        for place, key in enumerate(np.sort(largest(keys[:held], k))[::-1]):
            top[row, place] = column_of(key)
    return top


@njit(cache=True, nogil=True)
def top_among(scores: NDArray[np.float32], columns: NDArray[np.int32], k: int) -> NDArray[np.int32]:
    """Do as `top_items` does, among some ascending columns."""
    top, theirs = np.empty((len(scores), k), np.int32), np.empty((1, len(columns)), np.float32)
    for row in range(len(scores)):
        for place, column in enumerate(columns):
            theirs[0, place] = scores[row, column]
        for place, best in enumerate(top_items(theirs, k)[0]):
            top[row, place] = NONE if best == NONE else columns[best]
    return top


@njit(cache=True, nogil=True)
def top_of_listed(
    items: NDArray[np.int32], scores: NDArray[np.float32], k: int
) -> NDArray[np.int32]:
    """Do as `top_items` does, for the scores of listed items. One listed twice has one score."""
    top, keys = np.full((len(items), k), NONE, np.int32), np.empty(items.shape[1], np.int64)
    for row in range(len(items)):
        bits, held, taken = scores[row].view(np.int32), 0, 0
        for place, item in enumerate(items[row]):
            keys[held] = key_of(bits[place], item)
            held += scores[row, place] > -np.inf
        for key in np.sort(keys[:held])[::-1]:
            if taken < k and (not taken or top[row, taken - 1] != column_of(key)):
                top[row, taken] = column_of(key)
                taken += 1
    return top


@njit(cache=True, nogil=True, inline="always")
def key_of(bits: int, column: int) -> np.int64:
    """Flipped so, a float's bits sort as it does, and one integer orders by score, then column."""
    return np.int64(bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | 0xFFFFFFFF - column


@njit(cache=True, nogil=True, inline="always")
def column_of(key: int) -> int:
    return 0xFFFFFFFF - (key & 0xFFFFFFFF)


@njit(cache=True, nogil=True)
def ranks_of(scores: NDArray[np.float32], columns: NDArray[np.int32]) -> NDArray[np.int32]:
    """The rank, from 1, of each row's given column. Ties count against it. 0 for a column of -1."""
    ranks = np.zeros(len(scores), np.int32)
    for row, column in enumerate(columns):
        if column >= 0:
            values, own, count = scores[row], scores[row, column], 0
            for place in range(len(values)):
                count += not values[place] < own
            ranks[row] = count
    return ranks


@njit(cache=True, nogil=True)
def largest(keys: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    """The largest of distinct keys, in no order: a quickselect in place, free of branches."""
    low, high = 0, len(keys)
    while low < count < high:
        middle = (low + high) // 2
        pivot = keys[middle]
        keys[middle] = keys[high - 1]
        edge = low
        for place in range(low, high - 1):
            key = keys[place]
            keys[place], keys[edge] = keys[edge], key
            edge += key > pivot
        keys[high - 1], keys[edge] = keys[edge], pivot
        if edge < count:
            low = edge + 1
        else:
            high = edge
    return keys[:count]
