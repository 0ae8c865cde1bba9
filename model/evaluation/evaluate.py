"""Scoring a fitted model on sessions that came after all that it learned."""

import logging
from dataclasses import dataclass, replace
from os import PathLike
from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr
from mgmi.features.dataset.held_out import HeldOut
from mgmi.features.dataset.history import History
from mgmi.features.dataset.targets import without_robots
from mgmi.features.errors import InputError
from mgmi.features.ranking.top_k import NONE
from mgmi.features.store.inputs import numbers_in
from mgmi.features.store.manifest import PAPER_PROTOCOLS
from mgmi.features.store.store import Store
from mgmi.model.baselines.popularity import Pop, SessionPop
from mgmi.model.evaluation.intervals import intervals
from mgmi.model.evaluation.listed import listed_ranks
from mgmi.model.evaluation.metrics import CUTOFFS, accuracy
from mgmi.model.evaluation.tasks import score_tasks
from mgmi.model.nn.hardware import choose_device
from mgmi.model.progress import progress_bar
from mgmi.model.runs.artifacts import Artifacts
from mgmi.model.runs.plan import require_targets
from mgmi.model.runs.record import Run
from mgmi.model.runs.scores import Scores, TargetKind, Task, TaskScores
from mgmi.model.settings import Settings

log = logging.getLogger("mgmi")


@dataclass(frozen=True)
class Evaluation:
    model: str
    protocol: str
    test: Scores
    """With the re-ranker, if the run has one."""
    test_without_rerank: Scores | None
    baselines: dict[str, Scores]
    tasks: dict[Task, TaskScores]
    """For the rest of a basket and a visitor's next session: each list's scores."""
    ranks: pl.DataFrame
    """A row for each target. A null rank is an item that the model does not know: a miss."""


def evaluate(
    run: str | PathLike[str], out: str | PathLike[str] | None = None, device: str = "auto"
) -> Evaluation:
    """Score a run on the test sessions of a store, by default the one that holds it.

    On another store than it was fitted on, items are matched by id, and only sessions that start
    after the last event that it learned from are scored.

    Args:
        run: A run's folder, or a store for its live run.
        out: The store whose test split is scored.
        device: "auto", "cpu" or "cuda".

    Returns:
        The scores of the run and of the baselines, and the rank of each target.
    """
    opened = Run.open(run)
    if out is None:
        out = opened.path.resolve().parent.parent
        if not (out / "manifest.json").is_file():
            raise InputError(f"{opened.path} is not inside a store. Name the store to score it on.")
    store = Store.open(out)
    require_targets(store, "test")
    sessions = unseen_sessions(opened, store)
    artifacts = Artifacts.load(opened, choose_device(device))
    record = opened.record
    # A run of format 1 recorded its scores on every target, and gives them again.
    as_recorded = record.format == 1 and store.has_data_of(record.fingerprint, record.price_levels)
    return score_sessions(record.model, artifacts, store, sessions, keep_robots=as_recorded)


def unseen_sessions(run: Run, store: Store) -> NDArray[np.int64]:
    record, test = run.record, store.split_range("test")
    sessions = np.arange(test.start, test.stop)
    same = store.has_data_of(record.fingerprint, record.price_levels)
    if same and not record.all_data:
        return sessions
    if same:
        raise InputError(f"{run.path} learned from all of {store.path}. Score it on a newer store.")
    started_at = store.history("test").started_at
    if started_at is None or record.learned_until is None:
        raise InputError(
            f"{run.path} was fitted on other data than {store.path} holds, and without times there "
            "is no telling which sessions it has seen. Fit on this store, or give both times."
        )
    later = sessions[started_at[sessions] > round(record.learned_until.timestamp() * 1e6)]
    until = (
        f"{record.learned_until:%Y-%m-%d %H:%M:%S} UTC, the last moment that the run learned from"
    )
    if not len(later):
        raise InputError(
            f"no test session of {store.path} starts after {until}. Use a newer store."
        )
    if len(later) < len(sessions):
        log.info(f"Leaving out {len(sessions) - len(later):,} test sessions from before {until}.")
    return later


