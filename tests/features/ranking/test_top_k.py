import numpy as np
import pytest

from mgmi.features.ranking.top_k import NONE, ranks_of, top_items


@pytest.mark.parametrize(("columns", "k"), [(1, 3), (63, 63), (1000, 1), (1000, 20), (5000, 300)])
@pytest.mark.parametrize("levels", [3, 1_000_000])
def test_top_items_and_ranks_agree_with_a_stable_sort(columns, k, levels):
    random = np.random.default_rng(columns + levels)
    scores = (random.integers(levels, size=(20, columns)) - levels / 2).astype(np.float32)
    scores[random.random(scores.shape) < 0.1] = -np.inf
    scores[0], scores[1] = np.arange(columns), -np.inf
    for row, found in zip(scores, top_items(scores, k), strict=True):
        order = [item for item in np.argsort(-row, kind="stable") if row[item] > -np.inf]
        assert found.tolist() == (order + [NONE] * k)[:k]
    targets = random.integers(columns, size=20).astype(np.int32)
    expected = (scores >= scores[np.arange(20), targets][:, None]).sum(1)
    assert ranks_of(scores, targets).tolist() == expected.tolist()


def test_a_tie_counts_against_the_target_and_an_unknown_one_has_no_rank():
    scores = np.array([[1, 1, 1], [3, 2, 1]], np.float32)
    assert ranks_of(scores, np.array([0, -1], np.int32)).tolist() == [3, 0]
