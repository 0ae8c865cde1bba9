"""Loading files into one DuckDB table of text, with every row accounted for."""

import re
from collections.abc import Sequence

import duckdb
import polars as pl

from mgmi.etl.reading import nested
from mgmi.etl.reading.checks import check_ids
from mgmi.etl.reading.columns import Column
from mgmi.etl.reading.faults import Loaded, count_rejects, mended
from mgmi.etl.reading.json_files import BAD_BYTE
from mgmi.etl.reading.layout import Layout
from mgmi.etl.reading.marks import any_of
from mgmi.etl.reading.scans import scan
from mgmi.etl.reading.text import wrong_encoding
from mgmi.features.errors import InputError
from mgmi.features.ids import id_sql
from mgmi.features.io.database import connect, literal

LEAD = "item_id"
"""Where this column holds a list, each of its values gets a row."""
COLUMNS_AT_ONCE = 50


def load(
    connection: duckdb.DuckDBPyConnection,
    name: str,
    layouts: Sequence[Layout],
    columns: dict[str, Column],
    keep: str = "",
) -> Loaded:
    """Make the view `name`, with a text column for each key of `columns`.

    Text is trimmed, and null if empty or not in the file. Rows for which the SQL condition `keep`
    does not hold are only counted. The view also has `row_num`; `nth`, the place of the row's
    item in its list; and `row_hash`, which covers all of a row's fields, wanted or not.
    """
    loaded = Loaded.of(layouts, columns)
    definitions = ", ".join(f"{alias} VARCHAR" for alias in columns)
    connection.execute(
        f"CREATE OR REPLACE TABLE {name}_rows ({definitions}, nth INT, row_hash UBIGINT);"
        f"CREATE OR REPLACE VIEW {name} AS SELECT rowid AS row_num, * FROM {name}_rows"
    )
    for layout in layouts:
        try:
            try:
                insert(connection, name, layout, columns, keep, loaded)
            except duckdb.InvalidInputException:
                if layout.kind == "parquet":
                    raise
                insert(connection, name, mended(layout, loaded), columns, keep, loaded)
                marked = f"contains(concat({', '.join(columns)}), {literal(BAD_BYTE)})"
                if connection.execute(f"FROM {name} WHERE {marked} LIMIT 1").fetchall():
                    raise wrong_encoding(layout.file.name) from None
        except duckdb.OutOfMemoryException, duckdb.IOException:
            raise
        except duckdb.Error as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"{layout.file.name} cannot be read. {reason}") from None
    loaded.check()
    if any(LEAD in list_values(layout, columns) for layout in layouts):
        further = connection.execute(f"SELECT 1 FROM {name} WHERE nth > 0 LIMIT 1")
        loaded.has_lists = bool(further.fetchall())
    return loaded


def read_frame(
    layouts: Sequence[Layout], columns: dict[str, Column], check: bool = True
) -> tuple[pl.DataFrame, Loaded]:
    """Return the wanted columns in memory. With `check`, bad ids are refused."""
    aliases, parts = list(columns), []
    shared = {LEAD: columns[LEAD]} if LEAD in columns else {}
    with connect(temp_directory="") as connection:
        # A few at a time, because planning a query takes the square of its columns.
        for start in range(0, len(aliases), COLUMNS_AT_ONCE):
            some = aliases[start : start + COLUMNS_AT_ONCE]
            wanted = shared | {alias: columns[alias] for alias in some}
            loaded = load(connection, "small", layouts, wanted)
            if check:
                check_ids(lambda sql: connection.execute(sql).fetchall(), "small", wanted, loaded)
            parts.append(connection.sql(f"SELECT {', '.join(some)} FROM small_rows").pl())
    return pl.concat(parts, how="horizontal"), loaded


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
    rows = wanted_rows(connection, layout, columns, keep)
    loaded.kept += connection.execute(f"INSERT INTO {name}_rows {rows}").fetchall()[0][0]
    loaded.ends.append(loaded.kept)
    counts = connection.execute("SELECT nextval('headers') - 1, nextval('unwanted') - 1")
    [(headers, unwanted)] = counts.fetchall()
    loaded.headers += headers
    loaded.unwanted += unwanted
    if layout.kind == "delimited":
        count_rejects(connection, layout.file, loaded)


