"""Rows of user, resource and tag, from anyone's files."""

import re
import tempfile
import unicodedata
from collections import Counter
from contextlib import closing
from os import PathLike
from pathlib import Path

import polars as pl

from mgmi.etl.building import describe_input, input_files
from mgmi.etl.engines.engine import DuckEngine
from mgmi.etl.engines.memory import memory_limit
from mgmi.etl.job import Job
from mgmi.etl.reading.columns import Column
from mgmi.etl.reading.files import find_files
from mgmi.etl.reading.layout import Layout
from mgmi.etl.reading.missing import known
from mgmi.etl.settings import Settings
from mgmi.etl.sources.clock import time_text
from mgmi.etl.sources.log import Log, define_log, times
from mgmi.etl.sources.names import ITEM, TIME, column
from mgmi.etl.transforms.cleaning import report_bad_times
from mgmi.features.errors import InputError
from mgmi.features.tag_store import TagLog

RESOURCE = (*ITEM, "resource_id", "resource")


def read_tags(
    raw: object,
    *,
    user: str | None = None,
    item: str | None = None,
    tag: str | None = None,
    time: str | list[str] | None = None,
    tag_names: str | PathLike[str] | None = None,
    time_format: str | None = None,
    encoding: str = "utf-8",
) -> TagLog:
    """Read rows of user, resource and tag.

    Args:
        raw: A file, a folder, or a Polars, pandas or Arrow table.
        user: The column of user ids. Like the next three, it is by default found by its name.
        item: The column of resource ids.
        tag: The column of tags, or of their ids.
        time: The column of times, or the columns that together hold them.
        tag_names: A file of two columns, tag ids and their names. In a folder it is found.
        time_format: How the times are written, as for `build`.
        encoding: The files' text encoding.

    Returns:
        The distinct taggings, to give to `fit_tags` or `compare_tags`.
    """
    settings = Settings.of(
        user=user, item=item, time=time or [], time_format=time_format, encoding=encoding
    )
    columns = {
        "user_id": column(user, ("user_id", "user"), "--user", required=True, is_id=True),
        "item_id": column(item, RESOURCE, "--item", required=True, is_id=True),
        "tag": column(tag, ("tag", "tag_id"), "--tag", required=True),
    }
    for n, name in enumerate(settings.time or [""]):
        columns[f"time_{n}"] = column(name, TIME, "--time", required=bool(time_format))
    with (
        tempfile.TemporaryDirectory(prefix="mgmi-") as folder,
        closing(DuckEngine(Path(folder), memory_limit(None))) as engine,
    ):
        job = Job(engine, "tags", settings, Path(folder))
        files = input_files(raw, job.scratch, str(Path(tag_names).resolve()) if tag_names else None)
        layouts = job.layouts(files, columns)
        glossaries = []
        if tag_names:
            extra_files = find_files(Path(tag_names), job.scratch)
            files, glossaries = files + extra_files, job.layouts(extra_files, columns)
        elif others := [layout for layout in layouts if not is_glossary(layout, columns)]:
            layouts, glossaries = others, [each for each in layouts if each not in others]
        rows = one_tag_a_row(job, read_rows(job, layouts, columns))
        if glossaries:
            rows = with_names(job, rows, glossaries, columns["tag"])
        rows = distinct(job, rows)
        inputs = [describe_input(file) for file in files]
    chosen = settings.model_dump(include={"user", "item", "time", "time_format", "encoding"})
    return TagLog(rows, job.dropped, inputs, chosen | {"tag": tag})


def is_glossary(layout: Layout, columns: dict[str, Column]) -> bool:
    """A glossary is a file of tag ids and their names."""
    found = [name for name, each in columns.items() if each.find(layout.header) is not None]
    return found == ["tag"] and len(layout.header) == 2


