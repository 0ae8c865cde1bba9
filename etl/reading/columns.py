"""Picking columns by name, whatever the case, spaces, hyphens or underscores."""

import re
import unicodedata
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import lru_cache

from mgmi.features.errors import InputError

MOMENT = re.compile(r"\d{9,}(\.\d+)?|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[ T]\d\d?:\d\d.*")
NUMBER_OR_DATE = re.compile(r"-?\d[-\d./]*")


@dataclass(frozen=True)
class Column:
    """A column that a source wants, and the names under which a file may have it."""

    names: tuple[str, ...]
    """The headers that it may have, best first. `a.b.c` is a field inside the column `a`."""
    flag: str = ""
    """The option with which a user names another."""
    required: bool = True
    is_id: bool = False
    """Whether its values follow the rule of `features.ids`."""

    def find(self, header: Sequence[str]) -> int | None:
        """Return its place in the header, or that of the column which it is inside."""
        found = self.locate(header)
        return None if found is None else found[0]

    def locate(self, header: Sequence[str]) -> tuple[int, list[str]] | None:
        """Return its place in the header, and the keys that lead from there to it."""
        for name in self.names:
            parts = name.split(".")
            for end in range(len(parts), 0, -1):
                outer = ".".join(parts[:end])
                if outer in header:
                    return header.index(outer), parts[end:]
                if plain(outer) in (plain_header := list(map(plain, header))):
                    return plain_header.index(plain(outer)), parts[end:]
        return None

    def name_in(self, header: Sequence[str]) -> str | None:
        """Return its name as the header spells it."""
        found = self.locate(header)
        return None if found is None else ".".join([header[found[0]], *found[1]])


@lru_cache(2**16)
def plain(name: str) -> str:
    return re.sub(r"[\s_\-.\ufeff]", "", unicodedata.normalize("NFKC", name)).casefold()


def pick(
    columns: dict[str, Column], header: Sequence[str], file: str, values: Container[str] = ()
) -> dict[str, int]:
    """Return the place in the header of each column that is there.

    `values` are the header's names that the next rows repeat, as they would a row's values.
    """
    places = {alias: column.find(header) for alias, column in columns.items()}
    needed = [places[alias] for alias, column in columns.items() if column.required]
    if is_data(header, needed, values):
        raise InputError(
            f"{file} has no header: it starts with {', '.join(header)[:80]!r}. Name its columns in "
            "order, as in --columns user_id,item_id,time, or add a header."
        )
    missing = [columns[alias] for alias, place in places.items() if place is None]
    if missing := [column for column in missing if column.required]:
        raise lacking(missing, header, file)
    found = {alias: place for alias, place in places.items() if place is not None}
    for place in found.values():
        if header.count(header[place]) > 1:
            raise InputError(f'{file} has two columns "{header[place]}". Rename one of them.')
    return found


def has_all(columns: dict[str, Column], header: Sequence[str]) -> bool:
    """Whether the header has every column that is required."""
    return all(column.find(header) is not None for column in columns.values() if column.required)


def is_data(header: Sequence[str], needed: list[int | None], values: Container[str]) -> bool:
    """Whether what was taken for a header is a row: it has values where names should be."""
    named = list(filter(None, header))
    if named == list(map(str, range(len(named)))):  # pandas numbers unnamed columns.
        return False
    names = header if None in needed else [header[place] for place in needed if place is not None]
    return any(map(MOMENT.fullmatch, header)) or any(
        name in values or NUMBER_OR_DATE.fullmatch(name) for name in names
    )


def lacking(missing: list[Column], header: Sequence[str], file: str) -> InputError:
    names = " or ".join(dict.fromkeys(f'"{column.names[0]}"' for column in missing))
    flags = " and ".join(dict.fromkeys(column.flag for column in missing if column.flag))
    found = ", ".join(name[:40] for name in header[:50])
    cure = f"Name {'it' if len(missing) == 1 else 'them'} with {flags}."
    if not flags:
        cure = "Is it the right file, and the right source?"
    if len(header) == 1 and len(missing) > 1:
        cure = "That is one column. Separate the fields by commas, semicolons, tabs, | or ::."
    return InputError(f"{file} has no column {names}. It has: {found}. {cure}")
