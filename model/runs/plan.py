"""From what a user asks for to the plan of a fit."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mgmi.features.dataset.history import History
from mgmi.features.dataset.sessions import DAY
from mgmi.features.errors import InputError
from mgmi.features.items.encoding import encoded_features
from mgmi.features.store.manifest import Split
from mgmi.features.store.store import Store
from mgmi.model.registry import model_class
from mgmi.model.runs.code import CODE
from mgmi.model.runs.folder import interrupted
from mgmi.model.runs.record import Plan
from mgmi.model.settings import NetworkSettings, Recipe

log = logging.getLogger("mgmi")

RECIPES: dict[str, Recipe] = {"fast": "fast", "paper": "paper"}

SMALL = 1_000_000
"""With at most this many targets, epochs are cheap."""
DENSE, DENSE_EPOCHS = 100, 6
"""With this many targets for each clicked item, a network is slow to overfit."""
FOR_FEATURES = {
    1: {"hide_ids": 0.1, "epochs": 4},
    2: {"hide_ids": 0.2, "epochs": 5},
    3: {"hide_ids": 0.3, "epochs": 5},
}
"""By the number of side features. The more there are, the better they stand for a hidden item, and
the slower a network is to overfit."""

FEW, SOFTER_SCALE = 100_000, 10.0
"""With fewer targets than this a network is quick to overfit, and softer scores hold it back."""
FEWER_NEGATIVES = {"min_steps": 50, "early_negatives": 1024}
"""With so few targets, a step would spend more on drawn items than on its own."""


def make_plan(
    store: Store,
    model: str = "mgmi",
    recipe: str = "fast",
    seed: int = 0,
    changes: Mapping[str, Any] | None = None,
    rerank: bool = True,
    all_data: bool = False,
) -> Plan:
    """Return the plan of a recipe with `changes`, which are checked and may be given as text."""
    if recipe not in RECIPES:
        raise InputError(f'there is no recipe "{recipe}". Use fast or paper.')
    if not 0 <= seed < 1 << 32:
        raise InputError(f"the seed is {seed}. Use one from 0 to {(1 << 32) - 1}.")
    kind, manifest = model_class(model).settings_class, store.manifest
    if all_data and manifest.protocol == "leave-one-out":
        raise InputError(
            "under the leave-one-out protocol each split repeats the one before, so --all-data "
            "would learn most events three times. Build the store with --protocol time."
        )
    values = kind.recipe(RECIPES[recipe], manifest.source, manifest.protocol)
    history = store.history("train")
    if issubclass(kind, NetworkSettings):
        usual_softmax = "negatives" not in {*values, *(changes or {})}
        values = for_size(history, manifest.counts.splits["train"].targets, usual_softmax) | values
    if history.baskets and recipe == "fast":
        values = kind.for_baskets | values
    if history.started_at is not None and len(np.unique(history.started_at % DAY)) <= 2:
        values["pauses"] = False  # The log has only dates, in summer and winter time.
    values |= changes or {}
    return Plan(
        model=model,
        recipe=RECIPES[recipe],
        seed=seed,
        settings=kind.checked(values).model_dump(mode="json"),
        rerank=rerank and recipe == "fast",
        all_data=all_data,
        fingerprint=manifest.fingerprint,
        price_levels=manifest.price_levels,
        code=CODE,
    )


def for_size(history: History, targets: int, usual_softmax: bool) -> dict[str, Any]:
    """Return a network's defaults that depend on what the training period holds."""
    values = dict(FOR_FEATURES.get(min(len(encoded_features(history)), 3), {}))
    clicked = np.count_nonzero(history.clicks_per_item)
    if targets > SMALL:
        values.pop("epochs", None)
    elif targets >= DENSE * clicked:
        values["epochs"] = DENSE_EPOCHS
    if targets < FEW:
        values["cosine_scale"] = SOFTER_SCALE
        if usual_softmax and clicked > NetworkSettings.model_fields["negatives"].default:
            values |= FEWER_NEGATIVES
    return values


def require_targets(store: Store, split: Split) -> None:
    if not store.manifest.counts.splits[split].targets:
        raise InputError(
            f"the {split} split of {store.path} has no targets, and this command scores it. Build "
            "the store from a larger log, or with another --split."
        )


def plan_to_resume(
    store: Store, asked: Plan, name: str | None, any_model: bool
) -> tuple[Path | None, Plan]:
    """Find the latest interrupted fit with the asked plan or, if no option was given, with any."""
    found = []
    for folder, plan in interrupted(store.path, name):
        if not store.has_data_of(plan.fingerprint, plan.price_levels):
            log.info(f"{folder} was begun on an earlier build of the store. You may delete it.")
        elif plan.code != CODE:
            log.info(f"{folder} was begun by other code of mgmi. You may delete it.")
        elif any_model or plan.model == asked.model:
            found.append((folder, plan))
    if not found:
        log.info("There is no interrupted fit to resume. Starting a new one.")
        return None, asked
    matching = [(folder, plan) for folder, plan in found if plan == asked]
    if not matching and asked != make_plan(store, asked.model):
        raise InputError(
            f"{found[0][0]} was begun with other options. Give --resume alone to finish it, or "
            "leave that out to start a new fit."
        )
    folder, plan = (matching or found)[0]
    log.info(f"Finishing {folder}: {plan.model}, {plan.recipe} recipe, seed {plan.seed}.")
    return folder, plan
