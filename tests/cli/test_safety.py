"""No command replaces what it reads, drives the terminal, or leaves a draft when terminated."""

import logging
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import mgmi

DATA = Path(__file__).parents[2] / "data"
RECOMMEND = ["recommend", "out", "--sessions", "visits.csv"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Built under relative names, from a folder that is then moved."""
    folder = tmp_path_factory.mktemp("built")
    shutil.copytree(DATA / "events", folder, dirs_exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        store = mgmi.build("events", "log.csv", "out", catalog="catalog.csv")
        mgmi.fit(store, "s-pop")
        mgmi.fit(store, "pop")
    (folder / "visits.csv").write_text("session_id,item_id\n1,001\n")
    (folder / "ids.csv").write_text("item_id\n001\n002\n")
    return folder


@pytest.fixture
def refused(built, command, tmp_path, contents):
    shutil.copytree(built, tmp_path, dirs_exist_ok=True)

    def check(*words):
        before = contents(tmp_path)
        error = command(*words, code=2).err
        assert "replace" in error or "written over or into" in error
        assert contents(tmp_path) == before

    return check


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_recommend_replaces_no_input(link, refused):
    own = ["out/events.parquet", "out/runs/pop/items.parquet", "out/runs/s-pop/items.parquet"]
    for name in ["ids.csv", "visits.csv", "log.csv", "catalog.csv", *own]:
        output = Path(name)
        if link:
            link(output.resolve(), output := Path(f"{name.replace('/', '-')}.link{output.suffix}"))
        refused(*RECOMMEND, "--only", "ids.csv", "--output", output)


def test_no_other_command_does(refused):
    Path("export").mkdir()
    shutil.copy("ids.csv", "export/related_items.csv")
    listed = ["--exclude", "export/related_items.csv"]
    refused("export", "out", "--output", "export", "--format", "csv", *listed)
    refused(*RECOMMEND, "--only", "export", "--output", "export/new.csv")
    refused("recommend", "out/runs/pop", "--sessions", "visits.csv", "--output", "log.csv")
    refused("signals", "out", "--output", "out/../log.csv")
    os.link("log.csv", "log.html")
    refused("report", "out", "--output", "log.html")
    refused("sql", "out", "COPY clicks TO 'log.csv'")
    refused("sql", "out", "copy (select 'é to' a) to log.csv (format csv);")
    refused("sql", "out", 'COPY items TO "log.csv"')
    refused("sql", "out", "SELECT 1; COPY (FROM items) TO ('out/items' || '.parquet')")
    refused("sql", "out", "COPY clicks TO 'out' (PARTITION_BY split, OVERWRITE)")
    refused("etl", "events", "log.csv", "out", "--overwrite", "--catalog", "out/items.parquet")


def test_tags_are_not_rebuilt_over_their_input(refused, command):
    command("tags", "fit", DATA / "tags", "tags")
    refused("tags", "fit", "tags/taggings.parquet", "tags", "--overwrite")


def test_python_is_held_to_the_same(refused):
    with Path("log.csv").open("a") as log:
        log.write("a later row\n")
    store, log = mgmi.Store.open("out"), Path("log.csv").rename(Path("out/runs/log.csv"))
    for write in [
        lambda: mgmi.recommend_file(mgmi.Recommender.load("out"), "visits.csv", log),
        lambda: mgmi.write_signals(store, "valid", "catalog.csv"),
        lambda: store.sql("COPY items TO 'catalog.csv'"),
    ]:
        with pytest.raises(mgmi.InputError, match="was built from"):
            write()


def test_other_files_are_replaced_and_keep_their_modes(refused, command):
    for words in [
        [*RECOMMEND, "--output", "out/runs/pop/mine.csv"],
        ["sql", "out", "COPY items TO 'out/runs/pop/mine.csv'"],
    ]:
        (mine := Path("out/runs/pop/mine.csv")).write_text("old")
        mine.chmod(0o600)
        command(*words)
        assert "item_id" in pl.read_csv(mine).columns
        assert mine.stat().st_mode & 0o777 == 0o600
    command("sql", "out", "CREATE TABLE t AS FROM 'log.csv'; COPY t FROM 'log.csv'")
    Path("out/events.parquet").chmod(0o600)
    command("etl", "events", "log.csv", "out", "--overwrite")
    assert Path("out/events.parquet").stat().st_mode & 0o777 == 0o600


def test_control_characters_are_spelled_out(refused, command, caplog):
    text = "\x1b[2J\x9b1m\rx"
    Path("ids.csv").write_text("item_id\n001\n\x1b[2J\n")
    printed = [
        command("recommend", "out", "001", text, "--only", "ids.csv").err,
        command("info", text, code=2).err,
        command("sql", "out", "SELECT chr(27) || chr(155) AS a").out,
        str(mgmi.InputError(text)),
    ]
    logging.getLogger("mgmi").warning("%s", text)
    for each in [*printed, caplog.messages[-1]]:
        assert "\\" in each and not set(each) & set("\x1b\x9b\r")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_termination_leaves_no_draft(number, tmp_path):
    code = f"""
import os, sys
from mgmi.cli import main
from mgmi.features.io.atomic import new_file, Path
def app():
    with new_file(Path("made/a.csv")) as draft:
        draft.write_text("half")
        os.kill(os.getpid(), {int(number)})
main.app = app
main.main()
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == -number
    assert not list(tmp_path.iterdir())
