"""How alike items are: by the sessions that hold both, or by the features that both have."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr, distinct_pairs
from mgmi.features.kernels import njit
from mgmi.features.ranking.top_k import NONE, column_of, key_of, largest

LONGEST = 1000
"""A session with more distinct items than this ties none of them together."""
RECENT = 2000
"""Only each item's latest sessions are read."""


class Sparse(NamedTuple):
    """A sparse matrix: a `Csr` of columns, with a value for each entry."""

    offsets: NDArray[np.int64]
    indices: NDArray[np.int32]
    values: NDArray[np.float32]

    @classmethod
    def of(cls, rows: Csr, values: NDArray[np.floating] | float = 1.0) -> Sparse:
        """Copy the arrays, so that each kernel is compiled for one type of them."""
        entries = np.full(len(rows.indices), values, np.float32)
        return cls(rows.offsets.astype(np.int64), rows.indices.astype(np.int32), entries)

    @classmethod
    def identity(cls, size: int) -> Sparse:
        return cls.of(Csr(np.arange(size + 1), np.arange(size, dtype=np.int32)))

    @classmethod
    def tf_idf(cls, features: Csr) -> Sparse:
        """Weigh each item's values by their rarity, and scale its row to length 1."""
        counts, owners = np.bincount(features.indices), features.owners()
        values = np.log1p(features.rows / counts[features.indices])
        return cls.of(features, values / np.sqrt(np.bincount(owners, values**2))[owners])


def similar_items(
    baskets: Csr,
    item_count: int,
    k: int,
    weights: NDArray[np.floating] | float = 1.0,
    allowed: NDArray[np.bool_] | None = None,
    shrink: float = 0.0,
) -> Sparse:
    """Return each item's `k` nearest `allowed` others, best first, by the cosine of their baskets.

    `baskets` holds distinct items, and `weights` says how much each basket counts. `shrink` is
    added to the cosine's denominator.
    """
    baskets = baskets.keep(np.repeat(baskets.lengths <= LONGEST, baskets.lengths))
    owners, weights = baskets.owners(), np.full(baskets.rows, weights, np.float32)
    holders = distinct_pairs(baskets.indices, owners, item_count)
    totals = np.bincount(baskets.indices, weights[owners], item_count).astype(np.float32)
    room = np.bincount(baskets.indices, baskets.lengths[owners] - 1, item_count).clip(
        max=min(k, item_count)
    )
    size = int(room.sum())
    found = Sparse(
        np.zeros(item_count + 1, np.int64), np.empty(size, np.int32), np.empty(size, np.float32)
    )
    allowed = np.ones(item_count, np.bool_) if allowed is None else allowed
    fill_cosines(baskets, holders, weights, totals, allowed, shrink, min(k, item_count), found)
    used = found.offsets[-1]
    return Sparse(found.offsets, found.indices[:used], found.values[:used])


@njit(cache=True, nogil=True, error_model="numpy")
def fill_cosines(
    baskets: Csr,
    holders: Csr,
    weights: NDArray[np.float32],
    totals: NDArray[np.float32],
    allowed: NDArray[np.bool_],
    shrink: float,
    k: int,
    found: Sparse,
) -> None:
    shared, met = np.zeros(len(totals), np.float32), np.empty(len(totals) + 1, np.int32)
    bits, keys = shared.view(np.int32), np.empty(len(totals), np.int64)
    for item in range(len(totals)):
        stop, count, read = holders.offsets[item + 1], 0, 0.0
        for basket in holders.indices[max(holders.offsets[item], stop - RECENT) : stop]:
            read += weights[basket]
            for other in baskets.indices[baskets.offsets[basket] : baskets.offsets[basket + 1]]:
                if other != item and allowed[other]:
                    met[count] = other
                    count += shared[other] == 0
                    shared[other] += weights[basket]
        for place, other in enumerate(met[:count]):
            shared[other] *= totals[item] / read / (np.sqrt(totals[item] * totals[other]) + shrink)
            keys[place] = key_of(bits[other], other)
        at = found.offsets[item]
        for key in np.sort(largest(keys[:count], k))[::-1]:
            found.indices[at], found.values[at] = column_of(key), shared[column_of(key)]
            at += 1
        found.offsets[item + 1] = at
        for other in met[:count]:
            shared[other] = 0


@njit(cache=True, nogil=True)
def add_rows(total: NDArray[np.float32], bags: Sparse, bag: int, table: Sparse) -> None:
    """Add to `total` the rows of `table` that one bag lists, each times its value in the bag."""
    for entry in range(bags.offsets[bag], bags.offsets[bag + 1]):
        row, weight = bags.indices[entry], bags.values[entry]
        for at in range(table.offsets[row], table.offsets[row + 1]):
            total[table.indices[at]] += weight * table.values[at]


@njit(cache=True, nogil=True)
def products(bags: Sparse, table: Sparse, width: int) -> NDArray[np.float32]:
    """Return `bags @ table` as a dense matrix."""
    result = np.zeros((len(bags.offsets) - 1, width), np.float32)
    for bag in range(len(result)):
        add_rows(result[bag], bags, bag, table)
    return result


@njit(cache=True, nogil=True)
def affinities(
    bags: Sparse,
    rows: NDArray[np.int64],
    left: Sparse,
    right: Sparse,
    total: NDArray[np.float32],
    candidates: NDArray[np.int32],
) -> NDArray[np.float32]:
    """Return `(bags @ left @ right.T)[rows]` at each row's candidates.

    `total` is scratch, with a zero for each column of `left` and `right`.
    """
    result = np.zeros(candidates.shape, np.float32)
    for row, bag in enumerate(rows):
        if not row or bag != rows[row - 1]:
            add_rows(total, bags, bag, left)
        for place, item in enumerate(candidates[row]):
            if item != NONE:
                for at in range(right.offsets[item], right.offsets[item + 1]):
                    result[row, place] += total[right.indices[at]] * right.values[at]
        if row + 1 == len(rows) or bag != rows[row + 1]:
            for item in bags.indices[bags.offsets[bag] : bags.offsets[bag + 1]]:
                for at in range(left.offsets[item], left.offsets[item + 1]):
                    total[left.indices[at]] = 0
    return result
