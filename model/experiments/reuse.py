"""A finished run for each plan: one that exists, else one that is resumed or fitted now."""

import hashlib
import json
import logging
from collections.abc import Mapping
from contextlib import ExitStack
from importlib.metadata import version
from time import sleep

import torch

from mgmi.features.errors import InputError
from mgmi.features.store.store import Store
from mgmi.model.runs.folder import COMPARED, fitting_in
from mgmi.model.runs.record import RECORD, Plan, Run, damaged, finished_runs
from mgmi.model.training.fit import run_plan

log = logging.getLogger("mgmi")


def runs_for(store: Store, plans: Mapping[str, Plan], device: torch.device) -> dict[str, Run]:
    """`plans` and the result are by title. Two callers at once share the fits between them."""
    found = reusable(store, plans)
    if found:
        log.info(f"Reusing {len(found)} of {len(plans)} runs.")
    waiting = False
    while missing := [title for title in plans if title not in found]:
        count = f"{len(found) + 1}/{len(plans)}"
        if not any(fit_if_free(store, plans[title], device, title, count) for title in missing):
            if not waiting:
                log.info(f"Waiting for another mgmi, which is fitting {missing[0]}.")
            waiting = True
            sleep(0.5)
        found = reusable(store, plans)
    return found


def reusable(store: Store, plans: Mapping[str, Plan]) -> dict[str, Run]:
    """A run with a re-ranker holds the bare result too, so it can stand in for a bare run."""
    ours = version("mgmi")
    runs = [run for run in finished_runs(store.path) if run.record.versions["mgmi"] == ours]
    finished = [(run.record.plan, run) for run in runs]
    finished += [(plan.model_copy(update={"rerank": False}), run) for plan, run in finished]
    matches = {title: [run for had, run in finished if had == plans[title]] for title in plans}
    return {title: runs[0] for title, runs in matches.items() if runs}


def fit_if_free(store: Store, plan: Plan, device: torch.device, title: str, count: str) -> bool:
    """The folder's name follows from the plan, so it holds any interrupted fit of it."""
    folder = store.path / "runs" / f"{COMPARED}{plan.model}-{digest(plan.model_dump())}"
    if (folder / RECORD).exists() and not reusable(store, {title: plan}):
        raise damaged(folder / RECORD)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(fitting_in(folder, plan))
        except (InputError, FileNotFoundError):
            return False
        log.info(f"Run {count}: {title}")
        try:
            run_plan(store, plan, folder, device, "compare")
        except InputError as error:
            raise InputError(f"{title}: {error}") from None
    return True


def digest(value: object) -> str:
    """A short name for plain data, under this version of mgmi."""
    text = json.dumps([version("mgmi"), value], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:10]
