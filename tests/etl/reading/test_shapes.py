"""Tables that are nested, unnamed, in folders or in workbooks; and the flags that choose rows."""

import io
import json
from datetime import date, datetime, time
from typing import get_type_hints

import polars as pl
import pytest
import xlsxwriter

from mgmi.etl import Settings, build
from mgmi.etl.options import Options
from mgmi.features.errors import InputError

HEADER = "session_id,item_id,note\n"
AB = "session_id,item_id\n1,a\n1,b\n"


def orders(store):
    return ["".join(items) for items in store.sessions["items"]]


def lines(*records):
    return "\n".join(map(json.dumps, records))


def parquet(records):
    buffer = io.BytesIO()
    pl.DataFrame(records).write_parquet(buffer)
    return buffer.getvalue()


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


SAME_CLICKS = {
    "quotes as text": ({"a.tsv": 'session_id\titem_id\tnote\n1\ta\t"x\n1\tb\t5"\n'}, {}),
    "backslashes": (HEADER + '1,a,"5\\", wide"\n1,b,"\\"x\\""\n', {}),
    "a folder's path in quotes": (HEADER + '1,a,"C:\\x\\"\n1,b,"\\"\n', {}),
    "lines within quotes": (HEADER + '1,a,"Dear Sir\nred, large, round"\n1,b,x\n', {}),
    "no header": ("1,a,\n1,b,x\n", {"columns": "session_id,item_id"}),
    "backslashes and no header": (
        '1,a,"5\\" pan, red"\n1,b,"5\\" pan, red"\n',
        {"columns": "session_id,item_id,note"},
    ),
    "a header after all": (AB, {"columns": "session_id,item_id"}),
    "double colons": ({"r.dat": "1::a::4\n1::b::5\n"}, {"columns": "session_id,item_id"}),
    "an empty part": ({"part-0.csv": "", "part-1.csv": AB}, {}),
    "an object called user": (
        {"a.json": lines(*({"session": 1, "item": i, "user": {"id": i}} for i in "ab"))},
        {},
    ),
    "a file twice": ({"a.csv": AB, "copy/a.csv": AB, "_temporary/0/b.csv": AB + "1,c\n"}, {}),
    "folders as columns": (
        {f"event={kind}/session=1/0.csv": "item\na\nb\n" for kind in ("add%20on", "view")},
        {"events": "add on"},
    ),
    "a stray backslash in JSON": (
        {"a.json": '{"session": 1, "item": "a", "x": "C:\\q"}\n{"session": 1, "item": "\\u0062"}'},
        {},
    ),
    "a list of ids": ({"a.json": lines({"session": 1, "item_id": ["a", "b"]})}, {}),
    "a list as pandas writes it": ("session_id,item_id\n1,\"['a', 'b']\"\n", {}),
    "JSON in a cell": (
        HEADER.replace("item_id,", "") + '1,"{""p"": ""a""}"\n1,"{""p"": ""b""}"\n',
        {"item": "note.p"},
    ),
    "keys and values": (
        {
            "a.json": lines(
                *(
                    {"p": [{"key": "s", "value": {"int": 1}}, {"key": "sku", "value": sku}]}
                    for sku in "ab"
                )
            )
        },
        {"item": "p.sku", "session": "p.s"},
    ),
    "bad JSON in other fields": (
        {
            "a.json": b'{"session": 1, "item": "a", "x": 1, "x": "\\ud83d"}\n'
            b'{"session": 1, "item": "b", "x": "\xe9\t"}'
        },
        {},
    ),
    "a bad JSON array": (
        {"a.json": b'[{"session": 1, "item": "a", "x": "\xe9"},\n{"session": 1, "item": "b"}]'},
        {},
    ),
}


@pytest.mark.parametrize("name", SAME_CLICKS)
def test_the_same_clicks(built, name):
    files, options = SAME_CLICKS[name]
    assert orders(built(files, **options)) == ["ab"]


