import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from mgmi.etl import build
from mgmi.features import Store
from mgmi.features.errors import InputError
from mgmi.features.io.table_writer import table_writer
from mgmi.features.items.views import granularity
from mgmi.features.store.store import TABLES
from mgmi.features.store.summary import summary


def test_a_catalogue_column_leaves_the_built_in_view_of_its_name(tmp_path):
    log = pl.DataFrame({"session_id": [1, 1, 1], "item_id": list("abc")})
    catalog = pl.DataFrame({"item_id": list("abc"), "Frequency": ["50 Hz", "60 Hz", "50 Hz"]})
    history = build("events", log, tmp_path / "out", catalog=catalog).history("train")
    assert granularity(history, "frequency").indices.tolist() == [0, 0, 0]
    assert granularity(history, "catalog_frequency").indices.tolist() == [0, 1, 0]


def test_other_price_levels_equal_a_build_with_them(sample_log, sample_store, tmp_path):
    rebuilt = build("cosmetics", sample_log, tmp_path / "out", price_levels=4)
    changed = sample_store.with_price_levels(4)
    for name in ["events", "items", "categories", "prices"]:
        assert getattr(changed, name).equals(getattr(rebuilt, name))
    ours, theirs = (
        store.history("train").item_features["price_level"] for store in (changed, rebuilt)
    )
    assert all(map(np.array_equal, ours, theirs, strict=True))
    assert changed.sql("SELECT max(price_level) FROM clicks").item() == 3
    assert changed.manifest.fingerprint == rebuilt.manifest.fingerprint
    assert changed.manifest.fingerprint != sample_store.manifest.fingerprint


def flip_a_byte(data):
    return data[:200] + bytes([data[200] ^ 1]) + data[201:]


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("manifest.json", None, "is not a store"),
        ("manifest.json", lambda data: data[:50], "damaged"),
        (
            "manifest.json",
            lambda data: data.replace(b'version": ', b'version": 9'),
            "Upgrade mgmi",
        ),
        ("items.parquet", None, "items.parquet is missing"),
        ("events.parquet", lambda data: data[:-9], "wrong size"),
        ("arrays/sessions.indices.npy", flip_a_byte, "has changed"),
    ],
)
def test_damage_is_named(out, name, damage, message):
    data = (out / name).read_bytes()
    (out / name).unlink()
    if damage:
        (out / name).write_bytes(damage(data))
    with pytest.raises(InputError, match=message):
        Store.open(out).history("train")


def test_the_runs_view_has_only_finished_runs(out):
    for name in ["done", "unfinished"]:
        (out / "runs" / name).mkdir(parents=True)
    run = {"name": "it's done", "seed": 3, "valid": {"P@20": 12.5}, "test": None}
    (out / "runs" / "done" / "run.json").write_text(json.dumps(run))
    rows = Store.open(out).sql("SELECT name, seed, valid_p20, test_p20 FROM runs").rows()
    assert rows == [("it's done", 3, 12.5, None)]


def test_summary(tmp_path):
    log = pl.DataFrame(
        {
            "session_id": [1, 1, 1, 2, 2, 2],
            "item_id": list("abaacb"),
            "time": [1, 1, 2, 3, 4, 5],
            "price": [1, 5, 1, 1, None, 5],
        }
    )
    found = summary(build("events", log, tmp_path / "out", split="50/0/50", time_format="s"))
    shares = ["tied_times", "repeat_targets", "test_targets_of_new_items", "items_with_price"]
    assert [round(found["percent"][name]) for name in shares] == [25, 25, 50, 67]
    assert found["items_per_price_level"] == {0: 1, 9: 1}


def test_tables_are_written_in_batches_and_whole(tmp_path):
    batch = pl.DataFrame({"id": ["=1+1", "-3", "007"], "n": [1, 2, -3]})
    for name in ["t.csv", "t.parquet"]:
        with table_writer(tmp_path / name) as write:
            write(batch)
            write(batch)
    with pytest.raises(KeyboardInterrupt), table_writer(tmp_path / "t.csv") as write:
        write(batch)
        raise KeyboardInterrupt
    assert (tmp_path / "t.csv").read_text() == "id,n\n" + "'=1+1,1\n-3,2\n007,-3\n" * 2
    assert pl.read_parquet(tmp_path / "t.parquet").equals(pl.concat([batch, batch]))
    assert len(list(tmp_path.iterdir())) == 2


def test_a_store_of_version_1_still_opens_and_is_what_a_build_gives(tmp_path):
    root = Path(__file__).parents[3]
    kept = Store.open(root / "tests" / "fixtures" / "store-v1")
    fresh = build("events", root / "data" / "events" / "log.csv", tmp_path / "out")
    for name in TABLES:
        added = ["later_price", "later_categories"] * (name == "items")
        assert_frame_equal(getattr(kept, name), getattr(fresh, name).drop(added))
    assert all(
        map(
            np.array_equal,
            kept.history("valid").sessions,
            fresh.history("valid").sessions,
            strict=True,
        )
    )
