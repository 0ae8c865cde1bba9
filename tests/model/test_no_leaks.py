"""A prediction is the same whatever comes after it, and whatever its target's time and type."""

from datetime import datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from mgmi import etl
from mgmi.features.signal_table import signal_table
from mgmi.model import fit
from mgmi.model.base import Network
from mgmi.model.registry import MODELS, model_class
from mgmi.model.training import reranking

TEST_BEGINS = datetime(2024, 1, 4, 8)
PROBES = 8
SMALL = {"dim": 8, "epochs": 1, "min_steps": 2, "catch_up_epochs": 1}


def session(name, user, start, items, step=1, event="view"):
    """`start` and `step` are minutes into the test period."""
    times = [TEST_BEGINS + timedelta(minutes=start + n * step) for n in range(len(items))]
    return [
        (name, f"u{user}", f"i{item}", time, event, 2.0 * step)
        for item, time in zip(items, times, strict=True)
    ]


def later_rows(user, other):
    """A customer's probe, with the sessions around it. `other` rewrites all that it may not see."""
    start, shift = 60 * user, 45 * other  # Some of the shifted items are new.
    probe = session(f"probe{user}", user, start + 10, [user, user + 1, user + 31, user + 2])
    if other:
        probe[-1] = (*probe[-1][:3], probe[-1][3] + timedelta(minutes=9), "purchase", 2.0)
    items, event = [user + shift + n for n in range(12, 15)], "refund" if other else "view"
    return [
        *session(f"earlier{user}", user, start, [user + 20, user + 21]),
        # A store has this visit's item only if a later session clicks it.
        *session(f"visit{user}", user, start + 3, [user + 59]),
        *session(f"overlapping{user}", user, start + 5, items, 3 + other, event),
        *session(f"touching{user}", user, start + 8, items, 1, event),
        *probe,
        *session(f"meanwhile{user}", user, start + 11, items[:1], 1, event),
        *session(f"after{user}", user + 50 * other, start + 30 + other, items, 1, event),
        *session(f"stranger{user}", 100 + user, start + 2, items, 1, event),
    ]


@pytest.fixture(scope="module")
def stores(customer_log, tmp_path_factory):
    """Two stores that differ only in what no probe may see. A third lacks an earlier session."""
    log = customer_log(80)
    log = log.with_columns(split=pl.when(pl.int_range(400) < 300).then(pl.lit("train")))
    log = log.with_columns(pl.col("split").fill_null("valid"))

    def events(other):
        rows = [(*row, "test") for user in range(PROBES) for row in later_rows(user, other)]
        return pl.concat([log, pl.DataFrame(rows, log.schema, orient="row")])

    logs = (
        events(False),
        events(True),
        events(False).filter(~pl.col("session_id").str.starts_with("earlier")),
    )
    return [etl.build("events", each, tmp_path_factory.mktemp("leaks") / "out") for each in logs]


def of_probes(store, table):
    probes = store.sessions.filter(pl.col("session_id").str.starts_with("probe"))
    rows = table.join(probes.select("session_num", "session_id"), on="session_num")
    assert rows["session_id"].n_unique() == PROBES
    return rows.drop("session_num").sort("session_id", "position", "item_num")


def fits(stores, name, rerank):
    settings = SMALL if issubclass(model_class(name), Network) else {}
    runs = [fit(store.path, name, settings=settings, rerank=rerank) for store in stores]
    ranks = [pl.read_parquet(run.path / "test_ranks.parquet") for run in runs]
    return [run.record for run in runs], list(map(of_probes, stores, ranks, strict=True))


def weights(record):
    return {name: crc for name, crc in record.checksums.items() if name != "test_ranks.parquet"}


def test_no_signal_changes_but_with_the_visitors_earlier_sessions(stores):
    first, second, third = (of_probes(store, signal_table(store, "test")) for store in stores)
    assert_frame_equal(first, second, check_exact=True)
    assert third["visitor_sessions"].max() == first["visitor_sessions"].max() - 1


@pytest.mark.parametrize("name", MODELS)
def test_no_model_learns_or_ranks_otherwise(stores, name):
    (first, second), ranks = fits(stores[:2], name, rerank=False)
    assert (weights(first), first.valid) == (weights(second), second.valid)
    assert_frame_equal(*ranks)
    assert first.test != second.test


def test_no_reranker_learns_or_ranks_otherwise(stores, monkeypatch):
    for limit in ("FEWEST_TARGETS", "FEWEST_VISITORS"):
        monkeypatch.setattr(reranking, limit, 10)
    (first, second), ranks = fits(stores[:2], "pop", rerank=True)
    assert "reranker.safetensors" in first.checksums
    assert weights(first) == weights(second)
    assert_frame_equal(*ranks)
