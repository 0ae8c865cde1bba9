"""Tables that a shop can use without running a model: related items, and item embeddings."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl

from mgmi.features.dataset.csr import Csr
from mgmi.features.errors import InputError
from mgmi.features.io.guard import reading
from mgmi.features.io.table_writer import FORMULAS_AND_VALUES, table_writer
from mgmi.model.base import Network
from mgmi.model.progress import progress_bar
from mgmi.model.serving.bulk import batch_size
from mgmi.model.serving.recommender import Ids, Recommender

log = logging.getLogger("mgmi")

FORMATS = ("parquet", "csv")


def export(
    run: str | PathLike[str] | Recommender,
    output: str | PathLike[str] | None = None,
    *,
    format: str = "parquet",
    k: int = 20,
    only: Ids | None = None,
    exclude: Ids = (),
    verbatim: bool = False,
) -> list[Path]:
    """Write `related_items` and `item_embeddings` into a folder, by default the run's `export`.

    An item's related items are those recommended after a click on it alone, without itself.
    `only` and `exclude` filter them. A model that is not a network has no embeddings.

    In CSV, text that a spreadsheet would run or change gets a leading apostrophe, unless
    `verbatim`.
    """
    if format not in FORMATS:
        raise InputError(f'there is no format "{format}". Use parquet or csv.')
    if output and (Path(output).is_file() or Path(output).suffix[1:].lower() in FORMATS):
        raise InputError(f"{output} names a file, and an export is two. Name a folder.")
    recommender = run if isinstance(run, Recommender) else Recommender.load(run)
    folder = Path(output) if output else recommender.run.path / "export"
    tables = {folder / f"related_items.{format}": related_items(recommender, k, only, exclude)}
    if isinstance(model := recommender.artifacts.model, Network):
        tables[folder / f"item_embeddings.{format}"] = embeddings(
            recommender.artifacts.items, model
        )
    else:
        log.info(f"{recommender.run.record.model} has no item embeddings.")
    marked = None if verbatim or format != "csv" else FORMULAS_AND_VALUES
    # Neither file appears before both are written.
    with reading(recommender.run), ExitStack() as files:
        for path, batches in tables.items():
            write = files.enter_context(table_writer(path, marked))
            for batch in batches:
                write(batch)
    if marked is not None and len(ids := recommender.artifacts.items[["item_id"]].filter(marked)):
        log.info(
            f'{len(ids):,} ids, such as "{ids[0, 0][:40]}", have a leading apostrophe, so that a '
            "spreadsheet keeps them as text. For a program, use --verbatim or Parquet."
        )
    return list(tables)


def related_items(
    recommender: Recommender, k: int, only: Ids | None, exclude: Ids
) -> Iterator[pl.DataFrame]:
    items, filters = (
        recommender.artifacts.items,
        recommender.filters(only, exclude, exclude_seen=True),
    )
    titles = titled(items)
    with progress_bar("Finding related items", len(items)) as advance:
        for part in items.with_row_index().iter_slices(batch_size(k)):
            clicks = Csr(np.arange(len(part) + 1), part["index"].to_numpy().astype(np.int32))
            best = recommender.best(clicks, k, filters)
            table = recommender.table(part["item_id"].alias("click"), clicks, best)
            yield (
                table.select(item_id="click", rank="rank", related_item_id="item_id", score="score")
                .join(titles, on="item_id", maintain_order="left")
                .join(
                    titles.rename(lambda name: f"related_{name}"),
                    on="related_item_id",
                    maintain_order="left",
                )
            )
            advance(len(part))


def embeddings(items: pl.DataFrame, network: Network) -> Iterator[pl.DataFrame]:
    """The vectors that a session's is multiplied with."""
    keys = network.frozen_keys.cpu().numpy()
    vectors = pl.DataFrame(keys, [f"dim_{n}" for n in range(keys.shape[1])], orient="row")
    return titled(items).hstack(vectors).iter_slices()


def titled(items: pl.DataFrame) -> pl.DataFrame:
    """The ids, with the titles if there are any."""
    return items[["item_id", "title"] if items["title"].is_not_null().any() else ["item_id"]]
