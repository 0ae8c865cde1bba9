"""Each source's own rules, on the tiny logs in data/ and on logs written here."""

from datetime import datetime
from pathlib import Path

import pytest

from mgmi.etl import build
from mgmi.features.errors import InputError

DATA = Path(__file__).parents[3] / "data"


def sessions(store):
    return dict(store.sessions.select("session_id", "items").rows())


def test_diginetica_orders_by_timeframe_and_keeps_a_session_across_midnight(built):
    views = "1;NA;a;1000;2016-05-10\n1;NA;b;90;2016-05-09\n1;NA;c;200;2016-05-10\n"
    files = {
        "train-item-views.csv": "sessionId;userId;itemId;timeframe;eventdate\n" + views,
        "products.csv": "itemId;pricelog2;product.name.tokens\na;3;1,2,3\n",
        "product-categories.csv": "itemId;categoryId\na;9\nb;8\n",
        "train-clicks.csv": "queryId;timeframe;itemId\n1;5;z\n",
    }
    store = built(files, "diginetica")
    assert sessions(store) == {"1": ["b", "c", "a"]}
    assert store.events["time"][-1] == datetime(2016, 5, 9, 0, 0, 1)
    described = store.items.select("item_id", "category_id", "price").rows()
    assert described == [("b", "8", None), ("c", None, None), ("a", "9", 8.0)]


def test_diginetica_purchases(tmp_path):
    store = build("diginetica", DATA / "diginetica", tmp_path / "out", events="purchase")
    assert set(store.events["event"]) == {"purchase"}
    lines = (DATA / "diginetica" / "train-purchases.csv").read_text().splitlines()
    assert store.manifest.counts.rows_read == len(lines) - 1


def test_yoochoose_has_twelve_categories_and_no_prices_from_the_future(built):
    clicks = [(1, 1, "a", "3"), (1, 2, "b", "S"), (1, 4, "c", "2053060736")]
    clicks += [(2, 5, "a", "0"), (2, 6, "b", "4")]
    buys = [(1, 3, "a", "500,1"), (1, 3, "c", "0,0"), (2, 7, "a", "900,1"), (2, 7, "b", "700,1")]
    files = {
        f"yoochoose-{name}.dat": "".join(
            f"{s},2014-04-0{d}T10:00:00.000Z,{i},{x}\n" for s, d, i, x in rows
        )
        for name, rows in [("clicks", clicks), ("buys", buys), ("test", [(3, 8, "z", "1")] * 2)]
    }
    store = built(files, "yoochoose", split="50/0/50")
    described = store.items.select("item_id", "category_id", "price").rows()
    assert described == [("a", "3", 500.0), ("b", None, None), ("c", None, None)]


@pytest.mark.parametrize(
    ("year", "title", "prices"),
    [
        (2014, "Assam, the 'best' tea", [14.98, 8.58, 27.08, 5.68]),
        (2018, "Assam & more", [1299, 5, None, None]),
        (2023, "Assam", [14.98, 8.58, None, 5.68]),
    ],
)
def test_amazon_editions(year, title, prices, tmp_path):
    store = build("amazon", DATA / f"amazon-{year}", tmp_path / "out")
    items = store.items.sort("item_id")
    assert (items["item_id"][0], items["title"][0]) == ("B000000000", title)
    assert items["price"].head(4).to_list() == prices
    assert set(items["category_id"]) == {"Tea"} and set(store.attributes["value"]) == {"Leaf"}
    days = "SELECT count(DISTINCT (user_id, time::DATE)) FROM clicks"
    assert store.sql(days).item() == len(store.sessions)


def test_cosmetics_over_months_and_october_alone_under_cohhn(built):
    october = (DATA / "cosmetics" / "2019-Oct.csv").read_text()
    november = october.replace("2019-10-", "2019-11-").replace("-aaaa-", "-bbbb-")
    files = {"2019-Nov.csv": november, "2019-Oct.csv": october}
    months = built(files, "cosmetics").sessions["started_at"]
    assert months.is_sorted() and set(months.dt.month()) == {10, 11}
    store = built(files, "cosmetics", protocol="cohhn", events="cart,purchase,view")
    assert store.manifest.counts.rows_read == october.count("\n") - 1


