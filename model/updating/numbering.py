"""A store's data in a run's own numbers.

Each version of a store numbers its items and their features afresh. A run's weights are in the
run's numbers, so these are kept, matched by id, and whatever is new is numbered after them.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr, offsets_of, slices
from mgmi.features.dataset.history import History
from mgmi.features.dataset.sessions import NO_EVENT, UNKNOWN, Sessions
from mgmi.features.store.inputs import numbers_in
from mgmi.features.store.store import Store
from mgmi.model.runs.artifacts import Artifacts, items_of


@dataclass(frozen=True)
class Numbering:
    """A run's items and features, as a later store describes them, followed by its new ones."""

    items: pl.DataFrame
    feature_values: pl.DataFrame
    features: dict[str, Csr]
    of_store: NDArray[np.int32]
    """The number of each of the store's items."""

    @classmethod
    def of(cls, run: Artifacts, values: pl.DataFrame, store: Store) -> Numbering:
        """What the store does not say of an item stays as the run has it."""
        items, listed = run.items, items_of(store)
        if "categories" not in items.columns:  # Format 1 kept only the main one.
            items = items.with_columns(categories=pl.concat_list("category_id").list.drop_nulls())
        new = listed.join(items, on="item_id", how="anti", maintain_order="left")
        items = pl.concat([items.update(listed, on="item_id", maintain_order="left"), new])
        values = pl.concat([values, store.feature_values]).unique(maintain_order=True)
        in_store = numbers_in(store.items["item_id"], items["item_id"])
        described, features = store.history("test").item_features, {}
        for name, earlier in run.model.history.item_features.items():
            # No weight has been made for a feature that no item of the run had.
            later = described[name] if name in described and len(earlier.indices) else NO_ROWS
            if len(texts := store.feature_values.filter(name=name)["value"]):
                numbers = numbers_in(values.filter(name=name)["value"], texts)
                later = Csr(later.offsets, numbers[later.indices])
            features[name] = merged(earlier, later, in_store)
        return cls(items, values, features, numbers_in(items["item_id"], store.items["item_id"]))

    def with_items(self, history: History) -> History:
        """Return the run's history with the same sessions, and these items."""
        offsets, sessions = history.item_sessions
        offsets = np.pad(offsets, (0, len(self.items) - history.item_count), mode="edge")
        return replace(history, item_sessions=Csr(offsets, sessions), item_features=self.features)

    def with_sessions(self, history: History, store: Store) -> History:
        """Return all the store's sessions, with those inputs that the run's history has."""
        later = store.history("test")
        types = np.array([history.event_number(name) for name in ("", *later.event_types)], np.int8)
        only_type = types[-1] if len(types) == 2 else NO_EVENT

        def ours(sessions: Sessions) -> Sessions:
            sessions = sessions.renumbered(self.of_store, types)
            events, visitors = sessions.events, sessions.visitors
            if events is None:
                events = np.full(len(sessions.clicks.indices), only_type, np.int8)
            if visitors is None:
                visitors = np.full(len(sessions), UNKNOWN, np.int32)
            return Sessions(
                sessions.clicks,
                None if history.log.events is None else events,
                None if history.log.times is None else sessions.times,
                visitors if history.has_visitors else None,
            )

        return replace(
            History.of(ours(later.log), self.features, later.is_target, later.started_at),
            visits=ours(later.visits) if history.has_visitors and later.visits else None,
            event_types=history.event_types,
            baskets=history.baskets,
            has_pauses=history.has_pauses,
        )


NO_ROWS = Csr(np.zeros(1, np.int64), np.empty(0, np.int32))


def merged(earlier: Csr, later: Csr, rows: NDArray[np.int32]) -> Csr:
    """Return for each item `later`'s row `rows[item]` or, if that is empty, its earlier row."""

    def spans(table: Csr, rows: NDArray[np.integer]) -> NDArray[np.int64]:
        there = (rows >= 0) & (rows < table.rows)
        return table.offsets[np.where(there, [rows, rows + 1], 0)]

    old, new = spans(earlier, np.arange(len(rows))), spans(later, rows) + len(earlier.indices)
    starts, stops = np.where(new[1] > new[0], new, old)
    return slices(np.concatenate([earlier.indices, later.indices]), starts, stops)


def without_sessions(history: History, gone: NDArray[np.bool_]) -> History:
    """Return the history without the marked sessions. The items keep their numbers."""
    rows, holders = np.flatnonzero(~gone), history.item_sessions
    holders = holders.keep(~gone[holders.indices])
    return replace(
        history,
        log=history.log.take(rows),
        is_target=history.is_target[np.repeat(~gone, history.sessions.lengths)],
        started_at=None if history.started_at is None else history.started_at[rows],
        session_items=history.session_items.take(rows),
        item_sessions=Csr(holders.offsets, offsets_of(~gone).astype(np.int32)[holders.indices]),
    )


def unlearned(known: History, later: History) -> NDArray[np.bool_]:
    """Mark the sessions of `later` that `known` lacks, or has with other clicks."""
    draws = np.random.default_rng(0).integers(1 << 63, size=later.item_count, dtype=np.int64)

    def keys(history: History) -> NDArray[np.int64]:
        offsets, items = history.sessions
        start = np.arange(len(offsets) - 1) if history.started_at is None else history.started_at
        return np.add.reduceat(draws[items], offsets[:-1]) + start

    return ~np.isin(keys(later), keys(known))
