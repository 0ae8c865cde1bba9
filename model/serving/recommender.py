"""Recommendations from a saved run, in the user's own ids."""

from collections.abc import Iterable
from os import PathLike
from typing import NamedTuple, TypedDict

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr, offsets_of
from mgmi.features.dataset.targets import UNKNOWN, Targets
from mgmi.features.errors import InputError
from mgmi.features.ranking.top_k import NONE, top_items
from mgmi.model.nn.hardware import choose_device
from mgmi.model.ranking.scoring import for_each_chunk, scores_of
from mgmi.model.runs.artifacts import Artifacts
from mgmi.model.runs.record import Run

Ids = Iterable[str | int] | str | int
"""Several items' ids, or one."""


class Recommendation(TypedDict):
    rank: int
    item_id: str
    score: float


class Recommendations(list[Recommendation]):
    """Best first."""

    unknown: list[str]
    """The given items that the run does not know. They were skipped."""
    popular: bool
    """No given item was known, so these are the most clicked items."""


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


class Recommender:
    """A run, loaded. It changes no state of its own, so threads may share one."""

    def __init__(self, run: Run, artifacts: Artifacts) -> None:
        self.run, self.artifacts = run, artifacts
        self.ids: list[str] = artifacts.items["item_id"].to_list()
        self.numbers = {item: number for number, item in enumerate(self.ids)}

    @classmethod
    def load(cls, run: str | PathLike[str], device: str = "cpu") -> "Recommender":
        """`run` is a run's folder, or a store, which means the run of its latest fit."""
        opened = Run.open(run)
        return cls(opened, Artifacts.load(opened, choose_device(device)))

    def recommend(
        self,
        items: Ids,
        k: int = 20,
        *,
        only: Ids | None = None,
        exclude: Ids = (),
        exclude_seen: bool = False,
    ) -> Recommendations:
        """What comes next after these clicks, oldest first.

        The filters apply before the best `k` are taken, so there are fewer only when fewer items
        pass them. An empty `only` passes none.
        """
        given = texts(items)
        known = np.array(self.known(given), np.int32)
        session = Csr(np.array([0, len(known)]), known)
        best = self.best(session, k, self.filters(only, exclude, exclude_seen))
        pairs = zip(best.items[0].tolist(), best.scores[0].tolist(), strict=True)
        result = Recommendations(
            Recommendation(rank=rank, item_id=self.ids[item], score=score)
            for rank, (item, score) in enumerate(pairs, 1)
            if item != NONE
        )
        result.unknown = list(dict.fromkeys(item for item in given if item not in self.numbers))
        result.popular = not len(known)
        return result

    def recommend_many(
        self,
        sessions: pl.DataFrame,
        k: int = 20,
        *,
        only: Ids | None = None,
        exclude: Ids = (),
        exclude_seen: bool = False,
    ) -> pl.DataFrame:
        """`recommend` for each row of `session_id` and `items`, a list, as in a store's sessions.

        Returns `session_id`, `rank`, `item_id`, `score` and `popular`.
        """
        schema = sessions.schema
        if "session_id" not in schema or not isinstance(schema.get("items"), pl.List):
            raise InputError(
                f"the sessions have the columns {', '.join(schema)}. Give a row for each session, "
                "with its session_id and the list of its items."
            )
        clicks = self.known_clicks(sessions["items"])
        best = self.best(clicks, k, self.filters(only, exclude, exclude_seen))
        return self.table(sessions["session_id"], clicks, best)

    def details(self, items: Ids) -> pl.DataFrame:
        """The title, category, price and price level of those items that the run knows."""
        return self.artifacts.items[self.known(items)]

    def known(self, items: Ids) -> list[int]:
        return [self.numbers[item] for item in texts(items) if item in self.numbers]

    def known_clicks(self, lists: pl.Series) -> Csr:
        lists = lists.cast(pl.List(pl.String))
        lengths = lists.list.len().fill_null(0).to_numpy()
        numbers = self.artifacts.numbers_of(lists.filter(lengths > 0).explode())
        return Csr(offsets_of(lengths), numbers).keep(numbers != UNKNOWN)

    def filters(self, only: Ids | None, exclude: Ids, exclude_seen: bool) -> Filters:
        excluded = self.known(exclude)
        if only is None and not excluded:
            return Filters(None, exclude_seen)
        blocked = np.full(len(self.ids), only is not None)
        if only is not None:
            blocked[self.known(only)] = False
        blocked[excluded] = True
        return Filters(blocked, exclude_seen)

    def best(self, sessions: Csr, k: int, filters: Filters) -> Best:
        if k < 1:
            raise InputError(f"k is {k}. Ask for at least 1.")
        model, reranker, k = self.artifacts.model, self.artifacts.reranker, min(k, len(self.ids))
        shape = sessions.rows, k
        best = Best(np.empty(shape, np.int32), np.empty(shape, np.float32))

        def choose(part: Targets, rows: slice) -> None:
            scores = scores_of(model, part)
            if filters.blocked is not None:
                scores += np.where(filters.blocked, np.float32(-np.inf), np.float32(0))
            if filters.seen:
                whole = sessions.take(np.arange(rows.start, rows.stop))  # Not only the context.
                scores[whole.owners(), whole.indices] = -np.inf
            if reranker:
                reranker.rerank(part, scores)
            best.items[rows] = top = top_items(scores, k)
            best.scores[rows] = scores[np.arange(len(top))[:, None], top]

        for_each_chunk(model, Targets.after(sessions), choose)
        return best

    def table(self, names: pl.Series, sessions: Csr, best: Best) -> pl.DataFrame:
        """A row for each recommendation."""
        row, place = np.nonzero(best.items != NONE)
        return pl.DataFrame({
            names.name: names.gather(row),
            "rank": (place + 1).astype(np.int32),
            "item_id": self.artifacts.items["item_id"].gather(best.items[row, place]),
            "score": best.scores[row, place],
            "popular": sessions.lengths[row] == 0,
        })  # fmt: skip


def texts(items: Ids) -> list[str]:
    if isinstance(items, bytes):
        raise InputError(f"the item {items!r} is bytes. Give ids as text.")
    if isinstance(items, str) or not isinstance(items, Iterable):
        return [str(items)]
    return [str(item) for item in items]
