"""Loading files into one DuckDB table of text, with every row accounted for."""

import glob
import json
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import duckdb
import polars as pl

from mgmi.etl.reading.columns import Column, pick, plain
from mgmi.etl.reading.files import InputFile
from mgmi.etl.reading.layout import MAX_LINE_BYTES, Layout, line_too_long, wrong_encoding
from mgmi.features.database import connect, identifier, literal
from mgmi.features.errors import InputError

MAX_MALFORMED_SHARE = 0.01


@dataclass
class Loaded:
    """What became of the rows of some files."""

    files: list[InputFile] = field(default_factory=list)
    found: set[str] = field(default_factory=set)
    """The wanted columns that at least one file has."""
    kept: list[int] = field(default_factory=list)
    """Rows in the table, by file."""
    unwanted: int = 0
    """Rows that the filter left out."""
    malformed: int = 0
    faults: list[str] = field(default_factory=list)
    """The first malformed row of each file: where it is and what is wrong."""

    @property
    def rows_read(self) -> int:
        return sum(self.kept) + self.unwanted + self.malformed

    def file_of(self, row_num: int) -> InputFile:
        return self.files[bisect_right(list(accumulate(self.kept)), row_num)]

    def add_malformed(self, rows: int, fault: str) -> None:
        self.malformed += rows
        self.faults.append(fault)

    def check(self) -> None:
        if self.malformed > MAX_MALFORMED_SHARE * self.rows_read:
            raise InputError(
                f"{self.malformed:,} of {self.rows_read:,} rows are malformed, which is over 1%. "
                f"The first is at {self.faults[0]}. Mend the file, or export it again."
            )


def load(
    connection: duckdb.DuckDBPyConnection,
    name: str,
    layouts: Sequence[Layout],
    columns: dict[str, Column],
    keep: str = "",
) -> Loaded:
    """Make the view `name`: a text column for each key of `columns`, `row_num` and `row_hash`.

    Text is trimmed, and null if empty or not in the file. `row_hash` covers all of a row's
    fields, wanted or not. Rows for which the SQL condition `keep` is false are only counted.
    """
    loaded = Loaded([layout.file for layout in layouts])
    definitions = ", ".join(f"{alias} VARCHAR" for alias in columns)
    connection.execute(
        f"CREATE OR REPLACE TABLE {name}_rows ({definitions}, row_hash UBIGINT);"
        f"CREATE OR REPLACE VIEW {name} AS SELECT rowid AS row_num, * FROM {name}_rows;"
        "CREATE OR REPLACE SEQUENCE unwanted"
    )
    # The sequence counts the rows that are left out, which saves a second pass over the files.
    wanted = f"CASE WHEN ({keep}) IS false THEN nextval('unwanted') < 0 ELSE true END"
    for layout in layouts:
        places = pick(columns, layout.header, layout.file.name)
        loaded.found |= set(places)
        fields = [
            f"{trimmed(f'c{places[alias]}') if alias in places else 'NULL::VARCHAR'} AS {alias}"
            for alias in columns
        ]
        every_field = ", ".join(f"c{place}" for place in by_name(layout.header))
        try:
            rows = (
                f"SELECT {', '.join(fields)}, hash({every_field}) FROM {scan(connection, layout)}"
            )
            insert = f"INSERT INTO {name}_rows FROM ({rows}) WHERE {wanted if keep else 'true'}"
            loaded.kept.append(connection.execute(insert).fetchall()[0][0])
        except (duckdb.InvalidInputException, duckdb.ConversionException) as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"{layout.file.name} cannot be read. {reason}") from None
        if layout.kind == "delimited":
            count_rejects(connection, layout, loaded)
    loaded.unwanted = connection.execute("SELECT nextval('unwanted') - 1").fetchall()[0][0]
    loaded.check()
    return loaded


