"""A run of format 1 must keep its meaning. The fixture is the default model at dim 8, fitted on
the fixture store and made to keep its re-ranker."""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from mgmi.model import Recommender, Run, evaluate

FIXTURES = Path(__file__).parents[2] / "fixtures"
RUN = FIXTURES / "run-v1"


def test_it_opens_and_scores_as_it_did():
    record, result = Run.open(RUN).record, evaluate(RUN, FIXTURES / "store-v1")
    assert (record.format, record.model, record.reranked) == (1, "mgmi", True)
    assert result.ranks["rank"].to_list() == [1, 2, 11, 4, 2, 11, 2, 2, 1]
    assert_frame_equal(result.ranks, pl.read_parquet(RUN / "test_ranks.parquet"))
    assert result.test["MRR@20"] == pytest.approx(record.test["MRR@20"])


def test_it_recommends_as_it_did():
    rows = Recommender.load(RUN).recommend(["001", "002"], k=4)
    assert [row["item_id"] for row in rows] == ["007", "004", "008", "005"]
    scores = [14.9856, 13.6466, 13.1649, 13.1146]
    assert [row["score"] for row in rows] == pytest.approx(scores, abs=1e-3)
