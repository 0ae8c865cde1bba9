"""The run that follows the live one, once its store has a further day or a new catalogue."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from mgmi.features.dataset.history import History
from mgmi.features.errors import InputError
from mgmi.features.store.store import Store
from mgmi.model.evaluation.intervals import intervals
from mgmi.model.evaluation.metrics import accuracy
from mgmi.model.nn.hardware import training_resources
from mgmi.model.ranking.ranker import Ranker
from mgmi.model.runs.artifacts import Artifacts
from mgmi.model.runs.carried import Carried
from mgmi.model.runs.code import CODE
from mgmi.model.runs.daily import Day
from mgmi.model.runs.folder import free_name
from mgmi.model.runs.record import RECORD, Origin, Record, Run, write_files
from mgmi.model.training.fit import UNIX_EPOCH
from mgmi.model.updating.judging import Ranks, gain_of, to_hold_back, to_score
from mgmi.model.updating.learning import carried_over, effort_for, learn
from mgmi.model.updating.numbering import Numbering, unlearned, without_sessions


@dataclass(frozen=True)
class Successor:
    """A run that has been written, and is not yet in its store."""

    record: Record
    day: Day | None
    """None if there was no new session to score."""
    is_no_worse: bool = True


@dataclass(frozen=True)
class Predecessor:
    """The live run, loaded."""

    run: Run
    artifacts: Artifacts
    carried: Carried
    numbering: Numbering
    is_current: bool
    """Whether it is of the store as that was before the update."""

    @classmethod
    def load(cls, run: Run, before: Store, after: Store, device: torch.device) -> Predecessor:
        artifacts, carried = Artifacts.load(run, device), Carried.load(run)
        history, values = artifacts.model.history, carried.feature_values
        is_current = before.has_data_of(run.record.fingerprint, run.record.price_levels)
        if values is None and is_current:
            values = before.feature_values
        kinds = after.manifest.has_times, after.manifest.baskets
        if values is None or kinds != (history.started_at is not None, history.baskets):
            raise InputError(
                f"the live run {run.path} is of an earlier build, and lacks what an update needs. "
                f"Fit once: mgmi fit {before.path} --all-data, then mgmi promote {before.path}."
            )
        return cls(run, artifacts, carried, Numbering.of(artifacts, values, after), is_current)

    @property
    def origin(self) -> Origin:
        record, sessions = self.run.record, self.artifacts.model.history.sessions.rows
        test_p20 = record.test.get("P@20") if record.test else None
        return record.origin or Origin(
            fit=self.run.path.name,
            finished_at=record.finished_at,
            sessions=sessions,
            test_p20=test_p20,
        )


@training_resources()
def write_successor(
    run: Run,
    before: Store,
    after: Store,
    added: NDArray[np.int64] | None,
    folder: Path,
    device: torch.device,
) -> Successor:
    """Write into `folder` the run that follows `run`.

    `added` numbers the sessions that are wholly new in `after`. None means that it has no new
    event at all: the run then takes the new catalogue, and learns nothing.
    """
    start, after = perf_counter(), after.with_price_levels(run.record.price_levels)
    live = Predecessor.load(run, before, after, device)
    if added is None:
        return with_catalog(live, before, after, folder, start)
    plan, ranker, known = run.record.plan, live.artifacts.ranker, live.artifacts.model.history
    history = live.numbering.with_sessions(known, after)
    recent = unlearned(known, history)
    new = added[recent[added]]
    figure, held = Ranks.of(ranker, history, to_score(history, new)), to_hold_back(history, new)
    if len(held) < 2:  # A few late rows must not carry in, unjudged, a day that was turned down.
        held = to_hold_back(history, np.flatnonzero(recent))

    model, moments, effort = ranker.model, live.carried.moments, effort_for(history, recent)
    # The models are compared bare: the re-rankers' weights stay, and would only hide a fault.
    judged = earlier = Ranks.of(Ranker(model), history, held)
    if len(held):  # A candidate learns the rest, is judged on these, and then learns them too.
        is_held = np.isin(np.arange(len(recent)), held)
        model, moments = carried_over(plan, model, moments, without_sessions(history, is_held))
        moments, recent = learn(model, moments, recent[~is_held], effort, plan.seed), is_held
        judged = Ranks.of(Ranker(model), history, held)
    model, moments = carried_over(plan, model, moments, history)
    moments = learn(model, moments, recent, effort, plan.seed)

    last = after.sql("SELECT epoch_us(max(time)) FROM events").item()
    record = save(
        live,
        replace(Artifacts.of(replace(ranker, model=model), after), items=live.numbering.items),
        Carried(live.numbering.feature_values, moments),
        folder,
        name=name_for(before, run, history),
        fingerprint=after.manifest.fingerprint,
        build=after.manifest.settings,
        all_data=True,
        learned_until=None if last is None else UNIX_EPOCH + timedelta(microseconds=last),
        valid=accuracy(judged.ranks),
        seconds=perf_counter() - start,
    )
    gain, margin = gain_of(judged, earlier)
    is_no_worse = gain is None or margin is None or gain + margin >= 0
    if not len(figure.ranks):
        return Successor(record, None, is_no_worse)
    scores, interval = accuracy(figure.ranks), intervals(figure.ranks, figure.sessions)["P@20"]
    times = None if history.started_at is None else history.started_at[new]
    day = Day(
        day=None if times is None else moment(np.median(times)).date(),
        updated_at=record.finished_at,
        run=run.path.name,
        fit=live.origin.fit,
        sessions=len(new),
        targets=scores["targets"],
        p20=scores["P@20"],
        p20_low=interval["low"],
        p20_high=interval["high"],
        mrr20=scores["MRR@20"],
        new_run=record.name,
        gain=gain,
        margin=margin,
        promoted=is_no_worse,
    )
    return Successor(record, day, is_no_worse)


def with_catalog(
    live: Predecessor, before: Store, after: Store, folder: Path, start: float
) -> Successor:
    record, artifacts, numbering = live.run.record, live.artifacts, live.numbering
    history = numbering.with_items(artifacts.model.history)
    model, moments = carried_over(record.plan, artifacts.model, live.carried.moments, history)
    model.freeze()
    saved = save(
        live,
        replace(artifacts, ranker=replace(artifacts.ranker, model=model), items=numbering.items),
        Carried(numbering.feature_values, moments),
        folder,
        name=name_for(before, live.run, history),
        fingerprint=after.manifest.fingerprint if live.is_current else record.fingerprint,
        build=after.manifest.settings,
        seconds=perf_counter() - start,
    )
    return Successor(saved, None)


def save(
    live: Predecessor, artifacts: Artifacts, carried: Carried, folder: Path, **changes: Any
) -> Record:
    """Write a run that is the live one but for `changes`. It has no scores of a fit."""
    unscored: dict[str, Any] = {
        "test": None,
        "test_without_rerank": None,
        "baselines": {},
        "tasks": {},
    }
    untrained: dict[str, Any] = {"epochs": [], "best_epoch": None, "train_targets_per_second": None}
    own = {
        "format": Record.model_fields["format"].default,
        "made_by": "update",
        "origin": live.origin,
        "code": CODE,
        "versions": {package: version(package) for package in ("mgmi", "torch")},
        "checksums": write_files(folder, artifacts.files() | carried.files()),
        "finished_at": datetime.now(UTC),
    }
    record = live.run.record.model_copy(update={**unscored, **untrained, **own, **changes})
    (folder / RECORD).write_bytes(record.model_dump_json(indent=2).encode())
    return record


def name_for(store: Store, run: Run, history: History) -> str:
    """Return a free name, of the model and the last day that it has learned."""
    last = "update" if history.clock is None else f"{moment(history.clock):%Y-%m-%d}"
    return free_name(store.path, f"{run.record.model}-{last}")


def moment(microseconds: float) -> datetime:
    return UNIX_EPOCH + timedelta(microseconds=float(microseconds))
