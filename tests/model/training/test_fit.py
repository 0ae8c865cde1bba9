import json
import shutil
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from mgmi import etl
from mgmi.features import Store
from mgmi.features.dataset.targets import ROBOT
from mgmi.features.errors import InputError
from mgmi.features.signal_table import signal_table
from mgmi.features.store.summary import summary
from mgmi.model import Recommender, Run, evaluate, fit
from mgmi.model.runs.plan import make_plan
from mgmi.model.settings import ITEM_IDS_ALONE, NetworkSettings
from mgmi.model.training import epochs, fine_tuning, reranking
from mgmi.model.training.trainer import Trainer, training_targets

QUICK = {"dim": 16, "epochs": 2, "min_steps": 8, "catch_up_epochs": 1}
START = datetime(2024, 1, 1)


def log(sessions=600, seed=0, first=0):
    """Sessions that mostly step from an item to the next, one an hour."""
    random, rows = np.random.default_rng(seed), []
    for session in range(first, first + sessions):
        item = random.integers(60)
        for click in range(5):
            time = START + timedelta(hours=session, minutes=click)
            rows.append((f"s{session}", f"i{item}", time, item % 4, 1.0 + item % 9 + click / 10))
            item = (item + 1) % 60 if random.random() < 0.7 else random.integers(60)
    return pl.DataFrame(rows, ["session_id", "item_id", "time", "category", "price"], orient="row")


def ctrl_c(*arguments):
    raise KeyboardInterrupt


def rewritten(events, hours):
    """With other items, some of them new, and other prices, from that hour on."""
    later = pl.col("time") >= START + timedelta(hours=hours)
    other = "i" + (pl.int_range(pl.len()) * 7 % 90).cast(pl.String)
    return events.with_columns(
        item_id=pl.when(later).then(other).otherwise("item_id"),
        price=pl.when(later).then(pl.col("price") * 50).otherwise("price"),
    )


@pytest.fixture(autouse=True)
def small_reranker(monkeypatch):
    monkeypatch.setattr(reranking, "FEWEST_TARGETS", 100)
    monkeypatch.setattr(reranking, "LEAST_STEPS", 40)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return etl.build("events", log(), tmp_path_factory.mktemp("fitting") / "out").path


@pytest.fixture
def out(built, tmp_path):
    return shutil.copytree(built, tmp_path / "out")


@pytest.mark.parametrize("model", ["mgmi", "pop"])
def test_rewriting_the_test_period_changes_nothing_that_is_learned(model, out, tmp_path):
    other = etl.build("events", rewritten(log(), 540), tmp_path / "other").path
    settings = QUICK | {"views": "frequency+time_of_day"} if model == "mgmi" else {}
    first, second = (fit(store, model, settings=settings).record for store in (out, other))
    differing = {name for name, _ in first.checksums.items() ^ second.checksums.items()}
    assert differing == {"test_ranks.parquet"}
    assert first.valid == second.valid
    assert first.test["P@20"] != second.test["P@20"]
    assert first.reranked
    assert second.test["targets"] == 240
    assert second.test["new_items"]["targets"] > 0
    assert second.test["new_items"]["P@20"] == 0


def test_signals_are_frozen_at_the_start_of_their_split(tmp_path):
    first = etl.build("events", log(), tmp_path / "first")
    second = etl.build("events", rewritten(log(), 500), tmp_path / "second")
    tables = [signal_table(store, "valid") for store in (first, second)]
    earlier = [table.filter(pl.col("session_num") < 500) for table in tables]
    assert earlier[0]["session_num"].unique().to_list() == list(range(480, 500))
    assert_frame_equal(*earlier)
    assert not tables[0].equals(tables[1])
    assert 0.7 < tables[0]["is_next"].sum() / 240 <= 1


