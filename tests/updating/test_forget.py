"""A forgotten user is in no file of a store or its runs, and does not come back."""

import io
import json
import shutil
from pathlib import Path

import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

import mgmi
from mgmi.features.io.folder import checksum
from mgmi.features.io.locks import locked
from mgmi.model.runs.artifacts import Artifacts

FIXTURES = Path(__file__).parents[1] / "fixtures"


def mentions(folder, *words):
    """Return the files that hold one of the words, compressed or not."""

    def text(file):
        content = file.read_bytes()
        if file.suffix == ".parquet":
            content += pl.read_parquet(io.BytesIO(content)).write_ndjson().encode()
        return content

    files = {file: text(file) for file in folder.rglob("*") if file.is_file()}
    return [file for file, content in files.items() if any(w.encode() in content for w in words)]


def sessions_of(run):
    artifacts = Artifacts.load(mgmi.Run.open(run), torch.device("cpu"))
    history, ids = artifacts.model.history, artifacts.items["item_id"].to_list()
    rows = (history.sessions.row(n) for n in range(history.sessions.rows))
    return {
        (start, *(ids[i] for i in row)) for start, row in zip(history.started_at, rows, strict=True)
    }


@pytest.fixture(scope="module")
def user(tea):
    """Has sessions in training and on the eleventh day, and a visit."""
    lengths = tea.days(0, 10).group_by("user_id", "session_id").len()
    both = lengths.group_by("user_id").agg(low=pl.min("len"), n=pl.len()).filter(low=1)
    later = both.filter(pl.col("n") > 3).join(tea.days(10, 11), on="user_id", how="semi")
    return later["user_id"].min()


def test_no_file_holds_them_and_all_else_stays(out, tea, user, command):
    mgmi.fit(out, "pop", name="blind", settings={"visitors": False}, rerank=False)
    mgmi.promote(out / "runs" / "mgmi")
    mgmi.update(out, tea.days(10, 11))
    tested = mgmi.fit(out, "pop", name="tested", rerank=False)
    before, runs = mgmi.Store.open(out), sorted((out / "runs").iterdir())
    theirs = before.sessions.filter(user_id=user)
    words = [user, *tea.log.filter(user_id=user)["session_id"].unique()]
    held = [sessions_of(run) for run in runs]
    assert len(mentions(out, user)) > 5

    assert "Weights forget only at the next whole fit" in command("forget", out, user).out
    assert mentions(out, *words) == []
    after, others = mgmi.Store.open(out), "FROM clicks WHERE user_id IS DISTINCT FROM"
    query = f"SELECT * EXCLUDE session_num {others} '{user}' ORDER BY session_num, position"
    assert_frame_equal(after.sql(query), before.sql(query))
    assert after.manifest.counts.events == len(after.events) == after.history("test").is_target.size
    assert after.dropped.filter(reason="forgotten user")["rows"].item() == theirs["length"].sum()
    theirs = {
        (s, items[0])
        for s, items in zip(theirs["started_at"].dt.epoch("us"), theirs["items"], strict=True)
    }
    for run, had in zip(runs, held, strict=True):
        assert sessions_of(run) == {each for each in had if each[:2] not in theirs} != had
    assert mgmi.Recommender.load(out).recommend([], user_id=user).popular
    assert not mgmi.Run.open(out).is_of_earlier_build()
    saved = pl.read_parquet(tested.path / "test_ranks.parquet")
    places = ["session_num", "position", "item_num"]
    assert_frame_equal(saved.select(places), mgmi.evaluate(tested.path).ranks.select(places))


def test_they_stay_out_of_updates_and_rebuilds(tea, user, tmp_path):
    out = mgmi.build("events", tea.days(0, 10), tmp_path / "out").path
    assert mgmi.forget(out, [user, "not-yet-seen"]).users == 1
    day = tea.days(9, 11)
    assert not mgmi.update(out, day.filter(user_id=user)).changed
    # They log in halfway, so a session's first row names no user.
    day = day.with_columns(
        user_id=pl.when(~pl.col("session_id").is_first_distinct()).then("user_id")
    ).filter(pl.len().over("session_id") > 1)
    words = [user, *day.filter(user_id=user)["session_id"]]
    assert mgmi.update(out, day).events and mentions(out, *words) == []
    (torn := tmp_path / "torn.csv").write_text(
        f"{tea.days(11, 12).write_csv()}s,{user},1,2,3,4,5,6\n"
    )
    assert mgmi.update(out, torn).events and mentions(out, user) == []
    torn.unlink()
    mgmi.build("events", tea.log, out, overwrite=True)
    again = mgmi.build(None, tea.days(9, 11), tmp_path / "again", config=out).path
    assert mentions(tmp_path, *words, "not-yet-seen") == [] and (again / "forgotten.json").exists()
    with pytest.raises(mgmi.InputError, match="would replace a file of the store"):
        mgmi.Store.open(out).sql(f"COPY items TO '{out}/forgotten.json'")


def test_a_stranger_under_the_same_session_id_stays(tea, user, tmp_path):
    log = tea.days(0, 10).drop_nulls("user_id").with_columns(pl.col("session_id").str.tail(2))
    out = mgmi.build("events", log, tmp_path / "out").path
    mgmi.forget(out, user)
    journal = pl.read_parquet(out / "journal" / "clicks.parquet")
    assert len(journal) == len(log.filter(pl.col("user_id") != user)) and not mentions(out, user)


def test_a_store_whose_users_pass_for_sessions_says_how_to_forget(tea, user, command):
    log = tea.days(0, 10).select("item_id", "time", who="user_id")
    out = mgmi.build("events", log, "out", session=["who"]).path
    assert "--user COLUMN" in command("forget", out, user).err
    mgmi.build("events", log, out, session=["who"], user="who", overwrite=True)
    assert not mentions(out, user)


def test_format_1(tmp_path):
    out = shutil.copytree(FIXTURES / "store-v1", tmp_path / "out")
    run = shutil.copytree(FIXTURES / "run-v1", out / "runs" / "old")
    # The fixture's log had no users, so its copy is given some.
    file, manifest = out / "sessions.parquet", json.loads((out / "manifest.json").read_text())
    user = pl.format("buyer-{}", pl.col("session_num") % 5)
    pl.read_parquet(file).with_columns(user_id=user).write_parquet(file)
    manifest["files"][file.name] = checksum(file).model_dump()
    (out / "manifest.json").write_text(json.dumps(manifest))
    sessions, had = mgmi.Store.open(out).sessions, sessions_of(run)
    user = "buyer-3"
    assert mgmi.forget(out, user).runs == [run]
    assert user not in mgmi.Store.open(out).sessions["user_id"]
    theirs = sessions.filter(pl.col("split") != "test", user_id=user)
    assert len(had - sessions_of(run)) == len(theirs)
    assert mgmi.evaluate(run).test["targets"]


def test_a_running_fit_would_bring_them_back(out, user, contents):
    (folder := out / "runs" / "busy").mkdir()
    (folder / "plan.json").write_text("{}")
    before = contents(out)
    with locked(folder), pytest.raises(mgmi.InputError, match="another mgmi is writing"):
        mgmi.forget(out, user)
    assert contents(out) == before
