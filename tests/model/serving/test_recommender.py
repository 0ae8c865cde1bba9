from dataclasses import replace
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from mgmi.features.errors import InputError
from mgmi.features.ranking.bestsellers import bestsellers
from mgmi.model import Recommender, export, fit
from mgmi.model.ranking.ranker import Ranker

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CLICKS = ["007", "7", "=1+1"]


def ids(result):
    return [row["item_id"] for row in result]


@pytest.mark.parametrize("seven", [7, 7.0, "7.0", "'7", np.float32(7), Decimal("7.00")])
def test_one_number_is_one_id(recommender, seven):
    expected = recommender.recommend(["7"], only=["7", "007"], include_last=True)
    assert set(ids(expected)) == {"7", "007"}
    assert recommender.recommend([seven], only=[seven, "007"], include_last=True) == expected
    assert ids(recommender.recommend([], only=["7", "007"], exclude=[seven])) == ["007"]


def test_ranks_are_those_of_the_evaluation(shop, recommender):
    ranks = pl.read_parquet(recommender.run.path / "test_ranks.parquet").head(60)
    for session, position, rank in ranks["session_num", "position", "rank"].rows():
        clicks = shop.sql(f"FROM clicks WHERE session_num = {session} ORDER BY position")
        items, timed = clicks["item_id"].to_list(), clicks["item_id", "time"].to_dicts()
        listed = ids(recommender.recommend(timed[:position], 20, include_last=True))
        assert listed[rank - 1] == items[position] if rank <= 20 else items[position] not in listed


def test_one_id_is_one_item(recommender):
    assert recommender.recommend("007") == recommender.recommend(["007"])
    assert recommender.recommend(7) == recommender.recommend(["7"]) != recommender.recommend("007")
    assert ids(recommender.recommend(CLICKS, only="007")) == ["007"]
    assert "007" not in ids(recommender.recommend(CLICKS, 1000, exclude="007"))
    with pytest.raises(InputError, match="no id"):
        recommender.recommend(b"007")
    with pytest.raises(InputError, match="at least 1"):
        recommender.recommend(CLICKS, 0)


def test_with_no_known_item_what_sells_now_is_labelled(recommender):
    result, selling = (
        recommender.recommend(["gone", "gone"], 5),
        bestsellers(recommender.artifacts.model.history),
    )
    assert result.popular and result.unknown == ["gone"]
    assert [row["score"] for row in result] == sorted(selling)[:-6:-1]
    assert ids(recommender.recommend([], 4, exclude=ids(result)[:1])) == ids(result)[1:]
    partly = recommender.recommend(["gone", *CLICKS])
    assert not partly.popular and partly == recommender.recommend(CLICKS)


@pytest.mark.parametrize("seed", range(20))
def test_the_reranker_brings_back_nothing_that_is_filtered(shop, recommender, seed):
    random, everything = np.random.default_rng(seed), recommender.ids
    session = shop.sessions["items"][seed].to_list()
    favourites = ids(recommender.recommend(session, 150))
    exclude = random.choice(favourites, random.integers(150), replace=False).tolist()
    only = random.choice(everything, [1, 5, 100, 900][seed % 4], replace=False).tolist()
    only, seen = only if seed % 5 else None, seed % 3 == 0
    allowed = set(only or everything) - set(exclude) - set(session if seen else session[-1:])
    for k in (20, 10**9):
        result = recommender.recommend(session, k, only=only, exclude=exclude, exclude_seen=seen)
        assert set(ids(result)) <= allowed and len(set(ids(result))) == min(k, len(allowed))
        assert [row["rank"] for row in result] == list(range(1, len(result) + 1))
        scores = [row["score"] for row in result]
        assert np.isfinite(scores).all() and scores == sorted(scores, reverse=True)


def test_without_a_reranker_filters_only_strike_out(recommender):
    bare = Recommender(
        recommender.run, replace(recommender.artifacts, ranker=Ranker(recommender.artifacts.model))
    )
    order = ids(bare.recommend(CLICKS, 30))
    assert ids(bare.recommend(CLICKS, 15, exclude=order[::2])) == order[1::2]
    assert ids(bare.recommend(CLICKS, only=order[9:2:-1])) == order[3:10]


def test_an_empty_only_gives_none(recommender):
    assert recommender.recommend(CLICKS, only=[]) == recommender.recommend([], only=["gone"]) == []


def test_seen_items_include_those_before_the_context(recommender):
    session = recommender.ids[:200]
    result = recommender.recommend(session, 10**6, exclude_seen=True)
    assert set(ids(result)) == set(recommender.ids[200:])


def test_many_sessions_are_answered_as_each_alone(shop, recommender):
    lists = [*shop.sessions["items"][:1100].to_list(), [], None, ["gone"], ["gone", None, "7"]]
    sessions = pl.DataFrame({"session_id": range(len(lists)), "items": lists})
    filters = {"exclude": ["007"], "exclude_seen": True}
    table = recommender.recommend_many(sessions, 3, **filters)
    assert table.columns == ["session_id", "rank", "item_id", "score", "popular"]
    assert len(table) == 3 * len(lists)
    for number in [*range(0, 1100, 50), *range(1100, len(lists))]:
        alone = recommender.recommend(lists[number] or [], 3, **filters)
        rows = table.filter(session_id=number)
        assert rows["item_id"].to_list() == ids(alone) and set(rows["popular"]) == {alone.popular}
        assert rows["score"].to_list() == pytest.approx([row["score"] for row in alone], abs=1e-3)
    assert recommender.recommend_many(sessions.clear()).schema == table.schema
    with pytest.raises(InputError, match="list of its items"):
        recommender.recommend_many(shop.events)


def test_export_holds_the_recommendations_and_the_vectors(recommender, tmp_path):
    related, vectors = map(
        pl.read_parquet, export(recommender.run.path, tmp_path, k=4, exclude="7")
    )
    assert len(related) == 4 * len(recommender.ids) and "7" not in related["related_item_id"]
    assert not (related["item_id"] == related["related_item_id"]).any()
    rows = related.filter(item_id="007")
    expected = rows["related_item_id"].to_list()
    assert set(expected) <= set(ids(recommender.recommend("007", 100, exclude=["7", "007"])))
    assert rows["related_title"].equals(recommender.details(expected)["title"])
    assert vectors["item_id"].to_list() == recommender.ids
    keys = recommender.artifacts.model.frozen_keys.numpy()
    assert np.array_equal(vectors.drop("item_id", "title").to_numpy(), keys)


def test_a_counting_model_exports_no_vectors(out):
    run = fit(out, "pop", rerank=False)
    (run.path / "export").mkdir()
    (run.path / "export" / "item_embeddings.csv").write_text("of another run")
    written = export(out, format="csv")
    assert [path.name for path in written] == ["related_items.csv", "bought_together.csv"]
    assert set((run.path / "export").iterdir()) == set(written)
    assert pl.read_csv(run.path / "export" / "related_items.csv").width == 4


def test_a_request_computes_nothing_about_items(recommender, monkeypatch):
    network, expected = recommender.artifacts.model, recommender.recommend(CLICKS)
    for name in ("embed", "refresh", "hypergraph"):
        monkeypatch.setattr(network, name, None)
    assert recommender.recommend(CLICKS) == expected