def read_rows(job: Job, layouts: list[Layout], columns: dict[str, Column]) -> pl.DataFrame:
    loaded = job.load(layouts, columns)
    job.open_ledger(loaded)
    if "time_0" not in loaded.found:
        job.note("With no times, the resources held out are a seeded draw. Name them with --time.")
    text = time_text(job, [known(name) for name in columns if name.startswith("time_")])
    job.engine.view("timed", f"SELECT *, {text} AS time_text FROM raw")
    ids = {name: known(name) for name in ("user_id", "item_id", "tag")}
    define_log(job, times(job, "timed", "time_text"), "timed", time_text="time_text", **ids)
    [(unreadable, first)] = job.engine.fetch(
        "SELECT count(*), min(row_num) FROM log WHERE time IS NULL AND time_text IS NOT NULL"
    )
    if unreadable:
        report_bad_times(job, Log(loaded), unreadable, first)
    rows = job.engine.frame("SELECT user_id, item_id, tag, time FROM log")
    return rows.cast({"time": pl.Datetime("us")})


def one_tag_a_row(job: Job, rows: pl.DataFrame) -> pl.DataFrame:
    """The readers give a list of tags as `a|b`."""
    single = rows.with_columns(pl.col("tag").str.split("|")).explode("tag")
    if added := len(single) - len(rows):
        job.note(f"Lists of tags were split, which adds {added:,} to the rows.")
        job.rows += added
    return single


def with_names(job: Job, rows: pl.DataFrame, glossaries: list[Layout], tag: Column) -> pl.DataFrame:
    """A tag that has no name is called by its id, as `#17`."""
    file, header = glossaries[0].file.name, glossaries[0].header
    if len(header) != 2:
        raise InputError(f"{file} has {len(header)} columns. Give it two: the tag's id and name.")
    ids = rows["tag"].drop_nulls().unique()
    # Beside a column of ids, one called "tag" holds the names.
    place = Column(("tag_id", "id", *tag.names)).find(header) or 0
    if header[place] in ids:
        raise InputError(f'{file} starts with the tag "{header[place]}". Add a header: id, name.')
    columns = {"id": Column((header[place],)), "name": Column((header[1 - place],))}
    names = job.read_small(glossaries, columns).drop_nulls().unique(maintain_order=True)
    if len(twice := names.filter(pl.col("id").is_duplicated())):
        raise InputError(f'{file} gives the tag "{twice["id"][0]}" two names. Keep one of them.')
    unnamed = (~ids.is_in(names["id"].implode())).sum()
    if unnamed == len(ids):
        raise InputError(
            f'{file} names none of the tags in its column "{header[place]}". Check --tag.'
        )
    job.note(f"Tag names are from {file}" + (f", which lacks {unnamed:,}." if unnamed else "."))
    tags = pl.col("tag")
    return rows.with_columns(tags.replace_strict(names["id"], names["name"], default="#" + tags))


def distinct(job: Job, rows: pl.DataFrame) -> pl.DataFrame:
    """Whole rows, one spelling of each tag, and the first time that each triple occurs."""
    rows = rows.with_columns(one_spelling(rows["tag"]))
    for name, reason in [("user_id", "no user"), ("item_id", "no resource"), ("tag", "no tag")]:
        job.drop(reason, rows[name].null_count())
        rows = rows.drop_nulls(name)
    firsts = rows.group_by("user_id", "item_id", "tag").agg(pl.col("time").min())
    job.drop("repeated tagging", len(rows) - len(firsts))
    return firsts


def one_spelling(tags: pl.Series) -> pl.Series:
    """Tags that differ only in case or spacing take their commonest form, in lower case."""
    lowered = {}
    uses: Counter[str] = Counter()
    for text, count in tags.drop_nulls().value_counts().rows():
        lowered[text] = " ".join(unicodedata.normalize("NFKC", text).lower().split())
        uses[lowered[text]] += count
    usual: dict[str, str] = {}
    spelling = {}
    for name in sorted(uses, key=lambda name: (-uses[name], name)):
        # Between digits a space has meaning: "1 12" is not "11 2".
        key = re.sub(r"(?<!\d) | (?!\d)", "", name.casefold())
        spelling[name] = usual.setdefault(key, name) or None
    final = {text: spelling[name] for text, name in lowered.items()}
    return tags.replace_strict(final, default=None, return_dtype=pl.String)
