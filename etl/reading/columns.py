"""Picking columns by name, whatever the case, spaces, hyphens or underscores."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from mgmi.features.errors import InputError


@dataclass(frozen=True)
class Column:
    names: tuple[str, ...]
    """The headers that it may have, best first."""
    flag: str = ""
    """The option with which a user names another."""
    required: bool = True

    def find(self, header: Sequence[str]) -> int | None:
        plain_header = [plain(name) for name in header]
        for name in self.names:
            if name in header:
                return header.index(name)
            if plain(name) in plain_header:
                return plain_header.index(plain(name))
        return None


def plain(name: str) -> str:
    return re.sub(r"[\s_\-.\ufeff]", "", unicodedata.normalize("NFKC", name)).casefold()


def pick(columns: dict[str, Column], header: Sequence[str], file: str) -> dict[str, int]:
    """The place in the header of each column that is there."""
    places = {alias: column.find(header) for alias, column in columns.items()}
    missing = [columns[alias] for alias, place in places.items() if place is None]
    if missing := [column for column in missing if column.required]:
        names = " or ".join(f'"{column.names[0]}"' for column in missing)
        flags = " and ".join(dict.fromkeys(column.flag for column in missing if column.flag))
        found = ", ".join(name[:40] for name in header[:50])
        cure = f"Name {'it' if len(missing) == 1 else 'them'} with {flags}."
        raise InputError(
            f"{file} has no column {names}. It has: {found}. "
            + (cure if flags else "Is it the right file, and the right source?")
        )
    found_places = {alias: place for alias, place in places.items() if place is not None}
    for place in found_places.values():
        if header.count(header[place]) > 1:
            raise InputError(f'{file} has two columns "{header[place]}". Rename one of them.')
    return found_places
