"""Where a batch's clicks stand. For one request, each of these loops saves a dozen array calls."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mgmi.features.kernels import njit

Numbers = NDArray[np.int64]


class Layout(NamedTuple):
    window_offsets: Numbers
    places: Numbers
    """(clicks,) where each stands in the targets' log."""
    positions: Numbers
    """(clicks,) each one's place in its window."""
    last: Numbers
    """(prefixes,) which click is the last of each."""
    pair_offsets: Numbers
    prefix: Numbers
    click: Numbers
    age: Numbers
    """(pairs,) as `Pairs` has them."""


@njit(cache=True, nogil=True)
def lay_out(starts: Numbers, stops: Numbers) -> Layout:
    """Lay the prefixes `starts:stops` of a log end to end. Neighbours share a common start."""
    count, total = len(starts), 0
    for row in range(count):
        total += stops[row] - starts[row]
    windows, pairs = np.zeros(count + 1, np.int64), np.zeros(count + 1, np.int64)
    places, positions = np.empty(total, np.int64), np.empty(total, np.int64)
    prefix, click, age = np.empty_like(places), np.empty_like(places), np.empty_like(places)
    last, opened, first, clicks = np.empty(count, np.int64), 0, 0, 0
    for row in range(count):
        if not row or starts[row] != starts[row - 1]:
            opened, first = opened + 1, clicks
        length = stops[row] - starts[row]
        for position in range(length):
            places[first + position], positions[first + position] = starts[row] + position, position
            pair = pairs[row] + position
            prefix[pair], click[pair], age[pair] = row, first + position, length - 1 - position
        clicks = max(clicks, first + length)
        windows[opened], pairs[row + 1], last[row] = clicks, pairs[row] + length, first + length - 1
    return Layout(
        windows[: opened + 1], places[:clicks], positions[:clicks], last, pairs, prefix, click, age
    )


@njit(cache=True, nogil=True)
def distinct_items(offsets: Numbers, items: NDArray[np.int32]) -> tuple[Numbers, Numbers, Numbers]:
    """Return the row and the item of each distinct pair of them, sorted, and each entry's pair."""
    rows, found = np.empty(len(items), np.int64), np.empty(len(items), np.int64)
    of_entry, count = np.empty(len(items), np.int64), 0
    for row in range(len(offsets) - 1):
        entries, first = range(offsets[row], offsets[row + 1]), count
        for entry in entries:  # An insertion sort, as rows are short.
            place = first
            while place < count and found[place] < items[entry]:
                place += 1
            if place == count or found[place] != items[entry]:
                for later in range(count, place, -1):
                    found[later] = found[later - 1]
                found[place], rows[count], count = items[entry], row, count + 1
        for entry in entries:
            of_entry[entry] = first
            while found[of_entry[entry]] != items[entry]:
                of_entry[entry] += 1
    return rows[:count], found[:count], of_entry


@njit(cache=True, nogil=True)
def time_steps(lengths: Numbers) -> tuple[Numbers, Numbers, Numbers]:
    """Do as `by_time_step` says, for sequences that lie end to end."""
    sizes = np.zeros(lengths.max() + 1, np.int64)
    for length in lengths:
        for step in range(length):
            sizes[step] += 1
    order, undo = np.empty(lengths.sum(), np.int64), np.empty(lengths.sum(), np.int64)
    ranks, click = sizes.copy(), 0  # A sequence comes after all the longer ones.
    for length in lengths:
        at = ranks[length]
        ranks[length] += 1
        for step in range(length):
            order[at], undo[click] = click, at
            at, click = at + sizes[step], click + 1
    return order, undo, sizes[:-1]
