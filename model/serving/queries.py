"""From what a caller knows of a session, in the shop's own ids, to what a model predicts from."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, NotRequired, TypedDict, cast
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from mgmi.features.dataset.csr import Csr, offsets_of
from mgmi.features.dataset.sessions import GA4_EVENTS, NO_EVENT, NO_TIME, SECOND, UNKNOWN, Sessions
from mgmi.features.dataset.targets import Targets
from mgmi.features.dataset.visitors import FUTURE
from mgmi.features.errors import InputError
from mgmi.features.ids import id_series, id_text
from mgmi.features.store.inputs import numbers_in
from mgmi.model.runs.artifacts import Artifacts
from mgmi.model.runs.record import Record

Id = str | int | float
Ids = Iterable[Id] | Id
"""Several ids, or one."""
MOMENT = TypeAdapter(datetime)


class Click(TypedDict):
    """A click with more than its item."""

    item_id: Id
    event: NotRequired[str | None]
    """Its type, as the log calls it."""
    time: NotRequired[datetime | str | float | None]
    """A datetime, ISO 8601, or seconds, milliseconds or microseconds since 1970."""


Clicks = Iterable[Id | Click] | Id | Click
"""A session's clicks, oldest first, or its only one."""


class Query(NamedTuple):
    """One session in a model's numbers. An item or a visitor that it does not know is UNKNOWN."""

    ids: list[str]
    items: list[int]
    events: list[int]
    times: list[int]
    visitor: int
    unknown_events: list[str]
    """The types that the clicks name, and that the run has not learned."""


class Listed(NamedTuple):
    """A list of ids that has been looked up. It may stand wherever a rule takes ids."""

    items: NDArray[np.int32]
    unknown: list[str]


def several(given: Ids) -> Iterable[Id]:
    one = isinstance(given, str | bytes) or not isinstance(given, Iterable)
    return cast(Iterable[Id], [given] if one else given)


