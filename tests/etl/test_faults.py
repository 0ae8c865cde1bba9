"""Killed, out of disk or raced, a build leaves the old store or the new one, whole."""

import os
import random
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mgmi.etl import build
from mgmi.features import Store
from mgmi.features.errors import InputError
from mgmi.features.io.atomic import new_version

LOG = Path(__file__).parents[2] / "data" / "events" / "log.csv"
KILLS = int(os.environ.get("MGMI_KILLS", 2))
REBUILD = f"""
import sys, time
from mgmi.etl import build
while True:
    for levels in (3, 5):
        start = time.perf_counter()
        build("events", {str(LOG)!r}, sys.argv[1], overwrite=True, price_levels=levels)
        print(time.perf_counter() - start, flush=True)
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    out = build("events", LOG, tmp_path_factory.mktemp("old") / "out", price_levels=5).path
    (out / "runs" / "first").mkdir(parents=True)
    (out / "runs" / "first" / "run.json").write_text('{"name": "first"}')
    return out


@pytest.fixture
def out(original, tmp_path):
    return shutil.copytree(original, tmp_path / "out")


def levels_of_whole(store):
    """Reads every file, which verifies its checksum."""
    levels = store.manifest.price_levels
    assert store.history("test").item_features["price_level"].indices.max() == levels - 1
    assert store.sql("SELECT max(price_level) FROM events").item() == levels - 1
    assert store.sql("SELECT name FROM runs").item() == "first"
    return levels


def test_killed_at_seeded_moments(out):
    """MGMI_KILLS=100 gives the long form."""
    rng = random.Random(0)
    for _ in range(KILLS):
        with subprocess.Popen(
            [sys.executable, "-c", REBUILD, out], stdout=subprocess.PIPE
        ) as child:
            seconds = float(child.stdout.readline())
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(rng.random() * seconds)
            child.kill()
        assert levels_of_whole(Store.open(out)) in (3, 5)
    build("events", LOG, out, overwrite=True)
    assert not list(out.glob(".*"))


def test_stopped_before_each_rename(out, tmp_path, monkeypatch):
    """A copy of the folder, taken before a rename, is what a kill there would leave."""
    copies = []

    def watched(rename):
        def copy_then_rename(path, target):
            copies.append(shutil.copytree(out, tmp_path / str(len(copies))))
            return rename(path, target)

        return copy_then_rename

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", watched(Path.rename))
        patch.setattr(Path, "replace", watched(Path.replace))
        build("events", LOG, out, overwrite=True, price_levels=3)
    assert [levels_of_whole(Store.open(copy)) for copy in copies] == [5] + [3] * 11
    assert levels_of_whole(build("events", LOG, copies[4], overwrite=True, price_levels=4)) == 4


@pytest.mark.parametrize("room", [500, 3_000])
def test_out_of_disk(out, room):
    """A limit on file size makes writes fail as on a full disk."""
    code = "from mgmi.cli.main import main; main()"
    result = subprocess.run(
        [sys.executable, "-B", "-c", code, "etl", "events", LOG, out, "--overwrite"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2 and "Traceback" not in result.stderr
    assert "File too large" in result.stderr and "Make room" in result.stderr
    assert levels_of_whole(Store.open(out)) == 5 and not list(out.glob(".*"))


def test_a_second_build_of_one_folder_is_refused(out, tmp_path):
    for folder in [out, tmp_path / "new"]:
        with new_version(folder, "manifest.json"), pytest.raises(InputError, match="another mgmi"):
            build("events", LOG, folder, overwrite=True)
    assert levels_of_whole(Store.open(out)) == 5


def test_an_open_store_survives_an_overwrite(out):
    store, runs = Store.open(out), (out / "runs").stat()
    assert levels_of_whole(build("events", LOG, out, overwrite=True, price_levels=3)) == 3
    assert levels_of_whole(store) == 5 and store.items["price_level"].max() == 4
    assert os.path.samestat(runs, (out / "runs").stat())


def test_only_a_store_is_overwritten_and_only_if_asked(out, tmp_path):
    with pytest.raises(InputError, match="Add --overwrite"):
        build("events", LOG, out)
    site = tmp_path / "site"
    (site / "arrays").mkdir(parents=True)
    (site / "manifest.json").write_text('{"name": "My app"}')
    with pytest.raises(InputError, match="is not a store"):
        build("events", LOG, site, overwrite=True)
