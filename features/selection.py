"""The best few of many scores, and the rank of one, without sorting."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

NONE = -1
"""In place of an item, where fewer than k are left."""

BLOCK = 64


@njit(cache=True, nogil=True)
def top_items(scores: NDArray[np.float32], k: int) -> NDArray[np.int32]:
    """(rows, k): each row's best columns, best first. A tie goes to the lower column.

    A score of -inf is never chosen.
    """
    top = np.full((len(scores), k), NONE, np.int32)
    keys = np.empty(2 * k + BLOCK, np.int64)
    for row in range(len(scores) if k else 0):
        values, bits = scores[row], scores[row].view(np.int32)
        floor, held = np.float32(-np.inf), 0
        for start in range(0, len(values), BLOCK):
            block = values[start : start + BLOCK]
            above = 0
            for place in range(len(block)):  # Vectorised, and most blocks end here.
                above += block[place] > floor
            for column in range(start, start + len(block) if above else start):
                # Flipped so, a float's bits sort as it does, and one integer orders both.
                ordered = bits[column] ^ (bits[column] >> 31 & 0x7FFFFFFF)
                keys[held] = np.int64(ordered) << 32 | 0xFFFFFFFF - column
                held += values[column] > floor
            if held >= 2 * k:
                floor = values[0xFFFFFFFF - (largest(keys[:held], k).min() & 0xFFFFFFFF)]
                held = k
        for place, key in enumerate(np.sort(largest(keys[:held], k))[::-1]):
            top[row, place] = 0xFFFFFFFF - (key & 0xFFFFFFFF)
    return top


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