HITS = [{"sku": "b", "at": 1738573230, "kind": "cart"}, {"sku": "x", "at": 1738573220}]
HITS += [{"sku": "a", "at": 1738573210, "kind": "cart"}]
VISITS = [{"visit": {"id": 1}, "hits": HITS}, {"visit": {"id": 2}, "hits": []}]


@pytest.mark.parametrize("files", [{"a.json": lines(*VISITS)}, {"a.parquet": parquet(VISITS)}])
def test_a_list_of_objects_gives_a_row_for_each(built, files):
    names = {"session": "visit.id", "item": "hits.sku", "time": "hits.at", "event": "hits.kind"}
    assert orders(built(files, **names)) == ["axb"]
    assert orders(built(files, **names, events="cart")) == ["ab"]
    assert orders(built(files, **names, where="hits.sku <> 'a'")) == ["xb"]
    with pytest.raises(InputError, match=r"with --item: hits\.sku"):
        built(files, **names | {"item": "hits"})
    with pytest.raises(InputError, match=r'"hits\.cost". Check --price'):
        built(files, **names, price="hits.cost")


def test_a_workbook_with_a_title_several_sheets_and_typed_cells(built):
    header = ["Session ID", "Item ID", "Date", "Time", "Price"]
    day = date(2025, 2, 3)
    book = workbook(
        Notes=[["Exported on Monday"]],
        First=[["Orders"], [], header, [1, 7, day, time(9, 30), 1.299]],
        Second=[header, [1, "007é", day, time(9, 45), 5]],
    )
    store = built({"log.xlsx": book}, encoding="cp1252")
    assert store.sql("SELECT item_id, time, price FROM clicks").rows() == [
        ("7", datetime(2025, 2, 3, 9, 30), 1.299),
        ("007é", datetime(2025, 2, 3, 9, 45), 5),
    ]


def test_recbole_files_bring_their_catalogue(built):
    files = {
        "m.inter": "user_id:token\titem_id:token\ttimestamp:float\n"
        "1\ta\t1738573210.0\n1\tb\t1738573220.0\n",
        "m.item": "item_id:token\ttitle:token_seq\na\tRed pen\nb\tBlue ink\n",
        "m.user": "user_id:token\tage:token\n1\t30\n",
    }
    assert built(files).items["title"].to_list() == ["Red pen", "Blue ink"]


