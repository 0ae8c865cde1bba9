import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from mgmi import etl
from mgmi.model import fit

ROOT = Path(__file__).parents[2]
RAW = ROOT.parent / "shared" / "data" / "raw"
LOG = ROOT / "data" / "events" / "log.csv"
QUICK = ("--epochs", 1, "--set", "dim=16", "--set", "min_steps=4", "--set", "catch_up_epochs=1")
MEASURES = {"targets", "P@10", "MRR@10", "P@20", "MRR@20"}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    out = etl.build("events", LOG, tmp_path_factory.mktemp("main-job") / "out").path
    fit(out, epochs=1, settings={"dim": 16, "min_steps": 4, "catch_up_epochs": 0})
    return out


@pytest.fixture
def out(fitted, tmp_path):
    return shutil.copytree(fitted, tmp_path / "out")


@pytest.mark.parametrize("month", ["2019-dec", "2020-jan"])
def test_the_four_commands_on_real_cosmetics_rows(month, command):
    raw = RAW / f"cosmetics-{month}"
    if not raw.is_dir():
        pytest.skip(f"needs the Cosmetics rows in {raw}")

    def rows(query):
        return json.loads(command("sql", "out", query, "--format", "json").out)

    command("etl", "cosmetics", raw, "out")
    splits = rows("select split, sum(length - 1)::int as targets from sessions group by 1")
    targets = {row["split"]: row["targets"] for row in splits}
    assert set(targets) == {"train", "valid", "test"}

    record = json.loads(command("fit", "out", *QUICK, "--json").out)
    assert (Path(record["run"]) / "run.json").is_file()
    assert min(record["seconds"], record["train_targets_per_second"]) > 0
    assert record["test"].keys() >= MEASURES
    assert record["test"]["targets"] == targets["test"]
    assert json.loads(command("evaluate", "out", "--json").out)["test"] == record["test"]

    known = [row["item_id"] for row in rows("select item_id from items where known_from != 'test'")]
    best = json.loads(command("recommend", "out", *known[:2], "-k", 3, "--json").out)
    assert [set(row) for row in best] == [{"rank", "item_id", "score"}] * 3
    assert [row["rank"] for row in best] == [1, 2, 3]
    assert {row["item_id"] for row in best} <= set(known)


def test_a_re_ranked_fit_gives_the_result_without_it_too(command, out, monkeypatch):
    monkeypatch.setattr("mgmi.model.training.reranking.FEWEST_TARGETS", 1)
    record = json.loads(command("fit", out, "--model", "pop", "--json").out)
    assert record["reranked"]
    assert record["test"].keys() & record["test_without_rerank"].keys() >= MEASURES
    assert record["test"]["MRR@20"] != record["test_without_rerank"]["MRR@20"]
    lines = command("evaluate", out).out.splitlines()
    names = [line.split("  ")[0] for line in lines[3:7]]
    assert names == ["pop, re-ranked", "pop", "s-pop", ""]
    assert lines[7].startswith("pop, re-ranked, with 95% intervals: P@20 100.00 (39.0 to 100.0)")


def test_signals_are_written_for_the_split(command, out):
    command("signals", out, "--split", "test", "--output", "signals.parquet")
    test = pl.read_parquet(out / "sessions.parquet").filter(split="test")
    assert set(pl.read_parquet("signals.parquet")["session_num"]) == set(test["session_num"])


def test_a_store_without_test_targets_is_fitted_but_not_scored(command):
    command("etl", "events", LOG, "all", "--split", "90/10/0")
    assert "has no test score" in command("fit", "all", "--model", "pop").out
    assert "all has no targets" in command("evaluate", "all", code=2).err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit nowhere", "not a store"),
        ("fit out/runs/mgmi", "not a store"),
        ("fit out --set dim", "Write KEY=VALUE"),
        ("fit out --set dim=wide", "dim=wide"),
        ("fit out --set views=colour", 'no view "colour"'),
        ("evaluate out/runs", "neither a run nor a store"),
        ("evaluate out/runs/mgmi nowhere", "not a store"),
        ("signals out --output signals.txt", "no known format"),
        ("signals out --output signals.csv --split train", "valid or test"),
        ("signals out --output out/events.parquet", "Name another file"),
        ("models mgm", 'no model "mgm"'),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(line, message, command, out, contents):
    before = contents(out.parent)
    printed = command(*line.split(), code=2)
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert message in printed.err
    assert contents(out.parent) == before


def test_a_run_whose_settings_were_edited_is_refused(command, out):
    record = out / "runs" / "mgmi" / "run.json"
    record.write_text(record.read_text().replace('"dim": 16', '"dim": 32'))
    assert "run.json is damaged" in command("recommend", out, "001", code=2).err
