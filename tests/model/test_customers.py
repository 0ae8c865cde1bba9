"""Visitors, event types and baskets: what a model sees of each, and that it helps."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl
import pytest

from mgmi import etl
from mgmi.features.dataset.sessions import DAY, NO_EVENT, UNKNOWN, Sessions
from mgmi.features.dataset.targets import Targets
from mgmi.features.dataset.visitors import FUTURE, Timelines
from mgmi.features.ranking import profiles
from mgmi.features.ranking.signals import Signals
from mgmi.features.store.inputs import MOST_EVENT_TYPES, commonest
from mgmi.model import Recommender, fit
from mgmi.model.ranking.ranker import Ranker
from mgmi.model.ranking.reranker import Reranker
from mgmi.model.registry import MODELS


@pytest.fixture(scope="module")
def store(customer_log, tmp_path_factory):
    """One more customer has come just once, for one click."""
    log = customer_log(700)
    once = ("glance", "once", "i17", datetime(2024, 1, 2, 0, 30), "view", 9.0)
    log = pl.concat([log, pl.DataFrame([once], log.schema, orient="row")])
    return etl.build("events", log, tmp_path_factory.mktemp("customers") / "out")


@pytest.fixture(scope="module")
def network(store):
    """The default network, with no re-ranker to do its work."""
    settings = {"dim": 32, "epochs": 2, "min_steps": 20, "catch_up_epochs": 0}
    return Recommender.load(fit(store, settings=settings, rerank=False))


@pytest.fixture(scope="module")
def targets(store):
    """For each test target of a known customer: the clicks before it, its item and its type."""
    clicks = store.sql(
        "SELECT list(item_id) OVER before AS items, item_id AS next, event, user_id FROM clicks "
        "WHERE split = 'test' AND user_id IS NOT NULL WINDOW before AS (PARTITION BY "
        "session_num ORDER BY position ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    )
    return clicks.drop_nulls("items").with_row_index("session_id")


def mrr(recommender, targets, columns, **question):
    sessions = targets.select("session_id", "items", *columns)
    lists = recommender.recommend_many(sessions, include_last=True, **question)
    hits = lists.join(targets, left_on=["session_id", "item_id"], right_on=["session_id", "next"])
    return (1 / hits["rank"]).sum() / len(targets)


def test_the_visitor_helps_the_network(network, targets):
    """These targets are favourites, of which the session itself has given no hint."""
    item, last = (
        each.str.slice(1).cast(int) for each in (pl.col("next"), pl.col("items").list.last())
    )
    hidden = targets.filter(item != (last + 1) % 60, ~pl.col("items").list.contains(pl.col("next")))
    assert mrr(network, hidden, ["user_id"]) > 1.3 * mrr(network, hidden, [])


def test_asking_for_a_purchase_ranks_purchases_better(network, targets):
    purchases = targets.filter(event="purchase")
    assert mrr(network, purchases, [], predict="purchase") > 1.15 * mrr(network, purchases, [])


def test_the_visitor_helps_the_reranker(store, targets, monkeypatch):
    monkeypatch.setattr("mgmi.model.training.reranking.FEWEST_TARGETS", 100)
    reranked = Recommender.load(fit(store, "pop"))
    assert mrr(reranked, targets, ["user_id"]) > 1.1 * mrr(reranked, targets, [])


def test_a_session_of_one_event_is_a_past(network):
    answer = network.recommend(user_id="once", k=3)
    assert not answer.unknown_user and not answer.popular
    assert answer[0]["item_id"] in ("i17", "i18")  # The same item again, or its successor.
    assert network.recommend(["i5"], user_id="once") != network.recommend(["i5"])


def test_an_unknown_visitor_is_an_anonymous_one(network):
    answer = network.recommend(["i5"], user_id="nobody")
    assert answer.unknown_user and answer == network.recommend(["i5"])


def test_purchases_are_told_apart_however_rare_they_are():
    names = [f"type{n}" for n in range(9) for _ in range(20 - n)]
    found = commonest(pl.Series("event", [*names, "Purchase"]))
    assert found == (*(f"type{n}" for n in range(MOST_EVENT_TYPES - 1)), "purchase")


def test_a_past_of_13_000_sessions_is_read_only_at_its_end(made_up, monkeypatch):
    class Counted:
        def __init__(self, values):
            self.values = values

        def __getitem__(self, place):
            places.append(place)
            return self.values[place]

    def sum_up(starts, stops, offsets, clicks, *rest):
        plain(starts, stops, offsets, Counted(clicks), *rest)

    places, plain, count = [], profiles.sum_up.py_func, 13_000
    monkeypatch.setattr(profiles, "sum_up", sum_up)
    clicks = made_up.rows(np.arange(4 * count).reshape(-1, 4) % 300)
    log = Sessions(clicks, None, np.arange(4 * count) * DAY, np.zeros(count, np.int32))
    # Many predictions for one visitor share the work.
    pasts = Timelines.of(log).before(np.zeros(50, np.int32), np.full(50, FUTURE))
    profiles.profiles_of(pasts, 300, 0)
    assert sorted(places) == list(range(4 * count - profiles.PAST_CLICKS, 4 * count))


@pytest.mark.parametrize("name", MODELS)
def test_a_basket_has_one_answer_in_any_order(made_up, name):
    """The larger basket has more items than a context holds."""
    sessions = [[*session, 40 + number % 30] for number, session in enumerate(made_up.sessions(40))]
    history = replace(made_up.history(sessions), baskets=True)
    model = made_up.model(name, history)
    model.freeze()
    ranker, random = Ranker(model, Reranker(Signals(history))), np.random.default_rng(0)
    for basket in ([3, 9, 21, 3, UNKNOWN], list(range(58))):
        orders = [basket, basket[::-1], random.permutation(basket)]
        lists = [ranker.rank(Targets.after(Sessions(made_up.rows([o]))), 10)[1] for o in orders]
        assert (lists[0] == lists[1]).all() and (lists[0] == lists[2]).all()
        assert not set(lists[0].flat) & set(basket)


def test_in_a_shuffled_basket_the_type_asked_for_is_still_the_targets(made_up):
    clicks = made_up.rows([[0, 1, 2, 3]] * 20)
    log = Sessions(clicks, (clicks.indices + 1).astype(np.int8))
    plain = Targets.to_learn(log, np.ones(80, bool))
    asked = plain.asking((plain.items + 1) * (plain.rows < 10))
    shuffled = asked.shuffled(np.random.default_rng(0))
    assert (shuffled.items != plain.items).any()
    assert (shuffled.asked == np.where(plain.rows < 10, shuffled.items + 1, NO_EVENT)).all()
