"""The pipeline against plain Python, and against what must never reach training."""

import random
import statistics
from collections import Counter, defaultdict

import numpy as np
import polars as pl
import pytest

from mgmi.etl import build
from mgmi.features.errors import InputError

HOUR = 3_600


def random_log(seed):
    """Few values of each kind, so that ties, copies and sessions across a boundary are common."""
    rng = random.Random(seed)
    rows = []
    for session in range(rng.randint(12, 40)):
        start = 1_700_000_000 + rng.randrange(30) * HOUR
        for _ in range(rng.randint(1, 6)):
            name = rng.choice([f"s{session}"] * 15 + [None])
            item, price = f"i{rng.randrange(14)}", rng.choice([2.0, 3.0, 7.5, 0.0, None])
            rows += [(name, item, start + rng.randrange(4) * HOUR, price)] * rng.choice(
                [1, 1, 1, 2]
            )
    rng.shuffle(rows)
    return rows


def frame_of(rows):
    return pl.DataFrame(rows, ["session_id", "item_id", "time", "price"], orient="row")


def plain_time_protocol(rows, least):
    sessions = defaultdict(list)
    for number, (session, item, time, price) in enumerate(dict.fromkeys(rows)):
        if session:
            sessions[session].append((time, number, item, price))
    sessions = {name: sorted(events) for name, events in sessions.items() if len(events) > 1}
    starts = sorted(events[0][0] for events in sessions.values())
    ends = [starts[len(starts) * 8 // 10], starts[len(starts) * 9 // 10], float("inf")]
    splits = {name: sum(events[0][0] >= end for end in ends) for name, events in sessions.items()}
    sessions = {s: [e for e in events if e[0] < ends[splits[s]]] for s, events in sessions.items()}
    counts = Counter(e[2] for s, events in sessions.items() if splits[s] == 0 for e in events)
    sessions = {
        s: [e for e in es if least == 1 or counts[e[2]] >= least] for s, es in sessions.items()
    }
    kept = [
        (splits[s], es[0][0], min(e[1] for e in es), s, es) for s, es in sessions.items() if es[1:]
    ]
    return [(name, ["train", "valid", "test"][split], es) for split, _, _, name, es in sorted(kept)]


@pytest.mark.parametrize("seed", range(10))
def test_time_protocol_equals_plain_python(seed, tmp_path):
    rows, least = random_log(seed), 1 + 2 * (seed % 2)
    store = build("events", frame_of(rows), tmp_path / "out", min_item_count=least)
    expected = plain_time_protocol(rows, least)
    assert store.sessions.select("session_id", "split", "items").rows() == [
        (name, split, [event[2] for event in events]) for name, split, events in expected
    ]
    assert len(store.events) + store.dropped["rows"].sum() == len(rows)
    known_from, prices = {}, defaultdict(list)
    for _, split, events in expected:
        for _, _, item, price in events:
            if known_from.setdefault(item, split) == split and price:
                prices[item].append(price)
    assert store.items.select("item_id", "known_from", "price").rows() == [
        (item, split, statistics.median(prices[item]) if prices[item] else None)
        for item, split in known_from.items()
    ]


def arrays_of(history):
    rows = [history.sessions, history.session_items, history.item_sessions]
    rows += history.item_features.values()
    return [history.is_target, history.started_at, *(array for csr in rows for array in csr)]


def test_rewriting_the_test_period_changes_nothing_earlier(sample_log, sample_store, tmp_path):
    log = pl.read_csv(sample_log, infer_schema=False)
    start = sample_store.sessions.filter(split="test")["started_at"].min()
    late = pl.col("event_time") >= f"{start} UTC"
    rewritten = {
        "product_id": pl.col("product_id").str.replace("3$", "3new").str.replace("1$", "2"),
        "price": (pl.col("price").cast(float) * 9).cast(str),
        "category_id": pl.col("category_id").str.reverse(),
        "brand": pl.lit("late"),
    }
    log = log.with_columns(
        pl.when(late).then(new).otherwise(name).alias(name) for name, new in rewritten.items()
    )
    other = build("cosmetics", log, tmp_path / "out")
    assert len(other.items) > len(sample_store.items)
    fitted = other.categories.filter(pl.col("priced_items") > 0)
    assert fitted.equals(sample_store.categories)
    for until in ["train", "valid"]:
        pairs = zip(
            arrays_of(other.history(until)), arrays_of(sample_store.history(until)), strict=True
        )
        assert all(np.array_equal(ours, theirs) for ours, theirs in pairs)


def test_arrays_equal_the_tables_when_written_in_pieces(
    sample_log, sample_store, tmp_path, monkeypatch
):
    monkeypatch.setattr("mgmi.etl.transforms.arrays.PIECE", 1_000)
    store = build("cosmetics", sample_log, tmp_path / "out", memory="200MB")
    assert store.manifest.fingerprint == sample_store.manifest.fingerprint
    assert store.sessions.equals(sample_store.sessions) and store.events.equals(sample_store.events)

    def lists(csr):
        return [csr.row(row).tolist() for row in range(csr.rows)]

    def column(query):
        return store.sql(query).to_series().to_list()

    history = store.history("valid")
    events = "FROM clicks WHERE split <> 'test'"
    by_session, by_item = (
        f"{events} GROUP BY {key} ORDER BY {key}" for key in ["session_num", "item_num"]
    )
    assert lists(history.sessions) == column(
        f"SELECT list(item_num ORDER BY position) {by_session}"
    )
    assert lists(history.session_items) == column(
        f"SELECT list_sort(list(DISTINCT item_num)) {by_session}"
    )
    assert lists(history.item_sessions) == column(
        f"SELECT list_sort(list(DISTINCT session_num)) {by_item}"
    )
    assert history.started_at.tolist() == column(f"SELECT epoch_us(min(time)) {by_session}")
    assert history.is_target.tolist() == column(
        f"SELECT is_target {events} ORDER BY session_num, position"
    )
    assert column(f"SELECT list(item_id ORDER BY position) {by_session}") == (
        store.sessions["items"].head(history.sessions.rows).to_list()
    )
    levels = lists(history.item_features["price_level"])
    sold_at = column(f"SELECT list(price_level) FILTER (split = 'train') {by_item}")
    for row, main, others in zip(levels, store.items["price_level"], sold_at, strict=True):
        assert row[0] == main and set(row) == {main, *others}
    assert max(map(len, levels)) > 1
    numbers = {
        name: n for n, name in enumerate(store.items["category_id"].unique(maintain_order=True))
    }
    assert lists(history.item_features["category"]) == [
        [numbers[c]] for c in store.items["category_id"]
    ]


def test_unknown_prices_are_left_out_of_the_median(built):
    store = built(
        "session_id,item_id,price\n" + "".join(f"s,a,{p}\n" for p in [0, -3, 4, 4, "nan"])
    )
    assert store.items["price"].to_list() == [4]
    assert store.events["price"].to_list() == [None, None, 4, 4, None]


@pytest.mark.parametrize(
    ("arrange", "ties", "shuffled"),
    [
        (sorted, "auto", True),
        (lambda items: sorted(items, key=str, reverse=True), "auto", True),
        (list, "auto", False),
        (sorted, "file", False),
    ],
)
def test_ties_sorted_by_item_do_not_teach_that_order(built, arrange, ties, shuffled):
    rng = random.Random(0)
    sessions = [arrange(rng.sample(range(150), 5)) for _ in range(100)]
    rows = [f"{s},{item},2024-03-04\n" for s, items in enumerate(sessions) for item in items]
    store = built("session_id,item_id,time\n" + "".join(rows), ties=ties)
    ours = np.array(store.sessions["items"].to_list()).astype(int)
    assert bool(store.manifest.notes) == shuffled
    assert np.array_equal(ours, sessions) != shuffled
    assert not shuffled or 0.42 < (np.diff(ours) > 0).mean() < 0.58


def daily_log(days):
    return "session_id,item_id,time\n" + "".join(
        f"{day},{item},2024-03-{day:02} 10:00:0{n}\n"
        for day in days
        for n, item in enumerate("abc")
    )


def test_the_last_days_can_be_the_test(built):
    store = built(daily_log(range(1, 11)), test_days=2)
    assert store.sessions["split"].to_list() == ["train"] * 6 + ["valid"] * 2 + ["test"] * 2


def test_srgnn_keeps_the_latest_fraction(built):
    store = built(daily_log(range(1, 29)), protocol="srgnn", fraction="1/2")
    assert store.sessions["session_id"].cast(int).to_list() == [*range(11, 21), *range(22, 29)]
    assert store.sessions.filter(split="valid")["session_id"].to_list() == ["20"]
    with pytest.raises(InputError, match="needs a price and a category"):
        built(daily_log(range(1, 29)), protocol="cohhn")


def test_a_robot_stays_whole(tmp_path):
    log = pl.DataFrame({"session_id": "robot", "item_id": np.arange(50_000) % 97})
    assert build("events", log, tmp_path / "out").sessions["length"].to_list() == [50_000]


@pytest.mark.parametrize("form", ["SHOE-{:03}-SIZE-{:02}", "{:08}{:08}", "sku-{:04}{:07}"])
def test_long_ids_that_are_alike_stay_apart(form, built):
    """DuckDB's own hash gives many of these the same number."""
    ids = [form.format(style, size) for style in range(100) for size in range(50)]
    rows = "".join(f"s{n // 2},{item}\n" for n, item in enumerate(ids))
    clicks = built("session_id,item_id\n" + rows).sql("SELECT item_id FROM clicks")
    assert sorted(clicks["item_id"]) == ids
