import logging
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from made_up_run import made_up_catalogue

from mgmi.features.dataset.sessions import Sessions
from mgmi.features.dataset.targets import Targets
from mgmi.features.ranking.signals import Signals
from mgmi.features.ranking.top_k import NONE
from mgmi.model import Recommender, evaluate, fit
from mgmi.model.nn.row_products import row_products
from mgmi.model.ranking import index, searched
from mgmi.model.ranking.ranker import Ranker
from mgmi.model.ranking.reranker import Reranker
from mgmi.model.runs import index_file

ITEMS = 6000


@pytest.fixture(scope="module")
def rankers(made_up):
    """An exact ranker and an indexed one. A third of the items have features and no clicks."""
    random = np.random.default_rng(0)
    vectors, _ = made_up_catalogue(ITEMS, 31, random)
    clicked = np.flatnonzero(np.arange(ITEMS) % 3)
    model = made_up.model(
        "mgmi", made_up.history(clicked.reshape(-1, 4).tolist(), False), dim=31, heads=1
    )
    model.freeze()
    model.frozen_table = model.frozen_keys = torch.nn.functional.normalize(torch.tensor(vectors))
    exact = Ranker(model, Reranker(Signals(model.history)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index, "SAMPLE", 1000)
        content = index.ItemIndex.build(model).to_bytes()
    return exact, replace(exact, index=index.ItemIndex.from_bytes(model, content))


@pytest.fixture(scope="module")
def targets(made_up):
    starts = np.random.default_rng(1).integers(ITEMS - 9, size=40)
    sessions = [[start + click for click in range(start % 4)] for start in starts]
    return Targets.after(Sessions(made_up.rows(sessions)))


def answers(ranker, targets, k, blocked=None, rerank=True):
    items, scores = np.empty((len(targets), k), int), np.empty((len(targets), k))

    def choose(part, rows):
        if blocked is not None:
            part.scores.block(blocked, np.flatnonzero(rows % 5))
        part.scores.exclude(part.targets.so_far().keep(part.targets.so_far().indices % 2 == 0))
        if rerank:
            ranker.rerank(part)
        items[rows] = top = part.scores.top(k)
        scores[rows] = part.scores.at(top)

    ranker.each_part(targets, choose)
    return items, scores


NUMBERS = np.arange(ITEMS)
BLOCKED = {
    "nothing": None,
    "a few": NUMBERS % 10 == 1,
    "most": NUMBERS % 7 > 0,
    "all but a far corner": NUMBERS > 1200,
    "all but five": NUMBERS > 4,
    "all": NUMBERS >= 0,
}


@pytest.mark.parametrize("k", [20, 300])
@pytest.mark.parametrize("name", BLOCKED)
def test_lists_are_as_long_as_exact_ones_and_nearly_the_same(
    rankers, targets, name, k, monkeypatch
):
    monkeypatch.setattr(searched, "FEW", 50)
    (exact, _), (found, _) = (answers(each, targets, k, BLOCKED[name]) for each in rankers)
    assert ((exact == NONE) == (found == NONE)).all()
    assert (
        np.mean([np.isin(ours, theirs) for ours, theirs in zip(exact, found, strict=True)]) > 0.98
    )
    for row, items in enumerate(found):
        items = items[items != NONE]
        assert len(set(items)) == len(items)
        assert not any(item % 2 == 0 for item in set(items) & set(targets.so_far().row(row)))
        assert BLOCKED[name] is None or not row % 5 or not BLOCKED[name][items].any()


def test_scores_are_the_networks_own_but_for_an_estimate_of_the_tempering(rankers, targets):
    (exact, scores), (found, estimates) = (answers(r, targets, ITEMS, None, False) for r in rankers)
    scores, estimates = (
        np.take_along_axis(values, items.argsort(1), 1)[:, 2:]
        for items, values in ((exact, scores), (found, estimates))
    )
    unclicked = np.sort(exact, 1)[:, 2:] % 3 == 0
    assert np.abs(scores - estimates)[~unclicked].max() < 1e-4
    assert 0 < np.abs(scores - estimates)[unclicked].mean() < 0.05


def test_items_that_features_place_have_their_exact_scores(rankers, targets, monkeypatch):
    model = rankers[0].model
    monkeypatch.setattr(model, "places_unclicked", True)
    monkeypatch.setitem(model._buffers, "prior", (model.popularity == 0) * -1.5)
    exact, found = (answers(each, targets, 5, None, False)[1] for each in rankers)
    assert np.isclose(exact, found, atol=1e-4).mean() > 0.98


def test_a_stock_list_that_changes_during_an_answer_does_not_spoil_it():
    selling = SimpleNamespace(fallback=np.float32([3, 2, 1]))
    catalogue = SimpleNamespace(bestsellers=np.int32([0, 1, 2]), network=selling)
    scores, blocked = searched.BestsellerScores(catalogue, [None]), np.array([True, False, False])
    scores.block(blocked)
    blocked[:] = True
    assert scores.at(np.int32([[0, 1, 2]])).tolist() == [[-np.inf, 2, 1]]


def test_a_search_reads_only_some_clusters_and_evaluation_none(rankers, targets, monkeypatch):
    exact, indexed = rankers
    assert all(each.clusters.nprobe < each.clusters.nlist for each in indexed.index.sections)
    monkeypatch.delattr(index.Section, "search")
    assert np.array_equal(indexed.rank(targets, 20)[1], exact.rank(targets, 20)[1])


def test_row_products_and_their_gradients_are_the_plain_ones():
    torch.manual_seed(0)
    given = torch.randn(5, 19, requires_grad=True), torch.randn(9, 19, requires_grad=True)
    columns, weights = torch.randint(9, (5, 7)), torch.randn(5, 7)
    found, plain = row_products(*given, columns), (given[1][columns] * given[0][:, None]).sum(2)
    torch.testing.assert_close(found, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(each, given, weights) for each in (found, plain))
    )


def test_a_fit_saves_the_index_and_a_run_answers_without_its_extra(out, monkeypatch, caplog):
    monkeypatch.setattr(index_file, "INDEXED_FROM", 10)
    settings = {"dim": 8, "min_steps": 1, "catch_up_epochs": 0, "dwell": False}
    run = fit(out, "stamp", epochs=1, settings=settings, rerank=False)
    monkeypatch.delattr(index.ItemIndex, "build")
    indexed, exact = Recommender.load(run), Recommender.load(run, exact=True)
    assert indexed.artifacts.ranker.index and not exact.artifacts.ranker.index
    category = exact.artifacts.items["category_id"].drop_nulls()[0]
    for rules in {}, {"per_category": 1}, {"categories": [category]}, {"exclude": exact.ids[:500]}:
        ours, theirs = (
            [one["item_id"] for one in each.recommend(each.ids[:2], **rules)]
            for each in (indexed, exact)
        )
        assert ours == theirs
    assert evaluate(run).test["P@20"] == run.record.test["P@20"]

    monkeypatch.delitem(sys.modules, index.__name__)
    monkeypatch.setitem(sys.modules, "faiss", None)
    with caplog.at_level(logging.WARNING, "mgmi"):
        assert not Recommender.load(run).artifacts.ranker.index
    assert 'pip install ".[index]"' in caplog.text
