"""Replacing files: their permissions, their drafts and their locks."""

import fcntl
import os
import stat
import subprocess
import sys

import pytest

from mgmi.features.errors import InputError
from mgmi.features.io.atomic import new_file, new_version
from mgmi.features.io.locks import locked


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def closed_to_others(path):
    return any(not mode(folder) & 0o077 for folder in path.parents[:2])


@pytest.fixture(autouse=True)
def usual_umask(tmp_path):
    tmp_path.chmod(0o755)
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize("kept", [0o600, 0o640, 0o444, 0o664])
def test_a_replaced_file_keeps_its_mode(kept, tmp_path):
    for expected in (0o644, kept):
        with new_file(path := tmp_path / "a.csv") as draft:
            draft.write_text("new")
            assert closed_to_others(draft)
        assert mode(path) == expected
        path.chmod(kept)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may give a file away")
def test_a_replaced_file_keeps_its_owner_and_group(tmp_path):
    (path := tmp_path / "a.csv").touch()
    os.chown(path, 1234, 5678)
    with new_file(path) as draft:
        draft.touch()
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


def test_a_group_that_cannot_be_kept_passes_on_no_rights(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    (path := tmp_path / "a.csv").touch(0o640)
    monkeypatch.setattr(os, "chown", refuse)
    with new_file(path) as draft:
        draft.touch()
    assert mode(path) == 0o600


def test_a_new_version_keeps_every_mode_and_adds_nothing_more_readable(tmp_path):
    (tmp_path / "arrays").mkdir(0o750)
    modes = {"list": 0o644, "table": 0o600, "arrays/a": 0o640}
    for name, each in modes.items():
        (tmp_path / name).touch(each)
    with new_version(tmp_path, "list") as draft:
        assert closed_to_others(draft)
        (draft / "arrays").mkdir()
        for name in [*modes, "added"]:
            (draft / name).write_text("new")
    found = {str(path.relative_to(tmp_path)): mode(path) for path in tmp_path.rglob("*")}
    assert found == modes | {"arrays": 0o750, "added": 0o600}


def test_the_next_writer_clears_the_draft_of_a_killed_one_but_not_of_a_living_one(tmp_path):
    code = """
import os, sys, pathlib
from mgmi.features.io.atomic import new_file
with new_file(pathlib.Path(sys.argv[1], "a.csv")) as draft:
    draft.write_text("half")
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", code, tmp_path]).returncode == -9
    assert len(list(tmp_path.iterdir())) == 1
    with new_file(tmp_path / "b.csv") as living:
        living.write_text("whole")
        with new_file(tmp_path / "c.csv") as draft:
            draft.touch()
    assert {path.name for path in tmp_path.iterdir()} == {"b.csv", "c.csv"}
    assert (tmp_path / "b.csv").read_text() == "whole"


def test_a_lock_is_one_that_nfs_honours(tmp_path, monkeypatch):
    """See flock(2): NFS takes an exclusive lock only on a file that is open for writing."""
    flock = fcntl.flock

    def as_on_nfs(descriptor, operation):
        assert stat.S_ISREG(os.fstat(descriptor).st_mode)
        assert fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
        flock(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", as_on_nfs)
    with locked(tmp_path):
        for _ in range(2):
            with pytest.raises(InputError, match="another mgmi"), locked(tmp_path):
                pass
    assert not list(tmp_path.iterdir())


def test_the_draft_of_a_folder_that_all_may_read_is_open_to_other_users(tmp_path):
    for _ in ("first", "next"):
        with new_version(tmp_path / "out", "list") as draft:
            (draft / "list").touch()
            assert not closed_to_others(draft)
