"""Finding the data files in a file, a folder or a zip."""

import gzip
import logging
import re
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path, PurePath

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from mgmi.features.errors import InputError
from mgmi.features.manifest import MANIFEST
from mgmi.features.tag_store import TagStore

DATA_NAME = re.compile(r"\.(csv|tsv|tab|dat|txt|parquet|pq|json|jsonl|ndjson|zip)(\.gz)?$", re.I)
PAPERWORK = re.compile(r"readme|licen[cs]e|description", re.I)
MAX_UNPACKED_BYTES = 100 * 2**30
MAX_UNPACKED_RATIO = 200
"""Logs shrink 5 to 30 times. Only a zip that unpacks to over 100 MB is held to this."""


@dataclass(frozen=True)
class InputFile:
    name: str
    """What messages call it."""
    path: Path
    """Where its bytes are: a scratch file, for a member of a zip."""

    @property
    def gzipped(self) -> bool:
        with self.path.open("rb") as file:
            return file.read(2) == b"\x1f\x8b"

    @contextmanager
    def open(self) -> Iterator[BufferedIOBase]:
        try:
            with gzip.open(self.path) if self.gzipped else self.path.open("rb") as file:
                yield file
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{self.name} is damaged: {error}. Fetch it again.") from None

    def head(self, size: int) -> bytes:
        with self.open() as file:
            return file.read(size)

    def place_of(self, text: str) -> str:
        """The name, with the first line that holds `text` if there is one."""
        wanted = text.encode()
        with self.open() as file:
            if not file.read(4).startswith(b"PAR1"):
                file.seek(0)
                for number, line in enumerate(file, 1):
                    if wanted in line:
                        return f"{self.name}, line {number}"
        return self.name


def find_files(raw: Path, scratch: Path) -> list[InputFile]:
    """The file, or a folder's data files in the order of their names. Zips unpack to `scratch`."""
    if not raw.exists():
        raise InputError(f"{raw} does not exist. Name a file, or a folder of files.")
    if not raw.is_dir() and not raw.is_file():
        raise InputError(f"{raw} is not a plain file. Save the data to a file, and name that.")
    paths = data_names(list(walk(raw)), raw) if raw.is_dir() else [raw]
    files = []
    for path in paths:
        is_zip = path.suffix.lower() == ".zip"
        files += unzip(path, scratch) if is_zip else [InputFile(str(path), path)]
    return files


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
    return (folder / MANIFEST).exists() and (folder / "arrays").is_dir()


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


def unzip(path: Path, scratch: Path) -> list[InputFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {Path(entry.filename): entry for entry in archive.infolist()}
            names = data_names([name for name in members if not members[name].is_dir()], path)
            size = sum(members[name].file_size for name in names)
            if size > min(MAX_UNPACKED_BYTES, max(10**8, MAX_UNPACKED_RATIO * path.stat().st_size)):
                raise InputError(
                    f"{path} would unpack to {size / 1e9:,.1f} GB. The limit is 100 GB, and "
                    f"{MAX_UNPACKED_RATIO} times the zip's own size. Unpack it yourself."
                )
            files = [InputFile(f"{path}/{name}", scratch / uuid.uuid4().hex) for name in names]
            for name, file in zip(names, files, strict=True):
                with archive.open(members[name]) as packed, file.path.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked, 2**20)
            return files
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise InputError(f"{path} cannot be unpacked: {error}. Fetch it again.") from None