def test_scores_follow_from_what_recommend_returns(out):
    run = fit(out, "s-pop", settings=ITEM_IDS_ALONE)
    assert run.record.test["MRR@20"] > run.record.test_without_rerank["MRR@20"] + 20
    assert run.record.test_without_rerank.items() >= run.record.baselines["s-pop"].items()
    recommender, ranks = Recommender.load(run.path), []
    for session in pl.read_parquet(out / "sessions.parquet").filter(split="test")["items"]:
        for position in range(1, len(session)):
            rows = recommender.recommend(session[:position], k=60, include_last=True)
            best = [row["item_id"] for row in rows]
            ranks.append(best.index(session[position]) + 1)
    assert pl.read_parquet(run.path / "test_ranks.parquet")["rank"].to_list() == ranks
    for name, value in {
        "P@10": sum(rank <= 10 for rank in ranks),
        "MRR@20": sum(1 / rank for rank in ranks if rank <= 20),
        "NDCG@10": sum(1 / np.log2(rank + 1) for rank in ranks if rank <= 10),
    }.items():
        assert run.record.test[name] == pytest.approx(100 * value / len(ranks))


def test_a_seed_decides_the_result_and_no_run_is_replaced(out):
    runs = [fit(out, settings=QUICK, seed=seed, rerank=False) for seed in (1, 1, 2)]
    assert [run.path.name for run in runs] == ["mgmi", "mgmi-2", "mgmi-3"]
    weights = [run.record.checksums["weights.safetensors"] for run in runs]
    assert weights[0] == weights[1] != weights[2]
    assert Run.open(out).path == runs[2].path


