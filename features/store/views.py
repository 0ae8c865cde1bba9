"""The views that SQL over a store sees."""

import json
import logging
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from mgmi.features.errors import InputError, interruptible
from mgmi.features.io.database import connect, literal

CLICKS = """
SELECT session_id, user_id, split, position, item_id, time, event, is_target,
       events.price, events.price_level, category_id, title, session_num, item_num
FROM events JOIN sessions USING (session_num) JOIN items USING (item_num)
"""
RUN_FIELDS = {
    "name": "VARCHAR",
    "model": "VARCHAR",
    "recipe": "VARCHAR",
    "seed": "BIGINT",
    "protocol": "VARCHAR",
    "fingerprint": "VARCHAR",
    "price_levels": "BIGINT",
    "finished_at": "TIMESTAMPTZ",
    "seconds": "DOUBLE",
}
SCORES = {"targets": "BIGINT"} | dict.fromkeys(["P@10", "MRR@10", "P@20", "MRR@20"], "DOUBLE")


def open_tables(tables: dict[str, str]) -> duckdb.DuckDBPyConnection:
    """A view for each Parquet file. DuckDB makes the folder only if it must spill."""
    connection = connect(temp_directory=f"{tempfile.gettempdir()}/mgmi-{uuid.uuid4().hex}")
    for name, path in tables.items():
        connection.execute(f"CREATE VIEW {name} AS FROM read_parquet({literal(path)})")
    return connection


def open_views(tables: dict[str, str], runs: Path) -> duckdb.DuckDBPyConnection:
    connection = open_tables(tables)
    connection.execute(f"CREATE VIEW clicks AS {CLICKS}")
    columns = [f"TRY_CAST(run ->> '{key}' AS {kind}) AS {key}" for key, kind in RUN_FIELDS.items()]
    for split in ("valid", "test"):
        for key, kind in SCORES.items():
            name = f"{split}_{key.lower().replace('@', '')}"
            columns.append(f"TRY_CAST(run -> '{split}' ->> '{key}' AS {kind}) AS {name}")
    records = literal(json.dumps(list(run_records(runs))))
    connection.execute(
        f"CREATE VIEW runs AS SELECT {', '.join(columns)}, run AS details "
        f"FROM unnest(CAST(CAST({records} AS JSON) AS JSON[])) AS records(run)"
    )
    return connection


def run_records(runs: Path) -> Iterator[object]:
    for path in sorted(runs.glob("[!.]*/run.json")):
        try:
            yield json.loads(path.read_bytes())
        except ValueError:
            logging.getLogger("mgmi").warning(f"Left out the run {path.parent}: it is damaged.")


@contextmanager
def query_errors() -> Iterator[None]:
    """Around a user's query: DuckDB's own message names the place and the fault."""
    try:
        with interruptible():
            yield
    except duckdb.Error as error:
        raise InputError(str(error)) from None
