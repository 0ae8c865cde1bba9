"""What the groups of signals share."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr, ranges
from mgmi.features.dataset.targets import Targets
from mgmi.features.kernels import njit, zeros
from mgmi.features.ranking.profiles import Profiles
from mgmi.features.ranking.top_k import NONE


class Query(NamedTuple):
    """Some predictions, and the items to describe for each."""

    targets: Targets
    prefixes: Csr
    profiles: Profiles | None
    candidates: NDArray[np.int32]
    """(targets, candidates), padded with NONE."""

    @property
    def clicks(self) -> NDArray[np.int64]:
        """Where each entry of `prefixes` stands among the clicks of the targets' log."""
        return ranges(self.targets.starts, self.targets.lengths)

    @property
    def lasts(self) -> NDArray[np.int64]:
        """Which entry of `prefixes` is the last of each."""
        return self.prefixes.offsets[1:] - 1

    def latest_of_item(self) -> NDArray[np.bool_]:
        """Return, for each entry of `prefixes`, whether no later one of its prefix has its item."""
        offsets, items = self.prefixes
        return Csr(offsets[-1] - offsets[::-1], items[::-1]).first_occurrences()[::-1]

    def sum_by_item(self, values: NDArray[np.floating], out: NDArray[np.float32]) -> None:
        """Add up, for each candidate, the rows of `values` that belong to its own clicks."""
        rows, values = np.arange(self.prefixes.rows), np.ascontiguousarray(values, np.float32)
        sum_by_item(self.prefixes, rows, values, self.candidates, out)


class Group(Protocol):
    names: tuple[str, ...]

    def fill(self, query: Query, out: NDArray[np.float32]) -> None:
        """Write the signals into `out`: (targets, candidates, names), which holds zeros."""


def sum_by_item(
    bags: Csr,
    rows: NDArray[np.int64],
    values: NDArray[np.float32],
    candidates: NDArray[np.int32],
    out: NDArray[np.float32],
) -> None:
    """Add `values[entry]`, for each entry of the bag `rows[t]`, to its item's place in `out[t]`."""
    with zeros(int(candidates.max()) + 1, np.int16) as places:
        add_at_places(bags, rows, values, candidates, places, out)


@njit(cache=True, nogil=True)
def add_at_places(
    bags: Csr,
    rows: NDArray[np.int64],
    values: NDArray[np.float32],
    candidates: NDArray[np.int32],
    places: NDArray[np.int16],
    out: NDArray[np.float32],
) -> None:
    for row, bag in enumerate(rows):
        for place, item in enumerate(candidates[row]):
            if item != NONE:
                places[item] = place + 1
        for entry in range(bags.offsets[bag], bags.offsets[bag + 1]):
            item = bags.indices[entry]
            if item < len(places) and places[item]:
                for column in range(values.shape[1]):
                    out[row, places[item] - 1, column] += values[entry, column]
        for item in candidates[row]:
            if item != NONE:
                places[item] = 0
