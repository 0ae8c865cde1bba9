"""A few sessions, with what a run recommends before their last click."""

import numpy as np

from mgmi.cli.render.output import Table
from mgmi.cli.render.scores import KINDS
from mgmi.cli.reporting.page import Card, Section
from mgmi.features.store.store import Store
from mgmi.model.runs.record import Run
from mgmi.model.serving.recommender import Recommender

SESSIONS, CLICKS, RANKS = 6, 4, 5
"""How many of each are shown. A hit further down the list gets a row too."""
DRAWN = 200
"""The sessions shown are chosen from so many."""
K = 20


def examples_section(store: Store, run: Run) -> Section:
    recommender, sessions = Recommender.load(run.path), store.history("test").sessions
    test = store.split_range("test")
    drawn = np.random.default_rng(0).choice(len(test), min(DRAWN, len(test)), replace=False)
    rows = sorted((sessions.row(test[place]) for place in drawn), key=lambda r: r[-1] in r[:-1])
    ids = store.items["item_id"]
    cards = [
        example(store, recommender, ids.gather(row).to_list(), number)
        for number, row in enumerate(rows[:SESSIONS], 1)
    ]
    seen = "The run has learned from them." if run.record.all_data else "The run never saw them."
    text = (
        "Test sessions, each cut before its last click. They are drawn at random, first from those "
        f"whose last item is new to the session, as a repeat is easy to guess. {seen}"
    )
    return Section("Examples", text if cards else "There is no test session to show.", cards)


def example(store: Store, recommender: Recommender, items: list[str], number: int) -> Card:
    *clicks, came = items
    result = recommender.recommend(clicks, K)
    best = [row["item_id"] for row in result]
    clicked = {str(at): item for at, item in enumerate(clicks, 1) if at > len(clicks) - CLICKS}
    clicked["next"] = came
    ranked = {str(at): item for at, item in enumerate(best, 1) if at <= RANKS or item == came}
    title = "No click is known, so the most popular items" if result.popular else "Recommended"
    hit = came in best
    tables = [
        described(store, "click", clicked, "The session", len(clicked) - 1),
        described(store, "rank", ranked, title, [*ranked.values()].index(came) if hit else None),
    ]
    kind = KINDS["repeat" if came in clicks else "new"]
    caption = (
        f"Hit: the next item, {kind}, is at rank {best.index(came) + 1}."
        if hit
        else f"Miss: the next item, {kind}, is not among the first {K}."
    )
    return Card(f"Session {number}", caption, tables=tables, outcome="hit" if hit else "miss")


def described(
    store: Store, name: str, items: dict[str, str], title: str, marked: int | None
) -> Table:
    """Return a table of what the catalogue knows of `items`, whose keys fill the column `name`."""
    catalogue = store.items
    details = {"item_id": "item", "title": "title", "category_id": "category", "price": "price"}
    known = [column for column in details if catalogue[column].is_not_null().any()]
    rows = [
        (label, *catalogue.select(known).row(catalogue["item_id"].index_of(item)))
        for label, item in items.items()
    ]
    return Table([name, *(details[column] for column in known)], rows, title, marked)
