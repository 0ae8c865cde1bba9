"""What runs the SQL steps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import polars as pl

from mgmi.etl.reading.columns import Column
from mgmi.etl.reading.faults import Loaded
from mgmi.etl.reading.layout import Layout
from mgmi.etl.reading.tables import load
from mgmi.features.io.database import connect, literal

BYTES_PER_THREAD = 250 * 10**6
"""With less, a thread's own buffers, which cannot spill, may not fit."""
BYTES_PER_HASH = 200
"""Sorting takes up to 24 bytes a row outside the engine: at most an eighth of its memory."""


def step(name: str, **values: object) -> str:
    """The SQL of `transforms/steps/<name>.sql`, with its `$names` filled in."""
    text = (files("mgmi.etl") / "transforms" / "steps" / f"{name}.sql").read_text(encoding="utf-8")
    return Template(text).substitute(values)


class Engine(ABC):
    """All SQL given to an engine is in DuckDB's dialect."""

    @abstractmethod
    def load(
        self, name: str, layouts: Sequence[Layout], columns: dict[str, Column], keep: str = ""
    ) -> Loaded:
        """Read files into a table of text, as `reading.tables.load` describes."""

    @abstractmethod
    def table(self, name: str, sql: str, number: str = "") -> int:
        """Keep a query's rows, and count them. A column `number` gives their order, from 0."""

    @abstractmethod
    def view(self, name: str, sql: str) -> None: ...

    @abstractmethod
    def put(self, name: str, frame: pl.DataFrame) -> None: ...

    @abstractmethod
    def drop(self, *tables: str) -> None: ...

    @abstractmethod
    def frame(self, sql: str) -> pl.DataFrame: ...

    @abstractmethod
    def export(self, sql: str, path: Path) -> None:
        """Write a query's rows, in order, to one Parquet file."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def fetch(self, sql: str) -> list[tuple[Any, ...]]: ...

    def value(self, sql: str) -> Any:
        return self.fetch(sql)[0][0]

    def find_suspects(self) -> int:
        """Make the table `suspects`, of the hashes that several rows of `raw` have. Count them."""
        return self.table("suspects", step("suspects"))


class DuckEngine(Engine):
    """One machine. What does not fit in `memory` bytes spills to `scratch`."""

    def __init__(self, scratch: Path, memory: int) -> None:
        self.memory = memory
        self.connection = connect(temp_directory=str(scratch / "spill"), memory_limit=f"{memory}B")
        threads = min(self.value("SELECT current_setting('threads')"), memory // BYTES_PER_THREAD)
        self.connection.execute(f"SET threads = {max(1, threads)}")
        self.connection.execute("SET initial_column_segment_size = 262144")  # Spares regrowing.

    def load(
        self, name: str, layouts: Sequence[Layout], columns: dict[str, Column], keep: str = ""
    ) -> Loaded:
        return load(self.connection, name, layouts, columns, keep)

    def table(self, name: str, sql: str, number: str = "") -> int:
        if number:
            sql = f"SELECT *, row_number() OVER () - 1 AS {number} FROM ({sql})"
        return self.value(f"CREATE OR REPLACE TABLE {name} AS {sql}")

    def view(self, name: str, sql: str) -> None:
        self.connection.execute(f"CREATE OR REPLACE VIEW {name} AS {sql}")

    def put(self, name: str, frame: pl.DataFrame) -> None:
        self.connection.register("frame", frame)
        self.table(name, "FROM frame")
        self.connection.unregister("frame")

    def drop(self, *tables: str) -> None:
        for name in tables:
            self.connection.execute(f"DROP TABLE IF EXISTS {name}")

    def frame(self, sql: str) -> pl.DataFrame:
        return self.connection.sql(sql).pl()

    def fetch(self, sql: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql).fetchall()

    def export(self, sql: str, path: Path) -> None:
        # Building a large dictionary, often only to give it up, takes a third of the time.
        options = "FORMAT parquet, DICTIONARY_SIZE_LIMIT 2048"
        self.connection.execute(f"COPY ({sql}) TO {literal(path)} ({options})")

    def find_suspects(self) -> int:
        """NumPy sorts numbers five times as fast as DuckDB groups them, if they fit in memory."""
        if self.value("SELECT count(*) FROM raw") * BYTES_PER_HASH > self.memory:
            return super().find_suspects()
        hashes = self.frame("SELECT row_hash FROM raw")["row_hash"].to_numpy(writable=True)
        hashes.sort()
        suspects = pl.DataFrame({"row_hash": hashes[1:][hashes[1:] == hashes[:-1]]}).unique()
        self.put("suspects", suspects)
        return len(suspects)

    def close(self) -> None:
        self.connection.close()
