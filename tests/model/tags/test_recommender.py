from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from mgmi.etl.inputs.taggings import read_tags
from mgmi.features.errors import InputError
from mgmi.features.tags import communities
from mgmi.features.tags.profiles import counts, numbered
from mgmi.model.tags import evaluate
from mgmi.model.tags.evaluate import Holdout, hold_out
from mgmi.model.tags.fit import compare_tags, fit_tags
from mgmi.model.tags.recommender import TagRecommender, TagScorer

LASTFM = Path(__file__).parents[4] / "shared/data/tags/lastfm"


@pytest.fixture(scope="module")
def log():
    """Forty users, each with ten resources of one genre, tagged on days 1 to 10."""
    random = np.random.default_rng(0)
    rows = [
        (f"{genre}-fan{user}", f"{genre}-{item}", f"{genre}-tag{tag}", f"2020-01-{day:02}")
        for genre in ("jazz", "folk")
        for user in range(20)
        for day, item in enumerate(random.permutation(60)[:10], 1)
        for tag in random.permutation(8)[:2]
    ]
    return read_tags(pl.DataFrame(rows, ["user", "item", "tag", "time"], orient="row"))


@pytest.fixture(scope="module")
def store(log, tmp_path_factory):
    return fit_tags(log, tmp_path_factory.mktemp("tags") / "out")


def shares(matrix):
    return matrix / matrix.sum(axis=1, keepdims=True)


def unit(matrix):
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def test_scores_and_reasons_follow_the_formula(log):
    rows = numbered(log.rows)
    uses = counts(rows, "item_num", "tag_num").toarray()
    tagged = counts(rows, "user_num", "item_num").toarray() > 0
    community = np.arange(16, dtype=np.int32) % 3
    vectors = unit(np.sqrt(uses) * np.log((len(uses) + 1) / (uses > 0).sum(axis=0)))
    grouped = uses @ np.eye(3)[community]
    parts = shares(tagged @ shares(grouped))[:, None] * len(uses) * shares(grouped.T).T
    expected = unit(tagged @ vectors) @ vectors.T * parts.sum(axis=2) ** 0.45
    scorer = TagScorer(rows, community)
    np.testing.assert_allclose(scorer.scores(np.arange(40)), expected, rtol=1e-4)
    assert scorer.reasons(3, np.arange(len(uses))) == parts[3].argmax(axis=1).tolist()


def test_recommendations_are_new_to_the_user_and_explained(log, store):
    rows = TagRecommender.load(store.path).recommend("jazz-fan3", k=10**12)
    jazz = log.rows.filter(pl.col("item_id").str.starts_with("jazz"))
    own = set(jazz.filter(user_id="jazz-fan3")["item_id"])
    assert {row["item_id"] for row in rows} == set(jazz["item_id"]) - own
    assert [row["score"] for row in rows] == sorted((row["score"] for row in rows), reverse=True)
    assert {tag[:4] for row in rows for tag in row["leading_tags"]} == {"jazz"}


def test_the_latest_resources_are_held_out_whole(log):
    for split, days in [("test", {9, 10}), ("valid", {7, 8})]:
        train, targets = hold_out(log.rows, split, seed=0)
        held = log.rows.join(targets, on=["user_id", "item_id"])
        assert len(targets) == 80
        assert set(held["time"].dt.day()) == days
        assert set(train["time"].dt.day()) == set(range(1, min(days)))


def test_held_out_tags_never_reach_the_graph(log):
    secret = pl.when(pl.col("time").dt.day() > 8).then("secret" + pl.col("tag")).otherwise("tag")
    plain, changed = (
        Holdout(log.rows, "test", 0),
        Holdout(log.rows.with_columns(tag=secret), "test", 0),
    )
    assert plain.edges.equals(changed.edges)
    assert plain.baselines() == changed.baselines()


def test_tied_times_go_by_the_seed_and_not_by_row_order(log):
    tied = log.rows.with_columns(time=None).sort("user_id", "item_id")
    first, backwards, other = (
        set(hold_out(rows, "test", seed)[1].rows())
        for rows, seed in [(tied, 0), (tied.reverse(), 0), (tied, 1)]
    )
    assert first == backwards != other


@pytest.mark.parametrize("levels", [5, 1_000_000])
def test_accuracy_follows_the_formula_with_ties_against_the_target(log, levels):
    rows = log.rows.with_columns(
        item_id=pl.when(user_id="jazz-fan0").then("own" + pl.col("item_id")).otherwise("item_id")
    )
    holdout = Holdout(rows, "test", 0)
    scores = np.random.default_rng(0).integers(levels, size=holdout.tagged.shape).astype(np.float32)
    open_scores = np.where(holdout.tagged.toarray(), 0, scores)
    ranks = np.array(
        [
            (open_scores[user] >= scores[user, item]).sum() if item >= 0 else np.inf
            for user, item in zip(holdout.users[holdout.owners], holdout.items, strict=True)
        ]
    )
    gain = ((ranks <= 20) / np.log2(ranks + 1)).sum() / 40 / (1 + 1 / np.log2(3))
    found = holdout.accuracy(lambda users: scores[users])
    assert np.isinf(ranks).any()
    assert found["Recall@20"] == pytest.approx(100 * (ranks <= 20).mean())
    assert found["NDCG@20"] == pytest.approx(100 * gain)


def test_many_users_are_sampled(log, monkeypatch):
    monkeypatch.setattr(evaluate, "MAX_USERS", 7)
    assert hold_out(log.rows, "test", 0)[1]["user_id"].n_unique() == 7


def test_row_order_changes_no_table(log, store, tmp_path):
    other = fit_tags(replace(log, rows=log.rows.reverse()), tmp_path / "out")
    assert other.manifest.files == store.manifest.files
    assert other.manifest.test == store.manifest.test


def test_a_slow_method_is_skipped_with_the_reason(log, store, tmp_path, monkeypatch):
    walktrap = communities.METHODS["walktrap"]._replace(max_tags=10)
    monkeypatch.setitem(communities.METHODS, "walktrap", walktrap)
    leiden, *baselines, skipped = compare_tags(store.path, methods=["walktrap", "leiden"], seeds=1)
    assert leiden["test"] == store.manifest.test
    assert [row["method"] for row in baselines] == ["no communities", "popularity"]
    assert "16 tags; its limit is 10" in skipped["skipped"]
    with pytest.raises(InputError, match="walktrap is too slow"):
        fit_tags(log, tmp_path / "out", method="walktrap")


def test_only_a_tag_folder_is_replaced(log, tmp_path):
    (tmp_path / "tags.json").write_text("mine")
    with pytest.raises(InputError, match="not a tag folder"):
        fit_tags(log, tmp_path, overwrite=True)
    assert (tmp_path / "tags.json").read_text() == "mine"
    fit_tags(log, tmp_path / "out")
    with pytest.raises(InputError, match="--overwrite"):
        fit_tags(log, tmp_path / "out", seed=1)
    assert fit_tags(log, tmp_path / "out", seed=1, overwrite=True).manifest.seed == 1


@pytest.mark.skipif(not LASTFM.exists(), reason=f"needs the Last.fm files in {LASTFM}")
def test_lastfm_is_far_above_popularity(tmp_path):
    log = read_tags(LASTFM, item="artistID", time="year,month,day", encoding="latin-1")
    manifest = fit_tags(log, tmp_path / "out").manifest
    assert manifest.counts["taggings"] + sum(manifest.dropped.values()) == 186_478
    assert manifest.test["Recall@20"] > 1.8 * manifest.baselines["popularity"]["Recall@20"]
