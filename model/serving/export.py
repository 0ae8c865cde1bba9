"""Tables that a shop can use without running a model."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Unpack

import numpy as np
import polars as pl

from mgmi.features.dataset.csr import Csr
from mgmi.features.errors import InputError
from mgmi.features.io.guard import check_output, reading
from mgmi.features.io.table_writer import FORMULAS_AND_VALUES, table_writer
from mgmi.features.ranking.similarity import Sparse
from mgmi.model.base import Network
from mgmi.model.serving.recommender import Recommender
from mgmi.model.serving.related import bought_together, related_items
from mgmi.model.serving.rules import ItemRules

log = logging.getLogger("mgmi")

FORMATS = ("parquet", "csv")


def export(
    run: str | PathLike[str] | Recommender,
    output: str | PathLike[str] | None = None,
    *,
    format: str = "parquet",
    k: int = 20,
    verbatim: bool = False,
    **rules: Unpack[ItemRules],
) -> list[Path]:
    """Write `related_items`, `bought_together` and `item_embeddings` into a folder.

    An item's related items are those recommended more after a click on it than after other
    clicks. Only a log with purchases has items bought together, and only a network has embeddings.

    Args:
        run: A run's folder, a store for its live run, or a loaded run.
        output: The folder, by default `export` in the run's.
        format: "parquet" or "csv".
        k: How many items to list for each.
        verbatim: In CSV, put no apostrophe before text that a spreadsheet would run or change.
        rules: Which items may be listed: any of `only`, `exclude`, `categories`, `min_price`,
            `max_price` and `per_category`.

    Returns:
        The files written. A table of an earlier export that this run lacks is removed.
    """
    if format not in FORMATS:
        raise InputError(f'there is no format "{format}". Use parquet or csv.')
    if output and (Path(output).is_file() or Path(output).suffix[1:].lower() in FORMATS):
        raise InputError(f"{output} names a file, and an export is several. Name a folder.")
    recommender = run if isinstance(run, Recommender) else Recommender.load(run)
    folder = Path(output) if output else recommender.run.path / "export"
    filters, model = recommender.catalog.filters(**rules), recommender.artifacts.model
    filters.log_unknown()
    k = recommender.size(k)
    items, purchases = recommender.artifacts.items, model.history.purchases()
    found = {
        "related_items": pairs(items, related_items(recommender, k, filters)),
        "item_embeddings": isinstance(model, Network) and embeddings(items, model),
        "bought_together": (purchases.lengths > 1).any()
        and pairs(items, bought_together(recommender, k, filters)),
    }
    tables = {folder / f"{name}.{format}": table for name, table in found.items() if table}
    stale = [folder / f"{name}.{format}" for name, table in found.items() if not table]
    if not isinstance(model, Network):
        log.info(f"{recommender.run.record.model} has no item embeddings.")
    marked = None if verbatim or format != "csv" else FORMULAS_AND_VALUES
    # No file appears before all are written.
    with reading(recommender.run), ExitStack() as files:
        for path, batches in tables.items():
            write = files.enter_context(table_writer(path, marked))
            for batch in batches:
                write(batch)
        for path in filter(Path.is_file, stale):
            check_output(path)
            path.unlink()
    if marked is not None and len(ids := recommender.artifacts.items[["item_id"]].filter(marked)):
        log.info(
            f'{len(ids):,} ids, such as "{ids[0, 0][:40]}", have a leading apostrophe, so that a '
            "spreadsheet keeps them as text. For a program, use --verbatim or Parquet."
        )
    return list(tables)


def pairs(items: pl.DataFrame, parts: Iterable[Sparse]) -> Iterator[pl.DataFrame]:
    """Yield a row for each entry of the items' lists, which come in order and in parts."""
    titles, first = titled(items), 0
    for lists in parts:
        owners = Csr(lists.offsets, lists.indices).owners()
        related = titles[lists.indices].rename(lambda name: f"related_{name}")
        ranks = (np.arange(len(owners)) - lists.offsets[owners] + 1).astype(np.int32)
        table = titles[first + owners].hstack(related).with_columns(rank=ranks, score=lists.values)
        leading = ["item_id", "rank", "related_item_id", "score"]
        yield table.select(*leading, pl.exclude(leading))
        first += len(lists.offsets) - 1


def embeddings(items: pl.DataFrame, network: Network) -> Iterator[pl.DataFrame]:
    """The vectors that a session's is multiplied with."""
    keys = network.frozen_keys.cpu().numpy()
    vectors = pl.DataFrame(keys, [f"dim_{n}" for n in range(keys.shape[1])], orient="row")
    return titled(items).hstack(vectors).iter_slices()


def titled(items: pl.DataFrame) -> pl.DataFrame:
    """The ids, with the titles if there are any."""
    return items[["item_id", "title"] if items["title"].is_not_null().any() else ["item_id"]]
