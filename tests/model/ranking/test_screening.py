from dataclasses import replace

import numpy as np
import pytest

from mgmi.features.dataset.sessions import Sessions
from mgmi.features.dataset.targets import Targets
from mgmi.features.ranking.byte_table import ByteTable
from mgmi.features.ranking.signals import Signals
from mgmi.features.ranking.top_k import NONE
from mgmi.model.ranking import screening
from mgmi.model.ranking.ranker import Ranker
from mgmi.model.ranking.reranker import Reranker


@pytest.mark.parametrize(("count", "width"), [(1, 1), (64, 7), (333, 128), (70, 2000)])
def test_rough_products_keep_their_bound_and_it_is_tight(count, width):
    random = np.random.default_rng(0)
    vectors = (random.normal(size=(count, width)) * random.random((count, 1))).astype(np.float32)
    vectors[count // 2], vectors[0] = 0, 1
    table = ByteTable(vectors)
    errors = vectors - np.rint(vectors / table.steps[:, None]) * table.steps[:, None]
    worst = errors[np.linalg.norm(errors, axis=1).argmax()]
    queries = np.stack([worst, vectors[0], 0 * worst, *random.normal(size=(5, width))], dtype="f4")
    found, bounds = table.products(queries)
    off = np.abs(found - queries.astype(float) @ vectors.T).max(1)
    assert (off <= bounds).all() and (width == 1 or off[0] > bounds[0] / 2)


@pytest.mark.parametrize(("unclicked", "features"), [(False, False), (True, False), (True, True)])
def test_screened_lists_are_the_exact_ones(made_up, unclicked, features, monkeypatch):
    """The keys lie so close together that the rough order is far from the true one."""
    random, items = np.random.default_rng(0), np.arange(1200)
    clicked = items[items % 10 > 0] if unclicked else items
    clicks = clicked.repeat(1 + features).reshape(-1, 4)  # Then few new items are in demand.
    history = made_up.history(clicks.tolist(), features)
    model, tempered = made_up.model("mgmi", history), unclicked and not features
    model.freeze()
    model.frozen_keys = model.frozen_keys / 30 + model.frozen_keys[1]
    assert not screening.Screen.of(model)
    monkeypatch.setattr(screening, "LEAST_VALUES", 0)
    exact = Ranker(model, Reranker(Signals(history), model.places_unclicked))
    screened = replace(exact, index=screening.Screen.of(model))
    sessions = [random.choice(clicked, length % 5).tolist() for length in range(30)]
    sessions[1] = [10]  # It may be an item that nobody has clicked before.
    targets = Targets.after(Sessions(made_up.rows(sessions)))
    blocked = random.random(history.item_count) < 0.9

    def lists(ranker, k, rerank):
        top, scores = np.empty((30, k), int), np.empty((30, k))

        def choose(part, rows):
            assert not part.informed or isinstance(part.scores, screening.ScreenedScores) == (
                ranker is screened
            )
            part.scores.block(blocked, np.flatnonzero(rows % 2))
            if rerank:
                ranker.rerank(part)
            top[rows] = best = part.scores.top(k)
            scores[rows] = part.scores.at(best)

        ranker.each_part(targets, choose)
        return top, scores

    for k, rerank in [(3, False), (200, False), (20, True)]:
        (ours, found), (theirs, expected) = lists(screened, k, rerank), lists(exact, k, rerank)
        # Tempering reads rough scores too, which swaps near ties among the re-ranker's candidates.
        tolerance = (0.05 if tempered else 2e-3) if rerank else (5e-3 if tempered else 1e-5)
        np.testing.assert_allclose(found, expected, atol=tolerance)
        assert ((ours == NONE) == (theirs == NONE)).all()
        assert (ours == theirs).mean() > 0.9  # Near ties may fall either way.
