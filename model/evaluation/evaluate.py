"""Scoring a fitted model on sessions that came after all that it learned."""

import logging
from dataclasses import dataclass
from os import PathLike

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr
from mgmi.features.dataset.targets import Targets, locate
from mgmi.features.errors import InputError
from mgmi.features.ranking.top_k import NONE, ranks_of, top_items
from mgmi.features.store.store import Store
from mgmi.model.baselines.popularity import Pop, SessionPop
from mgmi.model.evaluation.metrics import CUTOFFS, accuracy
from mgmi.model.nn.hardware import choose_device
from mgmi.model.progress import progress_bar
from mgmi.model.ranking.scoring import for_each_chunk, rank_targets, scores_of
from mgmi.model.runs.artifacts import Artifacts
from mgmi.model.runs.plan import require_targets
from mgmi.model.runs.record import Run, Scores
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
    ranks: pl.DataFrame
    """A row for each target. A null rank is an item that the model does not know: a miss."""


def evaluate(
    run: str | PathLike[str], out: str | PathLike[str] | None = None, device: str = "auto"
) -> Evaluation:
    """Score a run on the test sessions of a store, by default the one that holds it.

    On another store than it was fitted on, items are matched by id, and only sessions that start
    after the last event that it learned from are scored.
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
    return score_sessions(opened.record.model, artifacts, store, sessions)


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
    name: str, artifacts: Artifacts, store: Store, sessions: NDArray[np.int64]
) -> Evaluation:
    everything, model = store.history("test"), artifacts.model
    clicks = everything.sessions.take(sessions)
    wanted = everything.is_target[everything.sessions.entries(sessions)]
    numbers = artifacts.numbers_of(store.items["item_id"])
    targets = Targets.to_score(Csr(clicks.offsets, numbers[clicks.indices]), wanted)

    events, owners = locate(clicks, wanted)
    popularity = np.append(model.history.clicks_per_item, 0)
    kinds = {"repeat": repeats(clicks)[events], "new_items": popularity[targets.items] == 0}
    kinds["new"] = ~kinds["repeat"]
    table = pl.DataFrame({
        "session_num": sessions[owners],
        "position": events - clicks.offsets[owners],
        "item_num": clicks.indices[events],
        "is_repeat": kinds["repeat"],
        "is_new_item": kinds["new_items"],
    })  # fmt: skip

    def scores(ranks: NDArray[np.int32]) -> Scores:
        return accuracy(ranks) | {kind: accuracy(ranks[rows]) for kind, rows in kinds.items()}

    ranks, tops = rank_in_stages(artifacts, targets)
    results = [
        scores(stage) | coverage(top, len(artifacts.items))
        for stage, top in zip(ranks, tops, strict=True)
    ]
    columns = {"rank": ranks[-1], "rank_without_rerank": ranks[0]}
    return Evaluation(
        model=name,
        protocol=store.manifest.protocol,
        test=results[-1],
        test_without_rerank=results[0] if artifacts.reranker else None,
        baselines={
            baseline: scores(rank_targets(kind(Settings(), model.history), targets))
            for baseline, kind in {"pop": Pop, "s-pop": SessionPop}.items()
        },
        ranks=table.with_columns(pl.Series(k, v).replace(0, None) for k, v in columns.items()),
    )


def rank_in_stages(
    artifacts: Artifacts, targets: Targets
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Ranks (stages, targets) and best items (stages, targets, 20): the model's own, then the
    re-ranker's if there is one."""
    stages = 2 if artifacts.reranker else 1
    ranks = np.empty((stages, len(targets)), np.int32)
    tops = np.empty((stages, len(targets), max(CUTOFFS)), np.int32)

    def rank(part: Targets, rows: slice) -> None:
        scores = scores_of(artifacts.model, part)
        for stage in range(stages):
            if stage and artifacts.reranker:
                artifacts.reranker.rerank(part, scores)
            ranks[stage, rows] = ranks_of(scores, part.items)
            tops[stage, rows] = top_items(scores, max(CUTOFFS))
        advance(len(part))

    with progress_bar("Scoring", len(targets)) as advance:
        for_each_chunk(artifacts.model, targets, rank)
    return ranks, tops


def coverage(tops: NDArray[np.int32], item_count: int) -> dict[str, float]:
    """The share of the model's items that stand in at least one list, in percent."""
    shown = {cutoff: np.setdiff1d(tops[:, :cutoff], [NONE]) for cutoff in CUTOFFS}
    return {f"coverage@{k}": 100 * len(items) / item_count for k, items in shown.items()}


def repeats(sessions: Csr) -> NDArray[np.bool_]:
    """For each click, whether its session has had that item before."""
    keys = pl.Series(sessions.owners() << 32 | sessions.indices)
    return ~keys.is_first_distinct().to_numpy()
