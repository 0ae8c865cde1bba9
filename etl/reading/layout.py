"""What kind of table a file holds, and what its columns are, from its first lines."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from mgmi.etl.reading.columns import Column, plain
from mgmi.etl.reading.files import InputFile
from mgmi.etl.reading.json_files import json_keys
from mgmi.etl.reading.marks import MARKS, marks_in
from mgmi.etl.reading.quoting import Quoting, find_quoting
from mgmi.etl.reading.text import MAX_LINE_BYTES, check_line_lengths, plain_copy, plain_text
from mgmi.features.errors import InputError

DELIMITERS = ",;\t|"
HEADER_WITHIN = 30
"""Rows. Above the header there may be a title, notes and empty lines."""
RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")
LIST = re.compile(r"""\[(['"\d].*)?\]""")


@dataclass(frozen=True)
class Layout:
    """How to read one file as a table."""

    file: InputFile
    scratch: Path
    """Where a mended copy of the file may go."""
    kind: Literal["delimited", "parquet", "json lines", "json array"]
    fields: list[str]
    """The names of the columns that are in the file itself."""
    delimiter: str = ","
    skip: int = 0
    """Lines above the first row of data."""
    quoting: Quoting = "doubled"
    lists: frozenset[str] = frozenset()
    """The fields that hold lists."""
    repeated: frozenset[str] = frozenset()
    """The names that stand in the next row too, as they would if the header were data."""
    marks: frozenset[str] = MARKS
    """The marks that its values may hold."""

    @property
    def constants(self) -> dict[str, str]:
        """The further columns that the file's path gives it, each with one value."""
        own = set(map(plain, self.fields)) if self.file.constants else set()
        return {name: value for name, value in self.file.constants if plain(name) not in own}

    @property
    def header(self) -> list[str]:
        return [*self.fields, *self.constants]


def find_layout(
    file: InputFile,
    columns: dict[str, Column],
    scratch: Path,
    encoding: str = "utf-8",
    header: Sequence[str] = (),
) -> Layout:
    """`columns` tell the header from a title. Give `header` for a file that may have none."""
    start = file.head(4)
    if start == b"PAR1":
        schema = parquet_schema(file)
        lists = {f.name for f in schema if f.type.num_fields and not pa.types.is_struct(f.type)}
        lists -= {field.name for field in schema if pa.types.is_map(field.type)}
        return Layout(file, scratch, "parquet", schema.names, lists=frozenset(lists))
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{file.name} is a workbook or an archive. Name it .xlsx, .xls or .zip.")
    file, text = plain_text(file, "utf-8" if file.is_sheet else encoding, scratch)
    opening = "".join(text[:200].split())
    if not opening.startswith("[{"):
        check_line_lengths(file)
    if opening.startswith(("{", "[{")):
        keys = json_keys(file, text, columns)
        layout = Layout(file, scratch, "json lines", list(keys))
        layout = replace(layout, lists=frozenset(filter(keys.get, keys)))
        return replace(layout, kind="json array") if opening.startswith("[") else layout
    if has_double_colons(text):
        file, text = plain_copy(file, scratch, tabs_for="::"), text.replace("::", "\t")
    layout = delimited_layout(Layout(file, scratch, "delimited", []), text, columns, header)
    if layout.skip > 1:  # The engines count lines in their own ways.
        layout = replace(layout, file=plain_copy(file, scratch, blank=layout.skip), skip=0)
    if '"' not in (marks := marks_in(layout.file)):  # A folder's name may hold any.
        return layout if file.constants else replace(layout, marks=marks)
    return replace(layout, quoting=find_quoting(layout.file, layout.delimiter, len(layout.fields)))


def parquet_schema(file: InputFile) -> pa.Schema:
    """Spark's INT96 times are instants, though the file does not say so."""
    try:
        with file.path.open("rb") as opened:
            parquet = pq.ParquetFile(opened)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file.name} is a damaged Parquet file: {error}") from None
    instants = {column.path for column in parquet.schema if column.physical_type == "INT96"}
    utc = pa.timestamp("us", "UTC")
    return pa.schema(f.with_type(utc) if f.name in instants else f for f in parquet.schema_arrow)


def has_double_colons(text: str) -> bool:
    """Whether `::` separates the fields, as in MovieLens."""
    lines = [line for line in text[:10_000].splitlines()[:HEADER_WITHIN] if line]
    return (
        bool(lines) and all("::" in line for line in lines) and "," not in lines[0].split("::")[0]
    )


def delimited_layout(
    layout: Layout, text: str, columns: dict[str, Column], header: Sequence[str]
) -> Layout:
    """The header is the row, under any delimiter, that has the most of the wanted columns."""
    best = (-1, 0)
    csv.field_size_limit(2 * MAX_LINE_BYTES)
    lines = io.StringIO(text[: text.rfind("\n") + 1 or None], newline="")
    for delimiter in "," if layout.file.is_sheet else DELIMITERS:
        lines.seek(0)
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t")
        for row in islice(rows, HEADER_WITHIN):
            names = [RECBOLE_TYPE.sub("", name.strip()) for name in row]
            found = sum(column.find(names) is not None for column in columns.values())
            # With no name to go by, an empty field may be a missing value in the first row.
            size = len(names) * any(names) if header and not found else sum(map(bool, names))
            if (found, size) > best:
                best = found, size
                layout = replace(layout, fields=names, delimiter=delimiter, skip=rows.line_num)
    if header and not best[0]:
        lines.seek(0)  # A quote after a backslash, as Spark writes it, may have added a field.
        escaped = next(csv.reader(lines, delimiter=layout.delimiter, escapechar="\\"), [])
        width = len(header) if len(escaped) == len(header) else len(layout.fields)
        layout = replace(layout, fields=[*header, *[""] * width][:width], skip=0)
    lines.seek(0)
    rows = csv.reader(islice(lines, layout.skip, None), delimiter=layout.delimiter)
    sample = list(islice(rows, 1 if all(layout.fields[-1:]) else None))
    first = list(zip(layout.fields, next(iter(sample), []), strict=False))
    repeated = {name for name, value in first if name and name == value}
    return replace(
        layout,
        fields=without_spare_columns(layout.fields, sample),
        lists=frozenset(name for name, value in first if LIST.fullmatch(value)),
        repeated=frozenset(() if len(repeated) == len(first) or header else repeated),
    )


def without_spare_columns(fields: list[str], rows: list[list[str]]) -> list[str]:
    """Separators may trail the header and not every row, as Excel writes them."""
    named = max((place + 1 for place, name in enumerate(fields) if name), default=1)
    return fields[: min((len(row) for row in rows if len(row) >= named), default=None)]
