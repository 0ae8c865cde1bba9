import shutil
from pathlib import Path

import polars as pl
import pytest

from mgmi.features.errors import InputError
from mgmi.features.io.table_writer import table_writer

FIXTURES = Path(__file__).parents[2] / "fixtures"


def test_no_table_of_a_store_or_a_run_is_replaced(tmp_path):
    copy = shutil.copytree(FIXTURES, tmp_path / "fixtures")
    tables = list(copy.rglob("*.parquet"))
    assert {"events.parquet", "test_ranks.parquet"} <= {table.name for table in tables}
    for table in tables:
        with pytest.raises(InputError, match="Name another file"), table_writer(table):
            pass
    for value in (1, 2):
        with table_writer(copy / "store-v1" / "mine.parquet") as write:
            write(pl.DataFrame({"a": [value]}))
    assert pl.read_parquet(copy / "store-v1" / "mine.parquet").item() == 2
