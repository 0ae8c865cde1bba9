"""A fit from start to end: train, choose on validation, learn from it, score test once, save."""

from collections.abc import Mapping
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from time import perf_counter
from typing import Any, Literal

import numpy as np
import torch

from mgmi.features.io.atomic import flush, new_file, parquet_bytes
from mgmi.features.store.store import Store
from mgmi.model.evaluation.evaluate import score_sessions
from mgmi.model.evaluation.listed import listed_ranks
from mgmi.model.evaluation.metrics import accuracy
from mgmi.model.nn.hardware import choose_device, return_freed_memory, training_resources
from mgmi.model.ranking.ranker import Ranker
from mgmi.model.runs.artifacts import Artifacts
from mgmi.model.runs.carried import Carried
from mgmi.model.runs.folder import CHECKPOINT, check_name, claim_folder, fitting_in
from mgmi.model.runs.plan import make_plan, plan_to_resume
from mgmi.model.runs.record import PLAN, RECORD, TEST_RANKS, Plan, Record, Run, write_files
from mgmi.model.training.distributed import from_first, is_first, joined
from mgmi.model.training.reranking import fit_rerankers
from mgmi.model.training.selection import select_model, validation

UNIX_EPOCH = datetime.fromtimestamp(0, UTC)


def fit(
    out: str | PathLike[str],
    model: str | None = None,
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
    """Fit a model on a store, score it, and save it as a new folder under the store's runs/.

    Args:
        out: The store, or its folder.
        model: A name that `mgmi models` lists. The default is "mgmi".
        recipe: "fast", or "paper" for the settings of the model's paper, with no re-ranker.
        epochs: The most passes over training, in place of the recipe's.
        seed: The same seed gives the same result on the same machine and number of threads.
        settings: Changes to the model's settings, as `mgmi models MODEL` names them.
        name: The run's folder. A name that is taken gets a number.
        rerank: Whether to fit re-rankers on top of the model.
        all_data: Learn from the test period too, for use in a shop. There is then no test score.
        resume: Finish an interrupted fit, of any model unless one is named.
        device: "auto", "cpu" or "cuda".

    Returns:
        The finished run. Its `record` holds the settings and the scores.
    """
    store, hardware = Store.open(out), choose_device(device)
    changes = dict(settings or {}) | ({} if epochs is None else {"epochs": epochs})
    plan = make_plan(
        store, "mgmi" if model is None else model, recipe, seed, changes, rerank, all_data
    )
    if name is not None:
        check_name(name)
    with joined(hardware):
        folder = None
        if is_first():
            if resume:
                folder, plan = plan_to_resume(store, plan, name, any_model=model is None)
            folder = folder or claim_folder(store.path, name or plan.model)
        with fitting_in(folder, plan) if folder else nullcontext():
            folder = store.path / "runs" / from_first(folder.name if folder else "")
            plan = Plan.model_validate_json((folder / PLAN).read_bytes())
            run_plan(store, plan, folder, hardware, "fit")
        from_first("finished")
    return Run.open(folder)


@training_resources()
def run_plan(
    store: Store, plan: Plan, folder: Path, device: torch.device, made_by: Literal["fit", "compare"]
) -> None:
    """Fit as planned, in a folder that the caller holds."""
    start, store = perf_counter(), store.with_price_levels(plan.price_levels)
    selection = select_model(store, plan, device, folder / CHECKPOINT)
    valid, state, ranker = (
        validation(store, selection.model),
        selection.state,
        Ranker(selection.model),
    )
    valid_scores = accuracy(listed_ranks(selection.model, valid.targets))
    if plan.rerank and is_first():
        return_freed_memory()
        ranker = fit_rerankers(selection.model, valid, plan.seed)

    until = "test" if plan.all_data else store.manifest.known_at_test
    model = selection.model if until == "train" else selection.fine_tuned(store.history(until))
    if not is_first():
        return
    ranker, moments = ranker.on(model), selection.moments_for(model)
    del selection  # Its model holds a vector for every item.
    history, artifacts = model.history, Artifacts.of(ranker, store)

    test, result = store.split_range("test"), None
    if not plan.all_data:
        result = score_sessions(plan.model, artifacts, store, np.arange(test.start, test.stop))
    files = artifacts.files() | ({TEST_RANKS: parquet_bytes(result.ranks)} if result else {})
    if made_by == "fit":
        files |= Carried.of(store, history, moments).files()
    query = f"SELECT epoch_us(max(time)) FROM events WHERE session_num < {history.sessions.rows}"
    last = store.sql(query).item()
    record = Record(
        **plan.model_dump(),
        **artifacts.description(),
        build=store.manifest.settings,
        name=folder.name,
        made_by=made_by,
        source=store.manifest.source,
        protocol=store.manifest.protocol,
        versions={package: version(package) for package in ("mgmi", "torch")},
        checksums=write_files(folder, files),
        finished_at=datetime.now(UTC),
        learned_until=None if last is None else UNIX_EPOCH + timedelta(microseconds=last),
        seconds=perf_counter() - start + (state.seconds_before if state else 0),
        train_targets_per_second=state.targets_per_second if state else None,
        epochs=state.epochs if state else [],
        best_epoch=state.best if state else None,
        valid=valid_scores,
        test=result.test if result else None,
        test_without_rerank=result.test_without_rerank if result else None,
        baselines=result.baselines if result else {},
        tasks=result.tasks if result else {},
    )
    flush(folder)
    with new_file(folder / RECORD) as draft:
        draft.write_bytes(record.model_dump_json(indent=2).encode())
