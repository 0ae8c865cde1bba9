"""Checks of the columns that were read: that ids are ids, and that a nested field exists."""

import json
import logging

from mgmi.etl.reading.columns import Column
from mgmi.etl.reading.faults import Loaded
from mgmi.etl.reading.marks import any_of
from mgmi.etl.reading.times import Fetch
from mgmi.features.errors import InputError
from mgmi.features.ids import ROUNDED, rounded

OBJECT = """^\\[?\\{ *["'}]"""

SUSPECT = {
    "+": "contains({0}, '+')",
    ".": "contains({0}, '.')",
    "{": "{0} >= '{{'",
    "[": "starts_with({0}, '[')",
}


def check_ids(fetch: Fetch, table: str, columns: dict[str, Column], loaded: Loaded) -> None:
    """Refuse ids that a float has rounded, and objects in the place of ids."""
    ids = [a for a in loaded.found if columns[a].is_id and not a.startswith("where_")]
    pattern = f"{ROUNDED}|{OBJECT}".replace("'", "''")
    # The pattern is slow, and few values need it.
    suspect = any_of(SUSPECT, loaded.marks)
    examples = [
        f"min(CASE WHEN {suspect.format(alias)} THEN "
        f"CASE WHEN regexp_matches({alias}, '{pattern}') THEN {alias} END END)"
        for alias in ids
    ]
    [found] = fetch(f"SELECT {', '.join(examples)} FROM {table}") if ids else [()]
    for alias, example in zip(ids, found, strict=True):
        if example and example[0] in "[{":
            if alias == "user_id" and not columns[alias].required:  # Nobody asked for it.
                logging.getLogger("mgmi").info(f"Not read: {loaded.found.pop(alias)}, of objects")
                continue
            raise holds_objects(loaded.found[alias], example, columns[alias].flag)
        if example:
            raise rounded(loaded.found[alias], example)


def holds_objects(name: str, example: str, flag: str) -> InputError:
    try:
        keys = list(json.JSONDecoder().raw_decode(example.removeprefix("["))[0])
    except ValueError:
        keys = []
    keys.sort(key=lambda key: not key.lower().endswith(("id", "sku")))
    fields = ", ".join(f"{name}.{key}" for key in keys[:10]) or f"{name}.id"
    return InputError(
        f'the column "{name}" holds objects, which are no ids. Name one of their fields'
        f"{' with ' + flag.split()[0] if flag else ''}: {fields}."
    )


def check_nested(fetch: Fetch, table: str, columns: dict[str, Column], loaded: Loaded) -> None:
    """No header tells whether a nested field exists, so a misspelt one shows by being empty."""
    for alias, name in loaded.found.items() if loaded.kept else ():
        flag = columns[alias].flag
        if flag and "." in name and not fetch(f"FROM {table} WHERE {alias} IS NOT NULL LIMIT 1"):
            raise InputError(
                f'no row has a value in "{name}". Check {flag.split()[0]}: inside a column, '
                "upper and lower case differ."
            )
