"""The scores for baskets, for next sessions and by kind of target, against plain formulas."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from math import log2, sqrt
from statistics import fmean, median

import numpy as np
import polars as pl
import pytest

from mgmi import etl
from mgmi.features.dataset.sessions import UNKNOWN
from mgmi.model import Recommender, evaluate, fit
from mgmi.model.evaluation.metrics import list_accuracy


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    """Orders of 2 to 15 items, some anonymous. The last ones bring new items and customers."""
    random, rows = np.random.default_rng(0), []
    for order in range(200):
        late = order >= 180
        user = f"u{random.integers(30 + 10 * late)}" if order % 6 else None
        time = datetime(2024, 1, 1, 9, 30) + timedelta(hours=5 * order)
        items = random.choice(40 + 8 * late, random.integers(2, 16), replace=False)
        rows += [(f"o{order}", user, f"i{item}", time) for item in items]
    log = pl.DataFrame(rows, ["session_id", "user_id", "item_id", "time"], orient="row")
    return etl.build("events", log, tmp_path_factory.mktemp("orders") / "out")


@pytest.fixture(scope="module")
def run(orders):
    return fit(orders, "sknn", rerank=False)


def scores_of(lists, answers):
    each = defaultdict(list)
    for listed, right in zip(lists, answers, strict=True):
        ranks = [rank for rank, item in enumerate(listed[:10], 1) if item in right]
        best = sum(1 / log2(rank + 1) for rank in range(1, min(len(right), 10) + 1))
        each["precision@10"].append(len(ranks) / 10)
        each["recall@10"].append(len(ranks) / len(right))
        each["NDCG@10"].append(sum(1 / log2(rank + 1) for rank in ranks) / best)
    return pytest.approx({name: 100 * fmean(values) for name, values in each.items()})


class PlainLists:
    """Each baseline, from the store's table of sessions."""

    def __init__(self, store):
        self.sessions = store.sessions.to_dicts()
        self.test = [row for row in self.sessions if row["split"] == "test"]
        self.learned = self.sessions[: -len(self.test)]
        self.holders, self.selling = defaultdict(set), Counter()
        ages = [self.learned[-1]["started_at"] - row["started_at"] for row in self.learned]
        half_life = min(2 * median(ages) / 16, timedelta(days=7))
        for row, age in zip(self.learned, ages, strict=True):
            for item in row["items"]:
                self.holders[item].add(row["session_id"])
                self.selling[item] += 0.5 ** (age / half_life)

    def past(self, row):
        theirs = [
            each for each in self.sessions if row["user_id"] and each["user_id"] == row["user_id"]
        ]
        return [each["items"] for each in theirs if each["started_at"] < row["started_at"]]

    def best(self, given, score=lambda item: 0):
        left = self.selling.keys() - given
        return sorted(left, key=lambda item: (score(item), self.selling[item]), reverse=True)

    def cosine(self, given):
        def score(item):
            ours, others = self.holders[item], [self.holders[e] for e in given if e in self.selling]
            return sum(len(ours & theirs) / sqrt(len(ours) * len(theirs)) for theirs in others)

        return self.best(given, score)

    def own(self, row, given):
        def score(item):
            holding = [number for number, items in enumerate(self.past(row)) if item in items]
            return len(holding), holding[-1:]

        return self.best(given, score)


def test_the_rest_of_a_basket(orders, run):
    plain, task = PlainLists(orders), run.record.tasks["rest_of_basket"]
    large = [row for row in plain.test if len(row["items"]) > 3]
    given, rest = [row["items"][:3] for row in large], [row["items"][3:] for row in large]
    assert 10 < task["sessions"] == len(large) < len(plain.test)
    recommend = Recommender.load(run).recommend
    expected = {
        "sknn, no visitor": [[row["item_id"] for row in recommend(items)] for items in given],
        "own most-bought": list(map(plain.own, large, given, strict=True)),
        "cosine": list(map(plain.cosine, given)),
        "bestsellers": list(map(plain.best, given)),
    }
    assert task["lists"].keys() == {"sknn", *expected}
    for name, lists in expected.items():
        assert task["lists"][name] == scores_of(lists, rest), name


def test_a_returning_visitors_next_session(orders, run):
    plain, task = PlainLists(orders), run.record.tasks["next_session"]
    returning = [row for row in plain.test if plain.past(row)]
    answers = [row["items"] for row in returning]
    assert 5 < task["sessions"] == len(returning) < len(plain.test)
    assert task["lists"]["bestsellers"] == scores_of([plain.best([])] * len(answers), answers)
    own = [plain.own(row, []) for row in returning]
    assert task["lists"]["own most-bought"] == scores_of(own, answers)


def test_lines_in_the_files_order_are_not_scored_as_a_basket(orders, run, tmp_path):
    lines = orders.sql("SELECT session_id, item_id, time FROM clicks ORDER BY time, item_id")
    store = etl.build("events", lines, tmp_path / "out", ties="file")
    assert "rest_of_basket" not in evaluate(run, store).tasks


def test_an_unknown_answer_is_missed_in_every_list_that_has_one(made_up):
    answers, lists = [[UNKNOWN, 3], [UNKNOWN], [4, UNKNOWN, 4]], [list(range(10))] * 3
    found = list_accuracy(np.array(lists, np.int32), made_up.rows(answers))
    assert found == scores_of(lists, map(set, answers))


def test_kinds_of_target(customer_log, tmp_path):
    late = pl.int_range(pl.len()) >= 1497
    log = customer_log(300).with_columns(
        item_id=pl.when(late).then(pl.lit("new")).otherwise("item_id")
    )
    store = etl.build("events", log, tmp_path / "out")
    result, plain = evaluate(fit(store, "s-pop", rerank=False)), PlainLists(store)
    kinds = defaultdict(list)
    for number, position, rank in result.ranks.select("session_num", "position", "rank").rows():
        row = plain.sessions[number]
        *before, item = row["items"][: position + 1]
        past = [each for items in plain.past(row) for each in items]
        for kind, applies in {
            "repeat": item in before,
            "repeat_of_last": item == before[-1],
            "repeat_of_earlier": item in before and item != before[-1],
            "new": item not in before,
            "new_items": item not in plain.selling,
            "returning_visitors": past,
            "new_visitors": not past,
            "new_to_visitor": past and item not in before + past,
        }.items():
            kinds[kind] += [1 / rank if rank and rank <= 20 else 0] * bool(applies)
    for kind, values in kinds.items():
        found = result.test[kind]
        assert (found["targets"], found["MRR@20"]) == (
            len(values),
            pytest.approx(100 * fmean(values)),
        )
