"""What kind of table a file holds, and what its columns are, from its first lines."""

import csv
import io
import json
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from mgmi.etl.reading.columns import Column
from mgmi.etl.reading.files import InputFile
from mgmi.etl.reading.text import MAX_LINE_BYTES, check_line_lengths, plain_copy, plain_text
from mgmi.features.errors import InputError

DELIMITERS = ",;\t|"
HEADER_WITHIN = 30
"""Rows. Above the header there may be a title, notes and empty lines."""


@dataclass(frozen=True)
class Layout:
    file: InputFile
    scratch: Path
    """Where a mended copy of the file may go."""
    kind: Literal["delimited", "parquet", "json lines", "json array"]
    header: list[str]
    delimiter: str = ","
    skip: int = 0
    """Lines above the first row of data."""


def find_layout(
    file: InputFile,
    columns: dict[str, Column],
    scratch: Path,
    encoding: str = "utf-8",
    header: list[str] | None = None,
) -> Layout:
    """`columns` tell the header from a title. Give `header` for a file that may have none."""
    start = file.head(4)
    if start == b"PAR1":
        return Layout(file, scratch, "parquet", parquet_columns(file))
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{file.name} is a workbook or an archive. Save its table as CSV.")
    file, text = plain_text(file, encoding, scratch)
    opening = "".join(text[:200].split())
    if opening.startswith("[{"):
        return Layout(file, scratch, "json array", json_keys(file, text, columns))
    check_line_lengths(file)
    if opening.startswith("{"):
        return Layout(file, scratch, "json lines", json_keys(file, text, columns))
    layout = delimited_layout(Layout(file, scratch, "delimited", []), text, columns, header)
    if layout.skip > 1:  # The engines count lines in their own ways.
        return replace(layout, file=plain_copy(file, scratch, blank=layout.skip), skip=0)
    return layout


def parquet_columns(file: InputFile) -> list[str]:
    try:
        with file.path.open("rb") as opened:
            return pq.read_schema(opened).names
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file.name} is a damaged Parquet file: {error}") from None


def json_keys(file: InputFile, text: str, columns: dict[str, Column]) -> list[str]:
    """The keys of the first objects, and any wanted key that only later ones have."""
    keys: dict[str, None] = {}
    decoder = json.JSONDecoder()
    start = text.find("{")
    for _ in range(2_000):
        try:
            record, end = decoder.raw_decode(text, start)
            keys |= dict.fromkeys(record)
        except (ValueError, RecursionError):
            end = text.find("\n", start)
        if end < 0 or (start := text.find("{", end)) < 0:
            return list(filter(None, keys))
    absent = [column for column in columns.values() if column.find(list(keys)) is None]
    names = [name for column in absent for name in column.names]
    with file.path.open("rb") as data:
        while names and (block := data.read(2**22) + data.readline(2**16)):
            keys |= {name: None for name in names if f'"{name}":'.encode() in block}
    return list(filter(None, keys))


def delimited_layout(
    layout: Layout, text: str, columns: dict[str, Column], header: list[str] | None
) -> Layout:
    """The header is the row, under any delimiter, that has the most of the wanted columns."""
    best = (-1, 0)
    csv.field_size_limit(2 * MAX_LINE_BYTES)
    for delimiter in DELIMITERS:
        lines = io.StringIO(text, newline="")
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t")
        for row in islice(rows, HEADER_WITHIN):
            names = [name.strip() for name in row]
            found = sum(column.find(names) is not None for column in columns.values())
            if (score := (found, sum(map(bool, names)))) > best:
                best = score
                layout = replace(layout, header=names, delimiter=delimiter, skip=rows.line_num)
    if header and not best[0]:
        unnamed = [""] * (len(layout.header) - len(header))
        return replace(layout, header=header + unnamed, skip=layout.skip - 1)
    return layout if all(layout.header[-1:]) else without_spare_columns(layout, text)


def without_spare_columns(layout: Layout, text: str) -> Layout:
    """Separators may trail the header and not every row, as Excel writes them."""
    named = max((place + 1 for place, name in enumerate(layout.header) if name), default=1)
    lines = islice(io.StringIO(text.rpartition("\n")[0], newline=""), layout.skip, None)
    widths = map(len, csv.reader(lines, delimiter=layout.delimiter))
    narrowest = min((width for width in widths if width >= named), default=None)
    return replace(layout, header=layout.header[:narrowest])
