"""95% intervals from a bootstrap over sessions: the targets of one session are not independent."""

import numpy as np
from numpy.typing import NDArray

RESAMPLES, AT_ONCE = 2_000, 25
FEWEST_SESSIONS = 30
"""Resamples of fewer sessions are too much alike, and would give intervals far too narrow."""


def resampling_errors(
    sums: NDArray[np.float64], counts: NDArray[np.integer]
) -> NDArray[np.float64]:
    """(resamples, columns): how far each column's mean over targets moves in each resample.

    `sums` is (sessions, columns), and `counts` holds each session's number of targets. All columns
    share the resamples, so the errors of a difference are the difference of the errors.
    """
    random, sessions, means = np.random.default_rng(0), len(counts), []
    for _ in range(RESAMPLES // AT_ONCE):
        draws = random.integers(sessions, size=(AT_ONCE, sessions))
        times = np.array([np.bincount(draw, minlength=sessions) for draw in draws], np.float64)
        means.append(times @ sums / (times @ counts)[:, None])
    return np.concatenate(means) - sums.sum(0) / counts.sum()


def margin(errors: NDArray[np.float64]) -> float:
    """Half the width of the symmetric interval that holds 95% of the resamples."""
    return float(np.quantile(np.abs(errors), 0.95))
