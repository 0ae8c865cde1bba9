"""95% intervals: over seeds, and from a bootstrap over sessions, whose targets are alike."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

RESAMPLES, AT_ONCE = 2_000, 25
FEWEST_SESSIONS = 30
"""Resamples of fewer sessions are too much alike, and would give intervals far too narrow."""
STUDENT = {1e9: 1.960, 10: 2.228, 6: 2.447, 4: 2.776, 3: 3.182, 2: 4.303, 1.5: 6.017, 1: 12.706}
"""The 97.5th percentile of Student's t, by degrees of freedom. It is nearly linear in 1 / those."""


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


def seed_margin(sides: Sequence[tuple[float, int]]) -> float:
    """Half the width of Welch's 95% interval for a difference of means over seeds.

    Each side is its sample deviation and its number of seeds.
    """
    variances = [(deviation**2 / seeds, seeds - 1) for deviation, seeds in sides if deviation]
    total = sum(variance for variance, _ in variances)
    inverse_freedom = sum((variance / total) ** 2 / freedom for variance, freedom in variances)
    factor = np.interp(inverse_freedom, [1 / each for each in STUDENT], list(STUDENT.values()))
    return float(factor * np.sqrt(total))
