"""A run of format 1 must keep its meaning. The fixture is the default model at dim 8, fitted on
the fixture store and made to keep its re-ranker."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mgmi
from mgmi import etl
from mgmi.model import Recommender, Run, evaluate, fit
from mgmi.model.settings import ITEM_IDS_ALONE

FIXTURES = Path(__file__).parents[2] / "fixtures"
RUN = FIXTURES / "run-v1"


def test_it_opens_and_scores_as_it_did():
    record, result = Run.open(RUN).record, evaluate(RUN, FIXTURES / "store-v1")
    assert (record.format, record.model, record.reranked) == (1, "mgmi", True)
    assert result.ranks["rank"].to_list() == [1, 2, 11, 4, 2, 11, 2, 2, 1]
    assert_frame_equal(result.ranks, pl.read_parquet(RUN / "test_ranks.parquet"))
    now = [result.test, result.test_without_rerank, *result.baselines.values()]
    then = [record.test, record.test_without_rerank, *record.baselines.values()]
    for found, recorded in zip(now, then, strict=True):
        assert all(found[key] == pytest.approx(value) for key, value in recorded.items())
    assert not result.tasks


def test_it_is_still_scored_on_all_of_a_robots_session(tmp_path):
    sessions = [[1, 2]] * 29 + [[1, 2, 3] * 200]
    log = pl.DataFrame({"session_id": range(30), "item_id": sessions}).explode("item_id")
    run = fit(etl.build("events", log, tmp_path / "out"), "pop", settings=ITEM_IDS_ALONE)
    assert evaluate(run).test["targets"] == 2 + 499
    file = run.path / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 1}))
    assert evaluate(run).test["targets"] == 2 + 599


def test_it_recommends_as_it_did():
    rows = Recommender.load(RUN).recommend(["001", "002"], k=4, include_last=True)
    assert [row["item_id"] for row in rows] == ["007", "004", "008", "005"]
    scores = [14.9856, 13.6466, 13.1649, 13.1146]
    assert [row["score"] for row in rows] == pytest.approx(scores, abs=1e-3)


def test_event_types_and_times_do_not_reach_it():
    recommender = Recommender.load(RUN)
    clicks = [
        {"item_id": "001", "event": "view", "time": "2024-03-01T10:00:00Z"},
        {"item_id": "002", "event": "cart", "time": "2024-03-01T10:05:00Z"},
    ]
    assert recommender.recommend(clicks) == recommender.recommend(["001", "002"])


def test_a_run_and_a_store_of_format_2_keep_their_meaning(tmp_path):
    """They are made as those of format 1 were, with users and a catalogue."""
    run = FIXTURES / "run-v2"
    store = shutil.copytree(FIXTURES / "store-v2", tmp_path / "out")
    assert_frame_equal(evaluate(run, store).ranks, pl.read_parquet(run / "test_ranks.parquet"))
    rows = Recommender.load(run).recommend(["001", "002"], k=4, user_id="u1")
    assert [row["item_id"] for row in rows] == ["004", "007", "005", "009"]
    assert [row["score"] for row in rows] == pytest.approx(
        [31.746, 28.66, 28.044, 26.082], abs=1e-2
    )
    shutil.copytree(run, store / "runs" / "mgmi")
    day = {"session_id": "new", "user_id": "u1", "item_id": ["001", "002"], "event": "view"}
    day["time"] = ["2024-03-20 10:00:00", "2024-03-20 10:01:00"]
    assert mgmi.update(store, pl.DataFrame(day)).events == 2
