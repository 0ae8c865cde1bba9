"""Recommendations for any number of sessions, written as they are made."""

from collections.abc import Iterable, Iterator

import polars as pl

from mgmi.model.progress import progress_bar
from mgmi.model.serving.recommender import Recommender
from mgmi.model.serving.rules import Filters
from mgmi.model.serving.unknowns import Unknowns

ROWS = 400_000
"""About this many recommendations are held at a time."""


def batch_size(k: int) -> int:
    return min(max(ROWS // max(k, 1), 1), 20_000)


def recommendations(
    recommender: Recommender,
    batches: Iterable[pl.DataFrame],
    total: int,
    k: int,
    predict: str | None,
    filters: Filters,
    explain: bool,
) -> Iterator[pl.DataFrame]:
    """Yield the rows for each batch of sessions, and at the end say what the run did not know.

    A batch is as `Recommender.recommend_many` takes it. Its first column names its sessions.
    """
    vocabulary, unknowns = recommender.vocabulary, Unknowns(recommender.vocabulary)
    asked = vocabulary.asked(predict)
    filters.log_unknown()
    with progress_bar("Recommending", total) as advance:
        for batch in batches:
            sessions = vocabulary.sessions_in(batch, every_type=True)  # Reading has chosen them.
            targets = vocabulary.targets(sessions, asked)
            best = recommender.best(targets, k, filters)
            yield recommender.table(batch.to_series(0), targets, best, explain)
            unknowns.count(batch, sessions, best.popular)
            advance(len(batch))
    unknowns.log()


def user_batches(users: pl.Series, size: int) -> Iterator[pl.DataFrame]:
    """Yield a session with no clicks for each user. There is always at least one batch."""
    frame = pl.DataFrame({"user_id": users}).with_columns(items=pl.lit([], pl.List(pl.String)))
    return frame.iter_slices(size) if len(frame) else iter([frame])
