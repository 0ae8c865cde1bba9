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
        example(store, recommender, ids.gather(row).to_list(), number, run.record.baskets)
        for number, row in enumerate(rows[:SESSIONS], 1)
    ]
    seen = "The run has learned from them." if run.record.all_data else "The run never saw them."
    if run.record.baskets:
        text = f"Test baskets, drawn at random, each with one of its items held out. {seen}"
    else:
        text = (
            "Test sessions, each cut before its last click. They are drawn at random, first from "
            f"those whose last item is new to the session, as a repeat is easy to guess. {seen}"
        )
    if len(recommender.user_ids):
        text += " They are answered as for an anonymous customer."
    return Section("Examples", text if cards else "There is no test session to show.", cards)


def example(
    store: Store, recommender: Recommender, items: list[str], number: int, basket: bool = False
) -> Card:
    *clicks, came = items
    result = recommender.recommend(clicks, K, include_last=True)
    best = [row["item_id"] for row in result]
    clicked = {str(at): item for at, item in enumerate(clicks, 1) if at > len(clicks) - CLICKS}
    clicked["held out" if basket else "next"] = came
    ranked = {str(at): item for at, item in enumerate(best, 1) if at <= RANKS or item == came}
    title = "No item is known, so the most popular ones" if result.popular else "Recommended"
    hit = came in best
    noun, column = ("basket", "no.") if basket else ("session", "click")
    tables = [
        described(store, column, clicked, f"The {noun}", len(clicked) - 1),
        described(store, "rank", ranked, title, [*ranked.values()].index(came) if hit else None),
    ]
    kind = KINDS["repeat" if came in clicks else "new"]
    target = "the held-out item" if basket else f"the next item, {kind},"
    caption = (
        f"Hit: {target} is at rank {best.index(came) + 1}."
        if hit
        else f"Miss: {target} is not among the first {K}."
    )
    return Card(
        f"{noun.capitalize()} {number}", caption, tables=tables, outcome="hit" if hit else "miss"
    )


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
