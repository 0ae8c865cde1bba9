import csv
import gzip
import json
from pathlib import Path

import polars as pl
import pytest

from mgmi.etl.inputs.id_list import read_ids
from mgmi.features.errors import InputError
from mgmi.features.io.table_writer import FORMULAS_AND_VALUES, csv_text

SESSIONS = {"s2": ["007", "a,b|c", "é<b>"], "=s1": ["7", "gone"], "03": ["gone"]}
LOG = (
    "session_id,item_id,time\n"
    's2,"a,b|c",2020-01-01 10:01\n'
    "=s1,7,2020-01-01 09:00\n"
    "s2,é<b>,2020-01-01 10:02\n"
    "03,gone,2020-01-01 11:00\n"
    "=s1,gone,2020-01-01 09:01\n"
    "s2,007,2020-01-01 10:00\n"
)
LISTS = pl.DataFrame({"session_id": list(SESSIONS), "items": list(SESSIONS.values())})


def test_the_table_shows_titles_and_prices(command, shop, recommender):
    best = recommender.recommend(["007", "7"], 3)
    assert json.loads(command("recommend", shop.path, "007", "7", "-k", 3, "--json").out) == best
    printed = command("recommend", shop.path, "007", "gone", "7", "-k", 3)
    item = shop.items.row(by_predicate=pl.col("item_id") == best[0]["item_id"], named=True)
    first = printed.out.splitlines()[2]
    assert item["title"] in first and f"{item['price']:.2f}" in first
    assert "gone" in printed.err and "popular" not in printed.out + printed.err


def test_popular_items_are_labelled(command, shop):
    assert "most popular" in command("recommend", shop.path, "gone").out
    assert "most popular" in command("recommend", shop.path, "gone", "--json").err


@pytest.mark.parametrize(
    "content",
    [
        "007\na,b|c\né<b>".encode(),
        '\ufeff007\r\n\r\n "a,b|c" \r\né<b>\r\ngone\r\n'.encode(),
        "Stock list\nname;SKU\nx;007\ny;a,b|c\nz;é<b>\n".encode(),
        gzip.compress('item_id\n007\n"a,b|c"\né<b>\n'.encode(), mtime=0),
    ],
)
def test_a_list_of_ids_as_people_save_it(command, shop, recommender, content):
    Path("ids.txt").write_bytes(content)

    def listed(flag):
        everything = "-k", 5000, "--json", "--include-last"
        printed = command("recommend", shop.path, "7", flag, "ids.txt", *everything)
        return {row["item_id"] for row in json.loads(printed.out)}

    assert listed("--only") == {"007", "a,b|c", "é<b>"}
    assert listed("--exclude") == set(recommender.ids) - {"007", "a,b|c", "é<b>"}


def test_an_empty_list_is_kept_and_an_unclear_one_refused(command, shop):
    for content in ("", "\ufeff\n", "item_id\n"):
        Path("ids.txt").write_text(content, encoding="utf-8")
        assert command("recommend", shop.path, "7", "--only", "ids.txt", "--json").out == "[]\n"
    Path("ids.txt").write_text("name,code\nx,007\n")
    arguments = "recommend", shop.path, "7", "--only", "ids.txt"
    assert "line 1, has several fields" in command(*arguments, code=2).err
    assert " 007 " in command(*arguments, "--item", "code").out
    Path("ids.txt").write_bytes("é<b>\n".encode("cp1252"))
    assert "--encoding" in command(*arguments, code=2).err
    assert "é<b>" in command(*arguments, "--encoding", "cp1252").out


@pytest.mark.parametrize("form", ["log", "named", "parquet", "json lines"])
def test_a_file_of_sessions(command, shop, recommender, monkeypatch, form):
    monkeypatch.setattr("mgmi.model.serving.bulk.ROWS", 8)  # Two sessions to a batch.
    flags = []
    if form == "log":
        Path("in").write_text(LOG, encoding="utf-8")
    elif form == "named":
        Path("in").write_text(LOG.replace("session_id,item_id,time", "a,b,c"), encoding="utf-16")
        flags = ["--session=a", "--item=b", "--time=c", "--encoding=utf-16"]
    else:
        (LISTS.write_parquet if form == "parquet" else LISTS.write_ndjson)("in")
    flags += ["--sessions=in", "--output=out.parquet", "-k4", "--exclude-seen", "--json"]
    printed = command("recommend", shop.path, *flags)
    assert json.loads(printed.out) == {"output": "out.parquet", "sessions": 3, "rows": 12}
    assert "Skipped 2 of 6 clicks" in printed.err and "1 of 3 lists" in printed.err
    timed = pl.read_csv(LOG.encode(), infer_schema=False).sort("time")
    clicks = {name: timed.filter(session_id=name)[:, 1:].to_dicts() for name in SESSIONS}
    assert pl.read_parquet("out.parquet").drop("score").rows() == [
        (name, row["rank"], row["item_id"], name == "03")
        for name, items in (clicks if form in ("log", "named") else SESSIONS).items()
        for row in recommender.recommend(items, 4, exclude_seen=True)
    ]


