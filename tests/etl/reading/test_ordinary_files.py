"""Files as people really save them."""

import gzip
import io
import json
import zipfile
from datetime import datetime

import polars as pl
import pytest

from mgmi.etl import build
from mgmi.features.errors import InputError

HEADER = "session_id,item_id,time,price\n"
ROWS = "s,a,2024-03-04 10:00:00,12.50\ns,b,2024-03-04 10:00:01,1299.00\n"
PLAIN = "".join(f"p{n // 2},{n % 50},2024-03-05 10:00:0{n % 2},1\n" for n in range(30_000))
SOME = PLAIN[: PLAIN.index("p150,")]


def sessions(store):
    return dict(store.sessions.select("session_id", "items").rows())


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_ids_stay_text_and_a_quoted_comma_may_come_late(built):
    ids = ["007", "7", "0", "NA", "1487580005268456287", "1487580005268456288", "x,y"]
    late = "".join(f's,"{item}",2024-03-06 10:00:0{n},1\n' for n, item in enumerate(ids))
    assert sessions(built(HEADER + PLAIN + late))["s"] == ids


JSON_ROWS = [
    {"session_id": "s", "item_id": "a", "time": 1709546400, "price": 12.5},
    {"price": 1299, "item_id": "b", "session_id": "s", "time": 1709546401},
]
SAME_LOG = {
    "semicolons": "session_id;item_id;time;price\ns;a;2024-03-04 10:00;12,50\n"
    "s;b;2024-03-04 10:00:01;1.299,00 €\n",
    "dollars": HEADER + ROWS.replace("1299.00", '"$1,299.00"'),
    "tabs": (HEADER + ROWS).replace(",", "\t"),
    "bom and crlf": "\ufeff" + (HEADER + ROWS).replace("\n", "\r\n"),
    "mixed line ends": HEADER + ROWS.replace("\n", "\r\n"),
    "empty rows": HEADER + "\n,,,\n" + ROWS + "  \n\n",
    "title": 'Export of "March", by Ann\n\n' + HEADER + ROWS,
    "headers": "Session ID, ITEM-ID, Time, Price\n" + ROWS.replace(",", ", "),
    "joined files": HEADER + ROWS.replace("\n", "\n" + HEADER, 1),
    "overlap, other order": {
        "1.csv": HEADER + ROWS,
        "2.csv": "price,time,item_id,session_id\n1299.00,2024-03-04 10:00:01,b,s\n",
    },
    "gzip": {"log.csv.gz": gzip.compress((HEADER + ROWS).encode())},
    "zip": {"log.zip": zipped(**{"d/log.csv": HEADER + ROWS, "README.txt": "Hello"})},
    "json lines": {"log.jsonl": "\n".join(map(json.dumps, JSON_ROWS))},
    "json array": {"log.json": json.dumps(JSON_ROWS, indent=1)},
}


@pytest.mark.parametrize("name", SAME_LOG)
def test_the_same_log_however_it_is_saved(built, name):
    store = built(SAME_LOG[name])
    assert sessions(store) == {"s": ["a", "b"]}
    assert store.events.select("time", "price").rows() == [
        (datetime(2024, 3, 4, 10, 0, 0), 12.5),
        (datetime(2024, 3, 4, 10, 0, 1), 1299.0),
    ]


def test_line_ends_may_change_late(built):
    padded = HEADER.replace("\n", ",note\n") + PLAIN.replace("\n", "," + "x" * 50 + "\n")
    store = built(padded + ROWS.replace("\n", ",\r\n"))
    assert store.manifest.counts.events == store.manifest.counts.rows_read == 30_002


def test_odd_paths(tmp_path):
    for name, text in [("run[1]", ROWS), ("run1", SOME)]:
        raw = tmp_path / "o'brien" / "price=9" / name
        raw.mkdir(parents=True)
        (raw / "e.csv").write_text(HEADER + text)
    odd = tmp_path / "o'brien" / "price=9" / "run[1]"
    store = build("events", odd, odd / "out*")
    assert store.sql("SELECT price FROM clicks ORDER BY position")["price"].to_list() == [
        12.5,
        1299,
    ]


def test_an_encoding_is_named_not_guessed(built):
    text = (HEADER + ROWS.replace(",a,", ",café,")).encode("cp1252")
    with pytest.raises(InputError, match=r"line 2 is not utf-8.*--encoding"):
        built(text)
    assert sessions(built(text, encoding="cp1252")) == {"s": ["café", "b"]}


def test_missing_session_ids_make_no_giant_session(built):
    lost = "".join(
        f"{s},a,2024-03-04 11:00:0{n},1\n" for n, s in enumerate(["", "", "NULL", "NULL"])
    )
    store = built(HEADER + ROWS + lost)
    assert list(sessions(store)) == ["s"]
    assert store.dropped.rows() == [("no session id", 4)]


