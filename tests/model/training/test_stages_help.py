"""Each stage after the epochs gains on a log that is made for it."""

import numpy as np
import polars as pl

from mgmi import etl
from mgmi.model import fit

SMALL = {"dim": 16, "epochs": 2, "min_steps": 15, "recent_last": 0}


def store_of(folder, step, sessions=600):
    """Each session walks on from a random item, by the step that `step` gives for its number."""
    starts = np.random.default_rng(0).integers(41, size=sessions)
    rows = [(n, (start + k * step(n)) % 41) for n, start in enumerate(starts) for k in range(4)]
    log = pl.DataFrame(rows, ["session_id", "item_id"], orient="row")
    return etl.build("events", log, folder / "out")


def fitted(store, rerank=False, **changes):
    return fit(store, "stmo", settings=SMALL | changes, rerank=rerank).record


def test_recency_fine_tuning_follows_a_taste_that_changed_late_in_training(tmp_path):
    store = store_of(tmp_path, lambda session: 1 if session < 432 else 7)
    assert fitted(store).valid["MRR@20"] > fitted(store, dwell=False).valid["MRR@20"] + 10


def test_fine_tuning_on_validation_follows_a_taste_that_changed_after_training(tmp_path):
    store = store_of(tmp_path, lambda session: 1 if session < 480 else 7)
    with_it, without = (fitted(store, dwell=False, catch_up_epochs=n) for n in (6, 0))
    assert with_it.valid == without.valid
    assert with_it.test["MRR@20"] > without.test["MRR@20"] + 10


def test_the_reranker_adds_what_the_network_cannot_see(tmp_path, monkeypatch):
    """The next item follows from the last two, and this network reads only the last."""
    monkeypatch.setattr("mgmi.model.training.reranking.FEWEST_TARGETS", 100)
    record = fitted(store_of(tmp_path, lambda session: 1 + session % 4), True, catch_up_epochs=0)
    assert record.test["MRR@20"] > record.test_without_rerank["MRR@20"] + 10
