"""Reading the ids of `--only`, `--exclude` and `--user-ids`."""

import csv
import logging
import tempfile
from collections.abc import Container, Iterator
from itertools import takewhile
from pathlib import Path

from mgmi.etl.reading.columns import Column
from mgmi.etl.reading.files import InputFile, find_files
from mgmi.etl.reading.layout import DELIMITERS, find_layout
from mgmi.etl.reading.tables import read_frame
from mgmi.etl.reading.text import plain_copy
from mgmi.etl.settings import Settings
from mgmi.etl.sources.names import LISTED_ITEM, USER
from mgmi.features.errors import InputError
from mgmi.features.ids import id_text


def read_ids(
    path: Path, known: Container[str], item: str | None = None, encoding: str = "utf-8"
) -> list[str]:
    """Read an id from each line, or a table's column `item`: by default item_id or the like."""
    column = Column((*filter(None, [item]), *LISTED_ITEM), "--item")
    return read_list(path, known, column, encoding)


def read_user_ids(
    path: Path, known: Container[str], user: str | None = None, encoding: str = "utf-8"
) -> list[str]:
    """Read an id from each line, or a table's column `user`: by default user_id or the like."""
    column = Column((*filter(None, [user]), *USER, "user", "email"), "--user")
    return list(dict.fromkeys(read_list(path, known, column, encoding)))


def read_list(path: Path, known: Container[str], column: Column, encoding: str) -> list[str]:
    encoding, ids = Settings.of(encoding=encoding).encoding, []
    with tempfile.TemporaryDirectory(prefix="mgmi-") as folder:
        for file in find_files(path, Path(folder)):
            ids += ids_in(file, column, known, encoding, Path(folder))
    ids = [each if each in known else id_text(each.removeprefix("'"), known) for each in ids]
    if unknown := [each for each in ids if each not in known]:
        logging.getLogger("mgmi").info(
            f"The run does not know {len(unknown):,} of the {len(ids):,} ids in {path}, "
            f'such as "{unknown[0][:40]}".'
        )
    return ids


def ids_in(
    file: InputFile, column: Column, known: Container[str], encoding: str, scratch: Path
) -> list[str]:
    encoding = "utf-8" if file.is_sheet else encoding
    head = file.head(1 << 20).decode(encoding, "replace").strip("\ufeff \t\r\n")
    if not head:
        return []
    columns = {"item_id": column}
    layout = find_layout(file, columns, scratch, encoding)
    if layout.kind == "delimited" and not has_header(head, layout.header, column, known):
        return list(lines(plain_copy(file, scratch, encoding), column, known))
    found = [name for name in column.names if Column((name,)).find(layout.header) is not None]
    if found == ["id", "sku"]:
        raise InputError(f"{file.name} has both id and sku. Say which holds the ids with --item.")
    table, loaded = read_frame([layout], columns)
    if loaded.malformed:  # An id that is lost from --exclude would be recommended.
        raise InputError(f"there is a malformed row at {loaded.first_fault}. Mend it.")
    return table["item_id"].drop_nulls().to_list()


def has_header(head: str, header: list[str], column: Column, known: Container[str]) -> bool:
    """In a bare list, a line such as `item` is no header if it, or a line above it, is an id."""
    if column.find(header) is None:
        return False
    texts = (line.strip().strip('"') for line in head.splitlines())
    above = takewhile(lambda text: text != header[0], texts)
    return len(header) > 1 or not any(text in known for text in (*header, *above))


def lines(file: InputFile, column: Column, known: Container[str]) -> Iterator[str]:
    for number, line in enumerate(file.path.read_text(encoding="utf-8").split("\n"), 1):
        text = line.strip()
        if text not in known and text.startswith('"') and text.endswith('"'):
            text = ",".join(next(csv.reader([text])))
        if text not in known and any(delimiter in text for delimiter in DELIMITERS):
            raise InputError(
                f'{file.name}, line {number}, has several fields: "{text[:80]}". Give one id a '
                f"line, or a header with {column.names[0]}, or name the column with {column.flag}."
            )
        if text:
            yield text