def test_malformed_rows_are_counted_with_their_line(built):
    store = built("title\n" + HEADER + SOME + "s,a,soon,1\ns,a,2024-03")
    assert store.dropped.rows() == [("malformed row", 2)]
    assert "log.csv, line 304" in store.manifest.notes[0]
    assert "log.csv, line 303" in store.manifest.notes[1]
    lines = [json.dumps({"session_id": n // 2, "item_id": n % 9}) for n in range(200)]
    store = built({"log.jsonl": "\n".join(lines) + '\n{"session_id": 3, "it'})
    assert store.dropped.rows() == [("malformed row", 1)]
    assert "line 201" in store.manifest.notes[-1]


def test_a_json_key_may_first_appear_late(built):
    rows = [{"session_id": n // 2, "item_id": "a"} for n in range(3_000)]
    rows[-1] |= {"price": 4}
    assert built({"log.jsonl": "\n".join(map(json.dumps, rows))}).items["price"].to_list() == [4]


def test_overlapping_exports_with_dates_only_keep_real_repeats(built):
    header, day = "session_id,item_id,time\n", "s,a,2024-03-04\ns,a,2024-03-04\ns,b,2024-03-04\n"
    store = built({"1.csv": header + day, "2.csv": header + day + "s,a,2024-03-05\n"})
    assert sessions(store) == {"s": ["a", "a", "b", "a"]}


def test_data_frames_with_typed_columns(tmp_path):
    times = pl.Series([datetime(2024, 3, 4, 12, 0, 1), datetime(2024, 3, 4, 12)])
    frame = pl.DataFrame(
        {"session_id": [1, 1], "item_id": [7.0, 8.0], "time": times.dt.replace_time_zone("CET")}
    )
    store = build("events", frame.with_columns(price=1.125), tmp_path / "out")
    assert store.items["price"].to_list() == [1.125, 1.125]
    assert sessions(store) == {"1": ["8", "7"]}
    assert store.sessions["started_at"][0] == datetime(2024, 3, 4, 11)


REFUSED = {
    "log.csv is empty": "",
    "no rows": HEADER,
    r'no column "item_id".*It has: session_id, SKU.*--item': "session_id,SKU\n1,2\n",
    'two columns "item_id"': "session_id,item_id,item_id\n1,2,3\n",
    "no rows are left.*session of one event: 1": HEADER + "s,a,2024-03-04,1\n",
    "1 of 3 rows are malformed.*line 4": HEADER + ROWS + "s,c",
    "unreadable time: 1, first 'soon'.*line 4": HEADER + ROWS + "s,c,soon,1\n",
    "line 2, opens a quote": HEADER + 's,"a,2024-03-04,1\n' + SOME,
    "line 4 is over the limit": HEADER + ROWS + "x" * 2**22,
    "day first or month first": HEADER + "s,a,03/04/2024,1\ns,b,03/04/2024,1\n",
    '"1,299" may be': HEADER + 's,a,2024-03-04,"1,299"\ns,b,2024-03-04,5\n',
    "rounded number": HEADER + ROWS.replace(",a,", ",1.48758E+18,"),
    "workbook": zipped(sheet="x"),
    "holds no data file": {"notes.md": "Hello"},
    "cannot be unpacked": {"log.csv.gz": gzip.compress((HEADER + SOME).encode())[:-20]},
    "damaged Parquet": {"log.parquet": b"PAR1 and no more"},
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_named_and_leaves_nothing(built, tmp_path, message):
    with pytest.raises(InputError, match=message):
        built(REFUSED[message])
    assert [path.name for path in (tmp_path / "0").iterdir()] == ["raw"]


@pytest.mark.parametrize("method", ["DEFLATED", "BZIP2", "LZMA", "ZSTANDARD"])
def test_a_damaged_zip_is_named_however_it_was_packed(built, method):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", getattr(zipfile, f"ZIP_{method}")) as archive:
        archive.writestr("é.csv", HEADER + SOME)
    packed = buffer.getvalue()
    # In the data, in the member's name, and bytes missing.
    for start, stop, wrong in [(40, 60, b"\xff" * 20), (30, 31, b"\xff"), (50, 70, b"")]:
        with pytest.raises(InputError, match=r"a\.zip cannot be unpacked"):
            built({"a.zip": packed[:start] + wrong + packed[stop:]})


def test_an_archive_past_the_limit_is_refused(built, monkeypatch):
    monkeypatch.setattr("mgmi.etl.reading.files.MAX_UNPACKED_BYTES", 1_000)
    text = HEADER + SOME
    for files in [{"a.zip": zipped(**{"a.csv": text})}, {"a.csv.gz": gzip.compress(text.encode())}]:
        with pytest.raises(InputError, match="unpacks past the limit"):
            built(files)
