"""Signals from a network's item vectors. One query for a whole session cannot say these."""

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr
from mgmi.features.kernels import njit
from mgmi.features.ranking.groups.base import Query
from mgmi.features.ranking.top_k import NONE

ITEMS_BACK = 8
"""A candidate is held against this many of the session's latest distinct items."""
SHARPNESS = 6.0
"""Each signal is exp(SHARPNESS * cosine), so that none is negative."""


class VectorSignals:
    """A candidate's cosine with the last item, with the nearest other one, and with them all."""

    names: tuple[str, ...] = ("cosine_last", "cosine_nearest", "cosine_faded", "cosine_mean")

    def __init__(self, vectors: NDArray[np.float32]) -> None:
        self.vectors = vectors
        self.scales = (np.einsum("id,id->i", vectors, vectors) + np.float32(1e-12)) ** -0.5

    def fill(self, query: Query, out: NDArray[np.float32]) -> None:
        latest = query.prefixes.keep(query.latest_of_item())
        fill_cosines(latest, self.vectors, self.scales, query.candidates, out)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def fill_cosines(
    latest: Csr,
    vectors: NDArray[np.float32],
    scales: NDArray[np.float32],
    candidates: NDArray[np.int32],
    out: NDArray[np.float32],
) -> None:
    for row in range(len(candidates)):
        stop = latest.offsets[row + 1]
        count = min(stop - latest.offsets[row], ITEMS_BACK)
        for place, item in enumerate(candidates[row]):
            if item == NONE:
                break
            vector, nearest, faded, total = vectors[item], 0.0, 0.0, 0.0
            for age in range(count):
                other = latest.indices[stop - 1 - age]
                theirs, product = vectors[other], np.float32(0)
                for column in range(len(vector)):
                    product += vector[column] * theirs[column]
                cosine = product * scales[item] * scales[other]
                value, total = np.exp(np.float32(SHARPNESS) * cosine), total + cosine
                if not age:
                    out[row, place, 0] = value
                if other != item:
                    nearest, faded = max(nearest, value), faded + value / (1 + age)
            out[row, place, 1], out[row, place, 2] = nearest, faded
            out[row, place, 3] = np.exp(SHARPNESS * total / count)
