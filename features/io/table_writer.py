"""Writing a table as CSV or Parquet, a batch at a time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from mgmi.features.errors import InputError
from mgmi.features.io.guard import new_output

MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?)"
)
VALUE = rf"(?i)^(true|false|{MONTH}?\PL*[0-9]\PL*((e|t|{MONTH})\PL*)?([ap]m)?)$"
"""What a spreadsheet may take for a truth value, a number, a date or a time."""
SHORT_INTEGER = r"^(0|-?[1-9][0-9]{0,10})$"
"""A spreadsheet shows and saves these as they are. From 12 digits on it writes 1.23457E+11."""


def matches(pattern: str) -> pl.Expr:
    return pl.col(pl.String).str.contains(pattern)


# Which texts get a leading apostrophe. Those that begin with one get another, so that removing
# one always gives the text back.
FORMULAS = matches(r"^\s*[=+\-@]|^[\t\r']") & ~matches(r"^[-+]?[0-9]*\.?[0-9]+$")
"""These are the texts that a spreadsheet would run."""
FORMULAS_AND_VALUES = FORMULAS | (matches(VALUE) & ~matches(SHORT_INTEGER))
"""These add the texts that it would change, such as 007, 1e5, 3/4 and SEPT2."""


def csv_text(batch: pl.DataFrame, header: bool, marked: pl.Expr | None = FORMULAS) -> str:
    if marked is not None:
        text = pl.col(pl.String)
        batch = batch.with_columns(pl.when(marked).then("'" + text).otherwise(text).name.keep())
    return batch.write_csv(include_header=header)


@contextmanager
def table_writer(
    path: Path, marked: pl.Expr | None = FORMULAS
) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Yield a function that takes each batch; give it at least one, which may be empty.

    The suffix chooses the format. The file appears, whole, when the block ends well. In CSV, the
    `marked` texts get a leading apostrophe.
    """
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path} has no known format. End its name in .csv or .parquet.")
    with new_output(path) as draft, draft.open("wb") as file, ExitStack() as stack:
        parquet = None

        def write(batch: pl.DataFrame) -> None:
            nonlocal parquet
            if path.suffix.lower() == ".csv":
                file.write(csv_text(batch, file.tell() == 0, marked).encode())
            else:
                table = batch.to_arrow()
                parquet = parquet or stack.enter_context(pq.ParquetWriter(file, table.schema))
                parquet.write_table(table)

        yield write
