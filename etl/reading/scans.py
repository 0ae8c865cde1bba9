"""DuckDB's SQL for a file's rows, as the text columns c0, c1 and so on."""

import glob
import re

import duckdb

from mgmi.etl.reading.columns import plain
from mgmi.etl.reading.layout import Layout, parquet_schema
from mgmi.etl.reading.nested import pointer
from mgmi.etl.reading.text import MAX_LINE_BYTES
from mgmi.features.ids import EXACT_BELOW
from mgmi.features.io.database import identifier, literal

QUOTES = {"doubled": ('"', '"'), "backslash": ('"', "\\"), "none": ("", "")}
"""The quote and the escape of each kind of quoting."""


def scan(
    connection: duckdb.DuckDBPyConnection, layout: Layout, is_id: dict[int, bool]
) -> tuple[str, str]:
    """Return SQL for the rows, and for a hash of all of a row's fields.

    `is_id` has the places of the wanted columns. Lists and objects come as JSON text.
    """
    source = f"{literal(glob.escape(str(layout.file.path.resolve())))}, hive_partitioning = false"
    if layout.kind == "delimited":
        types = ", ".join(f"c{place}: 'VARCHAR'" for place in range(len(layout.fields)))
        quote, escape = QUOTES[layout.quoting]
        rows = f"""read_csv(
            {source}, compression = 'none', auto_detect = false, header = false,
            skip = {layout.skip}, delim = {literal(layout.delimiter)}, quote = '{quote}',
            escape = '{escape}', columns = {{{types}}}, max_line_size = {2 * MAX_LINE_BYTES},
            store_rejects = true
        )"""
        return rows, f"hash({every_field(layout)})"
    places = [place for place in is_id if place < len(layout.fields)]
    if layout.kind == "parquet":
        table = f"read_parquet({source})"
        described = connection.execute(f"DESCRIBE FROM {table}").fetchall()
        names, kinds = [identifier(row[0]) for row in described], [row[1] for row in described]
        for place, field in enumerate(parquet_schema(layout.file)):
            if getattr(field.type, "tz", None) and "ZONE" not in kinds[place]:
                kinds[place] = "INSTANT"
        texts = [typed_text(names[place], kinds[place], is_id[place]) for place in places]
        whole = ", ".join(names)
    else:
        # Only the wanted keys are taken out, so the others cost little and cannot be at fault.
        form = "array" if layout.kind == "json array" else "newline_delimited"
        keys = ", ".join(pointer(layout.fields[place]) for place in places)
        table = f"""(
            SELECT json, json_extract_string(json, [{keys}]::VARCHAR[]) AS found
            FROM read_json_objects({source}, compression = 'uncompressed', format = '{form}')
        )"""
        texts, whole = [f"found[{n + 1}]" for n in range(len(places))], "json"
    selected = [f"nullif({text}, '') AS c{n}" for n, text in zip(places, texts, strict=True)]
    selected.append(f"hash({whole}) AS row_hash")
    return f"(SELECT {', '.join(selected)} FROM {table})", "row_hash"


def every_field(layout: Layout) -> str:
    """In order of name, so that a row hashes the same in files whose columns differ in order."""
    named = sorted((plain(name), place) for place, name in enumerate(layout.fields))
    return ", ".join(f"c{place}" for name, place in named if name)


def typed_text(column: str, kind: str, is_id: bool) -> str:
    """Return SQL for a Parquet column as text. An id that a float has rounded shows as such."""
    text = f"CAST({column} AS VARCHAR)"
    if kind.endswith("]") and not kind.startswith(("STRUCT", "MAP")) and kind.count("[") == 1:
        each = typed_text("x", kind.partition("[")[0], is_id)
        return f"CAST(to_json(list_transform({column}, lambda x: {each})) AS VARCHAR)"
    if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
        exact = re.sub(r"DECIMAL\(\d+,\d+\)", "VARCHAR", kind)  # JSON would make floats of them.
        return f"CAST(to_json(CAST({column} AS {exact})) AS VARCHAR)"
    if kind in ("FLOAT", "DOUBLE"):
        limit = EXACT_BELOW[32 if kind == "FLOAT" else 64]
        return f"""CASE WHEN isnan({column}) THEN NULL
            WHEN {is_id} AND abs({column}) >= {limit} THEN printf('%e', {column})
            ELSE regexp_replace({text}, '[.]0$', '')
        END"""
    if kind.startswith("DECIMAL") and not kind.endswith(",0)"):
        return f"rtrim(rtrim({text}, '0'), '.')"
    return f"{text} || 'Z'" if kind == "INSTANT" else text
