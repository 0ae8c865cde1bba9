import numpy as np
import pytest

from mgmi.model.evaluation.bootstrap import margin, resampling_errors, seed_margin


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


@pytest.mark.parametrize(("seeds", "spreads"), [(2, (1, 0)), (3, (1, 0)), (3, (1, 1)), (5, (1, 3))])
def test_the_interval_over_seeds_holds_a_true_zero_19_times_in_20(seeds, spreads):
    runs = np.random.default_rng(0).normal(size=(3000, 2, seeds)) * np.array(spreads)[:, None]
    margins = [seed_margin([(each, seeds) for each in pair]) for pair in runs.std(2, ddof=1)]
    assert 0.935 < np.mean(np.abs(np.diff(runs.mean(2))[:, 0]) <= margins) < 0.975
