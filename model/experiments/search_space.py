"""The values that tuning tries. They lie around a recipe's own, which are always among them."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from mgmi.features.errors import InputError
from mgmi.model.registry import model_class
from mgmi.model.runs.record import Plan

FACTORS = {
    "learning_rate": (0.25, 0.4, 0.6, 1.5, 2.5),
    "epochs": (0.5, 0.75, 1.5, 2),
    "dim": (0.5, 2),
    "batch_size": (0.25, 0.5, 2),
    "cosine_scale": (0.6, 0.8, 1.2, 1.5),
    "kappa": (0.1, 10, 50),
    "neighbours": (0.25, 0.5, 2, 4),
    "recent": (0.25, 0.5, 2, 4),
}
"""Multiples of the recipe's value."""

VALUES = {
    "dropout": (0.0, 0.1, 0.2, 0.3, 0.4, 0.5),
    "recent_last": (0.0, 0.5, 1.0, 2.0),
    "heads": (1, 2, 4, 8, 16),
    "layers": (1, 2, 3),
    "click_decay": (0.2, 0.4, 0.6, 0.8, 1.0),
    "age_decay": (0.03, 0.1, 0.3, 0.6, 1.0),
    "distance_decay": (0.3, 0.5, 0.7, 0.85, 1.0),
}


def search_space(plan: Plan, fixed: Collection[str]) -> dict[str, list[Any]]:
    """Return the values to try for each tuned setting, in ascending order."""
    kind, space = model_class(plan.model).settings_class, {}
    for name, own in plan.settings.items():
        scaled = [type(own)(round(own * factor, 8)) for factor in FACTORS.get(name, ())]
        values = {own}
        for value in (*scaled, *VALUES.get(name, ())):
            with suppress(InputError):
                kind.checked(plan.settings | {name: value})
                values.add(value)
        if len(values) > 1 and name not in fixed:
            space[name] = sorted(values)
    return space