def test_a_model_of_purchases_is_given_no_views(command):
    rows = ["1,a,buy", "1,b,buy", "2,c,buy", "2,d,buy", "3,a,view", "3,c,buy"]
    Path("log.csv").write_text("\n".join(["visit,sku,action", *rows]))
    flags = "--session=visit", "--item=sku", "--event=action", "--events=buy", "--split=100/0/0"
    command("etl", "events", "log.csv", "out", *flags)
    command("fit", "out", "--model=pop")
    command("recommend", "out", "--sessions=log.csv", "--output=next.csv", "--exclude-seen")
    assert set(pl.read_csv("next.csv").filter(session_id=3)["item_id"]) == set("abd")


def test_a_session_with_no_item_is_answered(command, shop):
    Path("in.jsonl").write_text('{"session_id": 1, "items": []}\n{"session_id": 2, "items": [7]}')
    command("recommend", shop.path, "--sessions=in.jsonl", "--output=out.csv", "-k1")
    assert pl.read_csv("out.csv")["session_id", "popular"].rows() == [(1, True), (2, False)]


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (LOG, ["--sessions=in.csv"], "--output"),
        (LOG, ["7", "--sessions=in.csv", "--output=out.csv"], "either"),
        (LOG, ["7", "--time=when"], "--time goes with --sessions"),
        (LOG, ["--sessions=in.csv", "--output=in.csv"], "written over"),
        (LOG, ["--sessions=in.csv", "--output=out.xlsx"], ".csv or .parquet"),
        (LOG, ["7", "--only=missing.txt"], "does not exist"),
        ("visit,sku\n1,7\n", ["--sessions=in.csv", "--output=new/out.csv"], "It has: visit, sku"),
        ("session_id,items\n1,7 007\n", ["--sessions=in.csv", "--output=out.csv"], "not lists"),
    ],
)
def test_bad_input_changes_nothing(command, shop, tmp_path, content, arguments, message):
    Path("in.csv").write_text(content, encoding="utf-8")
    assert message in command("recommend", shop.path, *arguments, code=2).err
    assert [path.read_text(encoding="utf-8") for path in tmp_path.iterdir()] == [content]


def test_no_cell_of_a_csv_is_a_formula(command, shop):
    Path("in.csv").write_text(LOG, encoding="utf-8")
    Path("only.txt").write_text("=1+1\n007\n")
    command("recommend", shop.path, "--sessions=in.csv", "--output=out.csv", "--only=only.txt")
    exported = command("export", shop.path, "--output=tables", "--format=csv", "--only=only.txt")
    for name in ["out.csv", *exported.out.splitlines()]:
        with Path(name).open(encoding="utf-8", newline="") as file:
            cells = {cell for row in csv.reader(file) for cell in row}
        assert {"'=1+1", "007" if name == "out.csv" else "'007"} <= cells
        assert not any(cell.startswith("=") for cell in cells)
    assert "Name a folder" in command("export", shop.path, "--output=related.csv", code=2).err


def test_a_program_gets_the_exact_ids_from_an_export(command, shop, recommender):
    def ids(*flags):
        printed = command("export", shop.path, "--output=.", "--format=csv", "-k1", *flags)
        assert ("--verbatim" in printed.err) != bool(flags)
        return pl.read_csv("item_embeddings.csv", infer_schema=False)["item_id"]

    assert ids("--verbatim").to_list() == recommender.ids
    assert ids().str.strip_prefix("'").to_list() == recommender.ids
    assert read_ids(Path("item_embeddings.csv"), recommender.numbers) == recommender.ids


