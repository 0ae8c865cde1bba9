from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
import torch

from mgmi import etl
from mgmi.features.errors import InputError
from mgmi.features.ranking.signals import Signals
from mgmi.model import Recommender, export, fit
from mgmi.model.ranking.reranker import Reranker

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

KINDS = ["hats", "shoes, boots", "bags", "belts", "sale", "gone"]


def ids(result):
    return [row["item_id"] for row in result]


@pytest.fixture(scope="module")
def reranked(boutique):
    """With re-rankers that are untrained, and so read every signal."""
    torch.manual_seed(0)
    ranker = boutique.artifacts.ranker
    reranker = Reranker(Signals(ranker.model.history))
    ranker = replace(ranker, reranker=reranker, visitor_reranker=reranker)
    return Recommender(boutique.run, replace(boutique.artifacts, ranker=ranker))


@pytest.fixture(scope="module")
def facts(boutique_log):
    rows = boutique_log[1].rows()
    return {item: (names.split("|") if names else [], price) for item, names, price in rows}


def any_question(random):
    def some(values, most):
        return random.choice(values, random.integers(most + 1)).tolist()

    clicks = [
        {"item_id": item, "event": random.choice([None, "view", "cart"]), "time": 1.8e9 + 9 * n}
        for n, item in enumerate(some(62, 4))
    ]
    options = {
        "user_id": f"u{random.integers(44)}",
        "predict": "purchase",
        "explain": True,
        "only": some(62, 90),
        "exclude": some(62, 90),
        "categories": some(KINDS, 4),
        "min_price": int(random.integers(5)),
        "max_price": int(random.integers(5, 9)),
        "per_category": int(random.integers(1, 4)),
        "exclude_seen": True,
        "include_last": True,
    }
    chosen = {name: value for name, value in options.items() if random.random() < 0.3}
    return {"items": clicks, "k": int(random.choice([1, 3, 8, 70]))} | chosen


def plainly(order, asked, facts):
    """Go down a whole order, and take what passes."""
    seen = [str(click["item_id"]) for click in asked["items"] if click["item_id"] < 60]
    barred = [*map(str, asked.get("exclude", [])), *seen * asked.get("exclude_seen", 0)]
    barred += [] if "include_last" in asked or "predict" in asked else seen[-1:]
    taken, counts = [], Counter()
    for item in order:
        names, price = facts[item]
        low, high = asked.get("min_price", 0), asked.get("max_price", 99)
        if (
            item not in barred
            and int(item) in asked.get("only", range(60))
            and ("categories" not in asked or set(names) & set(asked["categories"]))
            and (not {"min_price", "max_price"} & set(asked) or (price and low <= price <= high))
            and (not names or counts[names[0]] < asked.get("per_category", 99))
        ):
            taken.append(item)
            counts.update(names[:1])
    return taken[: asked["k"]]


def test_rules_take_the_first_k_that_pass(boutique, reranked, facts):
    random = np.random.default_rng(0)
    for _ in range(150):
        asked = any_question(random)
        unruled = {name: asked[name] for name in asked.keys() & {"items", "user_id", "predict"}}
        order = ids(boutique.recommend(**unruled, k=60, include_last=True))
        expected = plainly(order, asked, facts)
        assert ids(boutique.recommend(**asked)) == expected
        found = ids(reranked.recommend(**asked))  # Its order is another, but it is as long.
        assert plainly(found, asked, facts) == found and len(found) == len(expected)


def test_requests_in_one_batch_are_answered_as_each_alone(reranked):
    random = np.random.default_rng(1)
    questions = [any_question(random) for _ in range(80)]
    together = reranked.answer([reranked.request(**asked) for asked in questions])
    for asked, result in zip(questions, together, strict=True):
        alone = reranked.recommend(**asked)
        assert result == [pytest.approx(row, abs=1e-3) for row in alone]
        assert vars(result) == vars(alone)


def test_the_last_click_is_struck_out_and_nothing_else_changes(reranked):
    whole = reranked.recommend(["3", "4", "gone"], 60, include_last=True)
    rest = [(row["item_id"], row["score"]) for row in whole if row["item_id"] != "4"]
    found = reranked.recommend(["3", "4", "gone"], 59)
    assert [(row["item_id"], row["score"]) for row in found] == rest


