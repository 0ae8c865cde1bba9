"""Saying what a run did not know of many sessions."""

import logging
from collections import Counter

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mgmi.features.dataset.sessions import UNKNOWN, Sessions
from mgmi.model.serving.queries import Vocabulary

NOTES = {
    "skipped": "Skipped {skipped:,} of {clicks:,} clicks, as the run does not know their items.",
    "strangers": "The run does not know the user of {strangers:,} of {total:,} lists, which are "
    "those of an anonymous visitor.",
    "popular": "{popular:,} of {total:,} lists have no known item or user to go on, and hold the "
    "items that sell now.",
}


class Unknowns:
    """Counts of the unknown clicks, types of event and users, over any number of batches."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary, self.counts = vocabulary, Counter[str]()
        self.events = Counter[str]()

    def count(self, batch: pl.DataFrame, sessions: Sessions, popular: NDArray[np.bool_]) -> None:
        counts, history = self.counts, self.vocabulary.history
        counts["total"] += len(batch)
        counts["clicks"] += len(sessions.clicks.indices)
        counts["skipped"] += int((sessions.clicks.indices == UNKNOWN).sum())
        counts["popular"] += int(popular.sum())
        if sessions.events is not None and history.event_types:
            names = self.vocabulary.event_names(batch["items"].explode().struct["event"])
            self.events.update(names.filter(~names.is_in(["", *history.event_types])))
        if sessions.visitors is not None and history.has_visitors:
            counts["strangers"] += batch["user_id"].filter(sessions.visitors == UNKNOWN).count()

    def log(self) -> None:
        for name, text in NOTES.items():
            if self.counts[name]:
                logging.getLogger("mgmi").info(text.format(**self.counts))
        if self.events:
            [(name, _)], known = self.events.most_common(1), self.vocabulary.history.event_types
            logging.getLogger("mgmi").info(
                f"Clicks with a type of event that the run has not learned: "
                f'{self.events.total():,}, such as "{name[:40]}". It knows {", ".join(known)}.'
            )
