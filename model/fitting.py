"""A fit from start to end: train, choose on validation, learn from it, score test once, save."""

import logging
import math
from collections.abc import Mapping
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from pathlib import Path
from time import perf_counter
from typing import Any, Literal

import numpy as np
import torch

from mgmi.features.history import History
from mgmi.features.publish import flush, new_file
from mgmi.features.store import Store
from mgmi.features.targets import later_targets
from mgmi.model.base import Model, Network
from mgmi.model.distributed import from_first, is_first, joined
from mgmi.model.evaluation import score_sessions
from mgmi.model.fitted import ITEM_COLUMNS, Fitted
from mgmi.model.hardware import choose_device, repeatable
from mgmi.model.learning import Course, catch_up, train
from mgmi.model.metrics import accuracy
from mgmi.model.planning import make_plan, plan_to_resume
from mgmi.model.records import PLAN, RECORD, Plan, Record, Run, Scores
from mgmi.model.registry import model_class
from mgmi.model.reranker import fit_reranker
from mgmi.model.scoring import rank_targets
from mgmi.model.workspace import CHECKPOINT, check_name, fitting_in, new_folder

log = logging.getLogger("mgmi")

UNIX_EPOCH = datetime.fromtimestamp(0, UTC)
VALID_TARGETS, VALID_TARGETS_EACH_EPOCH = 40_000, 10_000
"""A larger validation period is scored on a fixed sample of its sessions, with about this many."""


def fit(
    out: str | Path,
    model: str = "mgmi",
    *,
    recipe: str = "fast",
    epochs: int | None = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    name: str | None = None,
    rerank: bool = True,
    all_data: bool = False,
    resume: bool = False,
    device: str = "auto",
) -> Run:
    """Fit a model on a store, and save it as a new folder under its runs/.

    The paper recipe has no re-ranker. `all_data` learns from the test period too, and so gives no
    test score. `resume` takes up an interrupted fit.
    """
    store, chosen = Store.open(out), choose_device(device)
    changes = dict(settings or {}) | ({} if epochs is None else {"epochs": epochs})
    plan = make_plan(store, model, recipe, seed, changes, rerank, all_data)
    if name is not None:
        check_name(name)
    with joined(chosen):
        folder = None
        if is_first():
            folder, plan = plan_to_resume(store, plan, name) if resume else (None, plan)
            folder = folder or new_folder(store.path, name or plan.model)
        with fitting_in(folder, plan) if folder else nullcontext():
            folder = store.path / "runs" / from_first(folder.name if folder else "")
            plan = Plan.model_validate_json((folder / PLAN).read_bytes())
            carry_out(store, plan, folder, chosen, "fit")
        from_first("finished")
    return Run.open(folder)


def carry_out(
    store: Store, plan: Plan, folder: Path, device: torch.device, made_by: Literal["fit", "compare"]
) -> None:
    """Fit as planned, in a folder that the caller holds."""
    start, checkpoint = perf_counter(), folder / CHECKPOINT
    model, course = trained(store, plan, device, checkpoint)
    valid = later_targets(store.history("train"), store.history("valid"), VALID_TARGETS)
    valid_scores, reranker = accuracy(rank_targets(model, valid)), None
    if plan.rerank and is_first():
        reranker = fit_reranker(model, valid, plan.seed)

    history = store.history("test" if plan.all_data else "valid")
    earlier, model = model, new_model(plan, history, device)
    if isinstance(model, Network) and isinstance(earlier, Network) and course:
        catch_up(model, earlier, course, plan.seed)
    if not is_first():
        return
    model.freeze()
    if reranker:
        reranker.use(history)
    fitted = Fitted(model, reranker, store.items.head(history.item_count).select(ITEM_COLUMNS))

    test, result = store.split_range("test"), None
    if not plan.all_data:
        result = score_sessions(plan.model, fitted, store, np.arange(test.start, test.stop))
        result.ranks.write_parquet(folder / "test_ranks.parquet")
    query = f"SELECT epoch_us(max(time)) FROM events WHERE session_num < {history.sessions.rows}"
    last = store.sql(query).item()
    record = Record(
        **plan.model_dump(),
        name=folder.name,
        made_by=made_by,
        source=store.manifest.source,
        protocol=store.manifest.protocol,
        versions={package: version(package) for package in ("mgmi", "torch")},
        checksums=fitted.save(folder),
        finished_at=datetime.now(UTC),
        learned_until=None if last is None else UNIX_EPOCH + timedelta(microseconds=last),
        seconds=perf_counter() - start + (course.seconds_before if course else 0),
        train_targets_per_second=course.targets_per_second if course else None,
        epochs=course.epochs if course else [],
        best_epoch=course.best if course else None,
        reranked=reranker is not None,
        valid=valid_scores,
        test=result.test if result else None,
        test_without_rerank=result.test_without_rerank if result else None,
        baselines=result.baselines if result else {},
    )
    flush(folder)
    with new_file(folder / RECORD) as draft:
        draft.write_bytes(record.model_dump_json(indent=2).encode())


def validate(store: Store, plan: Plan, device: torch.device, deadline: float = math.inf) -> Scores:
    """The planned model's accuracy on validation. Nothing is written, and test is not read.

    A network still at work when `perf_counter()` passes the deadline raises TimeoutError.
    """
    valid = later_targets(store.history("train"), store.history("valid"), VALID_TARGETS)
    return accuracy(rank_targets(trained(store, plan, device, None, deadline)[0], valid))


def trained(
    store: Store,
    plan: Plan,
    device: torch.device,
    checkpoint: Path | None,
    deadline: float = math.inf,
) -> tuple[Model, Course | None]:
    """The planned model, frozen, having learned from the training period alone."""
    model = new_model(plan, store.history("train"), device)
    if not isinstance(model, Network):
        model.freeze()
        return model, None

    def watch_the_time(*_: object) -> None:
        if perf_counter() > deadline:
            raise TimeoutError

    model.register_forward_pre_hook(watch_the_time)
    valid = later_targets(model.history, store.history("valid"), VALID_TARGETS_EACH_EPOCH)
    return model, train(model, valid, plan.seed, checkpoint)


def new_model(plan: Plan, history: History, device: torch.device) -> Model:
    kind = model_class(plan.model)
    with repeatable(plan.seed, device):
        model = kind(kind.settings_class.checked(plan.settings), history)
        if isinstance(model, Network):
            model.initialise()
    return model.to(device)
