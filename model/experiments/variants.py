"""The variants of a comparison: models, a model's ablations, or the values of a setting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mgmi.features.errors import InputError
from mgmi.features.store.store import Store
from mgmi.model.base import Network
from mgmi.model.registry import MODELS, model_class
from mgmi.model.runs.plan import make_plan
from mgmi.model.runs.record import Plan

FULL = "full model"
PRICE_LEVELS = "price_levels"
COLUMN_OF_SETTING = {
    "price": ("price_level", "price levels"),
    PRICE_LEVELS: ("price", "prices"),
    "category": ("category_id", "categories"),
}
"""The settings that act through a column of the items, with that column and its name in words."""


@dataclass(frozen=True)
class Variant:
    label: str
    changes: dict[str, Any]
    plans: list[Plan]
    """One for each seed."""


@dataclass(frozen=True)
class Setup:
    """The setup is what all variants of a comparison have in common."""

    store: Store
    recipe: str
    seeds: int
    rerank: bool

    def plans(self, model: str, settings: Mapping[str, Any]) -> list[Plan]:
        """Return a plan for each seed. A baseline with no randomness gets only one."""
        seeds = self.seeds if self.rerank or issubclass(model_class(model), Network) else 1
        return [
            make_plan(self.store, model, self.recipe, seed, settings, self.rerank)
            for seed in range(seeds)
        ]


def settings_by_model(
    models: Sequence[str], settings: Mapping[str, Any], epochs: int | None
) -> dict[str, dict[str, Any]]:
    """Return each model's changes. KEY goes to all that have it, and MODEL.KEY to that one."""
    fields = {model: model_class(model).settings_class.model_fields for model in models}
    changes: dict[str, dict[str, Any]] = {model: {} for model in models}
    if epochs is not None and any("epochs" in each for each in fields.values()):
        settings = {**settings, "epochs": epochs}
    for name in sorted(settings, key=lambda name: "." in name):
        owner, _, key = name.rpartition(".")
        named = [model for model in models if owner.replace("_", "-") in ("", model)]
        if not named:
            raise InputError(f'"{name}" names none of the compared models: {", ".join(models)}.')
        # A key that no model has goes to the last, whose check then lists the keys that it has.
        for model in [model for model in named if key in fields[model]] or named[-1:]:
            changes[model][key] = settings[name]
    return changes


def ablation(
    setup: Setup, model: str, settings: Mapping[str, Any], additions: bool
) -> tuple[list[Variant], dict[str, str]]:
    """Return the full model and its variants, and the reason for each one left out."""
    wanted = "additions" if additions else "ablations"
    table = getattr(model_class(model).settings_class, wanted)
    if not table:
        having = [name for name in MODELS if getattr(model_class(name).settings_class, wanted)]
        raise InputError(
            f"{model} has no {wanted}. These models have: {', '.join(having)}. "
            "To vary a setting, use --sweep."
        )
    full = Variant(FULL, {}, setup.plans(model, settings))
    variants, skipped = [full], {}
    for label, changes in table.items():
        plans = setup.plans(model, {**settings, **changes})
        reasons = [why_no_effect(setup.store, full.plans[0], setting) for setting in changes]
        if plans == full.plans:
            skipped[label] = "it is the full model"
        elif all(reasons):
            skipped[label] = reasons[0]
        else:
            variants.append(Variant(label, changes, plans))
    if len(variants) == 1:
        raise InputError(
            f"no variant can differ from {model} with this recipe and these settings: "
            f"{', '.join(skipped)}. Use --recipe fast, or fewer --set."
        )
    return variants, skipped


def sweep(
    setup: Setup, model: str, settings: Mapping[str, Any], key: str, values: Sequence[Any]
) -> list[Variant]:
    if key in settings:
        raise InputError(f"{key} is both set and swept. Leave out one of the two.")
    variants = {}
    for given in values:
        if key == PRICE_LEVELS:
            if not str(given).isdecimal():
                raise InputError(f"{key}={given}: give a whole number, such as 10.")
            store = setup.store.with_price_levels(value := int(given))
            plans = replace(setup, store=store).plans(model, settings)
        else:
            plans = setup.plans(model, {**settings, key: given})
            value = plans[0].settings[key]
        variants[value] = Variant(f"{key}={value}", {key: value}, plans)
    if len(variants) < 2:
        raise InputError(f"a sweep needs two or more values. Write --sweep {key}=V1,V2.")
    if reason := why_no_effect(setup.store, plans[0], key):
        raise InputError(f"{key} can make no difference: {reason}. Sweep another setting.")
    return list(variants.values())


def why_no_effect(store: Store, plan: Plan, setting: str) -> str:
    """Say why a setting can have no effect on the planned model, or return an empty text."""
    if setting not in COLUMN_OF_SETTING:
        return ""
    column, name = COLUMN_OF_SETTING[setting]
    known = store.items.head(store.manifest.counts.splits["train"].known_items)
    if known[column].n_unique() < 2:
        return f"this store has no {name} that tell its items apart"
    settings = {"granularity": True} | plan.settings
    switches = ["granularity", "price"] if setting == PRICE_LEVELS else ["granularity"]
    switches += ["side_features"] * (plan.model != "mgmi")  # Without it, mgmi has its gate.
    if plan.model != "cohhn" and not all(map(settings.get, switches)):
        return f"{plan.model} reads no {name} with these settings"
    return ""
