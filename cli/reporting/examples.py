"""A few sessions, with what a run recommends before their last click."""

import numpy as np

from mgmi.cli.render.output import Table
from mgmi.cli.reporting.page import Card, Section
from mgmi.features.store.store import Store
from mgmi.model.runs.record import Run
from mgmi.model.serving.recommender import Recommender

SESSIONS, CLICKS, SHOWN, K = 4, 4, 5, 20


def examples_section(store: Store, run: Run) -> Section:
    recommender, sessions = Recommender.load(run.path), store.history("test").sessions
    test = store.split_range("test")
    drawn = np.random.default_rng(0).choice(len(test), min(SESSIONS, len(test)), replace=False)
    ids = store.items["item_id"]
    cards = [
        example(store, recommender, ids.gather(sessions.row(test[place])).to_list(), number)
        for number, place in enumerate(drawn, 1)
    ]
    seen = "The run has learned from them." if run.record.all_data else "The run never saw them."
    text = f"Test sessions, drawn at random, each cut before its last click. {seen}"
    return Section("Examples", text if cards else "There is no test session to show.", cards)


def example(store: Store, recommender: Recommender, items: list[str], number: int) -> Card:
    *clicks, came = items
    result = recommender.recommend(clicks, K)
    best = [row["item_id"] for row in result]
    place = best.index(came) if came in best else None
    verdict = f"is not among the first {K}" if place is None else f"is at rank {place + 1}"
    clicked = {str(at): item for at, item in enumerate(clicks, 1) if at > len(clicks) - CLICKS}
    clicked["next"] = came
    ranked = {str(rank): item for rank, item in enumerate(best[:SHOWN], 1)}
    title = "No click is known, so the most popular items" if result.popular else "Recommended"
    tables = [
        described(store, "click", clicked, "The session", len(clicked) - 1),
        described(store, "rank", ranked, title, place),
    ]
    return Card(f"Session {number}", f"The item that came next {verdict}.", tables=tables)


def described(
    store: Store, name: str, items: dict[str, str], title: str, marked: int | None
) -> Table:
    catalogue = store.items
    details = {"item_id": "item", "title": "title", "category_id": "category", "price": "price"}
    known = [column for column in details if catalogue[column].is_not_null().any()]
    rows = [
        (label, *catalogue.select(known).row(catalogue["item_id"].index_of(item)))
        for label, item in items.items()
    ]
    return Table([name, *(details[column] for column in known)], rows, title, marked)