def read_frame(
    layouts: Sequence[Layout], columns: dict[str, Column]
) -> tuple[pl.DataFrame, Loaded]:
    """The same columns in memory, without the row numbers and hashes."""
    with connect(temp_directory="") as connection:
        loaded = load(connection, "small", layouts, columns)
        return connection.sql("SELECT * EXCLUDE (row_hash) FROM small_rows").pl(), loaded


def by_name(header: list[str]) -> list[int]:
    """The named columns, in an order that files with other layouts share."""
    return sorted(
        (place for place, name in enumerate(header) if name), key=lambda p: plain(header[p])
    )


def trimmed(column: str) -> str:
    """`trim` is slow, and few values need it."""
    padded = f"starts_with({column}, ' ') OR ends_with({column}, ' ')"
    return f"CASE WHEN {padded} THEN nullif(trim({column}), '') ELSE {column} END"


def scan(connection: duckdb.DuckDBPyConnection, layout: Layout) -> str:
    """SQL for the file's rows, as the text columns c0, c1 and so on."""
    source = f"{literal(glob.escape(str(layout.file.path.resolve())))}, hive_partitioning = false"
    if layout.kind == "parquet":
        table = f"read_parquet({source})"
        described = connection.execute(f"DESCRIBE FROM {table}").fetchall()
        texts = [as_text(identifier(name), kind) for name, kind, *_ in described]
        return (
            f"(SELECT {', '.join(f'{text} AS c{n}' for n, text in enumerate(texts))} FROM {table})"
        )
    source += f", compression = '{'gzip' if layout.file.gzipped else 'uncompressed'}'"
    if layout.kind == "delimited":
        types = ", ".join(f"c{place}: 'VARCHAR'" for place in range(len(layout.header)))
        return (
            f"read_csv({source}, auto_detect = false, header = false, skip = {layout.skip}, "
            f"delim = {literal(layout.delimiter)}, quote = '\"', escape = '\"', "
            f"columns = {{{types}}}, max_line_size = {MAX_LINE_BYTES}, store_rejects = true)"
        )
    types = ", ".join(f"{identifier(key)}: 'VARCHAR'" for key in layout.header)
    form = "'array'" if layout.kind == "json array" else "'newline_delimited'"
    texts = [f"nullif({identifier(key)}, '') AS c{n}" for n, key in enumerate(layout.header)]
    return f"(SELECT {', '.join(texts)} FROM read_json({source}, format = {form}, columns = {{{types}}}))"


def as_text(column: str, kind: str) -> str:
    if kind.endswith("[]"):
        return f"nullif(array_to_string({column}, '|'), '')"
    if kind in ("FLOAT", "DOUBLE"):
        # pandas holds whole numbers as floats as soon as one is missing.
        text = f"regexp_replace(CAST({column} AS VARCHAR), '\\.0$', '')"
        return f"CASE WHEN NOT isnan({column}) THEN {text} END"
    return f"nullif(CAST({column} AS VARCHAR), '')"


def count_rejects(connection: duckdb.DuckDBPyConnection, layout: Layout, loaded: Loaded) -> None:
    rejects = connection.execute(
        "SELECT CAST(error_type AS VARCHAR), min(line), arg_min(csv_line, line), count(*) FROM ("
        "  SELECT DISTINCT ON (line) * FROM reject_errors WHERE trim(csv_line) <> ''"
        ") GROUP BY ALL ORDER BY 2"
    ).fetchall()
    connection.execute("DELETE FROM reject_errors")
    for kind, line, _, _ in rejects:
        if kind == "INVALID ENCODING":
            raise wrong_encoding(f"{layout.file.name}, line {line}")
        if kind == "LINE SIZE OVER MAXIMUM":
            raise line_too_long(f"{layout.file.name}, line {line}")
    if rejects:
        kind, line, text, _ = rejects[0]
        shown = json.dumps(text.strip()[:80], ensure_ascii=False)
        fault = f"{layout.file.name}, line {line} ({kind.lower()}): {shown}"
        loaded.add_malformed(sum(reject[3] for reject in rejects), fault)
