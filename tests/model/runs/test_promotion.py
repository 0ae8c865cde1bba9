"""Which run a store stands for, and which runs pruning leaves."""

import shutil
from pathlib import Path

import pytest

import mgmi
from mgmi.model.runs.promotion import live_run

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture(scope="module")
def four_fits(tmp_path_factory):
    out = shutil.copytree(FIXTURES / "store-v1", tmp_path_factory.mktemp("fits") / "out")
    for name in "abcd":
        mgmi.fit(out, "pop", name=name, rerank=False)
    return out


@pytest.fixture
def out(four_fits, tmp_path):
    return shutil.copytree(four_fits, tmp_path / "out")


def live(out):
    assert live_run(out) == mgmi.Run.open(out).path
    return live_run(out).name


def names(out):
    return "".join(sorted(path.name for path in (out / "runs").iterdir()))


def test_a_store_means_its_latest_fit_until_a_run_is_promoted(out, command):
    assert live(out) == "d"
    assert "b is live" in command("promote", out / "runs" / "b").out
    assert "mgmi promote" in command("fit", out, "--model", "pop", "--name", "e", "--no-rerank").err
    assert live(out) == "b"
    mgmi.promote(out)
    assert live(out) == "e"


def test_going_back_retraces_the_runs_that_were_live(out, command):
    for name in "bab":
        mgmi.promote(out / "runs" / name)
    for name in "adc":
        command("promote", out, "--back")
        assert live(out) == name
    assert "was live before c" in command("promote", out, "--back", code=2).err
    assert live(out) == "c"


def test_a_damaged_run_is_not_promoted_and_a_missing_one_can_be_left(out):
    (out / "runs" / "a" / "items.parquet").write_bytes(b"")
    with pytest.raises(mgmi.InputError, match=r"items\.parquet is damaged"):
        mgmi.promote(out / "runs" / "a")
    shutil.rmtree(mgmi.promote(out / "runs" / "b").path)
    with pytest.raises(mgmi.InputError, match=r"is missing.*--back"):
        mgmi.Run.open(out)
    assert mgmi.promote(out, back=True).path.name == "d"


@pytest.mark.parametrize(
    ("promoted", "keep", "left"),
    [("", 0, "cd"), ("", 3, "bcd"), ("", 9, "abcd"), ("ba", 0, "ab"), ("ba", 1, "abd")],
)
def test_pruning_leaves_the_live_run_and_the_one_before(promoted, keep, left, out, command):
    for name in promoted:
        mgmi.promote(out / "runs" / name)
    before = live(out)
    command("prune", out, "--keep", keep)
    assert (names(out), live(out)) == (left, before)


def test_a_new_fit_does_not_inherit_a_pruned_runs_place(out):
    for name in "ba":
        mgmi.promote(out / "runs" / name)
    mgmi.prune(out, 0)
    mgmi.fit(out, "pop", name="d", rerank=False)
    assert mgmi.promote(out, back=True).path.name == "b"
    with pytest.raises(mgmi.InputError, match="was live before"):
        mgmi.promote(out, back=True)


def test_a_run_of_an_earlier_build_says_so(out, caplog):
    mgmi.Run.open(out)
    assert "earlier build" not in caplog.text
    mgmi.build("cosmetics", FIXTURES.parents[1] / "data" / "cosmetics", out, overwrite=True)
    mgmi.Run.open(out)
    assert "earlier build" in caplog.text