@pytest.mark.parametrize(
    ("event", "predict", "listed"),
    [
        ("cart", None, False),
        ("cart", "purchase", True),
        (None, "purchase", True),
        ("purchase", "purchase", False),
        (None, "view", False),
    ],
)
def test_the_last_click_stays_when_a_further_step_is_asked_for(boutique, event, predict, listed):
    result = boutique.recommend({"item_id": "4", "event": event}, 60, predict=predict)
    assert ("4" in ids(result)) == listed


def test_unknown_names_in_rules_are_reported(boutique, caplog):
    rules = {"only": [1, "x", "x"], "exclude": ["2", 99.0], "categories": ["hats", "Hats"]}
    unknown = {"only": ["x"], "exclude": ["99"], "categories": ["Hats"]}
    assert boutique.recommend("3", **rules).unknown_in_rules == unknown
    assert boutique.recommend("3", only=[1]).unknown_in_rules == {}
    caplog.set_level("INFO", "mgmi")
    boutique.recommend_many(pl.DataFrame({"session_id": [1], "items": [["3", "x"]]}), **rules)
    assert "Skipped 1 of 2 clicks" in caplog.text
    assert 'does not know "Hats", in categories' in caplog.text


def test_unknown_types_of_event_in_many_sessions_are_counted(boutique, caplog):
    caplog.set_level("INFO", "mgmi")
    clicks = [{"item_id": "3", "event": event} for event in ("Cart", "add_to_cart", None)]
    boutique.recommend_many(pl.DataFrame({"session_id": [1, 2], "items": [clicks, []]}))
    assert 'has not learned: 1, such as "add_to_cart". It knows ' in caplog.text


def test_a_type_of_event_is_understood_or_reported(boutique):
    def after(run, event, **asked):
        return run.recommend(["3", {"item_id": "4", "event": event}], **asked)

    assert after(boutique, "add_to_cart") == after(boutique, None) != after(boutique, "Cart")
    assert after(boutique, "add_to_cart").unknown_events == ["add_to_cart"]
    assert after(boutique, "Cart").unknown_events == after(boutique, None).unknown_events == []

    record = boutique.run.record.model_copy(update={"source": "ga4"})
    ga4 = Recommender(replace(boutique.run, record=record), boutique.artifacts)
    expected = after(boutique, "cart", predict="view")
    assert after(ga4, "add_to_cart", predict="view_item") == expected
    clicks = [{"item_id": "3", "event": None}, {"item_id": "4", "event": "add_to_cart"}]
    table = ga4.recommend_many(pl.DataFrame({"session_id": [1], "items": [clicks]}), predict="view")
    assert table["score"].to_list() == pytest.approx([row["score"] for row in expected], abs=1e-4)


@pytest.fixture(scope="module")
def grocer(tmp_path_factory):
    """Orders, with no catalogue. Jam goes with bread, and bags with anything."""
    orders = [["bread", "jam"], ["bread", "jam", "bag"], ["tea", "bag"], ["milk", "bag", "egg"]] * 9
    rows = [
        (n, f"u{n % 4}", item, f"2024-01-01 09:{n:02}:07")
        for n, order in enumerate(orders)
        for item in order
    ]
    log = pl.DataFrame(rows, ["session_id", "user_id", "item_id", "time"], orient="row")
    store = etl.build("events", log, tmp_path_factory.mktemp("grocer") / "out", split="100/0/0")
    return Recommender.load(fit(store, "sknn", rerank=False))


def test_a_rule_that_cannot_be_followed_is_refused(boutique, grocer):
    for run, rule, message in [
        (grocer, {"categories": "hats"}, "knows no categories"),
        (grocer, {"per_category": 1}, "knows no categories"),
        (grocer, {"max_price": 1}, "knows no prices"),
        (boutique, {"min_price": 2, "max_price": 1}, "no price lies from 2 to 1"),
        (boutique, {"min_price": float("nan")}, "no price lies"),
        (boutique, {"per_category": 0}, "at least 1"),
        (boutique, {"predict": "return"}, 'cannot predict "return"'),
    ]:
        with pytest.raises(InputError, match=message):
            run.recommend("3", **rule)


def test_a_basket_is_never_offered_what_it_holds(grocer, tmp_path):
    result = grocer.recommend(["bread"], predict="purchase", include_last=True, explain=True)
    assert "bread" not in ids(result) and result[0]["reason"] == "bought with bread"
    assert grocer.recommend(user_id="u0", explain=True)[0]["reason"] == "you bought it before"
    together = pl.read_parquet(export(grocer, tmp_path)[-1]).filter(item_id="bread")
    assert together["related_item_id"].to_list() == ["jam", "bag"]
    both, bags = 9 * 3**-0.5, 9 * (2 * 3**-0.5 + 2**-0.5)
    cosine = both / (((both + 9 * 2**-0.5) * bags) ** 0.5 + 2)
    assert together["score"][1] == pytest.approx(cosine)


