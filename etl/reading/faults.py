"""The account of some files' rows, and finding the malformed ones among them."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import duckdb

from mgmi.etl.reading.columns import Column, pick
from mgmi.etl.reading.files import InputFile
from mgmi.etl.reading.json_files import mended_array, mended_lines
from mgmi.etl.reading.layout import Layout
from mgmi.etl.reading.marks import MARKS
from mgmi.etl.reading.quoting import open_quote
from mgmi.etl.reading.text import line_too_long, plain_copy, wrong_encoding
from mgmi.features.errors import InputError

MAX_MALFORMED_SHARE = 0.01
REJECTS = """
SELECT DISTINCT ON (line) line, CAST(error_type AS VARCHAR) AS kind, csv_line, line_byte_position
FROM reject_errors
WHERE trim(csv_line, e' \\t\\r\\n\\x1a') <> ''
ORDER BY line, error_type
"""


@dataclass
class Loaded:
    """What became of the rows of some files."""

    files: list[InputFile] = field(default_factory=list)
    found: dict[str, str] = field(default_factory=dict)
    """The wanted columns that at least one file has, each with its name there."""
    ends: list[int] = field(default_factory=list)
    """For each file, a number past its last `row_num`, and up to the next file's first."""
    kept: int = 0
    """Rows in the table."""
    unwanted: int = 0
    """Rows that the filter left out."""
    headers: int = 0
    """Rows that repeat the header, as in files joined end to end."""
    malformed: int = 0
    first_fault: str = ""
    """Where the first malformed row is, and what is wrong."""
    has_lists: bool = False
    """Whether a row of a file holds several items."""
    marks: frozenset[str] = MARKS
    """The marks that any file's values may hold."""
    aliases: list[set[str]] = field(default_factory=list)
    """For each file, the wanted columns that it has."""

    @classmethod
    def of(cls, layouts: Sequence[Layout], columns: dict[str, Column]) -> Self:
        """Open the account, once each file is known to have the required columns."""
        loaded = cls([layout.file for layout in layouts])
        loaded.marks = frozenset(mark for layout in layouts for mark in layout.marks)
        for layout in layouts:
            header = layout.header
            picked = pick(columns, header, layout.file.name, layout.repeated)
            loaded.aliases.append(set(picked))
            for alias in picked:
                loaded.found.setdefault(alias, columns[alias].name_in(header) or alias)
        return loaded

    @property
    def rows_read(self) -> int:
        return self.kept + self.unwanted + self.headers + self.malformed

    def file_of(self, row_num: int) -> InputFile:
        return self.files[bisect_right(self.ends, row_num)]

    def by_file(self, values: Sequence[object], first: int = 0) -> str:
        """Return SQL that gives a row its file's value, by a binary search on `row_num`."""
        if (half := len(values) // 2) == 0:
            return str(values[0])
        low, high = self.by_file(values[:half], first), self.by_file(values[half:], first + half)
        return f"CASE WHEN row_num < {self.ends[first + half - 1]} THEN {low} ELSE {high} END"

    @property
    def file_sql(self) -> str:
        """SQL for the number of a row's file."""
        return self.by_file(range(len(self.ends)))

    def add_malformed(self, rows: int, fault: str) -> None:
        self.malformed += rows
        self.first_fault = self.first_fault or fault

    def check(self) -> None:
        if self.malformed > MAX_MALFORMED_SHARE * self.rows_read:
            raise InputError(
                f"{self.malformed:,} of {self.rows_read:,} rows are malformed, which is over 1%. "
                f"The first is at {self.first_fault}. Mend the file, or export it again."
            )


def count_rejects(connection: duckdb.DuckDBPyConnection, file: InputFile, loaded: Loaded) -> None:
    """Enter the rows that DuckDB's last scan of a delimited file left out."""
    connection.execute(f"CREATE OR REPLACE TEMP TABLE rejects AS {REJECTS}")
    connection.execute("DELETE FROM reject_errors")
    kinds = connection.execute(
        "SELECT min(line), kind, arg_min(csv_line, line), count(*) FROM rejects "
        "GROUP BY kind ORDER BY 1"
    )
    for line, kind, text, rows in kinds.fetchall():
        place = f"{file.name}, line {line}"
        if kind == "INVALID ENCODING":
            raise wrong_encoding(place)
        if kind == "LINE SIZE OVER MAXIMUM":
            raise line_too_long(place)
        loaded.add_malformed(rows, f"{place} ({kind.lower()}): {text.strip()[:80]!r}")
    quotes = "SELECT line, line_byte_position FROM rejects WHERE kind = 'UNQUOTED VALUE'"
    with file.path.open("rb") as opened:
        for line, position in connection.execute(f"{quotes} ORDER BY line").fetchall():
            opened.seek(max(0, position - 1))
            text = next(filter(bytes.strip, opened), b"")
            if text.count(b'"') % 2 and opened.read(100).strip():
                raise open_quote(f"{file.name}, line {line}")


def mended(layout: Layout, loaded: Loaded) -> Layout:
    """Return the layout of a copy with one kind of line end, or with only sound JSON objects."""
    file, scratch = layout.file, layout.scratch
    if layout.kind == "delimited":
        return replace(layout, file=plain_copy(file, scratch))
    if layout.kind == "json array":
        return replace(layout, file=mended_array(file, scratch), kind="json lines")
    return replace(layout, file=mended_lines(file, scratch, lambda at: loaded.add_malformed(1, at)))
