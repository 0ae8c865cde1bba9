"""Printing the result of a query, in batches."""

import io
import shutil
import sys
from collections.abc import Callable
from contextlib import redirect_stdout

import duckdb

from mgmi.features.errors import printable
from mgmi.features.io.database import identifier

BATCH = 50_000
ROWS_ON_SCREEN = 40
PLAIN_TYPES = ("INT", "FLOAT", "DOUBLE", "BOOLEAN")


def print_table(result: duckdb.DuckDBPyRelation) -> None:
    on_screen, width = sys.stdout.isatty(), shutil.get_terminal_size().columns
    with redirect_stdout(io.StringIO()) as drawn:
        if on_screen:
            result.show(max_rows=ROWS_ON_SCREEN, max_width=width)
        else:
            result.show(max_rows=BATCH, max_width=10**6, max_col_width=10**6)
    sys.stdout.write(printable(drawn.getvalue()))


def print_data(text: str) -> None:
    """Print text as it is to a file or a pipe, and harmlessly to a terminal."""
    sys.stdout.write(printable(text) if sys.stdout.isatty() else text)


def print_csv(result: duckdb.DuckDBPyRelation) -> None:
    import polars as pl

    from mgmi.features.io.table_writer import csv_text

    def field(column: str, kind: str) -> str:
        is_plain = any(word in kind for word in PLAIN_TYPES) and kind.isalpha()
        return column if is_plain and kind != "INTERVAL" else f"CAST({column} AS VARCHAR)"

    batches = converted(result, field).to_arrow_reader(BATCH)
    print_data(csv_text(pl.DataFrame(batches.schema.empty_table()), header=True))
    for batch in batches:
        print_data(csv_text(pl.DataFrame(batch), header=False))


def print_json(result: duckdb.DuckDBPyRelation) -> None:
    """Print one list, with an object for each row. NaN and infinity become null."""

    def field(column: str, kind: str) -> str:
        floating = kind in ("FLOAT", "DOUBLE")
        return f"CASE WHEN isfinite({column}) THEN {column} END" if floating else column

    objects = converted(result, field).set_alias("_row").select("to_json(_row)")
    opening = "["
    for (row,) in objects.iter_rows():
        print_data(opening + row)
        opening = ",\n "
    print("[]" if opening == "[" else "]")


def converted(
    result: duckdb.DuckDBPyRelation, field: Callable[[str, str], str]
) -> duckdb.DuckDBPyRelation:
    """Apply `field` to each column. Columns go by their place, as two may share a name."""
    columns = enumerate(zip(result.columns, result.types, strict=True), 1)
    fields = [f"{field(f'#{n}', str(kind))} AS {identifier(name)}" for n, (name, kind) in columns]
    return result.select(", ".join(fields)).select("*")


FORMATS = {"table": print_table, "csv": print_csv, "json": print_json}
