"""The two exports that shops have at hand."""

import json
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest

from mgmi.etl import build

ROOT = Path(__file__).parents[3]


def test_shopify_orders_are_baskets_of_variants(tmp_path):
    store = build("shopify", ROOT / "data" / "shopify", tmp_path / "out")
    assert store.manifest.baskets and set(store.events["event"]) == {"purchase"}
    assert store.manifest.counts.dropped["cancelled order"] == 2
    first = store.sessions.row(0, named=True)
    assert (first["session_id"], first["user_id"]) == ("#1001", "buyer1@example.com")
    assert first["started_at"] == datetime(2024, 3, 1, 9, 15)
    assert sorted(first["items"]) == ["2001", "TEA-GREEN-100"]
    items = {row[0]: row[1:] for row in store.items["item_id", "title", "category_id"].rows()}
    assert items["2002"] == ("Mug - Blue / Large", "Mugs")
    assert items["Tea towel"] == ("Tea towel", "Home & Garden > Linens")
    assert "3001" in items and "3002" not in items  # Neither was bought, and one is a draft.


def test_a_condition_on_an_order_holds_for_all_its_lines(tmp_path):
    raw = ROOT / "data" / "shopify" / "orders_export_1.csv"
    store = build("shopify", raw, tmp_path / "out", where="financial_status = 'paid'")
    assert store.manifest.counts.dropped["fails --where"] == 2
    assert store.sessions["length"][0] == 2
    assert store.items.filter(item_id="2001")["title"].item() == "Mug - Blue / Small"


def event(second, name, *items, user="7.10"):
    return {
        "event_timestamp": (1_738_573_200 + second) * 10**6,
        "event_name": name,
        "user_pseudo_id": user,
        "event_params": [
            {"key": key, "value": {"string_value": None, "int_value": value}}
            for key, value in [("ga_session_number", 1), ("ga_session_id", 55)]
        ],
        "items": [
            {
                "item_id": f"{name[0]}{item}",
                "item_name": item.lower(),
                "quantity": 1 if item.isupper() else None,
            }
            for item in items
        ],
    }


EVENTS = [
    event(0, "page_view"),
    event(1, "view_item", "a"),
    event(1, "view_item", "b"),
    event(2, "view_item", "c", "d", "e"),
    event(3, "add_to_cart", "a", "B", "c"),
    event(4, "purchase", "B", "F"),
    event(5, "view_item", "a", user="7.1"),
]


@pytest.mark.parametrize("form", ["json", "parquet"])
def test_ga4_keeps_only_what_a_visitor_chose(form, tmp_path):
    raw = tmp_path / "raw"
    raw.mkdir()
    for name, events in [("20250203", EVENTS), ("intraday_20250203", EVENTS[1:2])]:
        path = raw / f"events_{name}.{form}"
        path.write_text("\n".join(map(json.dumps, events)))
        if form == "parquet":
            pl.DataFrame(events).write_parquet(path)
    store = build("ga4", raw, tmp_path / "named", item="items.item_name")
    assert store.sessions["session_id", "user_id", "items"].rows() == [
        ("7.10|55", "7.10", list("abbbf"))
    ]
    assert store.events["event"].to_list() == ["view", "view", "cart", "purchase", "purchase"]
    assert store.manifest.counts.dropped == {
        "other event type": 1,
        "event that lists a page of products": 1,
        "further product of such a page": 4,
        "exact duplicate": 1,
        "session of one event": 1,
    }
    by_id = build("ga4", raw, tmp_path / "out")
    assert "--item items.item_name" in by_id.manifest.notes[0]
    assert by_id.items["title"].to_list() == list("abbbf")


def test_the_real_ga4_export(tmp_path):
    if not (raw := ROOT.parent / "shared" / "data" / "raw" / "ga4").exists():
        pytest.skip("needs ../shared/data")
    store = build("ga4", raw, tmp_path / "out", events="purchase", ties="file", split="100/0/0")
    events = pl.read_parquet(raw).filter(event_name="purchase")
    ids = events["items"].explode().struct.field("item_id")
    counts = store.manifest.counts
    assert counts.rows_read - counts.dropped["other event type"] == len(ids)
    assert set(store.items["item_id"]) <= set(ids)
