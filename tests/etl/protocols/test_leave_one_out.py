import random
from pathlib import Path

import polars as pl
import pytest

from mgmi.etl import build
from mgmi.etl.inputs.session_file import open_sessions
from mgmi.features.errors import InputError
from mgmi.features.signal_table import signal_table
from mgmi.model import fit

PROTOCOL = {"protocol": "leave-one-out"}
SEQUENCES = {"u": "abcde", "v": "cab", "w": "ba", "x": "a"}
LOG = "user_id,session_id,item_id,time\n" + "".join(
    f"{user},{n},{item},2020-0{n + 1}-01\n"
    for user, items in SEQUENCES.items()
    for n, item in reversed(list(enumerate(items)))
)
UNTIMED = "user,item\n" + "".join(f"{u},{i}\n" for u, items in SEQUENCES.items() for i in items)


def marked(store):
    """Each session's items, with its targets in capitals."""
    text = "string_agg(if(is_target, upper(item_id), item_id), '' ORDER BY position)"
    return dict(store.sql(f"SELECT session_id, {text} FROM clicks GROUP BY 1").rows())


@pytest.mark.parametrize("log", [LOG, UNTIMED])
def test_the_last_two_events_of_each_user_are_held_out(built, log):
    store = built(log, **PROTOCOL)
    assert marked(store) == {
        **{"u/train": "aBC", "u/valid": "abcD", "u/test": "abcdE"},
        **{"v/valid": "cA", "v/test": "caB", "w/train": "bA"},
    }
    assert store.sql(
        "FROM sessions WHERE session_id IS DISTINCT FROM user_id || '/' || split"
    ).is_empty()
    counts = store.manifest.counts
    assert (counts.rows_read, counts.events, counts.dropped) == (
        11,
        10,
        {"session of one event": 1},
    )
    assert store.history("train").item_count == 3


@pytest.mark.parametrize("title", ["T", ""])
def test_the_catalogue_makes_held_out_items_known(built, title):
    items = "item_id,title\n" + "".join(f"{i},{title}\n" for i in "abcde")
    store = built({"log.csv": LOG, "items.csv": items}, catalog="items.csv", **PROTOCOL)
    assert store.manifest.attributes == []
    history = store.history("train")
    assert history.clicks_per_item.tolist() == [2, 2, 1, 0, 0]


def test_ties_are_settled_once_for_all_three_sessions(built):
    log = "user,item,date\n" + "".join(
        f"{u},{i},2020-01-01\n" for u in range(1, 20) for i in "abcde"
    )
    assert set(marked(built(log, ties="file", **PROTOCOL)).values()) == {"aBC", "abcD", "abcdE"}
    hashed = {name: items.lower() for name, items in marked(built(log, **PROTOCOL)).items()}
    assert {hashed[f"{u}/test"][-1] for u in range(1, 20)} == set("abcde")
    for user in range(1, 20):
        whole = hashed[f"{user}/test"]
        assert (hashed[f"{user}/train"], hashed[f"{user}/valid"]) == (whole[:3], whole[:4])


def test_the_order_of_an_invoices_lines_is_not_scored(built):
    log = "user,item,time\n" + "".join(
        f"{u},{i},2020-01-01 09:30\n" for u in range(1, 20) for i in "caebd"
    )
    assert {items[-1] for items in marked(built(log, **PROTOCOL)).values()} == set("ABCDE")
    assert set(marked(built(log, ties="file", **PROTOCOL)).values()) == {"cAE", "caeB", "caebD"}


def test_a_fit_prints_the_papers_measure_and_cannot_learn_all_splits(built, command):
    store = built(LOG, **PROTOCOL)
    assert "NDCG@10" in command("fit", store.path, "--model=pop").out.splitlines()[1]
    assert "three times" in command("fit", store.path, "--all-data", code=2).err


def test_a_reviewer_is_one_sequence_in_a_build_and_in_a_file_of_sessions(tmp_path):
    raw = Path(__file__).parents[3] / "data" / "amazon-2018"
    reviews = pl.read_ndjson(raw / "Tea.json").group_by("reviewerID").len()
    store = build("amazon", raw, tmp_path / "out", **PROTOCOL)
    tested = store.sessions.filter(split="test")["user_id", "length"]
    assert sorted(tested.rows()) == sorted(reviews.filter(pl.col("len") > 2).rows()) != []
    with open_sessions(raw, "amazon", store.manifest.settings, {}) as file:
        assert file.count == len(reviews)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"gap": "5m"}, "--gap does not"), ({"ties": "basket"}, "--ties basket"), ({}, "has three")],
)
def test_what_does_not_fit_is_refused(built, options, message):
    with pytest.raises(InputError, match=message):
        built("user,item\nu,a\nu,b\n", **PROTOCOL, **options)


def test_a_papers_protocol_keeps_a_robots_targets(built):
    rows = [f"{u},{n % 7}\n" for u in range(1, 21) for n in range(2000 if u == 1 else 4)]
    store = built("user,item\n" + "".join(rows), **PROTOCOL)
    test = fit(store, "pop", rerank=False).record.test
    assert (test["targets"], test["robot_targets"]) == (20, 0)


def test_nothing_that_scores_test_has_seen_a_held_out_event(tmp_path):
    """Every user ends on z, and so does half of validation: any leak would rank it first."""
    rng = random.Random(0)
    rows = [(u, i) for u in range(1, 40) for i in [*map(str, rng.sample(range(30), 4)), "z", "z"]]
    log = pl.DataFrame(rows, ["user", "item"], orient="row")
    log = log.with_columns(
        item=pl.when(pl.int_range(pl.len()) % 12 == 4).then(pl.lit("y")).otherwise("item")
    )
    catalog = pl.DataFrame({"item_id": ["y", "z"], "title": "T"})
    store = build("events", log, tmp_path / "out", catalog=catalog, **PROTOCOL)
    record = fit(store, "pop").record
    assert (record.test["targets"], record.test["P@20"], record.valid["P@20"]) == (39, 0, 0)
    signals = signal_table(store, "test")
    assert set(signals["session_num"]) == set(store.split_range("test"))
    assert signals.filter("is_next")["session_num"].n_unique() == 19  # Their own context has it.
