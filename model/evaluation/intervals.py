"""The 95% interval of one run's score. The targets of a session are alike, so sessions count."""

import numpy as np
from numpy.typing import NDArray

from mgmi.model.evaluation.bootstrap import FEWEST_SESSIONS
from mgmi.model.evaluation.metrics import per_target
from mgmi.model.runs.scores import Interval, Measure

Z = 1.96


def intervals(ranks: NDArray[np.integer], sessions: NDArray[np.integer]) -> dict[Measure, Interval]:
    """Return `low` and `high` for each measure. `sessions` says which one each target is in."""
    if not len(ranks):
        return {}
    _, owners, counts = np.unique(sessions, return_inverse=True, return_counts=True)
    return {name: wilson(each / 100, owners, counts) for name, each in per_target(ranks).items()}


def wilson(
    values: NDArray[np.floating], owners: NDArray[np.integer], counts: NDArray[np.integer]
) -> Interval:
    """Return Wilson's interval, for as many independent trials as would vary as the sessions do.

    Where they are too few to tell, or do not vary at all, each session counts as one trial.
    """
    mean = values.mean()
    variance = ((np.bincount(owners, values) - mean * counts) ** 2).sum() / len(values) ** 2
    trials = counts.sum() ** 2 / (counts**2).sum()
    if len(counts) >= FEWEST_SESSIONS and variance > 1e-12:
        trials = mean * (1 - mean) / variance
    centre = (mean * trials + Z**2 / 2) / (trials + Z**2)
    margin = Z * np.sqrt(mean * (1 - mean) * trials + Z**2 / 4) / (trials + Z**2)
    return {
        "low": 100 * max(float(centre - margin), 0),
        "high": 100 * min(float(centre + margin), 1),
    }
