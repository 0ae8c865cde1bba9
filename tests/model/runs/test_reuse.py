"""Which of a store's runs are used: none that is unreadable, and none that other code made."""

import shutil
from pathlib import Path

import pytest

from mgmi.model import Run, compare, fit, tune
from mgmi.model.runs import plan
from mgmi.model.runs.code import source_hash
from mgmi.model.runs.record import finished_runs


@pytest.fixture
def out(tmp_path):
    return shutil.copytree(Path(__file__).parents[2] / "fixtures" / "store-v1", tmp_path / "out")


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1}', '{"format": 99}', None])
def test_an_unreadable_record_blocks_no_other_run(text, out, caplog):
    good, record = fit(out, "pop"), out / "runs" / "bad" / "run.json"
    record.parent.mkdir()
    if text is None:
        record.mkdir()
    else:
        record.write_text(text)
    assert Run.open(out).path == good.path
    assert "Left out the run bad" in caplog.text


def test_a_comparison_fits_again_beside_its_damaged_run(out):
    [name] = compare(out, ["pop"]).results[0].runs
    (out / "runs" / name / "run.json").write_text("{")
    assert compare(out, ["pop"]).results[0].runs == [f"{name}-2"]


def test_other_code_reuses_no_run_and_no_study(out, monkeypatch):
    for code, made in [("one", 1), ("one", 1), ("another", 2)]:
        monkeypatch.setattr(plan, "CODE", code)
        compare(out, ["pop"])
        tune(out, "sknn", trials=1)
        assert len(finished_runs(out)) == len(list((out / "studies").iterdir())) == made


def test_other_code_resumes_no_fit(out, monkeypatch, caplog):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(plan, "CODE", "another")
        patch.setattr("mgmi.model.training.fit.run_plan", interrupt)
        fit(out, "pop")
    with caplog.at_level("INFO", "mgmi"):
        assert fit(out, "pop", resume=True).path.name == "pop-2"
    assert "begun by other code" in caplog.text


def test_the_hash_follows_the_source_and_not_its_place(tmp_path):
    (tmp_path / "a" / "nn").mkdir(parents=True)
    (tmp_path / "a" / "nn" / "layer.py").write_text("rate = 1")
    copy = shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert source_hash(copy) == source_hash(tmp_path / "a")
    (copy / "nn" / "layer.py").write_text("rate = 2")
    assert source_hash(copy) != source_hash(tmp_path / "a")
