import shutil

import pytest

from mgmi import etl
from mgmi.features.errors import InputError
from mgmi.features.io.locks import locked
from mgmi.features.store.store import Store
from mgmi.model import tune
from mgmi.model.experiments.search_space import search_space
from mgmi.model.registry import MODELS
from mgmi.model.runs.plan import make_plan
from mgmi.model.training import selection

TINY = {"dim": 8, "min_steps": 4, "epochs": 1}


def course(study):
    return [(trial.changes, trial.valid) for trial in study.trials]


def test_a_resumed_study_goes_where_an_unbroken_one_does(out, tmp_path):
    unbroken = tune(shutil.copytree(out, tmp_path / "unbroken"), "stan", trials=9)
    begun = tune(out, "stan", trials=6)
    resumed = tune(out, "stan", trials=9)
    assert resumed.trials[:6] == begun.trials
    assert course(resumed) == course(unbroken)
    assert resumed.trials[0].changes == {}
    merits = [trial.valid["P@20"] + trial.valid["MRR@20"] for trial in resumed.trials]
    assert merits[resumed.ranking[0]] == max(merits) > merits[0]
    assert not (out / "runs").exists()


def test_test_sessions_play_no_part(sample_store, tmp_path):
    clicks = sample_store.sql(
        "SELECT session_id, item_id, split FROM clicks ORDER BY session_num, position"
    )
    start = clicks["split"].index_of("test")
    turned = clicks["item_id"][:start].append(clicks["item_id"][start:].reverse())
    studies = [
        tune(etl.build("events", log, tmp_path / name).path, "sknn", trials=3)
        for name, log in {"a": clicks, "b": clicks.with_columns(turned)}.items()
    ]
    assert course(studies[0]) == course(studies[1])


def test_no_settings_are_tried_twice_and_fixed_ones_stay(out):
    study = tune(out, "sknn", settings={"recent": "40"})
    assert sorted(trial.changes.get("neighbours", 0) for trial in study.trials) == sorted(
        [0, *(n for n in study.space["neighbours"] if n != study.plan.settings["neighbours"])]
    )
    assert study.best["recent"] == 40


def test_the_budget_stops_a_trial_that_is_under_way_but_never_the_first(out, monkeypatch):
    assert tune(out, "stmo", minutes=0, settings=TINY).trials[0].valid

    monkeypatch.setattr(selection, "perf_counter", lambda: float("inf"))
    study = tune(out, "stmo", trials=2, settings=TINY)
    assert (study.trials[1].valid, study.ranking) == (None, [0])
    monkeypatch.undo()
    assert tune(out, "stmo", trials=3, settings=TINY).trials[2].valid
    assert len(tune(out, "stmo", minutes=0, settings=TINY).trials) == 3


def test_a_trial_that_diverges_does_not_end_the_study(out, monkeypatch):
    space = {"learning_rate": [make_plan(Store.open(out), "stmo").settings["learning_rate"], 1e30]}
    monkeypatch.setattr("mgmi.model.experiments.tune.search_space", lambda *_: space)
    study = tune(out, "stmo", settings=TINY | {"cosine_scale": 0})
    assert (study.trials[1].valid, study.ranking) == ({}, [0])


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_every_model_with_settings_has_some_to_tune(sample_store, recipe):
    for model in MODELS:
        plan = make_plan(sample_store, model, recipe)
        space = search_space(plan, ())
        assert bool(space) == (model not in ("pop", "s-pop"))
        assert all(plan.settings[name] in values for name, values in space.items())


def test_a_study_has_one_writer_and_a_damaged_one_is_named(out):
    tune(out, "sknn", trials=1)
    [file] = out.glob("studies/*/study.json")
    with locked(file.parent), pytest.raises(InputError, match="another mgmi"):
        tune(out, "sknn", trials=2)
    file.write_text("{")
    with pytest.raises(InputError, match=r"study\.json is damaged"):
        tune(out, "sknn")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "pop"}, "no setting left to tune"),
        ({"minutes": float("nan")}, "--minutes"),
        ({"trials": 0}, "--trials"),
        ({"settings": {"views": "nope"}}, 'no view "nope"'),
    ],
)
def test_bad_options_leave_nothing(out, options, message):
    with pytest.raises(InputError, match=message):
        tune(out, **options)
    assert not (out / "studies").exists()