@pytest.mark.parametrize("steps", [3, 12, 19])
def test_a_resumed_fit_ends_where_an_unbroken_one_does(steps, out, monkeypatch):
    step, left = Trainer.step, iter(range(steps))

    def interrupt(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return step(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", interrupt)
        fit(out, settings=QUICK | {"catch_up_epochs": 4}, seed=5)
    with pytest.raises(InputError, match="no finished fit"):
        Run.open(out)
    with pytest.raises(InputError, match="other options"):
        fit(out, seed=6, resume=True)
    resumed = fit(out, resume=True)
    unbroken = fit(out, settings=QUICK | {"catch_up_epochs": 4}, seed=5)
    assert resumed.path.name == "mgmi"
    assert resumed.record.checksums == unbroken.record.checksums
    assert {path.name for path in resumed.path.iterdir()} == {
        *resumed.record.checksums,
        "run.json",
    }


def test_resume_passes_over_other_models_and_earlier_builds(out, monkeypatch, caplog):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", ctrl_c)
        fit(out, "gru4rec", settings=QUICK)
    assert fit(out, "pop", resume=True).path.name == "pop"
    etl.build("events", log(seed=1), out, overwrite=True)
    with caplog.at_level("INFO", "mgmi"):
        assert fit(out, "gru4rec", settings=QUICK, resume=True).path.name == "gru4rec-2"
    assert "gru4rec was begun on an earlier build" in caplog.text
    listed = {run["name"]: run["build"] for run in summary(Store.open(out))["runs"]}
    assert listed == {"pop": "earlier", "gru4rec-2": "this"}


def test_a_fit_with_other_price_levels_is_resumed_with_them(out, monkeypatch):
    coarse = Store.open(out).with_price_levels(3)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", ctrl_c)
        fit(coarse, settings=QUICK, rerank=False)
    resumed, unbroken = fit(out, resume=True), fit(coarse, settings=QUICK, rerank=False)
    assert (resumed.path.name, resumed.record.checksums) == ("mgmi", unbroken.record.checksums)


def test_a_store_and_a_run_stand_for_their_folders(out):
    run = fit(Store.open(out).with_price_levels(3), "pop")
    assert run.record.price_levels == 3
    assert evaluate(run, Store.open(out)).test == run.record.test
    assert Recommender.load(run).run == run


def test_small_logs_get_softer_scores_unless_told_otherwise(out):
    def scale(**options):
        return make_plan(Store.open(out), **options).settings["cosine_scale"]

    assert (scale(), scale(changes={"cosine_scale": 12}), scale(recipe="paper")) == (10, 12, 0)


def test_training_stops_early_and_keeps_the_best_epoch(out, monkeypatch):
    merits = iter([10.0, 30.0, 20.0, 25.0, 10.0, 30.0])
    monkeypatch.setattr(epochs, "accuracy", lambda _: {"P@20": next(merits), "MRR@20": 0})
    constant = QUICK | {"decay_every": 99, "patience": 2, "catch_up_epochs": 0}
    long, short = (fit(out, settings=constant, epochs=n, rerank=False).record for n in (9, 2))
    assert (len(long.epochs), long.best_epoch) == (4, 2)
    optimiser = {"moments.safetensors": 0}  # Its state is that after the last epoch.
    assert long.checksums | optimiser == short.checksums | optimiser


def test_a_moved_run_needs_no_store_and_matches_items_by_id(out, tmp_path):
    run = fit(out, settings=QUICK)
    assert evaluate(out).test == run.record.test
    before = Recommender.load(out).recommend(["i3", "i4"], k=5)
    moved = shutil.move(run.path, tmp_path / "moved")
    shutil.rmtree(out)
    assert Recommender.load(moved).recommend(["i3", "i4"], k=5) == before
    assert before[0]["item_id"] == "i5"

    # Other training sessions number the items otherwise. The test sessions are the same.
    events = pl.concat([log(540, seed=9), log().tail(300)])
    assert evaluate(moved, etl.build("events", events, tmp_path / "b").path).test == run.record.test


def test_evaluate_scores_only_sessions_that_come_later(out, tmp_path):
    run = fit(out, "s-pop", all_data=True, rerank=False)
    assert run.record.test is None
    assert run.record.learned_until.replace(tzinfo=None) == log()["time"].max()
    with pytest.raises(InputError, match="learned from all"):
        evaluate(run.path)
    stores = {"older": log(300), "newer": log(630), "timeless": log(630).drop("time")}
    paths = {name: etl.build("events", rows, tmp_path / name).path for name, rows in stores.items()}
    assert evaluate(run.path, paths["newer"]).test["targets"] == 30 * 4
    with pytest.raises(InputError, match="no test session"):
        evaluate(run.path, paths["older"])
    with pytest.raises(InputError, match="without times"):
        evaluate(run.path, paths["timeless"])


def test_a_fit_survives_its_store_being_rebuilt(out, monkeypatch):
    expected, epoch = fit(out, settings=QUICK).record, Trainer.epoch

    def rebuild_first(trainer, number, advance):
        if number == 1:
            etl.build("events", log(50, seed=3), out, overwrite=True)
        return epoch(trainer, number, advance)

    monkeypatch.setattr(Trainer, "epoch", rebuild_first)
    record = fit(out, settings=QUICK).record
    assert (record.checksums, record.test) == (expected.checksums, expected.test)


def test_a_robot_is_cut_short_in_every_split(tmp_path):
    events = log(100).select("session_id", "item_id", "time")
    robots = [
        events.head(1).select(
            session_id=pl.lit(f"robot{hour}"),
            item_id="i" + (pl.int_range(2000) % 60).cast(pl.String),
            time=START + pl.duration(hours=hour, minutes=30, milliseconds=pl.int_range(2000)),
        )
        for hour in (5, 85, 95)
    ]
    store = etl.build("events", pl.concat([events, *robots]), tmp_path / "out", ties="file")
    splits, record = store.manifest.counts.splits, fit(store.path, "pop", rerank=False).record
    learned = training_targets(store.history("train"), NetworkSettings())
    assert len(learned) == splits["train"].targets - (2000 - ROBOT)
    assert record.valid["targets"] == splits["valid"].targets - (2000 - ROBOT)
    assert record.test["targets"] == splits["test"].targets - (2000 - ROBOT)
    assert record.test["robot_targets"] == 2000 - ROBOT


def test_a_feature_that_first_appears_after_training_takes_no_other_ones_weights(tmp_path):
    later = pl.col("time") >= START + timedelta(hours=80)
    events = rewritten(log(100), 80).with_columns(category=pl.when(later).then("category"))
    stores = {"late": events.drop("price"), "never": events.drop("price", "category")}
    first, second = (
        fit(etl.build("events", rows, tmp_path / name).path, settings=QUICK).record.checksums
        for name, rows in stores.items()
    )
    assert first["weights.safetensors"] == second["weights.safetensors"]


def test_divergence_while_catching_up_saves_no_run(out, monkeypatch):
    monkeypatch.setattr(fine_tuning, "GENTLE", (1e32, 1.0))
    with pytest.raises(InputError, match="diverged"):
        fit(out, settings=QUICK | {"dwell": False}, all_data=True, rerank=False)
    assert not (out / "runs").exists()


def test_resuming_on_a_damaged_store_keeps_the_checkpoint(out, monkeypatch, contents):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fine_tuning, "fine_tune", interrupt)
        fit(out, settings=QUICK)
    array = out / "arrays" / "is_target.npy"
    array.write_bytes(array.read_bytes()[:-1] + b"\0")
    before = contents(out)
    with pytest.raises(InputError, match="is damaged"):
        fit(out, resume=True)
    assert contents(out) == before


@pytest.mark.parametrize("sessions", [3, 12])
def test_a_tiny_log_works(sessions, tmp_path):
    store = etl.build("events", log(sessions).select("session_id", "item_id"), tmp_path / "out")
    assert not fit(store.path, epochs=1).record.reranked
    assert len(Recommender.load(store.path).recommend(store.items["item_id"][:1], k=3)) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "mgm"}, 'no model "mgm"'),
        ({"recipe": "slow"}, 'no recipe "slow"'),
        ({"settings": {"dims": "4"}}, 'no setting "dims"'),
        ({"settings": {"heads": "5"}}, "must divide"),
        ({"settings": {"views": "colour"}}, 'no view "colour"'),
        ({"settings": QUICK | {"learning_rate": 1e30}}, "learning.rate"),
        ({"epochs": 0}, "epochs=0"),
        ({"seed": -1}, "seed"),
        ({"name": "../up"}, "cannot name a run"),
        ({"device": "tpu"}, "no device"),
    ],
)
def test_bad_options_change_nothing(options, message, out, contents):
    before = contents(out)
    with pytest.raises(InputError, match=message):
        fit(out, **options)
    assert contents(out) == before


