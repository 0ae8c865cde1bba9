"""Recommendations from a saved run, in the user's own ids."""

from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from typing import NamedTuple, NotRequired, TypedDict, Unpack

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mgmi.features.dataset.sessions import NO_EVENT, UNKNOWN
from mgmi.features.dataset.targets import Targets
from mgmi.features.errors import InputError
from mgmi.features.io.frames import arrow_table
from mgmi.features.ranking.top_k import NONE
from mgmi.model.nn.hardware import at_most_threads, choose_device, shorten_lookups
from mgmi.model.ranking.ranker import Retrieved
from mgmi.model.runs.artifacts import ITEM_COLUMNS, Artifacts
from mgmi.model.runs.record import Run
from mgmi.model.serving.lists import best_lists, rule_out
from mgmi.model.serving.queries import Clicks, Id, Ids, Query, Vocabulary
from mgmi.model.serving.reasons import Reasons
from mgmi.model.serving.rules import Catalog, Filters, Rules
from mgmi.model.serving.unknowns import Unknowns


class Recommendation(TypedDict):
    rank: int
    item_id: str
    score: float
    reason: NotRequired[str]
    """With `explain`: a fact that speaks for the item, such as "follows 101"."""
    reason_item_id: NotRequired[str | None]
    """With `explain`: the item that the reason names, if any."""


class Recommendations(list[Recommendation]):
    """The recommended items, best first, and what the run made of the question."""

    unknown: list[str]
    """The given items that the run does not know. They were skipped."""
    unknown_events: list[str]
    """The given types of event that the run has not learned. Their clicks count as of no type, or
    were skipped if the build kept only other types."""
    unknown_in_rules: dict[str, list[str]]
    """For `only`, `exclude` and `categories`: what they name that the run does not know, if any."""
    unknown_user: bool
    """The run does not know the given user, who was answered as an anonymous one."""
    popular: bool
    """No item and no user was known, so these are the items that sell now."""


