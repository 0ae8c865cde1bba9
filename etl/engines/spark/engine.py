"""The engine. Every executor must see the raw files and the store's folder at their paths."""

import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as pq
from py4j.protocol import Py4JError  # type: ignore[import-untyped]
from pyspark import SparkConf
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from mgmi.etl.engines.engine import Engine
from mgmi.etl.engines.spark import reader
from mgmi.etl.engines.spark.dialect import translate
from mgmi.etl.engines.spark.frames import location, numbered, pattern
from mgmi.etl.reading.columns import Column
from mgmi.etl.reading.faults import Loaded
from mgmi.etl.reading.layout import Layout
from mgmi.features.errors import InputError
from mgmi.features.io.machine import default_variable

SQL_SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.legacy.parquet.nanosAsLong": "true",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
}
BYTES_PER_PARTITION = 2**27


class SparkEngine(Engine):
    """Joins the running Spark session, if there is one, or else starts its own."""

    def __init__(self, scratch: Path, memory: int, master: str | None) -> None:
        self.scratch = scratch
        running = SparkSession.getActiveSession()
        self.owned = None if running else start_spark(scratch, memory, master)
        self.spark = SparkSession.active().newSession()
        for key, value in SQL_SETTINGS.items():
            self.spark.conf.set(key, value)

    def load(
        self, name: str, layouts: Sequence[Layout], columns: dict[str, Column], keep: str = ""
    ) -> Loaded:
        size = sum(layout.file.path.stat().st_size for layout in layouts)
        if name == "raw":
            partitions = max(
                self.spark.sparkContext.defaultParallelism, size // BYTES_PER_PARTITION
            )
            self.spark.conf.set("spark.sql.shuffle.partitions", partitions)
        with spark_errors():
            rows, loaded = reader.load(self.spark, layouts, columns, keep)
        rows.createOrReplaceTempView(name)
        return loaded

    def table(self, name: str, sql: str, number: str = "") -> int:
        with spark_errors():
            rows = self.query(sql)
            rows = (
                numbered(rows, number, F.spark_partition_id())[0]
                if number
                else rows.localCheckpoint(False)
            )
            rows.createOrReplaceTempView(name)
            return rows.count()

    def view(self, name: str, sql: str) -> None:
        self.query(sql).createOrReplaceTempView(name)

    def put(self, name: str, frame: pl.DataFrame) -> None:
        path = self.scratch / uuid.uuid4().hex
        pq.write_table(frame.to_arrow(), path)
        self.spark.read.parquet(pattern(path)).createOrReplaceTempView(name)

    def drop(self, *tables: str) -> None:
        for name in tables:
            self.spark.catalog.dropTempView(name)

    def frame(self, sql: str) -> pl.DataFrame:
        return pl.concat(pl.DataFrame(pq.ParquetFile(part).read()) for part in self.parts(sql))

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        with spark_errors():
            return [tuple(row) for row in self.query(sql).collect()]

    def export(self, sql: str, path: Path) -> None:
        parts = [pq.ParquetFile(part) for part in self.parts(sql)]
        with pq.ParquetWriter(path, parts[0].schema_arrow.remove_metadata()) as writer:
            for part in parts:
                for batch in part.iter_batches(2**20):
                    writer.write_batch(batch)

    def close(self) -> None:
        if self.owned:
            self.owned.stop()
            self.owned = None

    def query(self, sql: str) -> DataFrame:
        return self.spark.sql(translate(sql))

    def parts(self, sql: str) -> list[Path]:
        """A query's rows as Parquet files, in order, with times as UTC wall clocks."""
        folder = self.scratch / uuid.uuid4().hex
        with spark_errors():
            rows = self.query(sql)
            times = [name for name, kind in rows.dtypes if kind == "timestamp"]
            rows = rows.withColumns({name: F.col(name).cast("timestamp_ntz") for name in times})
            rows.write.parquet(location(folder))
        return sorted(folder.glob("part-*"), key=lambda part: int(part.name.split("-")[1]))


def start_spark(scratch: Path, memory: int, master: str | None) -> SparkSession:
    if not shutil.which("java") and "JAVA_HOME" not in os.environ:
        raise InputError("Spark needs Java 17 or later. Install it, or set JAVA_HOME.")
    conf = SparkConf().setAppName("mgmi").set("spark.log.level", "ERROR")
    conf.set("spark.driver.memory", f"{max(512, memory // 2**20)}m")
    conf.set("spark.ui.showConsoleProgress", "false")
    conf.set("spark.sql.warehouse.dir", location(scratch / "warehouse"))
    if master:
        conf.setMaster(master)
    if local := not master or master.startswith("local"):
        conf.set("spark.ui.enabled", "false")
    loopback = default_variable("SPARK_LOCAL_IP", "127.0.0.1")  # Listen on no other network.
    with spark_errors(), loopback if local else nullcontext():
        return SparkSession.Builder().config(conf=conf).getOrCreate()


@contextmanager
def spark_errors() -> Iterator[None]:
    """A job fails for causes outside this program, such as a lost executor or a full disk."""
    try:
        yield
    except (Py4JError, PySparkException) as error:
        lines = [line for line in str(error).splitlines() if not line.startswith("\t")]
        raise OSError(f"Spark failed: {' '.join(lines[:3])[:600]}") from error