def score_sessions(
    name: str,
    artifacts: Artifacts,
    store: Store,
    sessions: NDArray[np.int64],
    keep_robots: bool = False,
) -> Evaluation:
    everything, ranker, history = store.history("test"), artifacts.ranker, artifacts.model.history
    all_targets = everything.is_target[everything.sessions.entries(sessions)].sum()
    if store.manifest.protocol not in PAPER_PROTOCOLS and not keep_robots:
        wanted = without_robots(everything.sessions, everything.is_target)
        everything = replace(everything, is_target=wanted)
    numbers = numbers_in(artifacts.items["item_id"], store.items["item_id"])
    test, clicks = (
        HeldOut.of(history, everything, sessions, numbers),
        everything.sessions.take(sessions),
    )
    targets = test.targets
    if cut := int(all_targets - len(targets)):
        log.info(f"Left out {cut:,} test targets, from the ends of sessions as long as a robot's.")
    kinds = kinds_of(test, clicks, history)

    def scores(ranks: NDArray[np.int32], **more: object) -> Scores:
        by_kind = {kind: accuracy(ranks[rows]) for kind, rows in kinds.items()}
        whole = {**accuracy(ranks), "intervals": intervals(ranks, targets.rows)}
        return cast(Scores, whole | by_kind | more)

    with progress_bar("Scoring", len(targets)) as advance:
        ranks, tops = ranker.rank(targets, max(CUTOFFS), advance)
    results = [
        scores(stage, **coverage(top, history.item_count), robot_targets=cut)
        for stage, top in zip(ranks, tops, strict=True)
    ]
    table = pl.DataFrame({
        "session_num": sessions[targets.rows],
        "position": test.positions,
        "item_num": clicks.indices[test.places],
        "is_repeat": kinds["repeat"],
        "is_new_item": kinds["new_items"],
        "rank": pl.Series(ranks[-1]).replace(0, None),
        "rank_without_rerank": pl.Series(ranks[0]).replace(0, None),
    })  # fmt: skip
    return Evaluation(
        model=name,
        protocol=store.manifest.protocol,
        test=results[-1],
        test_without_rerank=results[0] if len(results) > 1 else None,
        baselines={
            baseline: scores(listed_ranks(kind(Settings(bestsellers=False), history), targets))
            for baseline, kind in {"pop": Pop, "s-pop": SessionPop}.items()
        },
        tasks=score_tasks(name, ranker, test, clicks, everything.baskets),
        ranks=table,
    )


def kinds_of(test: HeldOut, clicks: Csr, history: History) -> dict[TargetKind, NDArray[np.bool_]]:
    """Say which targets are of each kind. `clicks` are the sessions, with no item unknown."""
    targets, places = test.targets, test.places
    repeat = ~clicks.first_occurrences()[places]
    of_last = clicks.indices[places] == clicks.indices[places - 1]
    kinds: dict[TargetKind, NDArray[np.bool_]] = {
        "repeat": repeat,
        "repeat_of_last": of_last,
        "repeat_of_earlier": repeat & ~of_last,
        "new": ~repeat,
        "new_items": np.append(history.clicks_per_item, 0)[targets.items] == 0,
    }
    if targets.pasts:
        kinds["returning_visitors"], kinds["new_visitors"] = targets.returning, ~targets.returning
        kinds["new_to_visitor"] = targets.returning & ~repeat & ~targets.pasts.hold(targets.items)
    return kinds


def coverage(tops: NDArray[np.int32], item_count: int) -> dict[str, float]:
    """The share of the model's items that stand in at least one list, in percent."""
    shown = {cutoff: np.setdiff1d(tops[:, :cutoff], [NONE]) for cutoff in CUTOFFS}
    return {f"coverage@{k}": 100 * len(items) / item_count for k, items in shown.items()}
