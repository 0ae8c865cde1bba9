"""Finding the data files in a file, a folder or a zip."""

import errno
import gzip
import hashlib
import logging
import os
import re
import shutil
import uuid
import zipfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from urllib.parse import unquote

import pyarrow.parquet as pq

from mgmi.etl.reading.workbooks import WORKBOOK, read_sheets
from mgmi.features.errors import InputError
from mgmi.features.io.frames import arrow_table
from mgmi.features.store.manifest import MANIFEST
from mgmi.features.store.store import TABLES
from mgmi.features.tag_store import TagStore

DATA_NAME = re.compile(
    rf"\.(csv|tsv|tab|dat|txt|parquet|pq|json|jsonl|ndjson|inter|item|zip)(\.gz)?$|{WORKBOOK.pattern}",
    re.I,
)
SCAFFOLDING = re.compile(r"\.|~\$|_SUCCESS|_(temporary|delta_log|spark_metadata)$|__MACOSX$")
"""The start of the name of a file or a folder that is a program's own, and no data."""
PAPERWORK = re.compile(r"readme|licen[cs]e|description", re.I)
MAX_UNPACKED_BYTES = 100 * 10**9
MAX_UNPACKED_RATIO = 200
"""Logs shrink 5 to 30 times. Only what unpacks to over 100 MB is held to this."""


@dataclass(frozen=True)
class InputFile:
    """One table of the input: a file, a member of an archive, or a sheet."""

    name: str
    """What messages call it."""
    path: Path
    """Its plain bytes: a scratch file, if it came packed."""
    packed: Path | None = None
    """The archive or workbook that it came from."""
    within: PurePath = field(default_factory=PurePath)
    """Its path below the folder that the user named, through any archive or workbook."""
    constants: tuple[tuple[str, str], ...] = ()
    """The columns that folders such as `split=train` give to all its rows."""
    is_sheet: bool = False

    def at(self, *parts: str) -> InputFile:
        """Return the file with these parts added to its path, and the columns that they name."""
        pairs = [part.partition("=") for part in parts[:-1] if "=" in part]
        named = [(k, unquote(v).replace("__HIVE_DEFAULT_PARTITION__", "")) for k, _, v in pairs]
        return replace(
            self, within=self.within.joinpath(*parts), constants=(*self.constants, *named)
        )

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

    def copy_in(self, scratch: Path) -> InputFile:
        """Return a file of the same name at a new path, whose bytes are still to be written."""
        return replace(self, path=scratch / uuid.uuid4().hex)


def find_files(raw: Path, scratch: Path) -> list[InputFile]:
    """The file, or a folder's data files in the order of their names, unpacked to `scratch`."""
    if not raw.exists():
        raise InputError(f"{raw} does not exist. Name a file, or a folder of files.")
    if not raw.is_dir() and not raw.is_file():
        raise InputError(f"{raw} is not a plain file. Save the data to a file, and name that.")
    paths = data_names(list(walk(raw)), raw) if raw.is_dir() else [raw]
    paths = [path for path in paths if path.stat().st_size] or paths  # Spark writes empty parts.
    root = raw if raw.is_dir() else raw.parent
    files = [InputFile(str(path), path).at(*path.relative_to(root).parts) for path in paths]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        unpacked = pool.map(lambda file: unpack(file, scratch), files)
        return without_copies([file for files in unpacked for file in files])


def without_copies(files: list[InputFile]) -> list[InputFile]:
    """Leave out a file whose bytes an earlier one has, as when a zip lies beside its contents."""
    sizes = Counter(file.path.stat().st_size for file in files)
    firsts: dict[object, InputFile] = {}
    for file in files:
        key = (file.constants, digest(file.path)) if sizes[file.path.stat().st_size] > 1 else file
        if (first := firsts.setdefault(key, file)) is not file:
            logging.getLogger("mgmi").info(f"Not read: {file.name}, a copy of {first.name}")
    return list(firsts.values())


def digest(path: Path) -> str:
    with path.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def frame_file(frame: object, scratch: Path, role: str = "log") -> InputFile:
    """Save a Polars, pandas or Arrow table, so that it is read like any other Parquet file."""
    file = InputFile(f"the {role}'s data frame", scratch / uuid.uuid4().hex)
    pq.write_table(arrow_table(frame, f"the {role} must be a path or a data frame"), file.path)
    return file


def walk(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.is_file():
            yield path
        elif path.is_dir() and not SCAFFOLDING.match(path.name) and not is_ours(path):
            yield from walk(path)


def is_ours(folder: Path) -> bool:
    return is_store(folder) or TagStore.is_at(folder)


def is_store(folder: Path) -> bool:
    """Whether the folder has most of a store's entries, so that a damaged store counts too."""
    entries = [MANIFEST, "arrays", *(f"{name}.parquet" for name in TABLES)]
    return sum((folder / entry).exists() for entry in entries) > len(entries) * 2 / 3


def data_names(paths: list[Path], origin: Path) -> list[Path]:
    """Return the paths that are named like data, with `part-2` before `part-10`."""
    paths = [path for path in paths if not SCAFFOLDING.match(path.name)]
    found = [path for path in paths if DATA_NAME.search(path.name) and not is_paperwork(path)]
    if not found:
        raise InputError(
            f"{origin} holds no data file. Name a CSV, TSV, Parquet, JSON or Excel file, "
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
        members = unzip(file, scratch, limit) if file.name.lower().endswith(".zip") else [file]
        plain = [gunzip(member, scratch, limit) for member in members]
        return [table for member in plain for table in sheets(member, scratch, limit)]
    except InputError, MemoryError:
        raise
    except Exception as error:  # Damage shows as many kinds, some from optional modules.
        if getattr(error, "errno", None) not in (None, errno.EINVAL):  # EINVAL: a bad offset.
            raise
        raise InputError(f"{file.name} cannot be unpacked: {error}. Fetch it again.") from None


def unzip(file: InputFile, scratch: Path, limit: int) -> Iterator[InputFile]:
    with zipfile.ZipFile(file.path) as archive:
        entries = {Path(one.filename): one for one in archive.infolist() if not one.is_dir()}
        visible = [path for path in entries if not any(map(SCAFFOLDING.match, path.parts))]
        names = data_names(visible, file.path)
        if sum(entries[name].file_size for name in names) > limit:
            raise too_large(file)
        for name in names:
            member = replace(file, name=f"{file.name}/{name}", packed=file.path)
            member = member.at(*name.relative_to(name.anchor).parts).copy_in(scratch)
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


def sheets(file: InputFile, scratch: Path, limit: int) -> Iterator[InputFile]:
    """Yield a CSV file for each sheet of a workbook, or any other file as it is."""
    if not WORKBOOK.search(file.name) or file.head(2) not in (b"PK", b"\xd0\xcf"):
        yield file
        return
    if zipfile.is_zipfile(file.path):
        with zipfile.ZipFile(file.path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > limit:
                raise too_large(file)
    for title, cells in read_sheets(file.path, file.name).items():
        sheet = replace(file, name=f"{file.name}, sheet {title}", packed=file.packed or file.path)
        sheet = replace(sheet, is_sheet=True).at(title).copy_in(scratch)
        cells.write_csv(sheet.path, include_header=False)
        yield sheet


def too_large(file: InputFile) -> InputError:
    return InputError(
        f"{file.name} unpacks past the limit: {MAX_UNPACKED_RATIO} times its own size, and 100 GB "
        "at most. If it is sound, unpack it yourself."
    )
