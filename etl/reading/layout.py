"""What kind of table a file holds, and what its columns are, from its first lines."""

import codecs
import csv
import io
import json
import shutil
import uuid
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from mgmi.etl.reading.columns import Column
from mgmi.etl.reading.files import InputFile
from mgmi.features.errors import InputError

MAX_LINE_BYTES = 2**21
DELIMITERS = ",;\t|"
HEADER_WITHIN = 30
"""Lines. Above the header there may be a title, notes and empty lines."""


@dataclass(frozen=True)
class Layout:
    file: InputFile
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
        return parquet_layout(file)
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{file.name} is a workbook or an archive. Save its table as CSV.")
    head = file.head(MAX_LINE_BYTES + 1)
    # DuckDB reads UTF-8 with one kind of line end. Anything else is copied into that form.
    ends = head.rstrip(b"\r")
    mixed = b"\r" in ends and not ends.count(b"\r") == ends.count(b"\n") == ends.count(b"\r\n")
    if codecs.lookup(encoding).name != "utf-8" or mixed or head.startswith(codecs.BOM_UTF8):
        file = plain_copy(file, encoding, scratch)
        head = file.head(MAX_LINE_BYTES + 1)
    if len(head) > MAX_LINE_BYTES:
        if b"\n" not in head and not head.lstrip().startswith(b"["):
            raise line_too_long(f"{file.name}, line 1")
        head = head[: head.rfind(b"\n") + 1] or head.decode(errors="ignore").encode()
    try:
        text = head.decode()
    except UnicodeDecodeError as error:
        line = head.count(b"\n", 0, error.start) + 1
        raise wrong_encoding(f"{file.name}, line {line}") from None
    if "\0" in text[:1_000]:
        raise wrong_encoding(file.name)
    if not text.strip():
        raise InputError(f"{file.name} is empty.")
    if text.lstrip().startswith("{") or "".join(text[:200].split()).startswith("[{"):
        return json_layout(file, text)
    return delimited_layout(file, text, columns, header)


def parquet_layout(file: InputFile) -> Layout:
    try:
        with file.path.open("rb") as opened:
            return Layout(file, "parquet", pq.read_schema(opened).names)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file.name} is a damaged Parquet file: {error}") from None


def json_layout(file: InputFile, text: str) -> Layout:
    keys: dict[str, object] = {}
    decoder = json.JSONDecoder()
    start = text.find("{")
    for _ in range(20_000):
        try:
            record, end = decoder.raw_decode(text, start)
            keys |= record
        except (ValueError, RecursionError):
            end = text.find("\n", start)
        if end < 0 or (start := text.find("{", end)) < 0:
            break
    if not keys:
        raise InputError(f"{file.name} starts like JSON, but holds no readable JSON object.")
    return Layout(file, "json array" if text.lstrip()[0] == "[" else "json lines", list(keys))


def delimited_layout(
    file: InputFile, text: str, columns: dict[str, Column], header: list[str] | None
) -> Layout:
    """The header is the line, under any delimiter, that has the most of the wanted columns."""
    best, best_score = Layout(file, "delimited", []), (-1, 0)
    csv.field_size_limit(MAX_LINE_BYTES)
    for delimiter in DELIMITERS:
        lines = io.StringIO(text[: MAX_LINE_BYTES // 8] if len(text) > MAX_LINE_BYTES else text)
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t")
        for row in islice(rows, HEADER_WITHIN):
            names = [name.strip() for name in row]
            found = sum(column.find(names) is not None for column in columns.values())
            score = (found, sum(map(bool, names)))
            if score > best_score:
                best, best_score = Layout(file, "delimited", names, delimiter, rows.line_num), score
    if header and not best_score[0]:
        extra = [""] * (len(best.header) - len(header))
        return Layout(file, "delimited", header + extra, best.delimiter, best.skip - 1)
    return best


def plain_copy(file: InputFile, encoding: str, scratch: Path) -> InputFile:
    """The same text in UTF-8 with no byte order mark, and with Unix line ends."""
    copy = InputFile(file.name, scratch / uuid.uuid4().hex)
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    try:
        with file.open() as source, copy.path.open("w", encoding="utf-8") as target:
            shutil.copyfileobj(io.TextIOWrapper(source, codec), target, 2**20)  # type: ignore[type-var]
    except UnicodeError:
        raise wrong_encoding(file.name, encoding) from None
    return copy


def wrong_encoding(place: str, encoding: str = "UTF-8") -> InputError:
    return InputError(
        f"{place} is not {encoding} text. Name its encoding with --encoding (Windows often writes "
        "cp1252 or utf-16), or save it as UTF-8."
    )


def line_too_long(place: str) -> InputError:
    return InputError(f"{place} is over the limit of 2 MiB for a line. Is a quote left open?")