REFUSED = {
    "line 2, opens a quote": (HEADER + '1,a,"Big\n1,b,x\n1,c,55"\n1,d,x\n', {}),
    "line 3, opens a quote": (HEADER + '1,d,x\n1,"a,x\n1,b,x\n1,c,55"\n', {}),
    "no header.*--columns": ("s,a,2025-02-03 10:00\ns,b,2025-02-03 10:01\n", {"session": "s"}),
    "starts with 's, a'": ("s,a\ns,b\ns,c\n", {"session": "s", "item": "a"}),
    "2, opens a quote": (HEADER + '1, a, "Big\n1, b, x\n1, c, 55"\n', {}),
    "is a rounded": ({"a.json": '{"session": 1, "item": 1.4875800052684562e18}'}, {}),
    "use --since": (HEADER + "1,a,10/13/2024\n", {"where": "note >= '2024-07-01'"}),
    "--columns names 3": ("1,a\n1,b\n", {"columns": "session_id,item_id,time"}),
    "That is one column": ("session_id item_id\n1 a\n", {}),
    "not utf-8": ({"a.json": b'{"session": 1, "item": "\xe9"}'}, {}),
    "rounded": ({"a.xlsx": workbook(S=[["session", "item"], [1, 1487580005268456287]])}, {}),
    "not a sound workbook": ({"a.xlsx": b"PK\x03\x04 and no more"}, {}),
    'no column "qty".*--where': (AB, {"where": "qty > 0"}),
    "must hold numbers": (AB, {"where": "item_id > 0"}),
    "give an SQL condition": (AB, {"where": "item_id IN (FROM 'other.csv')"}),
    "on a row": (AB, {"where": "true; DROP TABLE raw_rows"}),
    "such as 2024-07-13": (AB, {"since": "03/02/2025"}),
    'no column "time"': (AB, {"until": "2025-02-03"}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_the_cause_is_named(built, message):
    files, options = REFUSED[message]
    with pytest.raises(InputError, match=message):
        built(files, **options)


SALES = "session_id,item_id,time,Units Sold,code\n" + "".join(
    f"1,{item},2025-02-0{n + 1} 23:30,{units},{code}\n"
    for n, (item, units, code) in enumerate(
        zip("abcd", [10, 9, -1, "NULL"], ["5.0", 5, "C5", 6], strict=True)
    )
)


@pytest.mark.parametrize(
    ("options", "kept", "dropped"),
    [
        ({"where": '"units sold" > 2'}, "ab", "fails --where"),
        ({"where": "units_sold > '2'"}, "ab", "fails --where"),
        ({"where": "coalesce(units_sold, 0) <= 0"}, "cd", "fails --where"),
        ({"where": "code = 5"}, "ab", "fails --where"),
        ({"where": "code NOT LIKE 'C%' AND item_id != 'b'"}, "ad", "fails --where"),
        ({"where": "units_sold * 2 BETWEEN -2 AND 18"}, "bc", "fails --where"),
        ({"since": date(2025, 2, 3)}, "cd", "before --since"),
        ({"until": "2025-02-02", "time_zone": "America/Denver"}, "ab", "after --until"),
    ],
)
def test_rows_that_a_filter_drops_are_counted(built, options, kept, dropped):
    store = built(SALES, **options)
    assert orders(store) == [kept] and store.dropped.rows() == [(dropped, 2)]


@pytest.mark.parametrize("seven", [" 7", "7 ", "\t7", "7\xa0", "'7", "7.0"])
def test_a_files_only_mark_is_found_however_late(built, seven):
    rows = "".join(f"0,x,{'y' * 99_000}\n" for _ in range(3))
    assert orders(built(f"{HEADER}{rows}1,7,\n1,{seven},\n")) == ["xxx", "77"]


def test_copies_are_found_alike_in_little_memory(built, monkeypatch):
    log = "session_id,item_id,time\n" + "".join(f"1,{i},2025-02-03 10:0{i}\n" for i in "121123")
    for room in (1, 2**60):
        monkeypatch.setattr("mgmi.etl.engines.engine.BYTES_PER_HASH", room)
        store = built(log)
        assert orders(store) == ["123"] and store.dropped.rows() == [("exact duplicate", 3)]


def test_a_later_export_may_differ_in_other_fields(built):
    rows = "1,a,{0},2025-02-03 10:00\n1,b,{0},2025-02-03 10:01\n"
    header = "session_id,item_id,brand,time\n"
    store = built({"1.csv": header + rows.format("Acme"), "2.csv": header + rows.format("")})
    assert orders(store) == ["ab"] and store.dropped.rows() == [("exact duplicate", 2)]


def test_sparks_times_are_instants(tmp_path):
    import pyarrow.parquet as pq

    log = pl.DataFrame({"session": 1, "item": ["a", "b"], "time": datetime(2025, 2, 3, 9)})
    pq.write_table(log.to_arrow(), tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    store = build("events", tmp_path / "a.parquet", tmp_path / "out", time_zone="Asia/Tokyo")
    assert store.events["time"][0] == datetime(2025, 2, 3, 9)


def test_a_catalogue_of_many_keys(built):
    items = [{"id": item} | {f"key_{n}": f"{item}{n}" for n in range(60)} for item in "ab"]
    store = built({"log.csv": AB, "items.json": lines(*items)}, catalog="items.json")
    assert store.attributes["value"].to_list() == [f"{i}{n}" for i in "ab" for n in range(60)]


def test_every_option_has_a_setting():
    assert set(get_type_hints(Options)) == set(Settings.model_fields)
