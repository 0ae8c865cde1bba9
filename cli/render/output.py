"""Results go to stdout, notes to stderr."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mgmi.features.errors import printable


class Table(NamedTuple):
    """A table can be shown in the terminal, as Markdown, as LaTeX and in the report."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = ""
    marked: int | None = None
    """A row to stand out in the report."""

    def is_numeric(self, column: int) -> bool:
        return any(isinstance(row[column], int | float) for row in self.rows)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=str))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Print a table, with numbers on the right and to two decimals. Text is never markup."""
    import rich.table
    from rich import box
    from rich.console import Console
    from rich.text import Text

    table = Table(header, list(rows))
    grid = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column, name in enumerate(header):
        numeric = table.is_numeric(column)
        grid.add_column(
            Text(printable(name)), justify="right" if numeric else "left", overflow="fold"
        )
    for row in table.rows:
        grid.add_row(*(Text(cell_text(value)) for value in row))
    if title:
        print(printable(title))
    Console(width=None if sys.stdout.isatty() else 10_000).print(grid)


def cell_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:,.2f}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return printable(str(value))
