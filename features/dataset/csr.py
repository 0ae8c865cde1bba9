"""Rows of unequal length, as two flat arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Csr(NamedTuple):
    """Row `r` is `indices[offsets[r]:offsets[r + 1]]`."""

    offsets: NDArray[np.int64]
    indices: NDArray[np.int32]

    @property
    def rows(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.offsets[1:] - self.offsets[:-1]

    def row(self, number: int) -> NDArray[np.int32]:
        return self.indices[self.offsets[number] : self.offsets[number + 1]]

    def firsts(self, missing: int) -> NDArray[np.int32]:
        """Each row's first entry, or `missing`."""
        values, filled = np.full(self.rows, missing, np.int32), self.lengths > 0
        values[filled] = self.indices[self.offsets[:-1][filled]]
        return values

    def padded(self, width: int, missing: int) -> NDArray[np.int32]:
        """(rows, width): each row's first entries, and then `missing`."""
        filled = np.arange(width) < self.lengths[:, None]
        values = np.full(filled.shape, missing, np.int32)
        values[filled] = self.indices[ranges(self.offsets[:-1], filled.sum(1))]
        return values

    def head(self, rows: int) -> Csr:
        """The first rows, with no copy."""
        return Csr(self.offsets[: rows + 1], self.indices[: self.offsets[rows]])

    def take(self, rows: NDArray[np.integer]) -> Csr:
        """The given rows, in the given order."""
        return slices(self.indices, self.offsets[rows], self.offsets[rows + 1])

    def entries(self, rows: NDArray[np.integer]) -> NDArray[np.int64]:
        """Where the entries of the given rows lie in `indices`."""
        return ranges(self.offsets[rows], self.offsets[rows + 1] - self.offsets[rows])

    def owners(self) -> NDArray[np.int64]:
        """The row of each entry."""
        return np.arange(self.rows).repeat(self.lengths)

    def first_occurrences(self) -> NDArray[np.bool_]:
        """For each entry, whether no earlier one of its row has the same value."""
        first = np.zeros(len(self.indices), np.bool_)
        keys = self.owners() << 32 | self.indices.astype(np.uint32)  # A value may be negative.
        first[np.unique(keys, return_index=True)[1]] = True
        return first

    def keep(self, entries: NDArray[np.bool_]) -> Csr:
        """The same rows with only the marked entries."""
        return Csr(offsets_of(entries)[self.offsets], self.indices[entries])


def slices(
    values: NDArray[np.int32], starts: NDArray[np.integer], stops: NDArray[np.integer]
) -> Csr:
    """A row `values[start:stop]` for each pair."""
    if len(starts) == 1:  # As in a request.
        row = np.array(values[starts[0] : stops[0]])
        return Csr(np.array([0, len(row)]), row)
    offsets, entries = laid_out(starts, stops - starts)
    return Csr(offsets, values[entries])


def distinct_pairs(rows: NDArray[np.integer], values: NDArray[np.integer], count: int) -> Csr:
    """For each of `count` rows, the distinct values paired with it, ascending."""
    keys = np.sort(rows.astype(np.int64) << 32 | values)
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return Csr(offsets_of(np.bincount(keys >> 32, minlength=count)), keys.astype(np.int32))


def offsets_of(lengths: NDArray[np.integer | np.bool_]) -> NDArray[np.int64]:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def ranges(starts: NDArray[np.integer], lengths: NDArray[np.integer]) -> NDArray[np.int64]:
    """`arange(start, start + length)` for each pair, end to end."""
    return laid_out(starts, lengths)[1]


def laid_out(
    starts: NDArray[np.integer], lengths: NDArray[np.integer]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the offsets of those ranges, and the ranges."""
    offsets = offsets_of(lengths)
    return offsets, np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths)
