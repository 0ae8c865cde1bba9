"""One build in progress: its engine, its settings, and the ledger of its rows."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
import polars as pl

from mgmi.etl.engines.engine import Engine, step
from mgmi.etl.reading.checks import check_ids, check_nested
from mgmi.etl.reading.columns import Column, has_all
from mgmi.etl.reading.faults import Loaded
from mgmi.etl.reading.files import InputFile
from mgmi.etl.reading.layout import Layout, find_layout
from mgmi.etl.reading.tables import read_frame
from mgmi.etl.settings import Settings
from mgmi.features.errors import InputError
from mgmi.features.store.forgotten import Forgotten


@dataclass
class Job:
    """What the steps of a build share."""

    engine: Engine
    source: str
    settings: Settings
    scratch: Path
    catalog: list[InputFile] = field(default_factory=list)
    """The files of `--catalog`."""
    rows: int = 0
    """The rows that are still in."""
    dropped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    typed: bool = True
    """Whether the files so far are all Parquet or JSON."""
    headers: set[str] = field(default_factory=set)
    """The names of those files' columns."""
    roles: dict[str, str] = field(default_factory=dict)
    """For each part that a column of the catalogue plays, its name."""
    condition: str = ""
    """`--where`, as SQL over the table `raw`."""
    forgotten: Forgotten = field(default_factory=Forgotten)
    zero_is_guest: dict[str, bool] = field(default_factory=dict)
    """For each column in which the id 0 has been met, whether it stands for nobody."""
    is_update: bool = False
    """Whether the files add to a store, which may describe their items already."""

    @property
    def price_levels(self) -> int:
        assert self.settings.price_levels, "a build fills in the source's default"
        return self.settings.price_levels

    def layouts(
        self,
        files: Sequence[InputFile],
        columns: dict[str, Column],
        header: Sequence[str] = (),
        encoding: str = "",
    ) -> list[Layout]:
        encoding = encoding or self.settings.encoding
        layouts = [find_layout(file, columns, self.scratch, encoding, header) for file in files]
        self.typed &= all(one.kind != "delimited" or one.file.is_sheet for one in layouts)
        self.headers |= {name for layout in layouts for name in layout.fields if name}
        return layouts

    def without_other_sheets(
        self, layouts: Sequence[Layout], columns: dict[str, Column]
    ) -> list[Layout]:
        """Leave out a workbook's sheets of notes or totals, which lack the required columns."""
        kept = [one for one in layouts if not one.file.is_sheet or has_all(columns, one.header)]
        if kept and (others := [one.file.name for one in layouts if one not in kept]):
            self.note(f"Not read, for lack of the columns: {'; '.join(others)}")
        return kept or list(layouts)

    def load(self, layouts: Sequence[Layout], columns: dict[str, Column], keep: str = "") -> Loaded:
        """Read a log's files into the table `raw`, with the columns that `--where` tests."""
        layouts = self.without_other_sheets(layouts, columns)
        if where := self.settings.where:
            from mgmi.etl.reading.conditions import parse_condition  # sqlglot is slow to import.

            self.condition, tested = parse_condition(where, self.settings.decimal or ".")
            columns = columns | tested
        loaded = self.engine.load("raw", layouts, columns, keep)
        check_nested(self.engine.fetch, "raw", columns, loaded)
        check_ids(self.engine.fetch, "raw", columns, loaded)
        if where:
            self.check_condition()
        return loaded

    def check_condition(self) -> None:
        try:
            self.engine.fetch(f"SELECT count(*) FROM raw WHERE {self.condition}")
        except (duckdb.DataError, duckdb.ProgrammingError) as error:
            reason = re.sub(r" when casting.*", "", str(error).splitlines()[0])
            raise InputError(
                f"--where {self.settings.where}: {reason}. A column that is compared with a "
                'number must hold numbers. If they have decimal commas, add --decimal ",". '
                "For times, use --since and --until."
            ) from None

    def read_small(self, layouts: Sequence[Layout], columns: dict[str, Column]) -> pl.DataFrame:
        """Read files of a catalogue's size into memory, as text."""
        table, loaded = read_frame(layouts, columns)
        self.note_malformed(loaded)
        return table

    def open_ledger(self, loaded: Loaded) -> None:
        """Enter the rows that were read, and those that the reader itself left out."""
        self.rows = loaded.rows_read
        if not self.rows:
            raise InputError(f"{loaded.files[0].name} has a header, and no rows.")
        self.drop("malformed row", loaded.malformed)
        self.drop("repeated header", loaded.headers)
        self.drop("other event type", loaded.unwanted)
        self.note_malformed(loaded)

    def note_malformed(self, loaded: Loaded) -> None:
        if loaded.malformed:
            count, place = loaded.malformed, loaded.first_fault
            self.note(f"Malformed rows left out: {count:,}, first at {place}")

    def keep(self, name: str, reason: str, **values: object) -> None:
        """Replace the table `clicks` by a step's rows. `reason` is for those it leaves out."""
        self.drop(reason, self.rows - self.engine.table("clicks", step(name, **values)))

    def drop(self, reason: str, rows: int) -> None:
        if rows:
            self.dropped[reason] = self.dropped.get(reason, 0) + rows
            self.rows -= rows
        if not self.rows:
            raise self.nothing_left("no rows are left")

    def nothing_left(self, problem: str) -> InputError:
        if not self.dropped:
            return InputError(f"{problem}. Check the files, and the settings that split them.")
        ledger = "; ".join(f"{reason}: {rows:,}" for reason, rows in self.dropped.items())
        return InputError(f"{problem}. Check the columns and filters. Rows dropped: {ledger}.")

    def note(self, text: str) -> None:
        self.notes.append(text)
        logging.getLogger("mgmi").info(text)
