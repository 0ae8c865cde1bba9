"""Killed, out of disk or raced, `fit` and `compare` harm no finished run, and can be taken up."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import polars as pl
import pytest

from mgmi.model import Recommender
from mgmi.model.experiments.comparison import saved_comparisons
from mgmi.model.runs.record import finished_runs

STORE = Path(__file__).parents[2] / "fixtures" / "store-v1"
KILLS = int(os.environ.get("MGMI_KILLS", 2))
TINY = ["--epochs=2", "--set=dim=8", "--set=catch_up_epochs=1"]
OPTIONS = {"fit": TINY, "compare": ["--models=s-pop,mgmi", *TINY]}


def job(command, out, *more, **fault):
    return {"arguments": [command, str(out), *OPTIONS[command], *more], **fault}


@pytest.fixture(scope="module")
def at_once():
    """Runs jobs, and returns how each ended."""
    driver = [sys.executable, Path(__file__).with_name("fault_driver.py")]
    with subprocess.Popen(
        driver, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:

        def run(*jobs):
            print(json.dumps(jobs), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield run
        os.killpg(process.pid, signal.SIGKILL)  # A job that hangs must not hold up the tests.


@pytest.fixture(scope="module")
def new_store(at_once, tmp_path_factory):
    """Makes stores that have one finished run."""
    folder, numbers = tmp_path_factory.mktemp("faults"), count()
    first = shutil.copytree(STORE, folder / "first")
    at_once({"arguments": ["fit", str(first), "--model=pop"]})
    return lambda: shutil.copytree(first, folder / str(next(numbers)))


@pytest.fixture(scope="module")
def unbroken(at_once, new_store):
    """For each command, its count of moments and its results."""
    found = {}
    for command in OPTIONS:
        [ended] = at_once(job(command, out := new_store()))
        assert ended["code"] == 0, ended["printed"]
        found[command] = ended["moments"], results(out)
    return found


def results(out):
    """What each finished run and comparison holds. Loading a run verifies its checksums."""
    found = []
    for run in finished_runs(out):
        Recommender.load(run.path)
        ranks = pl.read_parquet(run.path / "test_ranks.parquet").rows()
        found.append(json.dumps([run.record.model, run.record.checksums, run.record.test, ranks]))
    for comparison in saved_comparisons(out):
        found.append(json.dumps([(result.label, result.test) for result in comparison.results]))
    return found


@pytest.fixture
def recovers(at_once, new_store, unbroken):
    """Breaks a command, checks what is left, and takes it up. Returns how the broken one ended."""

    def check(command, **fault):
        out, (_, expected) = new_store(), unbroken[command]
        [broken] = at_once(job(command, out, **fault))
        left = results(out)
        assert left and left == expected[: len(left)], fault
        if left != expected:
            [ended] = at_once(job(command, out, *["--resume"] * (command == "fit")))
            assert ended["code"] == 0, ended["printed"]
            assert results(out) == expected, fault
        return broken

    return check


def moments(total, seed):
    """KILLS of them. None comes twice before all have come once."""
    shuffled = random.Random(seed).sample(range(total), total)
    return [shuffled[number % total] for number in range(KILLS)]


@pytest.mark.parametrize("command", OPTIONS)
def test_killed_at_seeded_moments(command, recovers, unbroken):
    """MGMI_KILLS=100 gives the long form."""
    rng, codes = random.Random(0), set()
    for moment in moments(unbroken[command][0], seed=0):
        delay = 10 ** rng.uniform(-6, -1.5)
        codes.add(recovers(command, fault="kill", moment=moment, amount=delay)["code"])
    assert codes - {0} == {-signal.SIGALRM}


@pytest.mark.parametrize("command", OPTIONS)
def test_out_of_disk(command, recovers, unbroken):
    codes = set()
    for moment in set(moments(unbroken[command][0], seed=1)):
        broken = recovers(command, fault="full disk", moment=moment, amount=100)
        assert "Traceback" not in broken["printed"]
        codes.add(broken["code"])
    assert codes - {0} == {2}


def test_two_fits_at_once_get_a_run_each(at_once, new_store, unbroken):
    out, (_, [earlier, fitted]) = new_store(), unbroken["fit"]
    assert [ended["code"] for ended in at_once(job("fit", out), job("fit", out))] == [0, 0]
    assert results(out) == [earlier, fitted, fitted]


def test_a_comparison_outlives_its_killed_twin(at_once, new_store, unbroken):
    out, (_, expected) = new_store(), unbroken["compare"]
    twin = job("compare", out, fault="kill", moment=1, amount=1e-6)
    codes = [ended["code"] for ended in at_once(twin, job("compare", out))]
    assert codes == [-signal.SIGALRM, 0]
    assert sorted(results(out)) == sorted(expected)
