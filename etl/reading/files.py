"""Finding the data files in a file, a folder or a zip."""

import gzip
import logging
import os
import re
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from mgmi.features.errors import InputError
from mgmi.features.store.manifest import MANIFEST
from mgmi.features.store.store import TABLES
from mgmi.features.tag_store import TagStore

DATA_NAME = re.compile(r"\.(csv|tsv|tab|dat|txt|parquet|pq|json|jsonl|ndjson|zip)(\.gz)?$", re.I)
PAPERWORK = re.compile(r"readme|licen[cs]e|description", re.I)
MAX_UNPACKED_BYTES = 100 * 10**9
MAX_UNPACKED_RATIO = 200
"""Logs shrink 5 to 30 times. Only what unpacks to over 100 MB is held to this."""


@dataclass(frozen=True)
class InputFile:
    name: str
    """What messages call it."""
    path: Path
    """Its plain bytes: a scratch file, if it came packed."""
    packed: Path | None = None
    """The .gz or .zip that it came from."""

    def head(self, size: int) -> bytes:
        with self.path.open("rb") as file:
            return file.read(size)

    def place_of(self, text: str) -> str:
        """The name, with the first line that holds `text` if there is one."""
        if self.head(4) != b"PAR1":
            with self.path.open(encoding="utf-8", errors="replace") as file:
                for number, line in enumerate(file, 1):
                    if text in line:
                        return f"{self.name}, line {number}"
        return self.name

    def copy_in(self, scratch: Path) -> "InputFile":
        """The same file by name, with its bytes still to be written."""
        return replace(self, path=scratch / uuid.uuid4().hex)


def find_files(raw: Path, scratch: Path) -> list[InputFile]:
    """The file, or a folder's data files in the order of their names, unpacked to `scratch`."""
    if not raw.exists():
        raise InputError(f"{raw} does not exist. Name a file, or a folder of files.")
    if not raw.is_dir() and not raw.is_file():
        raise InputError(f"{raw} is not a plain file. Save the data to a file, and name that.")
    paths = data_names(list(walk(raw)), raw) if raw.is_dir() else [raw]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        unpacked = pool.map(lambda path: unpack(InputFile(str(path), path), scratch), paths)
        return [file for files in unpacked for file in files]


def frame_file(frame: object, scratch: Path) -> InputFile:
    """A Polars, pandas or Arrow table, saved so that it is read like any other Parquet file."""
    file = InputFile("the data frame", scratch / uuid.uuid4().hex)
    try:
        pq.write_table(
            frame.to_arrow() if isinstance(frame, pl.DataFrame) else pa.table(frame), file.path
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"the log must be a path or a data frame: {error}") from None
    return file


def walk(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.is_file():
            yield path
        elif path.is_dir() and not path.name.startswith(".") and not is_ours(path):
            yield from walk(path)


def is_ours(folder: Path) -> bool:
    return is_store(folder) or TagStore.is_at(folder)


def is_store(folder: Path) -> bool:
    """Whole or damaged: it has most of a store's entries."""
    entries = [MANIFEST, "arrays", *(f"{name}.parquet" for name in TABLES)]
    return sum((folder / entry).exists() for entry in entries) > len(entries) * 2 / 3


def data_names(paths: list[Path], origin: Path) -> list[Path]:
    """Those that are named like data, with `part-2` before `part-10`."""
    paths = [path for path in paths if not path.name.startswith((".", "~$", "_SUCCESS"))]
    found = [path for path in paths if DATA_NAME.search(path.name) and not is_paperwork(path)]
    if not found:
        raise InputError(
            f"{origin} holds no data file. Name a CSV, TSV, Parquet or JSON Lines file, "
            "plain, .gz or .zip."
        )
    if others := sorted(set(paths) - set(found)):
        logging.getLogger("mgmi").info(f"Not read: {', '.join(path.name for path in others[:10])}")
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda m: m[0].zfill(20), str(path)))


def is_paperwork(path: PurePath) -> bool:
    return path.suffix.lower() == ".txt" and bool(PAPERWORK.search(path.name))


def unpack(file: InputFile, scratch: Path) -> list[InputFile]:
    limit = min(MAX_UNPACKED_BYTES, max(10**8, MAX_UNPACKED_RATIO * file.path.stat().st_size))
    try:
        if file.name.lower().endswith(".zip"):
            members = unzip(file, scratch, limit)
            return [gunzip(member, scratch, limit) for member in members]
        return [gunzip(file, scratch, limit)]
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, RuntimeError, EOFError) as error:
        raise InputError(f"{file.name} cannot be unpacked: {error}. Fetch it again.") from None


def unzip(file: InputFile, scratch: Path, limit: int) -> Iterator[InputFile]:
    with zipfile.ZipFile(file.path) as archive:
        entries = {Path(one.filename): one for one in archive.infolist() if not one.is_dir()}
        names = data_names(list(entries), file.path)
        if sum(entries[name].file_size for name in names) > limit:
            raise too_large(file)
        for name in names:
            member = InputFile(f"{file.name}/{name}", file.path, file.path).copy_in(scratch)
            with archive.open(entries[name]) as packed, member.path.open("wb") as plain:
                shutil.copyfileobj(packed, plain, 2**20)
            yield member


def gunzip(file: InputFile, scratch: Path, limit: int) -> InputFile:
    """A plain copy can be read by all cores at once, and a gzip stream only by one."""
    if file.head(2) != b"\x1f\x8b":
        return file
    copy = replace(file, packed=file.packed or file.path).copy_in(scratch)
    with gzip.open(file.path) as packed, copy.path.open("wb") as plain:
        while block := packed.read(2**20):
            plain.write(block)
            if plain.tell() > limit:
                raise too_large(file)
    return copy


def too_large(file: InputFile) -> InputError:
    return InputError(
        f"{file.name} unpacks past the limit: {MAX_UNPACKED_RATIO} times its own size, and 100 GB "
        "at most. If it is sound, unpack it yourself."
    )