def wanted_rows(
    connection: duckdb.DuckDBPyConnection, layout: Layout, columns: dict[str, Column], keep: str
) -> str:
    is_id: dict[int, bool] = {}
    for column in columns.values():
        if (place := column.find(layout.header)) is not None:
            is_id[place] = is_id.get(place) or column.is_id
    table, row_hash = scan(connection, layout, is_id)
    rows = f"(SELECT *, 0 AS nth FROM {table})"
    texts, lists = field_texts(layout, columns), list_values(layout, columns)
    if layout.kind.startswith("json"):
        texts = {alias: nested.joined_list(text) for alias, text in texts.items()}
    if LEAD in lists:
        texts |= {alias: f"each_{alias}" for alias in lists}
    else:
        texts |= {alias: nested.joined(values) for alias, values in lists.items()}
    wanted = cleaned(texts, columns, layout.marks)
    # Only the filter's own columns are worked out for the rows that it leaves out.
    tested = [alias for alias in columns if re.search(rf"\b{alias}\b", keep)]

    def filtered(rows: str) -> str:
        return f"""(
            FROM (SELECT *, {", ".join(wanted[alias] for alias in tested)} FROM {rows})
            WHERE CASE
                WHEN {is_header(layout)} THEN nextval('headers') < 0
                WHEN {keep or "true"} THEN true
                ELSE nextval('unwanted') < 0
            END
        )"""

    def spread(rows: str) -> str:
        return nested.spread(rows, {f"each_{a}": sql for a, sql in lists.items()}, f"each_{LEAD}")

    if LEAD not in lists:
        return f"SELECT {', '.join(wanted.values())}, nth, {row_hash} FROM {filtered(rows)}"
    rows = filtered(spread(rows)) if set(tested) & set(lists) else spread(filtered(rows))
    return f"SELECT {', '.join(wanted.values())}, nth, hash({row_hash}, nth) FROM {rows}"


def field_texts(layout: Layout, columns: dict[str, Column]) -> dict[str, str]:
    """Return SQL for each wanted column, from a file's columns c0, c1 and so on."""
    texts = [f"c{place}" for place in range(len(layout.fields))]
    texts += [f"nullif({literal(value)}, '')" for value in layout.constants.values()]
    header = layout.header
    places = {alias: column.find(header) for alias, column in columns.items()}
    return {alias: texts[place] for alias, place in places.items() if place is not None}


def list_values(layout: Layout, columns: dict[str, Column]) -> dict[str, str]:
    """Return SQL for the list of values of each wanted column that is a list, or is nested."""
    header = layout.header
    found = {alias: at for alias, column in columns.items() if (at := column.locate(header))}
    lists = {a: at for a, at in found.items() if at[1] or header[at[0]] in layout.lists}
    if layout.kind == "delimited" and LEAD not in lists:  # Text in brackets may be just that.
        lists = {alias: at for alias, at in lists.items() if at[1]}
    return {alias: nested.values_at(f"c{place}", keys) for alias, (place, keys) in lists.items()}


def cleaned(
    texts: dict[str, str], columns: dict[str, Column], marks: frozenset[str]
) -> dict[str, str]:
    """Return for each column its item of a SELECT: trimmed text, an id, or null if it is absent."""
    found = {alias: trimmed(text, columns[alias].is_id, marks) for alias, text in texts.items()}
    return {alias: f"{found.get(alias, 'CAST(NULL AS VARCHAR)')} AS {alias}" for alias in columns}


def trimmed(text: str, is_id: bool, marks: frozenset[str]) -> str:
    """`trim` is slow, and few values need it."""
    tests = {" \t": f"{text} < '!'", " ": f"ends_with({text}, ' ')"}
    padded = any_of(tests | {"\xa0": f"contains({text}, '\xa0')"}, marks)
    bare = f"nullif(trim({text}, ' \t\xa0'), '')"
    bare, text = (id_sql(bare), id_sql(text)) if is_id and marks & set("'.") else (bare, text)
    return f"CASE WHEN {padded} THEN {bare} ELSE {text} END"


def is_header(layout: Layout) -> str:
    """Not by the first column, which may start with a byte order mark."""
    names = enumerate(layout.fields if layout.kind == "delimited" else [])
    tests = [f"c{place} = {literal(name)}" for place, name in names if name]
    return " AND ".join(tests[1:3]) or "false"
