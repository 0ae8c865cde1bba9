"""Building a store: checking the request, running the pipeline, publishing the result."""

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
from typing import Unpack

import duckdb

from mgmi.etl.engines.engine import DuckEngine, Engine
from mgmi.etl.engines.memory import memory_limit
from mgmi.etl.job import Job
from mgmi.etl.options import Options
from mgmi.etl.pipeline import describe_reading, make_sessions, read_events, write_tables
from mgmi.etl.reading.files import InputFile, digest, find_files, frame_file, is_store
from mgmi.etl.settings import Settings
from mgmi.etl.sources import SOURCES
from mgmi.etl.sources.log import Log, is_given
from mgmi.features.errors import InputError, extra
from mgmi.features.io.atomic import PENDING, WORK_IN_PROGRESS, new_version
from mgmi.features.io.folder import Input, checksum
from mgmi.features.io.guard import keep_raw_files
from mgmi.features.store.forgotten import Forgotten
from mgmi.features.store.manifest import MANIFEST, Counts, Manifest
from mgmi.features.store.store import Store

COLUMN_SETTINGS = [
    "columns",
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
FRAME = "<data frame>"
"""What the settings record for a catalogue that was no file."""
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
    **options: Unpack[Options],
) -> Store:
    """Build a store in the folder `out`, and open it.

    Args:
        source: `events` for any log; or `shopify`, `ga4`, `cosmetics`, `diginetica`, `amazon` or
            `yoochoose`. None takes the source of `config`.
        raw: A file, a folder, or a Polars, pandas or Arrow table.
        out: The store's folder, which must be new or empty unless `overwrite` is set.
        overwrite: Whether to replace a store in `out`. Its runs stay.
        config: An earlier store or its manifest, whose options apply unless they are given here.
        memory: What the engine may use before it spills to disk, such as "2GB".
        engine: "duckdb" or "spark".
        master: The URL of Spark's master.
        **options: The flags of `mgmi etl`, with underscores, as `Options` lists them. `catalog`
            may be a path or a table, like `raw`.

    Returns:
        The new store. Its `manifest` says how the log was read, and which rows were dropped.

    Raises:
        InputError: The files or the options cannot be used. Nothing is written.
    """
    source, chosen = choose(source, raw, config, dict(options))
    limit = memory_limit(memory)
    out = Path(out)
    check_destination(out, overwrite)
    with new_version(out, MANIFEST) as draft, resource_errors(out), ThreadPoolExecutor(1) as pool:
        check_destination(out, overwrite)
        forgotten = Forgotten.of(out)
        if (
            config is not None and not forgotten.digests
        ):  # A repeated build leaves out the same users.
            forgotten = Forgotten.of(Path(config) if Path(config).is_dir() else Path(config).parent)
        scratch = draft / "scratch"
        scratch.mkdir()
        files = input_files(raw, scratch, chosen.catalog)
        catalog = catalog_files(options.get("catalog"), chosen, scratch)
        originals = {file.packed or file.path: file for file in files + catalog}
        with closing(start_engine(engine, master, scratch, limit)) as started:
            job = Job(started, source, chosen, scratch, catalog, forgotten=forgotten)
            log = read_events(job, files)
            make_sessions(job, log, draft)
            # Hashed now, because the rest of the work leaves a core idle.
            inputs = pool.map(describe_input, originals.values())
            counts, attributes = write_tables(job, log, draft)
        described = list(inputs)
        write_manifest(job, log, chosen, described, counts, attributes, draft)
        if forgotten.digests:
            forgotten.write(draft)
        keep_raw_files(described, draft, out)
    return Store.open(out)


def write_manifest(
    job: Job,
    log: Log,
    settings: Settings,
    inputs: list[Input],
    counts: Counts,
    attributes: list[str],
    draft: Path,
) -> None:
    """Clear the scratch files away, and list all others."""
    shutil.rmtree(job.scratch)
    written = sorted(path for path in draft.rglob("*") if path.is_file())
    manifest = Manifest(
        source=job.source,
        protocol="given" if is_given(job, log) else settings.protocol,
        price_levels=job.price_levels,
        settings=settings.model_dump(mode="json"),
        inputs=inputs,
        counts=counts,
        has_times=log.has_times,
        baskets=log.baskets,
        reading=describe_reading(job, log, draft),
        attributes=attributes,
        # The note on malformed rows quotes one, which may be a forgotten user's.
        notes=[n for n in job.notes if not (job.forgotten.digests and n.startswith("Malformed"))],
        files={str(path.relative_to(draft)): checksum(path) for path in written},
        versions={name: version(name) for name in ["mgmi", "duckdb", "polars"]}
        | {"python": platform.python_version()},
    )
    (draft / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")


def choose(
    source: str | None, raw: object, config: str | PathLike[str] | None, given: dict[str, object]
) -> tuple[str, Settings]:
    if isinstance(catalog := given.get("catalog"), str | PathLike):
        given = given | {"catalog": str(Path(catalog).resolve())}
    elif catalog is not None:
        given = given | {"catalog": FRAME}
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
    fixed = [name for name in COLUMN_SETTINGS if (source, name) != ("ga4", "item")]
    if source != "events" and (flags := settings.changed(*fixed)):
        raise InputError(f"{flags[0]} is for the source `events`: {source} has its own columns.")
    # Under cohhn the dearest item gets a level of its own, so the paper's ten levels are n = 9.
    usual = (
        9 if (source, settings.protocol) == ("cosmetics", "cohhn") else SOURCES[source].price_levels
    )
    events = settings.events or list(SOURCES[source].events)
    defaults = {"price_levels": settings.price_levels or usual, "events": events}
    return source, settings.model_copy(update=defaults)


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


def catalog_files(given: object, settings: Settings, scratch: Path) -> list[InputFile]:
    if settings.catalog != FRAME:
        return find_files(Path(settings.catalog), scratch) if settings.catalog else []
    if given is None:
        raise InputError("the earlier build's catalogue was a data frame. Give --catalog again.")
    return [frame_file(given, scratch, "catalogue")]


def describe_input(file: InputFile) -> Input:
    """Return the name, size and hash of the file as it lies on the user's disk."""
    path = file.packed or file.path
    return Input(name=str(file.packed or file.name), bytes=path.stat().st_size, sha256=digest(path))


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