def test_every_reason_is_true_of_the_log(reranked, boutique_log, facts):
    log, random, kinds = boutique_log[0], np.random.default_rng(2), set()
    sessions = log.group_by("session_id").agg("item_id")["item_id"].to_list()
    purchases = log.filter(event="purchase")
    orders = purchases.group_by("session_id").agg("item_id")["item_id"].to_list()
    steps = {step for session in sessions for step in pairwise(session)}
    keys = reranked.artifacts.model.frozen_keys
    for _ in range(60):
        clicks, user = random.choice(reranked.ids, random.integers(3)), f"u{random.integers(70)}"
        past, bought = (each.filter(user_id=user)["item_id"].to_list() for each in (log, purchases))
        for row in reranked.recommend(clicks, 60, user_id=user, explain=True):
            item, named = row["item_id"], row["reason_item_id"]
            kinds.add(kind := row["reason"].removesuffix(f" {named}"))
            assert named is None or named in (clicks if len(clicks) else past)
            cosine = keys[reranked.numbers[item]] @ keys[reranked.numbers[named or item]]
            assert {
                "you bought it before": item in bought,
                "seen in this session": item in clicks,
                "seen on an earlier visit": item in past and item not in bought,
                "follows": (named, item) in steps,
                "bought with": any({named, item} <= set(order) for order in orders),
                "seen with": any({named, item} <= set(session) for session in sessions),
                "like": named and (facts[named][0][:1] == facts[item][0][:1] or cosine > 0.49),
                "selling now": item in log["item_id"],
                "next best": True,
            }[kind], row
    assert len(kinds) == 9


def test_related_items_are_corrected_for_popularity(boutique, facts, tmp_path):
    """Item 0 follows every item. The next number follows only its own."""
    plain = {item: boutique.recommend(item, 60) for item in boutique.ids}
    assert sum("0" in ids(result)[:5] for result in plain.values()) > 30
    shares = {}
    for item, result in plain.items():
        weights = np.exp([row["score"] for row in result])
        shares[item] = dict(zip(ids(result), weights / weights.sum(), strict=True))
    totals = {item: sum(each.get(item, 0) for each in shares.values()) for item in shares}
    related = pl.read_parquet(export(boutique, tmp_path, k=5)[0])
    assert (related["related_item_id"] == "0").sum() < 15
    for item, listed in related.group_by("item_id").agg("related_item_id").rows():
        lifts = {other: share / (totals[other] + 0.3) for other, share in shares[item].items()}
        assert [lifts[other] for other in listed] == pytest.approx(
            sorted(lifts.values(), reverse=True)[:5], rel=1e-3
        )

    paths = export(boutique, tmp_path, k=6, per_category=2, max_price=5, exclude="1")
    for table in map(pl.read_parquet, (paths[0], paths[-1])):
        lists = table.group_by("item_id").agg("related_item_id")["related_item_id"].to_list()
        asked = {"items": [], "k": 6, "per_category": 2, "max_price": 5, "exclude": [1]}
        assert all(plainly(listed, asked, facts) == listed for listed in lists)
        assert max(map(len, lists)) == 6
    assert len(pl.read_parquet(paths[0])) == 6 * 60


def test_rules_know_what_the_log_says_of_a_listed_item_that_training_never_saw(tmp_path):
    rows = [(n // 2, "ab"[n % 2], 5.0, "tea") for n in range(38)]
    rows += [(19, "new", 20.0, "pots|gifts"), (19, "a", 5.0, "tea")]
    log = pl.DataFrame(rows, ["session_id", "item_id", "price", "category"], orient="row")
    catalog = pl.DataFrame({"item_id": ["a", "b", "new"], "title": ["A", "B", "New"]})
    store = etl.build("events", log, tmp_path / "out", catalog=catalog)
    features = store.history("train").item_features
    assert [features[name].lengths[2] for name in ("price_level", "category")] == [0, 0]
    recommender = Recommender.load(fit(store, "pop", all_data=True))
    for rule in [{"min_price": 10}, {"categories": ["pots"]}, {"categories": ["gifts"]}]:
        assert [each["item_id"] for each in recommender.recommend(["a"], **rule)] == ["new"]
