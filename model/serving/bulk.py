"""Recommendations for any number of sessions, written as they are made."""

import logging
from collections.abc import Callable, Iterable

import polars as pl

from mgmi.model.progress import progress_bar
from mgmi.model.serving.recommender import Filters, Recommender

log = logging.getLogger("mgmi")

ROWS = 400_000
"""About this many recommendations are held at a time."""


def batch_size(k: int) -> int:
    return min(max(ROWS // max(k, 1), 1), 20_000)


def write_recommendations(
    recommender: Recommender,
    batches: Iterable[pl.DataFrame],
    total: int,
    write: Callable[[pl.DataFrame], None],
    k: int,
    filters: Filters,
) -> int:
    """Each batch is as `Recommender.recommend_many` takes it. Returns the rows written."""
    rows = given = skipped = popular = 0
    with progress_bar("Recommending", total) as advance:
        for batch in batches:
            clicks = recommender.known_clicks(batch["items"])
            best = recommender.best(clicks, k, filters)
            table = recommender.table(batch["session_id"], clicks, best)
            write(table)
            count = int(batch["items"].list.len().sum())
            rows, given = rows + len(table), given + count
            skipped += count - len(clicks.indices)
            popular += int((clicks.lengths == 0).sum())
            advance(len(batch))
    if skipped:
        log.info(f"Skipped {skipped:,} of {given:,} clicks, as the run does not know their items.")
    if popular:
        log.info(
            f"{popular:,} of {total:,} sessions have no known item, and get the most popular "
            "items. The column popular marks them."
        )
    return rows
