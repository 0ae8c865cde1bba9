"""Saying what a run did not know of many sessions."""

import logging
from collections import Counter

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mgmi.features.dataset.history import History
from mgmi.features.dataset.sessions import UNKNOWN, Sessions

NOTES = {
    "skipped": "Skipped {skipped:,} of {clicks:,} clicks, as the run does not know their items.",
    "strangers": "The run does not know the user of {strangers:,} of {total:,} lists, which are "
    "those of an anonymous visitor.",
    "popular": "{popular:,} of {total:,} lists have no known item or user to go on, and hold the "
    "items that sell now.",
}


class Unknowns:
    """Counts of the unknown clicks and users, over any number of batches."""

    def __init__(self, history: History) -> None:
        self.has_visitors, self.counts = history.has_visitors, Counter[str]()

    def count(self, batch: pl.DataFrame, sessions: Sessions, popular: NDArray[np.bool_]) -> None:
        counts = self.counts
        counts["total"] += len(batch)
        counts["clicks"] += len(sessions.clicks.indices)
        counts["skipped"] += int((sessions.clicks.indices == UNKNOWN).sum())
        counts["popular"] += int(popular.sum())
        if sessions.visitors is not None and self.has_visitors:
            counts["strangers"] += batch["user_id"].filter(sessions.visitors == UNKNOWN).count()

    def log(self) -> None:
        for name, text in NOTES.items():
            if self.counts[name]:
                logging.getLogger("mgmi").info(text.format(**self.counts))
