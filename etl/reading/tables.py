"""Loading files into one DuckDB table of text, with every row accounted for."""

import glob
from collections.abc import Sequence

import duckdb
import polars as pl

from mgmi.etl.reading.columns import Column, pick, plain
from mgmi.etl.reading.faults import Loaded, count_rejects, mended
from mgmi.etl.reading.layout import Layout
from mgmi.etl.reading.text import MAX_LINE_BYTES
from mgmi.features.errors import InputError
from mgmi.features.io.database import connect, identifier, literal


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
        f"CREATE OR REPLACE VIEW {name} AS SELECT rowid AS row_num, * FROM {name}_rows"
    )
    for layout in layouts:
        loaded.found |= set(pick(columns, layout.header, layout.file.name))
    for layout in layouts:
        try:
            try:
                insert(connection, name, layout, columns, keep, loaded)
            except duckdb.InvalidInputException:
                if layout.kind not in ("delimited", "json lines"):
                    raise
                insert(connection, name, mended(layout, loaded), columns, keep, loaded)
        except (duckdb.OutOfMemoryException, duckdb.IOException):
            raise
        except duckdb.Error as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"{layout.file.name} cannot be read. {reason}") from None
    loaded.check()
    return loaded


def read_frame(
    layouts: Sequence[Layout], columns: dict[str, Column]
) -> tuple[pl.DataFrame, Loaded]:
    """The same columns in memory, without the row numbers and hashes."""
    with connect(temp_directory="") as connection:
        loaded = load(connection, "small", layouts, columns)
        return connection.sql("SELECT * EXCLUDE (row_hash) FROM small_rows").pl(), loaded


def insert(
    connection: duckdb.DuckDBPyConnection,
    name: str,
    layout: Layout,
    columns: dict[str, Column],
    keep: str,
    loaded: Loaded,
) -> None:
    # Sequences count the rows that are left out, which saves a second pass over the file.
    connection.execute("CREATE OR REPLACE SEQUENCE headers; CREATE OR REPLACE SEQUENCE unwanted")
    # Selected twice, so that only the filter's own column is trimmed in the rows that go.
    wanted = wanted_fields(layout, columns)
    inserted = connection.execute(f"""
        INSERT INTO {name}_rows
        SELECT {wanted}, hash({every_field(layout)})
        FROM (SELECT *, {wanted} FROM {scan(connection, layout)})
        WHERE CASE
            WHEN {is_header(layout)} THEN nextval('headers') < 0
            WHEN NOT ({keep or "true"}) THEN nextval('unwanted') < 0
            ELSE true
        END
    """)
    loaded.kept += inserted.fetchall()[0][0]
    loaded.ends.append(loaded.kept)
    counts = connection.execute("SELECT nextval('headers') - 1, nextval('unwanted') - 1")
    [(headers, unwanted)] = counts.fetchall()
    loaded.headers += headers
    loaded.unwanted += unwanted
    if layout.kind == "delimited":
        count_rejects(connection, layout.file, loaded)


def wanted_fields(layout: Layout, columns: dict[str, Column]) -> str:
    """SQL for the wanted columns, from a file's columns c0, c1 and so on."""
    places = pick(columns, layout.header, layout.file.name)
    found = {alias: trimmed(f"c{place}") for alias, place in places.items()}
    return ", ".join(f"{found.get(alias, 'CAST(NULL AS VARCHAR)')} AS {alias}" for alias in columns)


def every_field(layout: Layout) -> str:
    """In order of name, so that a row hashes the same in files whose columns differ in order."""
    named = sorted((plain(name), place) for place, name in enumerate(layout.header) if name)
    return ", ".join(f"c{place}" for _, place in named)


def is_header(layout: Layout) -> str:
    """Not by the first column, which may start with a byte order mark."""
    tests = [f"c{place} = {literal(name)}" for place, name in enumerate(layout.header) if name]
    return " AND ".join(tests[1:3]) or "false"


def trimmed(column: str) -> str:
    """`trim` is slow, and few values need it."""
    padded = f"{column} < '!' OR ends_with({column}, ' ') OR contains({column}, '\xa0')"
    return f"CASE WHEN {padded} THEN nullif(trim({column}, ' \t\xa0'), '') ELSE {column} END"


def scan(connection: duckdb.DuckDBPyConnection, layout: Layout) -> str:
    """SQL for the file's rows, as the text columns c0, c1 and so on."""
    source = f"{literal(glob.escape(str(layout.file.path.resolve())))}, hive_partitioning = false"
    if layout.kind == "delimited":
        types = ", ".join(f"c{place}: 'VARCHAR'" for place in range(len(layout.header)))
        return (
            f"read_csv({source}, compression = 'none', auto_detect = false, header = false, "
            f"skip = {layout.skip}, delim = {literal(layout.delimiter)}, "
            "quote = '\"', escape = '\"', "
            f"columns = {{{types}}}, max_line_size = {2 * MAX_LINE_BYTES}, store_rejects = true)"
        )
    if layout.kind == "parquet":
        table = f"read_parquet({source})"
        described = connection.execute(f"DESCRIBE FROM {table}").fetchall()
        texts = [typed_text(identifier(name), kind) for name, kind, *_ in described]
    else:
        types = ", ".join(f"{identifier(key)}: 'VARCHAR'" for key in layout.header)
        form = "array" if layout.kind == "json array" else "newline_delimited"
        table = (
            f"read_json({source}, compression = 'uncompressed', format = '{form}', "
            f"records = true, columns = {{{types}}})"
        )
        texts = [json_text(identifier(key)) for key in layout.header]
    selected = ", ".join(f"nullif({text}, '') AS c{n}" for n, text in enumerate(texts))
    return f"(SELECT {selected} FROM {table})"


def typed_text(column: str, kind: str) -> str:
    if kind.endswith("[]"):
        return f"array_to_string({column}, '|')"
    if kind in ("FLOAT", "DOUBLE"):
        # pandas holds whole numbers as floats as soon as one is missing.
        text = f"regexp_replace(CAST({column} AS VARCHAR), '[.]0$', '')"
        return f"CASE WHEN NOT isnan({column}) THEN {text} END"
    return f"CAST({column} AS VARCHAR)"


def json_text(column: str) -> str:
    is_list = f"starts_with({column}, '[\"') OR {column} = '[]'"
    joined = f"array_to_string(TRY_CAST(TRY_CAST({column} AS JSON) AS VARCHAR[]), '|')"
    return f"CASE WHEN {is_list} THEN coalesce({joined}, {column}) ELSE {column} END"