def test_sessions_from_users_and_pauses(built):
    rows = [("u", "a", "10:00"), ("u", "b", "10:20"), ("v", "c", "10:01"), ("v", "d", "10:02")]
    rows += [("u", "e", "10:41"), ("u", "f", "10:42")]
    log = "who,sku,day,at\n" + "".join(f"{u},{i},2024-03-04,{t}\n" for u, i, t in rows)
    store = built(log, user="Who", item="SKU", time="day,at", gap="20m")
    assert sessions(store) == {"u#1": ["a", "b"], "v#1": ["c", "d"], "u#2": ["e", "f"]}
    assert store.sessions["user_id"].to_list() == ["u", "v", "u"]


def test_a_composite_key_keeps_sessions_apart(built):
    log = "x,y,item_id\na|b,c,1\na|b,c,2\na,b|c,3\na,b|c,4\n"
    assert list(sessions(built(log, session="x,y")).values()) == [["1", "2"], ["3", "4"]]


def test_event_types_are_filtered_and_targeted(built):
    log = "session_id,item_id,event\ns,a,Buy\ns,b,view\ns,c,scroll\ns,d,buy\n"
    store = built(log, events="view,buy", target_events="buy")
    assert store.events["is_target"].to_list() == [False, False, True]
    assert store.dropped.rows() == [("other event type", 1)]


def test_a_catalogue_describes_items_and_lists_unclicked_ones(built):
    files = {
        "log.csv": "session_id,item_id\n1,b\n1,a\n2,a\n2,new\n",
        "items.csv": "ID,Title,Price,Category,Brand,Tags\n"
        'z,Zed,3,c2,B2,\na,"A, big",2,c1,B1,"x, y"\n',
    }
    store = built(files, catalog="items.csv", split="50/0/50")
    assert store.items.select("item_id", "title", "price", "known_from").rows() == [
        ("b", None, None, "train"),
        ("a", "A, big", 2.0, "train"),
        ("z", "Zed", 3.0, "train"),
        ("new", None, None, "test"),
    ]
    history = store.history("train")
    assert history.item_sessions.lengths.tolist() == [1, 1, 0]
    assert history.item_features["tags"].lengths.tolist() == [0, 2, 0]
    assert history.item_features["brand"].indices.tolist() == [0, 1]


def test_a_given_split_is_kept(tmp_path):
    log = tmp_path / "log.csv"
    rows = [f"{s},{i},{'test' if s < 3 else 'train'}\n" for s in range(23) for i in "ab"]
    log.write_text("session_id,item_id,split\n" + "".join(rows))
    store = build("events", log, tmp_path / "out")
    assert store.sessions["session_id"].tail(5).to_list() == ["21", "22", "0", "1", "2"]
    assert [len(store.split_range(name)) for name in ["train", "valid", "test"]] == [18, 2, 3]
    log.write_text(log.read_text() + "0,c,train\n")
    with pytest.raises(InputError, match='session "0" has rows in two splits'):
        build("events", log, tmp_path / "other")


def test_a_manifest_repeats_a_build_on_new_files(built, tmp_path):
    files = {"log.csv": "visit,sku\n1,a\n1,b\n", "items.csv": "sku,title\na,Old\n"}
    first = built(files, session="visit", item="sku", price_levels=4, catalog="items.csv")
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw" / "log.csv").write_text("sku,visit\nc,2\nd,2\n")
    (tmp_path / "raw" / "items.csv").write_text("sku,title\nc,New\n")
    second = build(None, tmp_path / "raw", tmp_path / "new", config=first.path / "manifest.json")
    assert sessions(second) == {"2": ["c", "d"]}
    assert second.items["title"].to_list() == ["New", None] and second.manifest.price_levels == 4
    assert second.manifest.fingerprint != first.manifest.fingerprint


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("shop", {}, "no source"),
        ("cosmetics", {"item": "sku"}, "--item is for the source `events`"),
        ("events", {"colour": 1}, "--colour"),
        ("events", {"price_levels": 0}, "--price-levels 0"),
        ("events", {"protocol": "cohhn", "ties": "hash"}, "--ties does not go with"),
        ("events", {"time_zone": "Mars"}, "Europe/Berlin"),
        ("events", {"memory": "lots"}, "such as 2GB"),
        ("events", {"test_days": 30}, "too few to train"),
        ("events", {"events": "none"}, "other event type"),
    ],
)
def test_bad_settings(source, settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        build(source, DATA / "events" / "log.csv", tmp_path / "a" / "out", **settings)
    assert not list(tmp_path.iterdir())