def test_a_damaged_or_newer_run_is_refused(out):
    run = fit(out, "pop")
    for name in ["history.safetensors", "weights.safetensors", "items.parquet", "run.json"]:
        whole = (run.path / name).read_bytes()
        (run.path / name).write_bytes(whole[:-9])
        with pytest.raises(InputError, match=f"{name} is damaged"):
            Recommender.load(run.path)
        (run.path / name).write_bytes(whole)
    (run.path / "run.json").write_text(json.dumps(json.loads(whole) | {"format": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        Recommender.load(run.path)


def test_the_model_needs_price_and_category_where_tastes_for_them_are_planted(
    sample_store, tmp_path
):
    out = shutil.copytree(sample_store.path, tmp_path / "out")
    settings = {"dim": 16, "epochs": 2, "min_steps": 40, "catch_up_epochs": 0}

    def hits(**changes):
        return fit(out, settings=settings | changes, rerank=False).record.test["new"]["P@20"]

    whole = hits()
    assert hits(price=False) < whole - 1.5
    assert hits(category=False) < whole - 1.5


def test_a_small_log_of_many_items_draws_fewer_negatives_until_its_last_epoch(
    tmp_path, monkeypatch
):
    clicks = np.arange(15_000)
    wide = pl.DataFrame({"session_id": clicks // 5, "item_id": clicks % 4200})
    store, drawn, step = etl.build("events", wide, tmp_path / "wide"), [], Trainer.step

    def watched(trainer, *arguments):
        drawn.append(trainer.softmax.draws)
        return step(trainer, *arguments)

    monkeypatch.setattr(Trainer, "step", watched)
    settings = {"dim": 4, "epochs": 2, "min_steps": 2, "catch_up_epochs": 0}
    fit(store, "stmo", settings=settings, rerank=False)
    assert drawn == [1024] * 3 + [4096] * 3
    narrow = etl.build("events", wide.with_columns(pl.col("item_id") % 4000), tmp_path / "narrow")
    assert [make_plan(each).settings["min_steps"] for each in (store, narrow)] == [50, 100]
    for options in [{"recipe": "paper"}, {"changes": {"negatives": 8192}}]:
        assert not make_plan(store, **options).settings["early_negatives"]
