"""A shop's own catalogue: a row for each item, with its title, price, category and more."""

from dataclasses import replace

import polars as pl

from mgmi.etl.job import Job
from mgmi.etl.reading.columns import Column, pick, plain
from mgmi.etl.reading.files import InputFile
from mgmi.etl.reading.layout import Layout
from mgmi.etl.reading.missing import MISSING
from mgmi.etl.reading.tables import read_frame
from mgmi.etl.reading.text import EncodingError
from mgmi.etl.sources.log import LISTED, facts, prices_of
from mgmi.etl.sources.names import CATEGORY, LISTED_ITEM, TITLE, column
from mgmi.features.errors import InputError

RESERVED = {
    "title",
    "price",
    "pricelevel",
    "category",
    "itemid",
    "time",
    "row",
    "name",
    "value",
    LISTED,
}


def read_catalog(job: Job, files: list[InputFile], in_log: dict[str, str]) -> pl.DataFrame:
    """Return the catalogue's facts. `in_log` has the columns that the log itself has."""
    try:
        return read_facts(job, files, in_log)
    except EncodingError as error:
        raise InputError(str(error).replace("--encoding", "--catalog-encoding")) from None


def read_facts(job: Job, files: list[InputFile], in_log: dict[str, str]) -> pl.DataFrame:
    settings = job.settings
    logged = in_log["item_id"]
    usual = (logged.rpartition(".")[2], logged, *LISTED_ITEM)
    columns = {
        "item_id": column(settings.catalog_item, usual, "--catalog-item", True, is_id=True),
        "title": column(settings.title, TITLE, "--title"),
        "price": Column((settings.price or "price", "price"), required=False),
        "category": Column(
            (*filter(None, [settings.category]), *CATEGORY), "--category", False, is_id=True
        ),
    }
    for alias, named in [("price", settings.price), ("category", settings.category)]:
        if named and alias not in in_log:
            columns[alias] = replace(
                columns[alias], names=(named,), flag=f"--{alias}", required=True
            )
    layouts = job.layouts(files, columns, encoding=settings.catalog_encoding)
    layouts = job.without_other_sheets(layouts, columns)
    header = layouts[0].header
    pick(columns, header, layouts[0].file.name)
    columns["item_id"] = matching_ids(job, layouts, columns["item_id"])
    taken = {column.find(header) for column in columns.values()}
    unused = [name for at, name in enumerate(header) if name and at not in taken]
    others = settings.attributes or unused
    names = {
        f"extra_{n}": name for n, name in enumerate({attribute(o): o for o in others}.values())
    }
    columns |= {alias: Column((name,), required=False) for alias, name in names.items()}
    table = job.read_small(layouts, columns)
    for alias in ("item_id", "title", "price", "category"):
        if name := columns[alias].name_in(header):
            job.roles[f"catalog {alias.removesuffix('_id')}"] = name
    lacking = [alias for alias in ("title", "price", "category") if alias not in in_log]
    note_lacking(job, [alias for alias in lacking if columns[alias].find(header) is None], unused)
    table = table.with_columns(pl.exclude("item_id").replace(MISSING, None))
    table = table.with_columns(prices_of(job, table["price"]).cast(pl.String))
    is_bare = pl.all_horizontal(pl.exclude("item_id").is_null())
    table = table.with_columns(pl.when(is_bare).then("item_id").alias(LISTED))
    return facts(table.rename({alias: attribute(name) for alias, name in names.items()}))


def matching_ids(job: Job, layouts: list[Layout], ids: Column) -> Column:
    """Of several columns that may hold the ids, as ID and SKU, return the one that the log uses."""
    header = layouts[0].header
    names = dict.fromkeys(filter(None, (Column((name,)).name_in(header) for name in ids.names)))
    if len(names) < 2:
        return ids
    rivals = {f"id_{n}": Column((name,), "", False, is_id=True) for n, name in enumerate(names)}
    table, _ = read_frame(layouts, rivals, check=False)
    clicked = job.engine.frame("SELECT DISTINCT item_id FROM log")["item_id"]
    best = max(rivals, key=lambda alias: clicked.is_in(table[alias].implode()).sum())
    return replace(ids, names=(*rivals[best].names, *ids.names))


def attribute(header: str) -> str:
    name = "_".join(header.lower().replace("-", " ").split())
    return f"catalog_{name}" if plain(name) in RESERVED else name


def note_lacking(job: Job, lacking: list[str], unused: list[str]) -> None:
    """A shop may call its prices "Regular price", which would else be just another attribute."""
    meant = set(map(plain, ["brand", "tags", *job.settings.attributes]))
    candidates = ", ".join([name[:40] for name in unused if plain(name) not in meant][:10])
    for alias in lacking if candidates else []:
        job.note(f"No {alias} was found. If it is among {candidates}, name it with --{alias}.")
