"""Exports, and flags, that could give a wrong store with no word of it."""

from datetime import datetime, timedelta

import pytest

from mgmi.etl import build
from mgmi.features.errors import InputError

HEADER = "session_id,item_id,time,event\n"
START = datetime(2024, 3, 14, 10)


def rows(form="%F %T", count=120):
    """Sessions of two clicks, six hours apart."""
    times = (START + timedelta(hours=n // 2 * 6, minutes=n % 2) for n in range(count))
    return "".join(f"s{n // 2},i{n % 7},{time:{form}},view\n" for n, time in enumerate(times))


LOG = HEADER + rows()
CATALOG = "sku,cost,category\ni0,5,NULL\ni1,6,hats\n"
SAME_LOG = {
    "a separator after the header": HEADER.replace("\n", ",\n") + rows(),
    "separators after the first rows": LOG.replace("\n", ",,\n", 16),
    "a separator line": "sep=;\n" + LOG.replace(",", ";"),
    "a row of totals": LOG + "Total,,,120\n",
    "date, hour and minute as one number": HEADER + rows("%Y%m%d%H%M"),
    "a short year last": HEADER + rows("%d-%m-%y %R"),
    "newest first": HEADER.replace("time", "Created At") + "".join(rows().splitlines(True)[::-1]),
    "pages with no item": LOG + "s0,NULL,2024-03-14 10:02:00,home\ns0,\\N,2024-03-14 10:03:00,home",
}


@pytest.mark.parametrize("name", SAME_LOG)
def test_the_same_clicks(built, name):
    store = built(SAME_LOG[name])
    clicks = store.sql("SELECT session_id, item_id, time, event FROM clicks ORDER BY time")
    assert clicks.write_csv(datetime_format="%F %T") == LOG


ROUNDED = LOG.replace("s0,", "1.48758E+18,")
REFUSED = {
    "may start with its year": (HEADER + rows("%y-%m-%d %R"), {}),
    "second header": (LOG + "item_id,session_id,time,event\ni1,t,2024-04-01,view\n", {}),
    "session_id .* is a rounded number": (ROUNDED, {"user": "session_id"}),
    "18. is a rounded number": (ROUNDED, {"session": "session_id,event"}),
    "sku .* is a rounded number": (
        {"log.csv": LOG, "items.csv": CATALOG + "4.00638E+12,7,hats\n"},
        {"catalog": "items.csv"},
    ),
    'items.csv has no column "costs".*--price': (
        {"log.csv": LOG, "items.csv": CATALOG},
        {"catalog": "items.csv", "price": "costs"},
    ),
    "ends on 2099-01-01": (LOG + "z,i1,2099-01-01,view\nz,i2,2099-01-01,view\n", {"test_days": 2}),
    "such as 30m": (LOG, {"user": "session_id", "gap": "30min"}),
    "give dmy, mdy": (LOG, {"time_format": "dd/mm/yyyy"}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_the_cause_is_named(built, message):
    files, settings = REFUSED[message]
    with pytest.raises(InputError, match=message):
        built(files, **settings)


def test_a_catalogue_in_a_folder_of_the_log_with_missing_values(built):
    store = built({"log.csv": LOG, "items/1.csv": CATALOG}, catalog="items", price="cost")
    assert store.items.select("price", "category_id").head(2).rows() == [(5, None), (6, "hats")]


def test_an_event_type_that_never_occurs_is_noted(built):
    [note] = built(LOG, events="VIEW,purchse").manifest.notes
    assert '"purchse"' in note


def test_a_repeated_build_may_split_another_way(built, tmp_path):
    first = built(LOG, test_days=2).path
    second = build(None, first.parent / "raw", tmp_path / "second", config=first, split="50/25/25")
    assert len(second.split_range("test")) == 15


def test_a_copy_of_a_faulty_row_is_counted_under_the_fault(built):
    store = built(LOG + rows(count=1) + 2 * ",i1,2024-03-14 10:00:00,view\n")
    assert store.dropped.rows() == [("no session id", 2), ("exact duplicate", 1)]


def test_long_attributes_that_are_alike_stay_apart(built):
    brands = [f"SHOE-{n // 50:03}-SIZE-{n % 50:02}" for n in range(5_000)]
    store = built("session_id,item_id,brand\n" + "".join(f"s,a,{brand}\n" for brand in brands))
    assert len(store.events) == len(store.attributes) == len(brands)


def test_a_catalogue_with_other_headers_says_what_it_lacks(built):
    files = {
        "log.csv": "session_id,item_id\n1,a\n1,b\n",
        "items.csv": "ID,Bezeichnung,Regular price,Brand\na,Tee,2.5,X\nb,Kaffee,4,Y\n",
    }
    notes = " ".join(built(files, catalog="items.csv").manifest.notes)
    assert "among Bezeichnung, Regular price, name it with --price" in notes and "--title" in notes
    store = built(files, catalog="items.csv", title="bezeichnung", price="regular price")
    assert store.items["title", "price"].rows() == [("Tee", 2.5), ("Kaffee", 4)]
    assert not any("name it with" in note for note in store.manifest.notes)
