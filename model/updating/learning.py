"""Carrying a model's weights over to a later history, and fine-tuning them on its new sessions."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mgmi.features.dataset.history import History
from mgmi.features.items.encoding import CROSSINGS, MOST_VALUES, crossed
from mgmi.model.base import Model, Network
from mgmi.model.progress import progress_bar
from mgmi.model.runs.record import Plan
from mgmi.model.training.selection import new_model
from mgmi.model.training.trainer import Trainer, training_targets

Moments = dict[str, Tensor]


class Effort(NamedTuple):
    passes: int
    older: float
    """The older clicks that are shown for each new one."""


USUAL, BRISK, MANY_CLICKS = Effort(2, 1.0), Effort(1, 0.25), 100_000
"""More new clicks than this are a fair sample by themselves, and are learned briskly."""
RATE, STEPS = 0.3, 8
"""The share of the fit's learning rate to start from, and the least steps in a pass."""
WITHOUT_MOMENTS = 0.3
"""A fresh Adam takes full steps on the faintest gradients, so it gets this share of the rate."""
FRESH = 0.1
"""A new row starts from next to nothing, so that a new item is what its features say."""


@torch.no_grad()
def carried_over(
    plan: Plan, earlier: Model, moments: Moments, history: History
) -> tuple[Model, Moments]:
    """Return a model of `history` with the earlier one's weights, and the optimiser's state for it.

    The history must be in the earlier model's numbers. The model is not yet frozen.
    """
    model = new_model(plan, history, earlier.device)
    weights, state, moved = model.state_dict(), {}, {}
    if isinstance(model, Network) and isinstance(earlier, Network):
        own = model.item_embedding.rows_in(earlier.item_embedding)
        moved = crossing_rows(earlier, model) | {"item_embedding.weight": own.tolist()}
    for name, value in earlier.state_dict().items():
        copy_rows(value, weights[name].mul_(FRESH), moved.get(name))
        if f"square.{name}" in moments:
            squares = state[f"square.{name}"] = torch.zeros_like(weights[name])
            copy_rows(moments[f"square.{name}"], squares, moved.get(name))
            state[f"steps.{name}"] = moments[f"steps.{name}"]
    if isinstance(model, Network) and isinstance(earlier, Network):
        ours, theirs = model.item_embedding, earlier.item_embedding
        ours.weight[ours.were_unclicked(theirs) & (own < len(theirs.weight))] *= FRESH
    return model, state


def crossing_rows(earlier: Network, later: Network) -> dict[str, list[int]]:
    """Return for each row of each table of crossings the earlier row of the same pair, or -1.

    Pairs are numbered by the first item that has them, so a change of price can move them all.
    """

    def numbers(network: Network, first: str, second: str) -> dict[tuple[int, int], int]:
        values = network.history.item_features
        crossing = crossed(values[first], values[second])
        mains = (values[name].firsts(0)[crossing.owners()].tolist() for name in (first, second))
        return dict(zip(zip(*mains, strict=True), crossing.indices.tolist(), strict=True))

    bags, rows = later.item_embedding.features, {}
    for table, name in enumerate(bags.features if bags else []):
        if (pair := tuple(name.split(" x "))) in CROSSINGS:
            before = numbers(earlier, *pair)
            moved = [before.get(values, -1) for values in numbers(later, *pair)]
            rows[f"item_embedding.features.tables.{table}.weight"] = moved[:MOST_VALUES]
    return rows


def copy_rows(source: Tensor, target: Tensor, rows: list[int] | None) -> None:
    """Fill each row `n` from `source`'s row `rows[n]`, or by default `n`, if it has that row."""
    source, target = torch.atleast_1d(source, target)
    places = torch.arange(len(target)) if rows is None else torch.tensor(rows, dtype=torch.long)
    there = ((places >= 0) & (places < len(source))).nonzero()[:, 0]
    target[there] = source[places[there]].to(target)


def learn(
    model: Model, moments: Moments, recent: NDArray[np.bool_], effort: Effort, seed: int
) -> Moments:
    """Show a network the marked sessions, among older ones that are drawn afresh for each pass.

    Leave any model frozen, and return the optimiser's state.
    """
    if isinstance(model, Network):
        history, random = model.history, np.random.default_rng([seed, model.history.sessions.rows])
        lengths = history.sessions.lengths
        share = effort.older * lengths[recent].sum() / lengths.sum()
        drawn = [
            recent | (random.random(len(recent)) < share)
            for _ in range(effort.passes * recent.any())
        ]
        rounds = [training_targets(history, model.settings, np.flatnonzero(rows)) for rows in drawn]
        if rounds and all(map(len, rounds)):
            rate = model.settings.learning_rate * RATE * (1 if moments else WITHOUT_MOMENTS)
            schedule = {
                "epochs": len(rounds),
                "learning_rate": rate,
                "decay_every": 0,
                "min_steps": STEPS,
                "early_negatives": 0,
            }
            trainer = Trainer(model, rounds[0], seed, model.settings.model_copy(update=schedule))
            trainer.parts = 1  # So few sessions can all be hidden from the graph at once.
            for name, value in moments.items():
                trainer.optimiser.state[name].copy_(value)
            with progress_bar("Learning the new sessions", sum(map(len, rounds))) as advance:
                for number, trainer.targets in enumerate(rounds):
                    trainer.epoch(number, advance)
            moments = trainer.optimiser.state
    model.freeze()
    return moments


def effort_for(history: History, recent: NDArray[np.bool_]) -> Effort:
    return USUAL if history.sessions.lengths[recent].sum() <= MANY_CLICKS else BRISK
