"""The keys of a JSON file's objects, and mending the faults that would stop DuckDB."""

import json
import re
from collections.abc import Callable
from pathlib import Path

from mgmi.etl.reading.columns import Column
from mgmi.etl.reading.files import InputFile
from mgmi.features.errors import InputError

BAD_BYTE = "\ufffd\ufffe"
"""What a mended copy has for a byte that is not UTF-8. It is an error only in a wanted field."""
BAD_CHARACTER = re.compile(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|[\\\udc80-\udcff]')
"""Such a byte, or a backslash that escapes nothing. The group is a sound escape."""
SUSPECT = re.compile(r"\\u[dD]|[\x00-\x1f]")


def json_keys(file: InputFile, text: str, columns: dict[str, Column]) -> dict[str, bool]:
    """Return the keys of the first objects, and wanted ones of later objects: True for a list."""
    keys: dict[str, bool] = {}
    decoder = json.JSONDecoder(strict=False)
    start = text.find("{")
    for _ in range(2_000):
        try:
            record, end = decoder.raw_decode(text, start)
            for key, value in record.items():
                if key and key.isprintable():
                    keys[key] = keys.get(key) or isinstance(value, list)
        except ValueError, RecursionError:
            end = text.find("\n", start)
        if end < 0 or (start := text.find("{", end)) < 0:
            break
    if start < 0 and len(text.encode()) >= file.path.stat().st_size:
        return keys
    absent = [column for column in columns.values() if column.find(list(keys)) is None]
    names = [name.partition(".")[0] for column in absent for name in column.names]
    if names:
        late = re.compile(rb'"(%s)":' % b"|".join(re.escape(name).encode() for name in names))
        with file.path.open("rb") as data:
            while block := data.read(2**22) + data.readline():
                if found := {name.decode() for name in late.findall(block)} - set(keys):
                    keys |= dict.fromkeys(found & top_keys(block, found), False)
    return keys


def top_keys(block: bytes, names: set[str]) -> set[str]:
    """Return the keys of the first line with each name, which may be a key of an inner object."""
    keys: set[str] = set()
    for name in names:
        at = block.index(f'"{name}":'.encode())
        line = block[block.rfind(b"\n", 0, at) + 1 :].partition(b"\n")[0]
        try:
            keys |= set(json.loads(line))
        except ValueError, TypeError, RecursionError:  # Not a line for each object.
            keys.add(name)
    return keys


def mended_lines(file: InputFile, scratch: Path, report: Callable[[str], None]) -> InputFile:
    """Return a copy in which a line that is no JSON object is emptied and reported."""
    copy = file.copy_in(scratch)
    with file.path.open("rb") as lines, copy.path.open("wb") as new:
        for number, line in enumerate(lines, 1):
            text = decoded(line)
            try:
                record = json.loads(text or "{}", strict=False)
            except ValueError, RecursionError:
                record = None
            if not isinstance(record, dict):
                report(f"{file.name}, line {number} (not a JSON object): {text[:80]!r}")
                text = ""
            new.write((encoded(record) if SUSPECT.search(text) else text.encode()) + b"\n")
    return copy


def mended_array(file: InputFile, scratch: Path) -> InputFile:
    """Return a copy with a line for each object."""
    copy = file.copy_in(scratch)
    try:
        records = json.loads(decoded(file.path.read_bytes()), strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file.name} is not valid JSON: {error}. Mend it there.") from None
    copy.path.write_bytes(b"\n".join(map(encoded, records)))
    return copy


def decoded(data: bytes) -> str:
    text = data.decode(errors="surrogateescape").lstrip("\ufeff").strip()
    return BAD_CHARACTER.sub(lambda found: found[1] or BAD_BYTE, text)


def encoded(record: object) -> bytes:
    return json.dumps(record, ensure_ascii=False).encode(errors="replace")  # Of half an emoji.
