import numpy as np
import pytest

from mgmi.model.bootstrap import margin, resampling_errors


def sessions_of_alike_targets(random, sessions):
    """Each session has a hit rate of its own, 0.3 on average."""
    counts = random.geometric(0.2, sessions)
    return random.binomial(counts, random.beta(0.6, 1.4, sessions)).astype(float), counts


def test_the_margin_is_that_of_the_formula_for_a_ratio_over_clusters():
    hits, counts = sessions_of_alike_targets(np.random.default_rng(0), 2_000)
    rate = hits.sum() / counts.sum()
    by_session = 1.96 * np.sqrt(((hits - rate * counts) ** 2).sum()) / counts.sum()
    by_target = 1.96 * np.sqrt(rate * (1 - rate) / counts.sum())

    found = margin(resampling_errors(hits[:, None], counts)[:, 0])

    assert found == pytest.approx(by_session, rel=0.06)
    assert found > 1.5 * by_target


def test_95_of_100_intervals_hold_the_truth():
    random, held = np.random.default_rng(1), []
    for _ in range(20):
        counts = random.geometric(0.2, 200)
        hits = random.binomial(counts[:, None], random.beta(0.6, 1.4, (200, 50))).astype(float)
        errors = resampling_errors(hits, counts)
        held += list(abs(hits.sum(0) / counts.sum() - 0.3) <= [*map(margin, errors.T)])
    assert 0.93 < np.mean(held) < 0.97
