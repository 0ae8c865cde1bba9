"""The papers' protocols against what the papers' own scripts give."""

import ast
import gzip
import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from mgmi.etl import build

DATA = Path(__file__).parents[4] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.exists(), reason=f"needs the real data in {DATA}")


@pytest.mark.parametrize(
    ("protocol", "source", "raw"),
    [
        ("cohhn", "cosmetics", "golden/cohhn-cosmetics/raw"),
        ("cohhn", "diginetica", "golden/cohhn-diginetica/raw"),
        ("cohhn", "amazon", "raw/amazon-2018"),
        ("srgnn", "diginetica", "raw/diginetica"),
    ],
)
def test_sessions_splits_and_levels_are_the_papers(protocol, source, raw, tmp_path):
    store = build(source, DATA / raw, tmp_path / "out", protocol=protocol)
    golden = DATA / "golden" / f"{protocol}-{source}"
    ours = store.sessions.select(
        "session_id", pl.col("split").replace("valid", "train"), pl.col("items").list.join(" ")
    )
    theirs = pl.read_csv(golden / "sessions.csv", infer_schema=False)
    assert sorted(ours.rows()) == sorted(theirs.rows())
    training = theirs.filter(split="train")["session_id"]
    valid = store.sessions.filter(split="valid")["session_id"]
    assert set(valid) == set(training.tail(len(training) // 10))
    if protocol == "cohhn":
        levels = pl.read_csv(golden / "levels.csv", schema_overrides={"item_id": pl.String})
        assert dict(store.items.select("item_id", "price_level").rows()) == dict(levels.rows())
        assert store.events["is_target"].sum() == len(ours)


@pytest.mark.parametrize(
    ("name", "train", "test"),
    [("diginetica", 719_470, 60_858), ("yoochoose-1-64", 369_859, 55_898)],
)
def test_benchmarks_keep_their_published_targets(name, train, test, tmp_path):
    store = build("events", DATA / "benchmarks" / f"{name}.parquet", tmp_path / "out")
    splits = store.manifest.counts.splits
    assert splits["train"].targets + splits["valid"].targets == train
    assert splits["test"].targets == test


def test_amazon_beauty_has_a_test_target_for_each_user(tmp_path):
    log = DATA / "benchmarks" / "amazon-beauty.parquet"
    options = {"protocol": "leave-one-out", "catalog": log.with_suffix(".catalog.parquet")}
    splits = build("events", log, tmp_path / "out", ties="file", **options).manifest.counts.splits
    assert splits["test"].targets == splits["valid"].targets == 22_363
    assert (splits["train"].events, splits["train"].known_items) == (198_502 - 2 * 22_363, 12_101)


def test_eshop_export_equals_its_tidy_copy(tmp_path):
    raw = build(
        "events",
        DATA / "raw" / "eshop",
        tmp_path / "raw",
        item="page 2 (clothing model)",
        category="page 1 (main category)",
        time="year,month,day",
    )
    tidy = build("events", DATA / "benchmarks" / "eshop.parquet", tmp_path / "tidy")
    assert raw.events.equals(tidy.events) and raw.items.equals(tidy.items)


@pytest.mark.parametrize("edition", ["2014", "2023"])
def test_real_amazon_metadata_of_the_other_editions(edition, tmp_path):
    raw = shutil.copytree(
        DATA / "raw" / f"amazon-{edition}-meta", tmp_path / "raw", copy_function=shutil.copyfile
    )
    raw.chmod(0o700)
    [metadata] = raw.iterdir()
    with gzip.open(metadata, "rt") as lines:
        products = list(map(ast.literal_eval if edition == "2014" else json.loads, lines))
    prices = {p.get("parent_asin") or p["asin"]: p["price"] for p in products if p.get("price")}
    reviews = [{"user_id": "u", "asin": asin, "timestamp": 1_700_000_000} for asin in prices]
    (raw / "reviews.json").write_text("\n".join(map(json.dumps, reviews[:2])))
    items = build("amazon", raw, tmp_path / "out").items
    assert dict(items.select("item_id", "price").drop_nulls().rows()) == prices