class Request(NamedTuple):
    """The arguments of one `recommend`, checked and in the run's numbers."""

    query: Query
    k: int
    asked: int
    """The type of event to predict, or NO_EVENT."""
    filters: Filters
    explain: bool
    names_user: bool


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
        self.catalog = Catalog(self.vocabulary)

    @classmethod
    def load(
        cls, run: str | PathLike[str], device: str = "cpu", *, exact: bool = False
    ) -> Recommender:
        """Load a run.

        Args:
            run: A run's folder, or a store for its live run.
            device: "cpu", "cuda" or "auto".
            exact: Score every item, even if the run has an index of its large catalogue.

        Returns:
            The run, ready to answer.
        """
        opened = Run.open(run)
        artifacts = Artifacts.load(opened, choose_device(device))
        for module in (artifacts.model, *artifacts.rerankers.values()):
            shorten_lookups(module)
        return cls(opened, artifacts if exact else artifacts.indexed(opened))

    def recommend(
        self,
        items: Clicks = (),
        k: int = 20,
        *,
        user_id: Id | None = None,
        predict: str | None = None,
        explain: bool = False,
        **rules: Unpack[Rules],
    ) -> Recommendations:
        """Recommend what comes next after some clicks, for a visitor, or both.

        Args:
            items: The session's clicks, oldest first, or a basket's items. Each is an id, or a
                dict with `item_id` and any of `event` and `time`.
            k: How many to recommend. There are fewer only when fewer items pass the rules.
            user_id: The visitor, whose earlier sessions then count too.
            predict: A type of event, such as "purchase", to ask what its item will be.
            explain: Give each item a `reason`.
            **rules: Any of `only`, `exclude`, `categories`, `min_price`, `max_price`,
                `per_category`, `exclude_seen` and `include_last`.

        Returns:
            A list of `rank`, `item_id` and `score`, which also says what was not known.
        """
        request = self.request(items, k, user_id=user_id, predict=predict, explain=explain, **rules)
        return self.answer([request])[0]

    def recommend_many(
        self,
        sessions: object,
        k: int = 20,
        *,
        predict: str | None = None,
        explain: bool = False,
        **rules: Unpack[Rules],
    ) -> pl.DataFrame:
        """Do as `recommend` does, for many sessions at once.

        Args:
            sessions: A Polars, pandas or Arrow table with a row for each session, as a store's
                sessions have: `session_id`, a list `items` and, where it is known, `user_id`.
            k: How many to recommend for each session.
            predict: A type of event, such as "purchase", to ask what its item will be.
            explain: Add the columns `reason` and `reason_item_id`.
            **rules: Those that `recommend` takes. They hold for every session.

        Returns:
            A row for each recommendation: `session_id`, `rank`, `item_id`, `score` and `popular`.
            What the run did not know is logged.
        """
        frame = pl.DataFrame(arrow_table(sessions, "the sessions must be a data frame"))
        if "session_id" not in frame.columns or not isinstance(frame.schema.get("items"), pl.List):
            raise InputError(
                f"the sessions have the columns {', '.join(frame.columns)}. Give a row for each "
                "session, with its session_id and the list of its items."
            )
        filters = self.catalog.filters(**rules)
        filters.log_unknown()
        log, asked = self.vocabulary.sessions_in(frame), self.vocabulary.asked(predict)
        targets = self.vocabulary.targets(log, asked)
        best, unknowns = self.best(targets, k, filters), Unknowns(self.vocabulary)
        unknowns.count(frame, log, best.popular)
        unknowns.log()
        return self.table(frame["session_id"], targets, best, explain)

    @property
    def user_ids(self) -> pl.Series:
        """The ids of the users whose past the run holds."""
        return self.artifacts.user_ids.drop_nulls()

    def details(self, items: Ids) -> pl.DataFrame:
        """Look items up in the run's catalogue.

        Args:
            items: Their ids. One that the run does not know is left out.

        Returns:
            A row for each, in the given order: `item_id`, `title`, `category_id`, `price` and
            `price_level`.
        """
        return self.artifacts.items.select(ITEM_COLUMNS)[self.vocabulary.known(items)]

    @cached_property
    def reasons(self) -> Reasons:
        return Reasons(self.artifacts.model, self.catalog.main)

    def request(
        self,
        items: Clicks = (),
        k: int = 20,
        *,
        user_id: Id | None = None,
        predict: str | None = None,
        explain: bool = False,
        **rules: Unpack[Rules],
    ) -> Request:
        """Check the arguments of `recommend`. All that can be wrong with them is raised here."""
        query, asked = self.vocabulary.query(items, user_id), self.vocabulary.asked(predict)
        filters = self.catalog.filters(**rules)
        return Request(query, self.size(k), asked, filters, explain, user_id is not None)

    def answer(self, requests: Sequence[Request]) -> list[Recommendations]:
        """Answer some requests in one pass of the model, each as if it had come alone."""
        log = self.vocabulary.sessions_of([each.query for each in requests])
        targets = self.vocabulary.targets(log, np.array([each.asked for each in requests], np.int8))
        sizes, filters = np.array([each.k for each in requests]), [r.filters for r in requests]
        # A second thread gains little here, and waits 100 times longer when the cores are busy.
        with at_most_threads(1):
            best = self.best_of_each(targets, sizes, filters)
        ids, results = self.ids, []
        for row, request in enumerate(requests):
            items, scores = best.items[row, : request.k], best.scores[row, : request.k].tolist()
            result = Recommendations(
                {"rank": rank, "item_id": ids[item], "score": scores[rank - 1]}
                for rank, item in enumerate(items.tolist(), 1)
                if item != NONE
            )
            if request.explain:
                reasons = self.explained(targets[row : row + 1], items)
                for each, reason in zip(result, reasons, strict=True):
                    each["reason"], each["reason_item_id"] = reason
            query = request.query
            result.unknown = list(dict.fromkeys(i for i in query.ids if i not in self.numbers))
            result.unknown_events = list(dict.fromkeys(query.unknown_events))
            result.unknown_in_rules = dict(request.filters.unknown)
            result.unknown_user = request.names_user and query.visitor == UNKNOWN
            result.popular = bool(best.popular[row])
            results.append(result)
        return results

    def size(self, k: int) -> int:
        if k < 1:
            raise InputError(f"k is {k}. Ask for at least 1.")
        return min(k, len(self.ids))

    def best(self, targets: Targets, k: int, filters: Filters) -> Best:
        """Return the lists for some predictions that share their rules."""
        sizes = np.full(len(targets), self.size(k))
        return self.best_of_each(targets, sizes, [filters] * len(targets))

    def best_of_each(
        self, targets: Targets, sizes: NDArray[np.int64], filters: Sequence[Filters]
    ) -> Best:
        ranker, shape = self.artifacts.ranker, (len(targets), sizes.max(initial=0))
        popular = (targets.lengths == 0) & ~targets.returning
        best = Best(np.full(shape, NONE, np.int32), np.zeros(shape, np.float32), popular)
        unwanted = self.last_clicks(targets)
        if any(wanted := [each.include_last for each in filters]):
            unwanted[wanted] = NONE

        def choose(part: Retrieved, rows: NDArray[np.int64]) -> None:
            theirs = [filters[row] for row in rows.tolist()]
            rule_out(part.scores, targets if len(rows) == len(targets) else targets[rows], theirs)
            ranker.rerank(part)
            # The last click is passed over only now, so that the others keep their order.
            lists = best_lists(part.scores, sizes[rows], unwanted[rows], theirs, self.catalog.main)
            width = lists.items.shape[1]
            best.items[rows, :width], best.scores[rows, :width] = lists

        ranker.each_part(targets, choose)
        return best

    def last_clicks(self, targets: Targets) -> NDArray[np.int32]:
        """Return the item that each visitor has before them already, or NONE.

        It is NONE too if another type of event is asked for: what is in the cart may be bought.
        """
        if not len(targets.clicks):
            return np.full(len(targets), NONE, np.int32)
        lasts, repeated = targets.stops - 1, targets.stops > targets.starts
        if targets.asked.any():
            events = NO_EVENT if targets.log.events is None else targets.log.events[lasts]
            events = np.where(events == NO_EVENT, self.vocabulary.usual_event, events)
            repeated &= (targets.asked == NO_EVENT) | (targets.asked == events)
        return np.where(repeated, targets.clicks[lasts], NONE)

    def explained(self, target: Targets, items: NDArray[np.int32]) -> list[tuple[str, str | None]]:
        """Return the reason for each item of one prediction's list, and the id that it names."""
        return [
            (text, None) if item == NONE else (f"{text} {self.ids[item]}", self.ids[item])
            for text, item in self.reasons.of(target, items[items != NONE])
        ]

    def table(self, names: pl.Series, targets: Targets, best: Best, explain: bool) -> pl.DataFrame:
        """Return a row for each recommendation."""
        row, place = np.nonzero(best.items != NONE)
        table = pl.DataFrame({
            names.name: names.gather(row),
            "rank": (place + 1).astype(np.int32),
            "item_id": self.artifacts.items["item_id"].gather(best.items[row, place]),
            "score": best.scores[row, place],
            "popular": best.popular[row],
        })  # fmt: skip
        if not explain:
            return table
        each = (self.explained(targets[n : n + 1], items) for n, items in enumerate(best.items))
        schema = {"reason": pl.String, "reason_item_id": pl.String}
        reasons = [reason for of_list in each for reason in of_list]
        return table.hstack(pl.DataFrame(reasons, schema, orient="row"))
