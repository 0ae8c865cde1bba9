"""Tables that a shop can use without running a model."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl

from mgmi.features.dataset.csr import Csr, offsets_of
from mgmi.features.dataset.sessions import Sessions
from mgmi.features.dataset.targets import Targets
from mgmi.features.errors import InputError
from mgmi.features.io.guard import check_output, reading
from mgmi.features.io.table_writer import FORMULAS_AND_VALUES, table_writer
from mgmi.features.ranking.similarity import Sparse, similar_items
from mgmi.features.ranking.top_k import NONE
from mgmi.model.base import Network
from mgmi.model.progress import progress_bar
from mgmi.model.serving.bulk import batch_size
from mgmi.model.serving.queries import Ids
from mgmi.model.serving.recommender import Filters, Recommender

log = logging.getLogger("mgmi")

FORMATS = ("parquet", "csv")
SHRINK = 2.0
"""Two rare items that shared one order by chance must not lead each other's lists."""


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
    """Write `related_items`, `bought_together` and `item_embeddings` into a folder.

    An item's related items are those recommended after a click on it alone, without itself. Only
    a log with purchases has items bought together, and only a network has embeddings.

    Args:
        run: A run's folder, a store for the run of its latest fit, or a loaded run.
        output: The folder, by default `export` in the run's.
        format: "parquet" or "csv".
        k: How many items to list for each.
        only: List only these items.
        exclude: Never list these items.
        verbatim: In CSV, put no apostrophe before text that a spreadsheet would run or change.

    Returns:
        The files written. A table of an earlier export that this run lacks is removed.
    """
    if format not in FORMATS:
        raise InputError(f'there is no format "{format}". Use parquet or csv.')
    if output and (Path(output).is_file() or Path(output).suffix[1:].lower() in FORMATS):
        raise InputError(f"{output} names a file, and an export is several. Name a folder.")
    recommender = run if isinstance(run, Recommender) else Recommender.load(run)
    folder = Path(output) if output else recommender.run.path / "export"
    filters, model = (
        recommender.filters(only, exclude, exclude_seen=True),
        recommender.artifacts.model,
    )
    items, purchases = recommender.artifacts.items, model.history.purchases()
    found = {
        "related_items": related_items(recommender, k, filters),
        "item_embeddings": isinstance(model, Network) and embeddings(items, model),
        "bought_together": (purchases.lengths > 1).any()
        and bought_together(items, purchases, k, filters),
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


def related_items(recommender: Recommender, k: int, filters: Filters) -> Iterator[pl.DataFrame]:
    items = recommender.artifacts.items
    with progress_bar("Finding related items", len(items)) as advance:
        for start in range(0, len(items), batch_size(k)):
            part = np.arange(start, min(start + batch_size(k), len(items)), dtype=np.int32)
            targets = Targets.after(Sessions(Csr(np.arange(len(part) + 1), part)))
            best = recommender.best(targets, k, filters)
            found = best.items != NONE
            lists = Sparse(offsets_of(found.sum(1)), best.items[found], best.scores[found])
            yield pairs_table(items, lists, start)
            advance(len(part))


def bought_together(
    items: pl.DataFrame, purchases: Csr, k: int, filters: Filters
) -> Iterator[pl.DataFrame]:
    """Rank by the cosine of the orders that hold each item. A long order counts less."""
    weights = purchases.lengths.clip(1) ** -0.5
    allowed = None if filters.blocked is None else ~filters.blocked
    yield pairs_table(items, similar_items(purchases, len(items), k, weights, allowed, SHRINK), 0)


def pairs_table(items: pl.DataFrame, lists: Sparse, first: int) -> pl.DataFrame:
    """Return a row for each entry of the lists, which belong to the items from `first` on."""
    owners, titles = Csr(lists.offsets, lists.indices).owners(), titled(items)
    own, related = (
        titles[first + owners],
        titles[lists.indices].rename(lambda name: f"related_{name}"),
    )
    ranks = (np.arange(len(owners)) - lists.offsets[owners] + 1).astype(np.int32)
    table = own.hstack(related).with_columns(rank=ranks, score=lists.values)
    leading = ["item_id", "rank", "related_item_id", "score"]
    return table.select(*leading, pl.exclude(leading))


def embeddings(items: pl.DataFrame, network: Network) -> Iterator[pl.DataFrame]:
    """The vectors that a session's is multiplied with."""
    keys = network.frozen_keys.cpu().numpy()
    vectors = pl.DataFrame(keys, [f"dim_{n}" for n in range(keys.shape[1])], orient="row")
    return titled(items).hstack(vectors).iter_slices()


def titled(items: pl.DataFrame) -> pl.DataFrame:
    """The ids, with the titles if there are any."""
    return items[["item_id", "title"] if items["title"].is_not_null().any() else ["item_id"]]
