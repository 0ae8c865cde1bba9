"""The run that an update makes: what it knows, how it is judged, and when it goes live."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

import mgmi
from mgmi.model.registry import MODELS
from mgmi.model.runs.daily import Day
from mgmi.model.runs.record import Origin
from mgmi.model.updating import learning, successor
from mgmi.model.updating.judging import Ranks, drift, gain_of

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"


def answer(run, items, **options):
    return [row["item_id"] for row in mgmi.Recommender.load(run).recommend(items, **options)]


def with_novelty(log):
    """After sku7, most visitors now go to a new item."""
    follows = pl.col("item_id").shift().over("session_id").is_in(["sku7", "sku8", "sku9"])
    return log.with_columns(item_id=pl.when(follows).then(pl.lit("novelty")).otherwise("item_id"))


def test_the_daily_figure_is_the_old_runs_on_sessions_it_never_saw(out, tea, command):
    day, old = tea.days(10, 11), mgmi.Recommender.load(out)
    seen = tea.days(0, 10)["session_id"].implode()
    day = day.filter(~pl.col("session_id").is_in(seen)).with_columns(user_id=None)
    day.write_csv("day.csv")
    done = json.loads(command("update", out, "day.csv", "--json").out)
    kept, hits = mgmi.Store.open(out).sql("FROM clicks ORDER BY session_num, position"), []
    for _, session in kept.join(day, on="session_id", how="semi").group_by("session_id"):
        clicks = session.select("item_id", "event", "time").to_dicts()
        for stop in range(1, len(clicks)):
            best = old.recommend(clicks[:stop], 20, include_last=True)
            hits.append(clicks[stop]["item_id"] in [row["item_id"] for row in best])
    assert (done["daily"]["run"], done["daily"]["day"]) == ("mgmi", "2024-03-13")
    assert done["daily"]["targets"] == len(hits)
    assert done["daily"]["p20"] == pytest.approx(100 * np.mean(hits), abs=0.5)
    assert mgmi.Run.open(out).path == Path(done["run"]) == out / "runs" / "mgmi-2024-03-13"
    assert mgmi.Store.open(out).sql("SELECT p20 FROM daily").item() == done["daily"]["p20"]
    assert f"{done['daily']['p20']:.2f}" in command("info", out).out


def test_a_new_item_and_a_new_visitor_are_known_the_next_day(out, tea):
    day = with_novelty(tea.days(10, 11))
    last = pl.col("session_id") == day.filter(pl.len().over("session_id") > 3)["session_id"].max()
    day = day.with_columns(user_id=pl.when(last).then(pl.lit("newcomer")).otherwise("user_id"))
    assert mgmi.update(out, day).promoted
    assert "novelty" in answer(out, ["sku8"], k=10)
    assert not mgmi.Recommender.load(out).recommend([], user_id="newcomer").popular


def test_a_worse_run_is_kept_and_does_not_go_live(out, tea, monkeypatch):
    def unlearn(model, moments, *_):
        model.item_embedding.weight.data.normal_(0, 99, generator=torch.Generator().manual_seed(0))
        model.freeze()
        return moments

    with monkeypatch.context() as patch:
        patch.setattr(successor, "learn", unlearn)
        done = mgmi.update(out, tea.days(10, 11))
        late = tea.days(10, 11).tail(1).with_columns(pl.col("time") + pl.duration(seconds=1))
        assert not mgmi.update(out, late).promoted
    assert done.daily.gain + done.daily.margin < 0 and not done.promoted
    assert mgmi.Run.open(out).path.name == "mgmi" and mgmi.Run.open(done.run)
    # The next update starts from the live run again, and learns both days.
    later = mgmi.update(out, tea.days(11, 12))
    assert later.promoted and later.daily.run == "mgmi"
    assert mgmi.promote(out, back=True).path.name == "mgmi"


def test_late_rows_alone_give_no_figure_and_still_reach_the_run(out, tea, command):
    last = tea.days(9, 10).filter(pl.len().over("session_id") > 2).tail(1)
    last.with_columns(pl.col("time") + pl.duration(seconds=1)).write_csv("late.csv")
    clicks = len(mgmi.Recommender.load(out).artifacts.model.history.is_target)
    assert "too few new sessions" in command("update", out, "late.csv").out
    assert len(mgmi.Recommender.load(out).artifacts.model.history.is_target) == clicks + 1
    assert mgmi.Store.open(out).sql("FROM daily").is_empty()


def test_weights_follow_ids_when_the_store_numbers_all_afresh(out, tea):
    def scores():
        rows = mgmi.Recommender.load(out).recommend(["sku3", "sku20"], 59)
        return {row["item_id"]: row["score"] for row in rows}

    before, numbers = scores(), mgmi.Store.open(out).items["item_id"]
    store = mgmi.build(
        "events", tea.days(3, 10), out, config=out, catalog=tea.catalog, overwrite=True
    )
    assert not store.items["item_id"].equals(numbers)
    mgmi.update(out, catalog=pl.DataFrame({"item_id": ["sku1"], "colour": ["red"]}))
    assert mgmi.Run.open(out).record.made_by == "update"
    assert scores() == pytest.approx(before, abs=1e-4)


def test_a_change_to_the_first_item_leaves_the_other_items_their_vectors(out):
    def vectors():
        loaded = mgmi.Recommender.load(out)
        return dict(zip(loaded.ids, loaded.artifacts.model.item_vectors(), strict=True))

    before = vectors()
    first = next(iter(before))
    mgmi.update(out, catalog=pl.DataFrame({"item_id": first, "title": "new words", "price": 999}))
    after = vectors()
    moved = {item: np.linalg.norm(before[item] - after[item]) for item in before}
    # The hypergraph passes a little of the change on to the items that share its sessions.
    assert max(moved, key=moved.get) == first and np.median(list(moved.values())) < 0.01


def test_a_catalogue_alone_adds_and_changes_items_with_no_training(out, tea, monkeypatch):
    monkeypatch.setattr(learning, "Trainer", None)
    rows = [("fresh", "tea kind1 size1", "aisle0", 6.0), ("sku1", "Oolong", None, 99.0)]
    done = mgmi.update(
        out, catalog=pl.DataFrame(rows, ["item_id", "title", "category", "price"], orient="row")
    )
    assert done.promoted and done.daily is None
    details = mgmi.Recommender.load(out).details(["fresh", "sku1", "sku2"])
    assert details.select("title", "category_id", "price").rows() == [
        ("tea kind1 size1", "aisle0", 6),
        ("Oolong", "aisle0", 99),
        ("tea kind2 size2", "aisle0", 7),
    ]
    assert "fresh" in answer(out, ["sku0"], k=99)


@pytest.fixture(scope="module")
def two_days(tea, tmp_path_factory):
    out = tmp_path_factory.mktemp("two") / "out"
    return mgmi.build("events", tea.days(0, 1).head(200), out, catalog=tea.catalog).path


@pytest.mark.parametrize("model", sorted(set(MODELS) - {"mgmi"}))
def test_every_model(model, two_days, tea, tmp_path):
    out = shutil.copytree(two_days, tmp_path / "out")
    is_network = "dim" in mgmi.model.registry.model_class(model).settings_class.model_fields
    settings = {"dim": 8, "epochs": 1, "catch_up_epochs": 0} if is_network else {}
    mgmi.fit(out, model, settings=settings, rerank=False, all_data=True)
    done = mgmi.update(out, with_novelty(tea.days(1, 2).head(200)))
    assert "novelty" in answer(done.run, ["sku8"], k=99)


def test_a_store_and_a_run_of_format_1(tmp_path):
    out = shutil.copytree(FIXTURES / "store-v1", tmp_path / "out")
    shutil.copytree(FIXTURES / "run-v1", out / "runs" / "old")
    before = mgmi.Store.open(out)
    log = before.sql("SELECT session_id, user_id, item_id, time, event FROM clicks ORDER BY time")
    later = log.with_columns(pl.col("session_id") + "b", pl.col("time") + pl.duration(days=20))
    done = mgmi.update(out, pl.concat([log, later]))
    after = mgmi.Store.open(out)
    assert (done.events, done.daily.run) == (len(log), "old")
    assert after.sessions["items"].to_list()[:20] == before.sessions["items"].to_list()[:20]
    columns = ["item_id", "title", "category_id", "price", "price_level"]
    assert (
        after.items.select(columns)
        .sort("item_id")
        .equals(before.items.select(columns).sort("item_id"))
    )
    assert answer(done.run, [log["item_id"][0]], k=3)

    mgmi.promote(out / "runs" / "old")
    with pytest.raises(mgmi.InputError, match="Fit once"):
        mgmi.update(out, later.with_columns(pl.col("session_id") + "c"))


def test_the_margin_is_students_over_sessions():
    """Four sessions of one target: three are lost at rank 1, and one is the same."""
    sessions = np.arange(4)
    gain, margin = gain_of(
        Ranks(np.array([0, 0, 0, 1]), sessions), Ranks(np.ones(4, int), sessions)
    )
    assert (gain, margin) == pytest.approx((-150, 3.182 * 100 / 2))


@pytest.mark.parametrize(
    ("figures", "test_p20", "sessions", "reason"),
    [
        ([50] * 7 + [47] * 7, None, 100, None),
        ([50] * 7 + [43] * 7, None, 100, "from 50.0 to 43.0"),
        ([44], 50, 100, None),
        ([42], 50, 100, "from 50.0 to 42.0"),
        ([50], 50, 151, "151 sessions"),
    ],
)
def test_drift(figures, test_p20, sessions, reason):
    same = {"day": None, "updated_at": datetime.now(UTC), "run": "a", "fit": "a", "new_run": "b"}
    same |= {"sessions": 9, "targets": 99, "mrr20": 1, "gain": 0, "margin": 0, "promoted": True}
    days = [Day(p20=p20, p20_low=p20 - 2, p20_high=p20 + 2, **same) for p20 in figures]
    # A pruned fit had the same name, and better days.
    fitted = datetime(2024, 1, 1, tzinfo=UTC)
    pruned = [days[0].model_copy(update={"p20": 90, "updated_at": fitted.replace(2023)})] * 7
    origin = Origin(fit="a", finished_at=fitted, sessions=100, test_p20=test_p20)
    found = drift(origin, pruned + days, sessions)
    assert found is None if reason is None else reason in found