class Vocabulary:
    """A run's numbers for the shop's items, users and types of event."""

    def __init__(self, artifacts: Artifacts, record: Record) -> None:
        self.artifacts, self.history = artifacts, artifacts.model.history
        self.ids: list[str] = artifacts.items["item_id"].to_list()
        self.items = {item: number for number, item in enumerate(self.ids)}
        self.zone = ZoneInfo(record.build.get("time_zone", "UTC"))
        kept = [] if self.history.baskets else record.build.get("events", [])
        self.kept_events = {name.lower() for name in kept}
        """If the build kept only some types, a click of another one is skipped here too."""
        self.renamed_events = GA4_EVENTS if record.source == "ga4" else {}

    @cached_property
    def users(self) -> dict[str, int]:
        return {user: number for number, user in enumerate(self.artifacts.user_ids) if user}

    @cached_property
    def usual_event(self) -> int:
        """The commonest type of event, which a click that names none is taken to have."""
        events = self.history.log.events
        return NO_EVENT if events is None else int(np.bincount(events)[1:].argmax()) + 1

    def event_name(self, given: object) -> str:
        """Return the run's name for a type of event, or "" for none."""
        name = str(given or "").lower()
        return self.renamed_events.get(name, name)

    def event_names(self, given: pl.Series) -> pl.Series:
        return given.cast(pl.String).str.to_lowercase().fill_null("").replace(self.renamed_events)

    def known(self, items: Ids) -> list[int]:
        return self.listed(items).items.tolist()

    def listed(self, items: Ids | Listed) -> Listed:
        if isinstance(items, Listed):
            return items
        known = self.items
        texts = [id_text(item, known) for item in several(items)]
        numbers = np.array([known[text] for text in texts if text in known], np.int32)
        return Listed(numbers, list(dict.fromkeys(text for text in texts if text not in known)))

    def query(self, clicks: Clicks, user_id: Id | None) -> Query:
        visitor = UNKNOWN
        if user_id is not None:
            visitor = self.users.get(id_text(user_id, self.users, "user_id"), UNKNOWN)
        query = Query([], [], [], [], visitor, [])
        many = isinstance(clicks, Iterable) and not isinstance(clicks, str | bytes | Mapping)
        for click in clicks if many else [clicks]:  # type: ignore[union-attr]
            item, event, time = click, "", NO_TIME
            if not isinstance(click, str) and isinstance(click, Mapping):
                if "item_id" not in click or set(click) - set(Click.__annotations__):
                    raise InputError(
                        f"a click has the keys {', '.join(map(str, click))[:80]}. Give it item_id, "
                        "and any of event and time."
                    )
                item, event = click["item_id"], self.event_name(click.get("event"))
                time = self.microseconds(click.get("time"))
            kept = not event or not self.kept_events or event in self.kept_events
            types = self.history.event_types
            if not kept or (event and types and event not in types):
                query.unknown_events.append(event)
            if kept and item is not None:
                query.ids.append(id_text(item, self.items))
                query.items.append(self.items.get(query.ids[-1], UNKNOWN))
                query.events.append(self.history.event_number(event))
                query.times.append(time)
        return query

    def sessions_of(self, queries: list[Query]) -> Sessions:
        def flat(part: str, dtype: type[np.integer]) -> np.ndarray:
            return np.array([value for each in queries for value in getattr(each, part)], dtype)

        offsets = np.array([0, *accumulate(len(each.items) for each in queries)], np.int64)
        visitors = np.array([each.visitor for each in queries], np.int32)
        clicks = Csr(offsets, flat("items", np.int32))
        return Sessions(clicks, flat("events", np.int8), flat("times", np.int64), visitors)

    def sessions_in(self, frame: pl.DataFrame, every_type: bool = False) -> Sessions:
        """Read a row for each session: a list `items` of ids or of clicks, and maybe `user_id`."""
        lengths = frame["items"].list.len().fill_null(0).to_numpy()
        flat = frame["items"].filter(lengths > 0).explode().alias("item_id")
        clicks = flat.struct.unnest() if flat.dtype == pl.Struct else flat.to_frame()
        if "item_id" not in clicks.columns:
            raise InputError(f"the clicks have {', '.join(clicks.columns)}. Give them an item_id.")
        items = numbers_in(
            self.artifacts.items["item_id"], id_series(clicks["item_id"], self.items)
        )
        log = Sessions(Csr(offsets_of(lengths), items))
        events = times = visitors = None
        if "event" in clicks.columns:
            names = self.event_names(clicks["event"])
            numbers = {name: self.history.event_number(name) for name in ["", *names.unique()]}
            events = names.replace_strict(numbers, return_dtype=pl.Int8).to_numpy()
        if "time" in clicks.columns:
            times = self.microseconds_in(clicks["time"]).fill_null(NO_TIME).to_numpy()
        if "user_id" in frame.columns:
            visitors = numbers_in(self.artifacts.user_ids, id_series(frame["user_id"]))
        log = Sessions(log.clicks, events, times, visitors)
        if events is not None and self.kept_events and not every_type:
            return log.keep(names.is_in(["", *self.kept_events]).to_numpy())
        return log

    def targets(self, log: Sessions, asked: int | NDArray[np.int8]) -> Targets:
        """Return what comes next in each session. With times, it sees no later session's past."""
        history, pasts = self.history, None
        if history.has_visitors and log.visitors is not None and log.visitors.max(initial=-1) >= 0:
            began = np.full(len(log), FUTURE)
            if log.times is not None and history.timelines.timed:
                np.minimum.at(
                    began, log.clicks.owners(), np.where(log.times == NO_TIME, FUTURE, log.times)
                )
            pasts = history.timelines.before(log.visitors, began)
        targets = Targets.after(log, pasts)
        targets.asked[:] = asked
        return targets

    def asked(self, predict: str | None) -> int:
        """Return the number of the type of event to predict."""
        if predict is None:
            return NO_EVENT
        name, types = self.event_name(predict), self.history.event_types
        if name not in (*types, *["purchase"] * self.history.baskets):
            learned = f"It has: {', '.join(types)}." if types else "It learned no event types."
            raise InputError(f'this run cannot predict "{predict[:40]}". {learned}')
        return self.history.event_number(name)

    def microseconds(self, time: object) -> int:
        """Read a time. One that names no zone is in the build's."""
        if time is None:
            return NO_TIME
        if isinstance(time, int | float) and 1e14 <= time < 1e17:
            return int(time)
        try:
            moment = MOMENT.validate_python(time)
            return round(moment.replace(tzinfo=moment.tzinfo or self.zone).timestamp() * SECOND)
        except ValidationError, OverflowError:
            raise InputError(
                f"the time {repr(time)[:40]} is unreadable. Give it as 2024-07-13T15:00:00Z, or in "
                "seconds since 1970."
            ) from None

    def microseconds_in(self, times: pl.Series) -> pl.Series:
        if isinstance(times.dtype, pl.Datetime):
            if times.dtype.time_zone is None:
                times = times.dt.replace_time_zone(
                    self.zone.key, ambiguous="latest", non_existent="null"
                )
            return times.dt.epoch("us")
        return pl.Series([self.microseconds(time) for time in times], dtype=pl.Int64)
