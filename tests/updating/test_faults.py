"""Killed or out of disk, an update leaves the old store and live run, or the new ones, whole."""

import errno
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import mgmi

KILLS = int(os.environ.get("MGMI_KILLS", 0))
DRIVER = """
# Updates each store that stdin names in a fork, and kills that after the seconds beside the name.
import os, signal, sys, time
import mgmi.cli.updating, mgmi.model.updating.successor
for line in sys.stdin:
    seconds, out = line.strip().split(maxsplit=1)
    start = time.perf_counter()
    if not os.fork():
        signal.setitimer(signal.ITIMER_REAL, float(seconds))  # Unhandled, it ends as SIGKILL does.
        mgmi.update(out, sys.argv[1])
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), time.perf_counter() - start, flush=True)
"""


@pytest.fixture(scope="module")
def original(tea, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    out = mgmi.build("events", tea.days(0, 1), folder / "out").path
    mgmi.fit(out, "pop", rerank=False, all_data=True)
    tea.days(1, 2).write_csv(folder / "day.csv")
    return out


@pytest.fixture
def out(original, tmp_path):
    return shutil.copytree(original, tmp_path / "out")


@pytest.fixture
def day(original):
    return original.with_name("day.csv")


def is_new(out):
    """Reads every file of the store and the live run, which verifies its checksum."""
    store, run = mgmi.Store.open(out), mgmi.Run.open(out)
    assert all(map(store.file, store.manifest.files)) and all(map(run.read, run.record.checksums))
    assert not run.is_of_earlier_build()
    new = len(store.manifest.inputs) == 2
    assert (run.record.made_by == "update") == (len(store.sql("FROM daily")) == 1) == new
    return new


def before_each_rename(monkeypatch, out, work):
    """A copy of the folder, taken before a rename, is what a kill there would leave."""
    copies = []

    def watched(rename):
        def copy_then_rename(path, target):
            copies.append(shutil.copytree(out, out.with_name(str(len(copies)))))
            return rename(path, target)

        return copy_then_rename

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", watched(Path.rename))
        patch.setattr(Path, "replace", watched(Path.replace))
        work()
    return copies


def test_an_update_stopped_before_each_rename(out, day, monkeypatch):
    copies = before_each_rename(monkeypatch, out, lambda: mgmi.update(out, day))
    assert [is_new(copy) for copy in copies] == [False] * 2 + [True] * (len(copies) - 2)
    for copy, changed in [(copies[1], True), (copies[6], False)]:
        assert mgmi.update(copy, day).changed == changed
        assert is_new(copy) and not list(copy.rglob(".*"))


def test_forgetting_stopped_before_each_rename_is_finished_by_the_same_command(out, monkeypatch):
    def files(folder):
        return mgmi.Store.open(folder).manifest.files, mgmi.Run.open(folder).record

    user = mgmi.Store.open(out).sessions["user_id"].drop_nulls()[0]
    copies = before_each_rename(monkeypatch, out, lambda: mgmi.forget(out, user))
    for copy in copies:
        run = mgmi.Run.open(copy)
        assert all(map(run.read, run.record.checksums)) and mgmi.Store.open(copy).history("test")
    for copy in copies[2], copies[-2]:
        mgmi.forget(copy, user)
        assert files(copy) == files(out) and not list(copy.rglob(".*"))


@pytest.mark.parametrize("file", ["state.json", "manifest.json", "run.json", "live.json"])
def test_the_disk_fills_at(file, out, day, monkeypatch, command, contents):
    def full_at_file(write):
        def writing(path, *arguments, **options):
            if path.name == file:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return write(path, *arguments, **options)

        return writing

    before = contents(out)
    for name in ("write_bytes", "write_text"):
        monkeypatch.setattr(Path, name, full_at_file(getattr(Path, name)))
    assert "Make room" in command("update", out, day, code=2).err
    assert contents(out) == before


def test_the_disk_fills_under_duckdb(out, day, contents):
    """A limit on file size makes writes fail as on a full disk."""
    before = contents(out)
    limited = ["prlimit", "--fsize=3000", sys.executable, "-B", "-m", "mgmi.cli"]
    result = subprocess.run([*limited, "update", out, day], capture_output=True, text=True)
    assert result.returncode == 2 and "Make room" in result.stderr
    assert contents(out) == before


@pytest.mark.skipif(not KILLS, reason="MGMI_KILLS=100 runs it")
@pytest.mark.timeout(0)
def test_killed_at_seeded_moments(original, day, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", DRIVER, day], **pipes) as driver:

        def update(seconds):
            shutil.rmtree(tmp_path / "out", ignore_errors=True)
            out = shutil.copytree(original, tmp_path / "out")
            print(seconds, out, file=driver.stdin, flush=True)
            code, taken = driver.stdout.readline().split()
            assert int(code) in (0, -signal.SIGALRM)
            return int(code), float(taken), is_new(out)

        draws, killed, (_, whole, new) = random.Random(0), [], update(0)
        assert new
        while len(killed) < KILLS:  # Most kills come late, when files are being moved.
            code, taken, new = update(whole * draws.random() ** 0.3)
            killed += [new] * bool(code)
            whole = whole * 1.02 if code else taken
    print(f"old: {killed.count(False)}, new: {killed.count(True)}")
