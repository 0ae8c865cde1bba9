"""Building a store: checking the request, running the pipeline, publishing the result."""

import hashlib
import os
import platform
import re
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from importlib.metadata import version
from os import PathLike
from pathlib import Path

import duckdb

from mgmi.etl.engines.engine import DuckEngine, Engine
from mgmi.etl.engines.memory import memory_limit
from mgmi.etl.job import Job
from mgmi.etl.pipeline import make_sessions, write_tables
from mgmi.etl.reading.files import InputFile, find_files, frame_file, is_store
from mgmi.etl.settings import Settings
from mgmi.etl.sources import SOURCES
from mgmi.features.errors import InputError, extra
from mgmi.features.io.atomic import PENDING, WORK_IN_PROGRESS, new_version
from mgmi.features.io.folder import Input, checksum
from mgmi.features.io.guard import keep_raw_files
from mgmi.features.store.manifest import MANIFEST, Manifest
from mgmi.features.store.store import Store

COLUMN_SETTINGS = [
    "session",
    "user",
    "gap",
    "item",
    "time",
    "price",
    "category",
    "event",
    "catalog",
    "title",
    "attributes",
]
SPLIT_SETTINGS = {"split", "test_days"}


def build(
    source: str | None,
    raw: object,
    out: str | PathLike[str],
    *,
    overwrite: bool = False,
    config: str | PathLike[str] | None = None,
    memory: str | None = None,
    engine: str = "duckdb",
    master: str | None = None,
    **settings: object,
) -> Store:
    """Build a store in the folder `out`, and open it.

    `raw` is a file, a folder, or a Polars, pandas or Arrow table. `settings` are the fields of
    `Settings`. `config` names the manifest of an earlier build, whose source and settings then
    apply unless given here. `overwrite` replaces a store and keeps its runs. `memory`, such as
    "2GB", is what the engine may use before it spills to disk.
    """
    source, chosen = choose(source, raw, config, settings)
    limit = memory_limit(memory)
    out = Path(out)
    check_destination(out, overwrite)
    with new_version(out, MANIFEST) as draft, resource_errors(out), ThreadPoolExecutor(1) as pool:
        check_destination(out, overwrite)
        scratch = draft / "scratch"
        scratch.mkdir()
        files = input_files(raw, scratch, chosen.catalog)
        catalog = find_files(Path(chosen.catalog), scratch) if chosen.catalog else []
        originals = {file.packed or file.path: file for file in files + catalog}
        with closing(start_engine(engine, master, scratch, limit)) as started:
            job = Job(started, source, chosen, scratch)
            log = SOURCES[source].read(job, files)
            make_sessions(job, log)
            # Hashed now, because the rest of the work leaves a core idle.
            inputs = pool.map(describe_input, originals.values())
            counts, attributes = write_tables(job, log, draft)
        described = list(inputs)
        shutil.rmtree(scratch)
        written = sorted(path for path in draft.rglob("*") if path.is_file())
        manifest = Manifest(
            source=source,
            protocol=chosen.protocol,
            price_levels=job.price_levels,
            settings=chosen.model_dump(mode="json"),
            inputs=described,
            counts=counts,
            has_times=log.has_times,
            baskets=log.baskets,
            attributes=attributes,
            notes=job.notes,
            files={str(path.relative_to(draft)): checksum(path) for path in written},
            versions={name: version(name) for name in ["mgmi", "duckdb", "polars"]}
            | {"python": platform.python_version()},
        )
        keep_raw_files(described, draft, out)
        (draft / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return Store.open(out)


def choose(
    source: str | None, raw: object, config: str | PathLike[str] | None, given: dict[str, object]
) -> tuple[str, Settings]:
    if isinstance(catalog := given.get("catalog"), str | PathLike):
        given = given | {"catalog": str(Path(catalog).resolve())}
    if config is not None:
        path = Path(config) / MANIFEST if Path(config).is_dir() else Path(config)
        earlier = Manifest.parse(path.read_bytes(), path)
        source = source or earlier.source
        replaced = SPLIT_SETTINGS if SPLIT_SETTINGS & set(given) else set()
        repeated = {name: value for name, value in earlier.settings.items() if name not in replaced}
        given = {**repeated, **newer_catalog(earlier, raw), **given}
    if source not in SOURCES:
        raise InputError(f'there is no source "{source}". Choose from: {", ".join(SOURCES)}.')
    settings = Settings.of(**given)
    if source != "events" and (flags := settings.changed(*COLUMN_SETTINGS)):
        raise InputError(f"{flags[0]} is for the source `events`: {source} has its own columns.")
    # Under cohhn the dearest item gets a level of its own, so the paper's ten levels are n = 9.
    usual = (
        9 if (source, settings.protocol) == ("cosmetics", "cohhn") else SOURCES[source].price_levels
    )
    return source, settings.model_copy(update={"price_levels": settings.price_levels or usual})


def newer_catalog(earlier: Manifest, raw: object) -> dict[str, str]:
    """A file among the new ones that has the earlier catalogue's name takes its place."""
    if not (catalog := earlier.settings.get("catalog")) or not isinstance(raw, str | PathLike):
        return {}
    newer = Path(raw) / Path(str(catalog)).name
    return {"catalog": str(newer.resolve())} if newer.exists() else {}


def check_destination(out: Path, overwrite: bool) -> None:
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"{out} is a file. Name a new folder for the store.")
    if is_store(out) or (out / PENDING).is_dir():
        if not overwrite:
            raise InputError(f"{out} holds a store. Add --overwrite to replace it; its runs stay.")
    elif any(entry.name not in (*WORK_IN_PROGRESS, "runs", ".DS_Store") for entry in out.iterdir()):
        raise InputError(f"{out} is not empty, and is not a store. Name a new or an empty folder.")


def input_files(raw: object, scratch: Path, catalog: str | None) -> list[InputFile]:
    if isinstance(raw, str | PathLike):
        files = find_files(Path(raw), scratch)
        if not catalog:
            return files
        logs = [f for f in files if not (f.packed or f.path).resolve().is_relative_to(catalog)]
        return logs or files
    return [frame_file(raw, scratch)]


def describe_input(file: InputFile) -> Input:
    """As it lies on the user's disk."""
    path = file.packed or file.path
    with path.open("rb") as opened:
        digest = hashlib.file_digest(opened, "sha256").hexdigest()
    return Input(name=str(file.packed or file.name), bytes=path.stat().st_size, sha256=digest)


def start_engine(name: str, master: str | None, scratch: Path, memory: int) -> Engine:
    if name == "spark":
        with extra("spark"):
            from mgmi.etl.engines.spark.engine import SparkEngine
        return SparkEngine(scratch, memory, master)
    if name != "duckdb" or master:
        raise InputError("--engine is duckdb or spark, and --master goes with spark.")
    return DuckEngine(scratch, memory)


@contextmanager
def resource_errors(out: Path) -> Iterator[None]:
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise InputError(
            "the build ran out of memory, or of disk. Give a larger --memory."
        ) from None
    except duckdb.IOException as error:
        if number := re.search(r'"errno":"(\d+)"', str(error)):
            raise OSError(int(number[1]), os.strerror(int(number[1])), str(out)) from None
        raise OSError(f"{out} could not be built. {error}") from None
