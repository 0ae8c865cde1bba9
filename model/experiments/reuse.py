"""Getting a finished run for each plan, by reusing, resuming or fitting one."""

import hashlib
import json
import logging
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import count
from time import sleep

import torch

from mgmi.features.errors import InputError
from mgmi.features.store.store import Store
from mgmi.model.runs.folder import COMPARED, fitting_in
from mgmi.model.runs.record import RECORD, Plan, Run, finished_runs
from mgmi.model.training.fit import run_plan

log = logging.getLogger("mgmi")


def runs_for(store: Store, plans: Mapping[str, Plan], device: torch.device) -> dict[str, Run]:
    """Return a run for each titled plan. Two callers at once share the fits between them."""
    found = reusable(store, plans, warn=True)
    if found:
        log.info(f"Reusing {len(found)} of {len(plans)} runs.")
    waiting = False
    while missing := [title for title in plans if title not in found]:
        place = f"{len(found) + 1}/{len(plans)}"
        if not any(fit_if_free(store, plans[title], device, title, place) for title in missing):
            if not waiting:
                log.info(f"Waiting for another mgmi, which is fitting {missing[0]}.")
            waiting = True
            sleep(0.5)
        found = reusable(store, plans)
    return found


def reusable(store: Store, plans: Mapping[str, Plan], warn: bool = False) -> dict[str, Run]:
    """Return the runs that exist. A re-ranked run holds the bare result too, so it fits both."""
    runs = finished_runs(store.path, warn)
    finished = [(run.record.plan, run) for run in runs if run.record.made_by != "update"]
    finished += [(plan.model_copy(update={"rerank": False}), run) for plan, run in finished]
    matches = {title: [run for had, run in finished if had == plans[title]] for title in plans}
    return {title: runs[0] for title, runs in matches.items() if runs}


def fit_if_free(store: Store, plan: Plan, device: torch.device, title: str, place: str) -> bool:
    """Fit a plan unless another process is doing so, and say whether it was fitted.

    The folder's name follows from the plan, so it holds any interrupted fit of it.
    """
    name, numbers = f"{COMPARED}{plan.model}-{digest(plan.model_dump())}", count(2)
    folder = store.path / "runs" / name
    while (folder / RECORD).exists() and not reusable(store, {title: plan}):  # It is damaged.
        folder = folder.with_name(f"{name}-{next(numbers)}")
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(fitting_in(folder, plan))
        except InputError, FileNotFoundError:
            return False
        log.info(f"Run {place}: {title}")
        try:
            run_plan(store, plan, folder, device, "compare")
        except InputError as error:
            raise InputError(f"{title}: {error}") from None
    return True


def digest(value: object) -> str:
    """Return a short name for plain data."""
    text = json.dumps(value, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:10]
