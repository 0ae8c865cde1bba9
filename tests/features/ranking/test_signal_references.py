"""Every signal against a plain formula. A signal that has none here fails the test.

The log is too small to reach any limit on work, so the formulas need none.
"""

import re
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import pairwise
from math import log1p, sqrt
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import numpy as np
import pytest

from mgmi.features.dataset.csr import Csr, offsets_of
from mgmi.features.dataset.history import History
from mgmi.features.dataset.sessions import DAY, NO_EVENT, SECOND, UNKNOWN, Sessions
from mgmi.features.dataset.targets import Targets
from mgmi.features.ranking import groups
from mgmi.features.ranking.signals import Signals
from mgmi.features.ranking.top_k import NONE

ITEMS, VISITORS, TYPES = 20, 6, ("view", "cart", "purchase")
FEATURES = {
    "price_level": [[item % 5, 0] if item % 4 else [] for item in range(ITEMS)],
    "category": [[item % 3] if item % 7 else [] for item in range(ITEMS)],
    "brand": [[item // 6] for item in range(ITEMS)],
    "title": [[item % 2, 2 + item % 5, 7 + item // 4][: item % 4] for item in range(ITEMS)],
}


class Session(NamedTuple):
    items: list[int]
    events: list[int]
    times: list[int]
    visitor: int


def made_up(seed, lengths, first_day):
    """Nobody clicks the last item."""
    random = np.random.default_rng(seed)
    return [
        Session(
            random.integers(ITEMS - 1, size=length).tolist(),
            random.integers(len(TYPES) + 1, size=length).tolist(),
            ((first_day + day) * DAY + random.integers(90, size=length).cumsum() * SECOND).tolist(),
            int(random.integers(UNKNOWN, VISITORS)),
        )
        for day, length in enumerate(lengths)
    ]


STORED = made_up(0, [2, 3, 5, 8] * 15, 0)
VISITS = [visit for visit in made_up(1, [1] * 10, 55) if visit.visitor != UNKNOWN]
PREFIXES = [
    *made_up(2, [1, 2, 3, 7], 70),
    Session(
        [3, 4, 3, 3, 5, 3], [1, 1, 2, 0, 1, 3], [80 * DAY + n * n * SECOND for n in range(6)], 0
    ),
    Session(STORED[3].items[:2], [1, 1], [81 * DAY] * 2, UNKNOWN),
]
ASKED = [NO_EVENT, 1, 2, 3, 3, NO_EVENT]

DELAYS = [STORED[-1].times[0] - session.times[0] for session in STORED]
AGES = [delay / (2 * median(DELAYS)) for delay in DELAYS]
RECENCY = [0.5 ** (16 * age) for age in AGES]
CLICKS = [
    (n, at, item) for n, session in enumerate(STORED) for at, item in enumerate(session.items)
]


def csr(rows):
    values = np.array([value for row in rows for value in row], np.int32)
    return Csr(offsets_of(np.array([len(row) for row in rows])), values)


def arrays(sessions):
    items, events, times, visitors = zip(*sessions, strict=True)
    events, times = np.concatenate(events).astype(np.int8), np.concatenate(times)
    return Sessions(csr(items), events, times, np.array(visitors, np.int32))


def history_of(baskets):
    features = {name: csr(rows) for name, rows in FEATURES.items()}
    began = np.array([session.times[0] for session in STORED])
    history = History.of(arrays(STORED), features, np.ones(len(CLICKS), bool), began)
    return replace(
        history, visits=arrays(VISITS), event_types=TYPES, baskets=baskets, has_pauses=True
    )


def back(items, item):
    """How many clicks came after the item's latest."""
    return items[::-1].index(item)


def of_neighbours(prefix, item):
    similarity, following = [], []
    for theirs, *_ in STORED:
        shared = set(prefix) & set(theirs)
        overlap = sum(0.75 ** back(prefix, each) for each in shared)
        similarity.append(overlap / sqrt(len(set(prefix)) * len(set(theirs))))
        latest = min(shared, key=lambda each: back(prefix, each), default=None)
        after = theirs[theirs.index(latest) + 1 :] if shared else []
        steps = [step for step, each in enumerate(after, 1) if each == item]
        following.append(sum(1 / step / (1 + back(prefix, latest)) for step in steps))
    weights = np.square(similarity) / np.square(similarity).sum()
    counts = np.array([session.items.count(item) for session in STORED])
    return {
        "neighbours": weights @ counts,
        "neighbours_recent": weights @ (counts * RECENCY),
        "neighbours_next": weights @ following,
        "best_similarity": max(similarity),
        "total_similarity": sum(similarity),
    }


def of_surroundings(prefix, item):
    def places(of):
        return [(n, at) for n, at, each in CLICKS if each == of]

    def near(other):
        gaps = [abs(at - to) for n, at in places(other) for m, to in places(item) if n == m]
        return sum(1 / gap for gap in gaps if 1 <= gap <= 4) / (len(places(other)) + 1)

    lasts, own = places(prefix[-1]), set(places(item))
    follows = [(n, at) for n, at in lasts if (n, at + 1) in own]
    before_last = set(places(prefix[-2])) if len(prefix) > 1 else set()
    return {
        "follows_last": len(follows) / (len(lasts) + 1),
        "follows_last_recent": sum(RECENCY[n] for n, _ in follows),
        "follows_last_two": sum((n, at - 1) in before_last for n, at in follows),
        "precedes_last": sum((n, at - 1) in own for n, at in lasts) / (len(lasts) + 1),
        "near_last": near(prefix[-1]),
        "near_earlier": sum(near(each) / n for n, each in enumerate(prefix[-2::-1][:4], 1)),
        "last_item_clicks": len(lasts),
    }


def of_item(item):
    ages = [AGES[n] for n, _, each in CLICKS if each == item]
    holders = [session.visitor for session in STORED if item in session.items]
    known = [visitor for visitor in holders if visitor != UNKNOWN]
    return {
        "clicks": len(ages),
        "clicks_long": sum(0.5 ** (4 * age) for age in ages),
        "clicks_medium": sum(0.5 ** (16 * age) for age in ages),
        "clicks_short": sum(0.5 ** (64 * age) for age in ages),
        "first_seen": min(max(ages, default=0), 1),
        "last_seen": min([*ages, 1]),
        "repeat_rate": (len(ages) - len(holders) + 0.5) / (len(ages) + 3),
        "visitors": len(set(known)),
        "return_rate": (len(known) - len(set(known)) + 0.5) / (len(known) + 5),
    }


def in_session(prefix, item):
    category, level = FEATURES["category"], [levels[:1] for levels in FEATURES["price_level"]]
    alike = [bool(category[item]) and category[item] == category[each] for each in prefix]
    gaps = [level[item][0] - level[e][0] if level[item] and level[e] else None for e in prefix]
    near = [0 if gap is None else 1 / (1 + abs(gap)) for gap in gaps]
    return {
        "session_count": prefix.count(item),
        "session_place": 1 / (1 + back(prefix, item)) if item in prefix else 0,
        "session_first": item == prefix[0],
        "followed_last_here": list(pairwise(prefix)).count((prefix[-1], item)),
        "same_category": alike[-1],
        "category_share": fmean(alike),
        "price_near_last": near[-1],
        "price_near_all": fmean(near),
        "dearer": (gaps[-1] or 0) > 0,
        "length": len(prefix),
        "distinct_share": len(set(prefix)) / len(prefix),
        "double_clicks": sum(a == b for a, b in pairwise(prefix)),
        "last_item_count": prefix.count(prefix[-1]),
    }


def of_events(prefix, asked, item):
    typed = [pair for each in STORED for pair in zip(*each[:2], strict=True) if pair[1]]
    everyones, its = Counter(e for _, e in typed), Counter(e for i, e in typed if i == item)
    here = [event for each, event in zip(*prefix[:2], strict=True) if each == item]
    found = {"rate_asked": 0}
    for number, name in enumerate(TYPES, 1):
        usual = (everyones[number] + 1) / (len(typed) + 1)
        rate = (its[number] / usual + 20) / (its.total() + 20)
        found["rate_asked"] += rate * (asked == number)
        found |= {
            f"session_event_{name}": here.count(number),
            f"session_latest_event_{name}": here[-1:] == [number],
            f"rate_event_{name}": rate,
            f"last_event_{name}": prefix.events[-1] == number,
            f"length_event_{name}": prefix.events.count(number),
            f"asked_event_{name}": asked == number,
        }
    return found


def of_pauses(prefix, item):
    items, seconds = prefix.items, [time / SECOND for time in prefix.times]
    pauses = [later - earlier for earlier, later in pairwise(seconds)]
    left = item in items and item != items[-1]
    return {
        "time_on_item": sum(1 + pause for at, pause in enumerate(pauses) if items[at] == item),
        "time_since_item": 1 + seconds[-1] - seconds[-1 - back(items, item)] if left else 0,
        "last_pause": 1 + pauses[-1] if pauses else 0,
        "session_time": 1 + sum(pauses) if pauses else 0,
    }


def past_of(prefix):
    """The visitor's sessions, the latest first."""
    theirs = [each for each in STORED + VISITS if each.visitor == prefix.visitor != UNKNOWN]
    return sorted(theirs, key=lambda session: -session.times[-1])


def of_visitor(prefix, item):
    past = past_of(prefix)
    clicks = [pair for each in past for pair in list(zip(*each[:2], strict=True))[::-1]]
    items = [each for each, _ in clicks]
    holding = [n for n, session in enumerate(past) if item in session.items]
    days = [(past[0].times[-1] - session.times[-1]) / DAY for session in past]

    def faded(ages, half_life):
        weights = [0.5 ** (age / half_life) for age in ages]
        return sum(weights[n] for n in holding) / sum(weights)

    # Each is 0 without a past, and those of the item are 0 if the past lacks it.
    whole = {
        "visitor_away": lambda: 1 + (prefix.times[0] - past[0].times[-1]) / SECOND,
        "visitor_known_share": lambda: fmean(each in items for each in prefix.items),
        "visitor_sessions": lambda: len(past),
        "visitor_items": lambda: len(set(items)),
        "visitor_repeat_rate": lambda: 1 - len(set(items)) / sum(len(set(s.items)) for s in past),
        "visitor_last_length": lambda: len(past[0].items),
    }
    own = {
        "visitor_lately": lambda: faded(range(len(past)), 6),
        "visitor_just_now": lambda: faded(range(len(past)), 1.5),
        "visitor_by_days": lambda: faded(days, 45),
        "visitor_sessions_with": lambda: len(holding),
        "visitor_share": lambda: len(holding) / len(past),
        "visitor_share_since": lambda: len(holding) / (holding[-1] + 1),
        "visitor_clicks": lambda: items.count(item),
        "visitor_session_place": lambda: 1 / (1 + holding[0]),
        "visitor_click_place": lambda: 1 / (1 + items.index(item)),
        "visitor_days_since": lambda: 1 + days[holding[0]],
    }
    return (
        {name: formula() if past else 0 for name, formula in whole.items()}
        | {name: formula() if holding else 0 for name, formula in own.items()}
        | {f"visitor_event_{name}": clicks.count((item, n)) for n, name in enumerate(TYPES, 1)}
    )


def cosines(vectors):
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)
    return (vectors / lengths) @ (vectors / lengths).T


@cache
def similarities():
    held = np.array([[item in session.items for session in STORED] for item in range(ITEMS)])
    weights, others = held.sum(0) ** -0.5, 1 - np.eye(ITEMS)
    found = {
        "together": cosines(held * np.sqrt(weights)) * others,
        "together_recent": cosines(held * np.sqrt(weights * RECENCY)) * others,
    }
    for name in ("category", "title", "brand"):
        counts = Counter(value for row in FEATURES[name] for value in row)
        tf_idf = [
            [(value in row) * log1p(ITEMS / count) for value, count in counts.items()]
            for row in FEATURES[name]
        ]
        found[f"like_{name}"] = cosines(np.array(tf_idf))
    return found


def of_likeness(prefix, item, baskets):
    past, found = past_of(prefix), {}
    sides = {
        "session": [(e, (1 if baskets else 0.8) ** n) for n, e in enumerate(prefix.items[::-1])],
        "visitor": [(e, 0.5 ** (n / 6)) for n, each in enumerate(past) for e in set(each.items)],
    }
    if not baskets:
        sides["last"] = [(prefix.items[-1], 1)]
    for name, table in similarities().items():
        for side, weighted in sides.items():
            total = sum(weight for _, weight in weighted)
            found[f"{name}_{side}"] = sum(table[e, item] * weight / total for e, weight in weighted)
    return found


VECTORS = np.random.default_rng(0).normal(size=(ITEMS, 5)).astype(np.float32)


def of_vectors(items, item):
    latest = list(dict.fromkeys(items[::-1]))[:8]
    near = cosines(VECTORS)[item, latest]
    others = [(np.exp(6 * near[age]), age) for age, each in enumerate(latest) if each != item]
    return {
        "cosine_last": np.exp(6 * near[0]),
        "cosine_nearest": max([0, *(value for value, _ in others)]),
        "cosine_faded": sum(value / (1 + age) for value, age in others),
        "cosine_mean": np.exp(6 * near.mean()),
    }


@pytest.mark.parametrize("baskets", [False, True])
def test_every_signal_has_the_value_of_its_formula(baskets):
    history, log = history_of(baskets), arrays(PREFIXES)
    pasts = history.timelines.before(log.visitors, log.spans()[0])
    targets = Targets.after(log, pasts).asking(np.array(ASKED))
    signals = Signals(history, None, VECTORS)
    candidates, values = signals(targets, np.arange(ITEMS, dtype=np.int32)[None])
    assert (candidates[:, :ITEMS] == np.arange(ITEMS)).all()
    assert (candidates[:, ITEMS:] == NONE).all()
    for prefix, asked, rows in zip(PREFIXES, ASKED, values, strict=True):
        for item in range(ITEMS):
            expected = (
                of_neighbours(prefix.items, item)
                | of_surroundings(prefix.items, item)
                | of_item(item)
                | in_session(prefix.items, item)
                | of_events(prefix, asked, item)
                | of_pauses(prefix, item)
                | of_visitor(prefix, item)
                | of_likeness(prefix, item, baskets)
                | of_vectors(prefix.items, item)
            )
            found = dict(zip(signals.names, rows[item].tolist(), strict=True))
            assert found == pytest.approx({k: float(v) for k, v in expected.items()}, 1e-4, 1e-6)
    varied = values[:, :ITEMS].std((0, 1)) > 0
    assert varied.all(), np.array(signals.names)[~varied]


def test_the_log_above_brings_out_every_group():
    files = {path.stem for path in Path(groups.__file__).parent.glob("*.py")}
    signals = Signals(history_of(False), None, VECTORS)
    used = {type(group).__module__.split(".")[-1] for group in signals.groups}
    assert used == files - {"__init__", "base"}


def test_the_manual_lists_every_signal():
    page = (Path(__file__).parents[3] / "docs" / "reranking.md").read_text("utf-8")
    names = Signals(history_of(False), None, VECTORS).names
    general = {re.sub(f"(?<=event_)({'|'.join(TYPES)})$", "TYPE", name) for name in names}
    assert general <= set(re.findall(r"`(\w+)`", page))
