"""Writing a table as CSV or Parquet, a batch at a time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from mgmi.features.errors import InputError
from mgmi.features.publish import new_file

FORMULA = r"^\s*[=+\-@]|^[\t\r]"
NUMBER = r"^[-+]?[0-9]*\.?[0-9]+$"


def inert(text: pl.Expr) -> pl.Expr:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    runs = text.str.contains(FORMULA) & ~text.str.contains(NUMBER)
    return pl.when(runs).then("'" + text).otherwise(text).name.keep()


def csv_text(batch: pl.DataFrame, header: bool) -> str:
    return batch.with_columns(inert(pl.col(pl.String))).write_csv(include_header=header)


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Yield a function that takes each batch; give it at least one, which may be empty.

    The suffix chooses the format. The file appears, whole, when the block ends well.
    """
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path} has no known format. End its name in .csv or .parquet.")
    with new_file(path) as draft, draft.open("wb") as file, ExitStack() as stack:
        parquet = None

        def write(batch: pl.DataFrame) -> None:
            nonlocal parquet
            if path.suffix.lower() == ".csv":
                file.write(csv_text(batch, header=file.tell() == 0).encode())
            else:
                table = batch.to_arrow()
                parquet = parquet or stack.enter_context(pq.ParquetWriter(file, table.schema))
                parquet.write_table(table)

        yield write
