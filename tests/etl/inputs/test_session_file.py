"""A file of sessions is read as the run's log was, as far as it has the columns."""

from pathlib import Path

import pytest

from mgmi.etl.inputs.session_file import open_sessions
from mgmi.etl.settings import Settings

DATA = Path(__file__).parents[3] / "data"
OWN = "visit,who,sku,at,action,qty\n" + "".join(
    f"{row}\n"
    for row in [
        "v1,u,b,02/03/2024 10:20,buy,1",
        "v1,u,x,02/03/2024 10:01,view,1",
        "v1,u,é,02/03/2024 10:00,buy,1",
        "v1,u,r,02/03/2024 10:21,buy,-1",
    ]
)
NAMED = {"item": "sku", "time": "at", "time_format": "dmy", "event": "action", "events": "buy"}
NAMED |= {"where": "qty > 0", "encoding": "cp1252", "time_zone": "Europe/Berlin", "user": "who"}
SESSIONS = NAMED | {"session": "visit"}
PAUSES = NAMED | {"gap": "5m"}
HEADERLESS = SESSIONS | {"columns": OWN.partition("\n")[0]}
PLAIN = "session_id,item_id\ns,b\ns,a\n"
TYPED = "session_id,item_id,event\ns,b,view\ns,a,cart\ns,c,buy\n"


def read(path, build, source="events", **given):
    with open_sessions(path, source, Settings.of(**build).model_dump(mode="json"), given) as file:
        [batch] = file.batches(1000)
    return dict(zip(batch["session_id"], batch["items"].to_list(), strict=True))


@pytest.mark.parametrize(
    ("text", "build", "given", "expected"),
    [
        (OWN, SESSIONS, {}, {"v1": "éb"}),
        (OWN, SESSIONS, {"events": "buy,view"}, {"v1": "éxb"}),
        (OWN, SESSIONS, {"gap": "5m"}, {"u#1": "é", "u#2": "b"}),
        (OWN, PAUSES, {}, {"u#1": "é", "u#2": "b"}),
        (OWN, PAUSES, {"session": "visit"}, {"v1": "éb"}),
        (OWN.partition("\n")[2], HEADERLESS, {}, {"v1": "éb"}),
        ("visit,sku\nv1,b\nv1,a\n", SESSIONS, {}, {"v1": "ba"}),
        ("session_id,who,item_id\ns,u,b\ns,u,a\n", PAUSES, {}, {"s": "ba"}),
        (PLAIN, HEADERLESS, {}, {"s": "ba"}),
        (TYPED, SESSIONS, {}, {"s": "c"}),
        (TYPED, {}, {"source": "cosmetics"}, {"s": "a"}),
        (PLAIN, {}, {"source": "yoochoose"}, {"s": "ba"}),
        ('session_id,items\nr,[]\ns,"[""b|"", 1.0]"\n', SESSIONS, {}, {"r": "", "s": "b|1"}),
    ],
)
def test_the_builds_settings_apply_where_they_fit(tmp_path, text, build, given, expected):
    (tmp_path / "in.csv").write_text(text, encoding="cp1252")
    sessions = read(tmp_path / "in.csv", build, **given)
    assert {s: "".join(c["item_id"] for c in clicks) for s, clicks in sessions.items()} == expected


def test_times_are_in_the_builds_form_and_zone(tmp_path):
    (tmp_path / "in.csv").write_text(OWN, encoding="cp1252")
    first = read(tmp_path / "in.csv", SESSIONS)["v1"][0]
    assert first["time"].isoformat() == "2024-03-02T09:00:00+00:00"


@pytest.mark.parametrize(
    ("source", "build", "types"),
    [
        ("cosmetics", {}, {"cart", "purchase"}),
        ("ga4", {"events": "purchase"}, {"purchase"}),
        ("shopify", {}, {"purchase"}),
    ],
)
def test_a_sources_own_files_need_no_flag(source, build, types):
    sessions = read(DATA / source, build, source)
    assert {click["event"] for clicks in sessions.values() for click in clicks} == types