def test_only_what_a_spreadsheet_would_change_is_marked():
    changed = ["007", "1234567890123456789", "4006381333931", "1e5", "1.50", "+5", "3/4", "1-2"]
    changed += ["SEPT2", "1 Mar 2020", "10:30 pm", "2020-01-01T10:00", "5%", "true", "=A1", "'=A1"]
    kept = ["0", "-5", "5773203", "p12", "3f2a", "marker12", "2 pack", "May", "é"]
    table = pl.DataFrame({"id": changed + kept, "n": 0.5})
    lines = csv_text(table, False, FORMULAS_AND_VALUES).splitlines()
    assert lines == [f"'{text},0.5" for text in changed] + [f"{text},0.5" for text in kept]


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ("007\nitem\n7\n", ["007", "item", "7"]),
        ("sku\n7\n", ["sku", "7"]),
        ("In stock\nitem\n7\n", ["7"]),
    ],
)
def test_no_id_is_lost_to_a_line_that_looks_like_a_header(tmp_path, content, ids):
    (tmp_path / "ids.txt").write_text(content)
    assert read_ids(tmp_path / "ids.txt", {"007", "7", "sku"}) == ids


def test_id_and_sku_are_not_chosen_between(tmp_path):
    (tmp_path / "ids.csv").write_text("ID,SKU\n7,007\n")
    with pytest.raises(InputError, match="both id and sku"):
        read_ids(tmp_path / "ids.csv", {"007", "7"})
    assert read_ids(tmp_path / "ids.csv", {"007", "7"}, "sku") == ["007"]


def test_pauses_end_a_users_sessions(command, shop):
    Path("in.csv").write_text("who,item_id,time\nu,7,2020-01-01 10:00\nu,007,2020-01-01 10:20\n")
    flags = "--sessions=in.csv", "--output=out.csv", "--user=who", "--json"
    assert json.loads(command("recommend", shop.path, *flags).out)["sessions"] == 1
    assert json.loads(command("recommend", shop.path, *flags, "--gap=5m").out)["sessions"] == 2


def test_rules_reasons_and_visitors_on_the_command_line(command, boutique):
    rules = "--categories", '"shoes, boots",sale,nope', "--min-price=2", "--per-category=3"
    clicks = "3", "20", "--item-events=view,cart", "--item-times=,2025-01-01T10:00:00Z"
    flags = "--user-id=u7", "--predict=purchase", "--explain", "--max-price=8"
    printed = command("recommend", boutique.run.path, *clicks, *rules, *flags, "--json")
    expected = boutique.recommend(
        [{"item_id": 3, "event": "view"}, {"item_id": 20, "event": "cart", "time": 1735725600}],
        user_id="u7",
        predict="purchase",
        explain=True,
        categories=["shoes, boots", "sale"],
        min_price=2,
        max_price=8,
        per_category=3,
    )
    assert json.loads(printed.out) == expected and '"nope", in --categories' in printed.err
    printed = command("recommend", boutique.run.path, "--user-id=nobody", "--explain")
    assert "selling now" in printed.out and "does not know this user" in printed.err


def test_a_list_for_each_user(command, boutique):
    def lists(*flags):
        flags = *flags, "--output=out.csv", "-k2", "--explain", "--categories=shoes, boots"
        printed = command("recommend", boutique.run.path, *flags)
        return printed.err, pl.read_csv("out.csv", infer_schema=False)

    Path("users.csv").write_text("name,user_id\nAnn,u7\nBo,nobody\nAnn,u7\n")
    _, everyone = lists("--all-users")
    said, some = lists("--user-ids=users.csv")
    assert everyone.columns == ["user_id", "rank", "item_id", "score", "reason", "reason_item_id"]
    assert set(everyone["user_id"]) == {f"u{n}" for n in range(40)} and "1 of 2 lists" in said
    assert some["user_id"].to_list() == ["u7", "u7", "nobody", "nobody"]
    for table, user in [(everyone, "u3"), (some, "u7"), (some, "nobody")]:
        alone = boutique.recommend(k=2, user_id=user, explain=True, categories="shoes, boots")
        rows = table.filter(user_id=user)["item_id", "reason"].rows()
        assert rows == [(row["item_id"], row["reason"]) for row in alone]


def test_a_file_of_sessions_brings_its_users_types_and_times(command, boutique):
    clicks = [
        {"item_id": "3", "event": "view", "time": "2025-01-01 10:00:00"},
        {"item_id": "9", "event": "cart", "time": "2025-01-01 10:05:00"},
    ]
    pl.DataFrame(clicks).with_columns(session_id=1, user_id=pl.lit("u7")).write_csv("in.csv")
    flags = "--sessions=in.csv", "--output=out.parquet", "--predict=purchase", "--per-category=2"
    command("recommend", boutique.run.path, *flags)
    alone = boutique.recommend(clicks, user_id="u7", predict="purchase", per_category=2)
    rows = pl.read_parquet("out.parquet")["rank", "item_id", "score"].to_dicts()
    assert rows == [pytest.approx(row, abs=1e-4) for row in alone]
