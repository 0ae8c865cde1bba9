"""Spark, with two executor processes, gives DuckDB's store row for row."""

import shutil
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest

from mgmi.etl import build
from mgmi.features.errors import InputError
from mgmi.features.store.store import TABLES

pytestmark = [pytest.mark.spark, pytest.mark.skipif(not shutil.which("java"), reason="needs Java")]
DATA = Path(__file__).parents[3] / "data"
FOR_TINY_JOBS = """
--driver-java-options '-XX:TieredStopAtLevel=1 -XX:+UseSerialGC'
--conf 'spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC'
--conf spark.sql.codegen.wholeStage=false --conf spark.sql.adaptive.enabled=false
--conf spark.locality.wait=0 --conf spark.sql.files.maxPartitionBytes=3m
"""


@pytest.fixture(scope="module", autouse=True)
def cluster(tmp_path_factory):
    pytest.importorskip("pyspark")
    from mgmi.etl.engines.spark.engine import start_spark

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_SUBMIT_ARGS", f"{FOR_TINY_JOBS} pyspark-shell")
        with start_spark(tmp_path_factory.mktemp("spark"), 2**30, "local-cluster[2,1,2048]"):
            yield


def same_on_both(source, raw, folder, **settings):
    ours = build(source, raw, folder / "duckdb", **settings)
    theirs = build(source, raw, folder / "spark[1]", engine="spark", **settings)
    for name in TABLES:
        assert getattr(theirs, name).schema == getattr(ours, name).schema
        assert getattr(theirs, name).equals(getattr(ours, name)), name
    for name, checksum in ours.manifest.files.items():
        assert not name.endswith(".npy") or theirs.manifest.files[name] == checksum
    return theirs


def test_a_messy_export_with_sorted_ties(sample_log, tmp_path):
    """Large enough to be read in several blocks, in two files that overlap."""
    log = pl.read_csv(sample_log, infer_schema=False).with_columns(
        pl.col("event_time").str.slice(0, 16), brand=pl.lit('a "b", c')
    )
    log = log.sort("event_time", "product_id")
    raw = tmp_path / "price=9 [a]"
    raw.mkdir()
    (raw / "1.csv").write_text("Title\n" + log.head(70_000).write_csv() + "2019-10-30,cart")
    log.tail(20_000)[:, ::-1].write_csv(raw / "2.csv", separator=";", line_terminator="\r\n")
    settings = {"user": "user_id", "gap": "2m", "time_zone": "Europe/Berlin", "min_item_count": 45}
    store = same_on_both("events", raw, tmp_path, events="cart,view", **settings)
    assert "1.csv, line 70003" in store.manifest.notes[0]
    assert "seeded hash" in store.manifest.notes[1]
    assert {"exact duplicate", "item rare in training"} <= set(store.dropped["reason"])


def test_parquet_with_a_given_split_and_prices_on_an_edge(tmp_path):
    log = pl.DataFrame({"n": range(110)}).select(
        session_id=pl.col("n") // 5,
        item_id=(12_345_678 + pl.col("n") * 7 % 11).cast(float),
        time=pl.lit(datetime(2024, 3, 4)).dt.cast_time_unit("ns")
        + pl.duration(seconds=pl.col("n") // 2),
        price=pl.col("n") * 7 % 11 + 1.0,
        split=pl.when(pl.col("n") < 100).then(pl.lit("train")).otherwise(pl.lit("test")),
    )
    store = same_on_both("events", log, tmp_path, time_zone="Asia/Tokyo")
    assert store.categories["edges"][0][4] == pytest.approx(6) and 6.0 in store.items["price"]


@pytest.mark.parametrize(
    ("source", "protocol"),
    [("diginetica", "srgnn"), ("cosmetics", "cohhn"), ("events", "leave-one-out")],
)
def test_the_papers_protocols(source, protocol, sample_log, tmp_path):
    raw = sample_log if source == "cosmetics" else DATA / source
    raw = raw / "log.csv" if source == "events" else raw
    same_on_both(source, raw, tmp_path, protocol=protocol)


def test_sparks_own_files_with_filters_and_users(tmp_path):
    from pyspark.sql import SparkSession

    rows = SparkSession.active().sql("""
        SELECT id DIV 4 % 8 AS session_id, if(id < 4, -1, id DIV 4) AS user_id,
            CAST(100 + id % 7 AS DECIMAL(38, 9)) AS item_id, id % 9 AS quantity,
            timestamp_seconds(1729986000 + (60 - id) DIV 2 * 300) AS time, '12" pan, red' AS brand,
            if(id % 5 = 0, 'cart', 'view') AS event
        FROM range(0, 60, 1, 1)
    """)
    rows.write.partitionBy("event").parquet(str(tmp_path / "parquet"))
    rows.write.csv(str(tmp_path / "csv"))
    options = {"where": "quantity > 0", "since": "2024-10-27 02:00", "time_zone": "Europe/Berlin"}
    for form, more in [("parquet", {}), ("csv", {"columns": rows.columns})]:
        store = same_on_both("events", tmp_path / form, tmp_path / f"{form}-out", **options, **more)
        assert store.attributes["value"][0] == '12" pan, red' and "101" in store.items["item_id"]
        assert {"fails --where", "before --since"} <= set(store.dropped["reason"])
        assert store.events["time"].max() == datetime(2024, 10, 27, 2)


def test_shopify_is_read_alike_and_nested_columns_are_refused(tmp_path):
    orders = pl.read_csv(DATA / "shopify" / "orders_export_1.csv", infer_schema=False)
    same_on_both("shopify", orders, tmp_path)
    log = pl.DataFrame({"session_id": [1], "item_id": [[1, 2]]})
    with pytest.raises(InputError, match='"item_id" in an object or a list'):
        build("events", log, tmp_path / "out", engine="spark")


def test_times_are_read_alike(tmp_path):
    from mgmi.etl.engines.engine import DuckEngine
    from mgmi.etl.engines.spark.engine import SparkEngine
    from mgmi.etl.reading.times import time_sql

    texts = ["2024-03-14 15:06:07 UTC", "2024-03-14T17:06:07.001+02:00", "2024-03-14", "soon"]
    texts += ["14/03/24 3:06 PM", "14-Mar-2024 15:06:07", "1710428767123456789", "1710428767.5"]
    texts += ["2024-10-27 02:30:00", "2024-03-31 02:30:00", "14|03|2024 15h06", "2024-03"]
    texts += ["2024-07-14 15:06:07 EDT", "20240314T150607Z", "17"]
    results = []
    for engine in [DuckEngine(tmp_path, 2**28), SparkEngine(tmp_path, 0, None)]:
        engine.put("texts", pl.DataFrame({"t": texts}))
        options = [("dmy", "UTC"), ("dmy", "Europe/Berlin"), ("%d|%m|%Y %Hh%M", "UTC")]
        forms = [time_sql(engine.fetch, "texts", "t", *option) for option in options]
        results.append(engine.fetch(f"SELECT t, {', '.join(forms)} FROM texts ORDER BY t"))
    assert results[0] == results[1]


def test_a_line_break_in_quotes_is_refused(tmp_path):
    (tmp_path / "log.csv").write_text('session_id,item_id\n1,"a\nb"\n1,c\n')
    with pytest.raises(InputError, match=r"line 2.*use Parquet"):
        build("events", tmp_path / "log.csv", tmp_path / "out", engine="spark")
