"""Anyone's own log, with an optional catalogue file."""

from pathlib import Path

import polars as pl

from mgmi.etl.job import Job
from mgmi.etl.reading.columns import Column, plain
from mgmi.etl.reading.files import InputFile, find_files
from mgmi.etl.settings import Settings
from mgmi.etl.sources.log import (
    MISSING,
    NO_ITEM,
    Log,
    among,
    define_log,
    facts,
    known,
    prices_of,
    times,
)
from mgmi.features.errors import InputError

ITEM = ("item_id", "item", "product_id")
TIME = ("time", "timestamp", "event_time", "event_timestamp", "datetime", "created_at", "date")
CATEGORY = ("category", "category_id")
NO_TIMES = "No column of times was found, so row order is time. Name one with --time."
RESERVED = {"title", "price", "pricelevel", "category", "itemid", "time", "row", "name", "value"}


def read(job: Job, files: list[InputFile]) -> Log:
    settings = job.settings
    columns = log_columns(settings)
    keep = among("event", settings.events)
    loaded = job.engine.load("raw", job.layouts(files, columns), columns, keep)
    has_times = "time_0" in loaded.found
    by_user = "session_0" not in columns
    names = settings.attributes or ["brand"]
    found = {name: f"extra_{n}" for n, name in enumerate(names) if f"extra_{n}" in loaded.found}
    time_text = joined([name for name in columns if name.startswith("time_")])
    job.engine.view("timed", f"SELECT *, {time_text} AS time_text FROM raw")
    define_log(
        job,
        times(job, "timed", "time_text") if has_times else "row_num",
        "timed",
        session_id=session_key([name for name in columns if name.startswith("session_")]),
        user_id=known("user_id"),
        item_id=known("item_id", NO_ITEM),
        category=known("category"),
        **{name: name for name in ["time_text", "event", "price", "split"]},
        **{f"attribute_{n}": known(column) for n, column in enumerate(found.values())},
    )
    log = Log(loaded, has_times, by_user, "split" in loaded.found, list(map(attribute, found)))
    if settings.catalog:
        log.catalog = read_catalog(job, Path(settings.catalog), loaded.found)
    described = {*log.attributes, *log.catalog["name"].unique()}
    if missing := [name for name in settings.attributes if attribute(name) not in described]:
        raise InputError(f'no file has values in a column "{missing[0]}". Check --attributes.')
    return log


def log_columns(settings: Settings) -> dict[str, Column]:
    by_user = bool(settings.user or settings.gap) and not settings.session
    typed = bool(settings.events or settings.target_events)
    # With a catalogue, a named price or category column may be in either file.
    in_log = not settings.catalog
    columns = {
        "item_id": column(settings.item, ITEM, "--item", required=True),
        "user_id": column(settings.user, ("user_id",), "--user", required=by_user),
        "event": column(settings.event, ("event", "event_type"), "--event", required=typed),
        "price": column(settings.price, ("price",), "--price", insist=in_log),
        "category": column(settings.category, CATEGORY, "--category", insist=in_log),
        "split": Column(("split",), required=False),
    }
    for n, name in enumerate([] if by_user else settings.session or [""]):
        flag = "--session (or --user and --gap)"
        columns[f"session_{n}"] = column(name, ("session_id", "session"), flag, required=True)
    for n, name in enumerate(settings.time or [""]):
        timed = by_user or bool(settings.changed("test_days", "time_format", "time_zone"))
        columns[f"time_{n}"] = column(name, TIME, "--time", required=timed)
    for n, name in enumerate(settings.attributes or ["brand"]):
        columns[f"extra_{n}"] = Column((name,), required=False)
    return columns


def column(
    named: str | None,
    usual: tuple[str, ...],
    flag: str,
    required: bool = False,
    insist: bool = True,
) -> Column:
    return Column((named,), flag, required or insist) if named else Column(usual, flag, required)


def session_key(parts: list[str]) -> str:
    """The parts joined by `|`, doubling none: `a|b`, `c` and `a`, `b|c` stay two sessions."""
    if len(parts) < 2:
        return known(parts[0]) if parts else known("user_id")
    escaped = [f"replace(replace({known(part)}, '%', '%25'), '|', '%7C')" for part in parts]
    return " || '|' || ".join(escaped)


def joined(parts: list[str]) -> str:
    """One text from a time; a date and a time; or a year, a month and a day."""
    return (" || '-' || " if len(parts) == 3 else " || ' ' || ").join(parts)


def attribute(header: str) -> str:
    name = "_".join(header.lower().replace("-", " ").split())
    return f"catalog_{name}" if plain(name) in RESERVED else name


def read_catalog(job: Job, path: Path, in_log: set[str]) -> pl.DataFrame:
    settings = job.settings
    columns = {
        "item_id": Column((*filter(None, [settings.item]), *ITEM, "id", "sku"), "--item"),
        "title": column(settings.title, ("title", "name", "product_name", "item_name"), "--title"),
        "price": Column((settings.price or "price", "price"), required=False),
        "category": Column((*filter(None, [settings.category]), *CATEGORY), required=False),
    }
    for alias, named in [("price", settings.price), ("category", settings.category)]:
        if named and alias not in in_log:
            columns[alias] = Column((named,), f"--{alias}")
    layouts = job.layouts(find_files(path, job.scratch), columns)
    header = layouts[0].header
    taken = {column.find(header) for column in columns.values()}
    unused = [name for at, name in enumerate(header) if name and at not in taken]
    others = settings.attributes or unused
    names = {
        f"extra_{n}": name for n, name in enumerate({attribute(o): o for o in others}.values())
    }
    columns |= {alias: Column((name,), required=False) for alias, name in names.items()}
    table = job.read_small(layouts, columns)
    lacking = [alias for alias in ("title", "price", "category") if alias not in in_log]
    note_lacking(job, [alias for alias in lacking if columns[alias].find(header) is None], unused)
    table = table.with_columns(pl.exclude("item_id").replace(MISSING, None))
    table = table.with_columns(prices_of(job, table["price"]).cast(pl.String))
    return facts(table.rename({alias: attribute(name) for alias, name in names.items()}))


def note_lacking(job: Job, lacking: list[str], unused: list[str]) -> None:
    """A shop may call its prices "Regular price", which would else be just another attribute."""
    meant = set(map(plain, ["brand", "tags", *job.settings.attributes]))
    candidates = ", ".join([name[:40] for name in unused if plain(name) not in meant][:10])
    for alias in lacking if candidates else []:
        job.note(f"No {alias} was found. If it is among {candidates}, name it with --{alias}.")
