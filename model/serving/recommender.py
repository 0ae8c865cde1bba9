"""Recommendations from a saved run, in the user's own ids."""

from os import PathLike
from typing import NamedTuple, TypedDict

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mgmi.features.dataset.sessions import UNKNOWN
from mgmi.features.dataset.targets import Targets
from mgmi.features.errors import InputError
from mgmi.features.io.frames import arrow_table
from mgmi.features.ranking.top_k import NONE
from mgmi.model.nn.hardware import choose_device
from mgmi.model.ranking.ranker import Retrieved
from mgmi.model.runs.artifacts import Artifacts
from mgmi.model.runs.record import Run
from mgmi.model.serving.queries import Clicks, Id, Ids, Vocabulary


class Recommendation(TypedDict):
    rank: int
    item_id: str
    score: float


class Recommendations(list[Recommendation]):
    """The recommended items, best first, and what the run made of the question."""

    unknown: list[str]
    """The given items that the run does not know. They were skipped."""
    unknown_user: bool
    """The run does not know the given user, who was answered as an anonymous one."""
    popular: bool
    """No item and no user was known, so these are the items that sell now."""


class Filters(NamedTuple):
    """What may not be recommended."""

    blocked: NDArray[np.bool_] | None = None
    """(items,)"""
    seen: bool = False
    """Each session's own items."""


class Best(NamedTuple):
    """(sessions, k) arrays, best first. Where fewer than k items are left, the rest is NONE."""

    items: NDArray[np.int32]
    scores: NDArray[np.float32]
    popular: NDArray[np.bool_]
    """(sessions,) which had nothing to go on."""


class Recommender:
    """A run, loaded. It changes no state of its own, so threads may share one."""

    def __init__(self, run: Run, artifacts: Artifacts) -> None:
        self.run, self.artifacts = run, artifacts
        self.vocabulary = Vocabulary(artifacts, run.record)
        self.ids, self.numbers = self.vocabulary.ids, self.vocabulary.items

    @classmethod
    def load(
        cls, run: str | PathLike[str], device: str = "cpu", *, exact: bool = False
    ) -> "Recommender":
        """Load a run.

        Args:
            run: A run's folder, or a store for the run of its latest fit.
            device: "cpu", "cuda" or "auto".
            exact: Score every item, even if the run has an index of its large catalogue.
        """
        opened = Run.open(run)
        artifacts = Artifacts.load(opened, choose_device(device))
        return cls(opened, artifacts if exact else artifacts.indexed(opened))

    def recommend(
        self,
        items: Clicks = (),
        k: int = 20,
        *,
        user_id: Id | None = None,
        predict: str | None = None,
        only: Ids | None = None,
        exclude: Ids = (),
        exclude_seen: bool = False,
    ) -> Recommendations:
        """Recommend what comes next after some clicks, for a visitor, or both.

        Args:
            items: The session's clicks, oldest first, or a basket's items. Each is an id, or a
                dict with `item_id` and any of `event` and `time`.
            k: How many to recommend. There are fewer only when fewer items pass the filters.
            user_id: The visitor, whose earlier sessions then count too.
            predict: A type of event, such as "purchase", to ask what its item will be.
            only: Recommend only these items. An empty list passes none.
            exclude: Never recommend these items.
            exclude_seen: Never recommend the session's own items.

        Returns:
            A list of `rank`, `item_id` and `score`, which also says what was not known.
        """
        query = self.vocabulary.query(items, user_id)
        targets = self.vocabulary.targets(self.vocabulary.sessions_of([query]), predict)
        best = self.best(targets, k, self.filters(only, exclude, exclude_seen))
        pairs = zip(best.items[0].tolist(), best.scores[0].tolist(), strict=True)
        result = Recommendations(
            Recommendation(rank=rank, item_id=self.ids[item], score=score)
            for rank, (item, score) in enumerate(pairs, 1)
            if item != NONE
        )
        result.unknown = list(dict.fromkeys(item for item in query.ids if item not in self.numbers))
        result.unknown_user = user_id is not None and query.visitor == UNKNOWN
        result.popular = bool(best.popular[0])
        return result

    def recommend_many(
        self,
        sessions: object,
        k: int = 20,
        *,
        predict: str | None = None,
        only: Ids | None = None,
        exclude: Ids = (),
        exclude_seen: bool = False,
    ) -> pl.DataFrame:
        """Do as `recommend` does, for many sessions at once.

        Args:
            sessions: A Polars, pandas or Arrow table with a row for each session, as a store's
                sessions have: `session_id`, a list `items` and, where it is known, `user_id`.

        Returns:
            A row for each recommendation: `session_id`, `rank`, `item_id`, `score` and `popular`.
        """
        frame = pl.DataFrame(arrow_table(sessions, "the sessions must be a data frame"))
        if "session_id" not in frame.columns or not isinstance(frame.schema.get("items"), pl.List):
            raise InputError(
                f"the sessions have the columns {', '.join(frame.columns)}. Give a row for each "
                "session, with its session_id and the list of its items."
            )
        targets = self.vocabulary.targets(self.vocabulary.sessions_in(frame), predict)
        best = self.best(targets, k, self.filters(only, exclude, exclude_seen))
        return self.table(frame["session_id"], best)

    @property
    def user_ids(self) -> pl.Series:
        """The ids of the users whose past the run holds."""
        return self.artifacts.user_ids.drop_nulls()

    def details(self, items: Ids) -> pl.DataFrame:
        """Return the title, category, price and price level of those items that the run knows."""
        return self.artifacts.items[self.vocabulary.known(items)]

    def filters(self, only: Ids | None, exclude: Ids, exclude_seen: bool) -> Filters:
        excluded = self.vocabulary.known(exclude)
        if only is None and not excluded:
            return Filters(None, exclude_seen)
        blocked = np.full(len(self.ids), only is not None)
        if only is not None:
            blocked[self.vocabulary.known(only)] = False
        blocked[excluded] = True
        return Filters(blocked, exclude_seen)

    def best(self, targets: Targets, k: int, filters: Filters) -> Best:
        if k < 1:
            raise InputError(f"k is {k}. Ask for at least 1.")
        ranker, shape = self.artifacts.ranker, (len(targets), min(k, len(self.ids)))
        popular = (targets.lengths == 0) & ~targets.returning
        best = Best(np.empty(shape, np.int32), np.empty(shape, np.float32), popular)

        def choose(part: Retrieved, rows: NDArray[np.int64]) -> None:
            if filters.blocked is not None:
                part.scores.block(filters.blocked)
            if filters.seen:
                part.scores.exclude(targets[rows].so_far())
            ranker.rerank(part)
            best.items[rows] = top = part.scores.top(shape[1])
            best.scores[rows] = part.scores.at(top)

        ranker.each_part(targets, choose)
        return best

    def table(self, names: pl.Series, best: Best) -> pl.DataFrame:
        """Return a row for each recommendation."""
        row, place = np.nonzero(best.items != NONE)
        return pl.DataFrame({
            names.name: names.gather(row),
            "rank": (place + 1).astype(np.int32),
            "item_id": self.artifacts.items["item_id"].gather(best.items[row, place]),
            "score": best.scores[row, place],
            "popular": best.popular[row],
        })  # fmt: skip
