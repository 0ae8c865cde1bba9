"""Which rows are one item, one session and one user."""

import json

import pandas as pd
import polars as pl
import pytest

from mgmi.etl import build
from mgmi.features.errors import InputError

HEADER = "session_id,user_id,item_id,time\n"


def log(*rows):
    """Each row is a session, a user, an item and an hour with its minute."""
    return HEADER + "".join(f"{s},{u},{item},2025-02-03 {at}\n" for s, u, item, at in rows)


def sessions(store):
    rows = store.sessions.select("session_id", "user_id", "items").rows()
    return {session: (user, "".join(items)) for session, user, items in rows}


def test_one_number_is_one_id_in_every_column(built):
    rows = [("5", "8", "7", "10:00"), ("5.0", "8.0", "'7", "10:01"), ("5", "8", " 7.00", "10:02")]
    files = {"log.csv": log(*rows), "items.csv": "item_id,title\n7.0,Pen\n1.10,Ink\n1.1,Pad\n"}
    store = built(files, catalog="items.csv")
    assert sessions(store) == {"5": ("8", "777")}
    assert store.items["item_id", "title"].rows() == [("7", "Pen"), ("1.1", "Pad"), ("1.10", "Ink")]


@pytest.mark.parametrize("column", ["session_id", "user_id", "item_id"])
@pytest.mark.parametrize("value", [pl.lit(2**24, pl.Float32), pl.lit(2.0**53), pl.struct(id=1)])
def test_rounded_floats_and_objects_are_no_ids(column, value, tmp_path):
    frame = pl.DataFrame({"session_id": 1, "user_id": 2, "item_id": [3, 4]})
    frame = frame.with_columns(value.alias(column))
    with pytest.raises(InputError, match=rf"{column} .* is a rounded|{column}\.id"):
        build("events", frame, tmp_path / "out", session="session_id", user="user_id")


@pytest.mark.parametrize(
    "convert", [pl.DataFrame, pd.DataFrame, lambda d: pl.DataFrame(d).to_arrow()]
)
def test_any_frame_is_a_log_or_a_catalogue(convert, tmp_path):
    events = convert({"session_id": [1, 1, 1], "item_id": [7.0, None, 8.0]})
    catalog = convert({"sku": [7, 8], "label": ["Pen", "Ink"]})
    store = build("events", events, tmp_path / "out", catalog=catalog, title="label")
    assert store.items["item_id", "title"].rows() == [("7", "Pen"), ("8", "Ink")]
    with pytest.raises(InputError, match="Give --catalog again"):
        build(None, events, tmp_path / "again", config=store.path)


def test_a_pandas_column_may_mix_numbers_and_texts(tmp_path):
    frame = pd.DataFrame({"session_id": [1, 1, 1], "item_id": [7, "7b", None]}, index=[5, 3, 9])
    assert build("events", frame, tmp_path / "out").sessions["items"].to_list() == [["7", "7b"]]


@pytest.mark.parametrize("before", ["", "guest", "0", "-1", "cookie-17"])
def test_a_visitor_who_logs_in_is_one_session_and_the_later_user(built, before):
    rows = [(1, before, "a", "10:00"), (1, "ann", "b", "10:05"), (2, "ann", "c", "12:00")]
    store = built(log(*rows[::-1]))
    assert sessions(store) == {"1": ("ann", "ab")}
    assert store.sql("SELECT user_id, item_id FROM visits").rows() == [("ann", "c")]


def test_strangers_who_share_a_session_id_stay_apart(built):
    rows = [(1, "ann", "a", "10:00"), (1, "bob", "x", "10:01"), (1, "ann", "b", "10:02")]
    rows += [(1, "bob", "y", "10:03"), (1, "", "z", "10:04")]
    store = built(log(*rows, (2, "ann", "c", "11:00"), (2, "ann", "d", "11:01")))
    assert sessions(store) == {"ann|1": ("ann", "ab"), "bob|1": ("bob", "xy"), "2": ("ann", "cd")}
    assert store.dropped.rows() == [("no user, under a session id that users share", 1)]


@pytest.mark.parametrize(
    ("first", "second"),
    [("17", "18"), ("ann", "bob"), ("a1@x.com", "b@y.org"), ("3f2a-9c1e", "b81c-44d0")],
)
def test_two_customers_in_a_row_are_no_login(built, first, second):
    rows = [(1, (first, second)[n // 2], item, f"10:0{n}") for n, item in enumerate("abcd")]
    apart = {f"{first}|1": (first, "ab"), f"{second}|1": (second, "cd")}
    assert sessions(built(log(*rows))) == apart


@pytest.mark.parametrize("guest", ["Guest", "0", "-1", "n/a", "guest@example.com"])
def test_a_shared_guest_is_no_user(built, guest):
    rows = [(n // 2, guest, "abcdefg"[n], f"10:0{n}") for n in range(7)]
    text = log(*rows, (9, 1, "x", "10:00"), (9, 1, "y", "10:01"))
    store = built(text)
    assert store.sessions["user_id"].drop_nulls().to_list() == ["1"]
    assert store.sql("FROM visits").is_empty()
    assert sessions(built(text, user="user_id")) == {"1#1": ("1", "xy")}


def test_users_may_be_numbered_from_0(built):
    store = built(log(*((n // 2, n // 2, "ab"[n % 2], f"10:0{n}") for n in range(4))))
    assert sessions(store) == {"0": ("0", "ab"), "1": ("1", "ab")}


CLICKS = "session_id,item_id\n1,p\n1,q\n"


def test_the_catalogue_has_its_own_ids_and_encoding(built):
    items = "id,code,title,category\n1,p,Café,Tea|Gifts\n2,q,Thé,Gifts\n"
    files = {"log.csv": (CLICKS + "1,é\n").encode("cp1252"), "items.csv": items}
    options = {"catalog": "items.csv", "encoding": "cp1252"}
    with pytest.raises(InputError, match=r"none of the clicked items.*--catalog-item"):
        built(files, **options)
    options["catalog_item"] = "code"
    expected = [("Café", "Tea"), ("Thé", "Gifts"), (None, None)]
    assert built(files, **options).items["title", "category_id"].rows() == expected
    files["items.csv"] = items.encode("cp1252")
    with pytest.raises(InputError, match="--catalog-encoding"):
        built(files, **options)
    assert built(files, **options, catalog_encoding="cp1252").items["title"][0] == "Café"


def test_of_two_columns_of_ids_the_one_that_the_log_uses_is_taken(built):
    files = {"log.csv": CLICKS, "items.csv": "item_id,sku,title\n1,p,Pen\n2,q,Ink\n"}
    store = built(files, catalog="items.csv")
    assert store.items["title"].to_list() == ["Pen", "Ink"]
    assert store.manifest.reading.columns["catalog item"] == "sku"


def test_sales_talk_is_no_amazon_category(built):
    paths = {"A": ["Food", "Tea", "Brews in just two minutes."], "B": ["Food", "Jam", "Imported"]}
    meta = [
        {"asin": asin, "category": path, "feature": ["Imported"]} for asin, path in paths.items()
    ]
    reviews = [{"reviewerID": "u", "asin": asin, "unixReviewTime": 1_500_000_000} for asin in paths]
    files = {"r.json": reviews, "meta_r.json": meta}
    store = built(
        {name: "\n".join(map(json.dumps, rows)) for name, rows in files.items()}, "amazon"
    )
    assert store.items["category_id"].to_list() == ["Tea", "Jam"]
